package moves

import (
	"context"
	"math"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Prospect is what consolidation would do with a node once its waits are over. With neither a kind nor a cause, no move
// is worth making.
type Prospect struct {
	// Kind is that of the move which would take the node.
	Kind Kind
	// Causes holds what stops one.
	Causes []rules.Blocker
	// Unsearched is set if only the [Planner.KnownBlockers] have been looked for.
	Unsearched bool
}

// Prospect judges a node of a consolidating pool. It finds a rule or a limit that stops a move by searching again
// without that one.
func (p *Planner) Prospect(ctx context.Context, n *cluster.Node) Prospect {
	c := p.candidate(n)
	if kind, _, _ := p.moveOf(ctx, c); kind != "" {
		return Prospect{Kind: kind}
	}
	if causes := p.KnownBlockers(n); len(causes) > 0 {
		return Prospect{Causes: causes}
	}
	if !p.couldEverMove(ctx, c) {
		return Prospect{}
	}
	if b := p.placementBlocker(ctx, c); b != nil {
		return Prospect{Causes: []rules.Blocker{*b}}
	}
	return Prospect{Causes: p.withoutLimits(ctx, c)}
}

// KnownBlockers returns what keeps a node from a move, as far as that shows without a search.
func (p *Planner) KnownBlockers(n *cluster.Node) []rules.Blocker {
	c := p.candidate(n)
	kind := Replace
	if len(c.movable)+len(c.tasks) == 0 || !n.Started() {
		kind = ScaleDown
	}
	causes := rules.Lasting(p.Blockers(n, kind))
	o := p.Offerings[n.Offering]
	if o.Lose <= 0 || len(causes) == 0 && len(c.movable) == 0 && !p.allows(map[int]int{n.Offering: -1}) {
		causes = append(causes, rules.Blocker{Cause: rules.AtMin, Kind: "pool", Name: o.Name, Detail: "may not shrink"})
	}
	if len(causes) == 0 && p.receiving.Has(n) {
		causes = append(causes, rules.Blocker{
			Cause:  rules.Receiving,
			Kind:   "node",
			Name:   n.Name,
			Detail: "is needed for pods that are about to be scheduled, or whose node is being removed",
		})
	}
	return causes
}

// couldEverMove searches without the limits and the rules about placements. For most nodes, that spares a search
// without each.
func (p *Planner) couldEverMove(ctx context.Context, c *candidate) bool {
	defer p.liftMinimums()()
	defer p.liftMaximums()()
	defer p.waive(append(p.placingRules(), rules.Unsteerable))()
	kind, _, _ := p.moveOf(ctx, c)
	return kind != ""
}

func (p *Planner) placingRules() (placing []rules.Cause) {
	for _, r := range slices.Backward(p.RuleSet) {
		if r.Refuses != nil {
			placing = append(placing, r.Cause)
		}
	}
	return placing
}

// placementBlocker returns what the rules about placements protect from a move that only they stop, or nil. It prefers
// a rule that does so alone.
func (p *Planner) placementBlocker(ctx context.Context, c *candidate) *rules.Blocker {
	ofAll := p.withoutRules(ctx, c, append(p.placingRules(), rules.Unsteerable))
	if ofAll == nil {
		return nil
	}
	for _, cause := range p.placingRules() {
		if b := p.withoutRules(ctx, c, []rules.Cause{cause}); b != nil {
			return b
		}
	}
	return ofAll
}

// moveOf looks for any move that takes a node, and does not simulate it.
func (p *Planner) moveOf(ctx context.Context, c *candidate) (Kind, layout, plan) {
	if p.isBelowThreshold(c) {
		if l, placements, ok := p.scaleDown(c, p.roomiest()); ok {
			return ScaleDown, l, plan{placements: placements}
		}
	}
	if p.isSource(c.Node) {
		if s := p.find(ctx, map[sourceSet]bool{}, c.Node); s.best != nil {
			return s.best.kind, s.layout, *s.best
		}
	}
	return "", layout{}, plan{}
}

// withoutRules returns what one of some rules protects from a move that only they stop, or nil.
func (p *Planner) withoutRules(ctx context.Context, c *candidate, waived []rules.Cause) *rules.Blocker {
	restore := p.waive(waived)
	kind, l, found := p.moveOf(ctx, c)
	restore()
	if kind == "" {
		return nil
	}
	defer p.Fork()()
	l = p.newLayout(kind, l.sources, nil, p.Now)
	l.close()
	_, placements := p.addNodes(found)
	for _, step := range placements {
		next := l.lift(step)
		if b := l.drain.Refusal(next, step.from, step.to); b != nil {
			return b
		}
		if len(l.choices(next, step.from, []*cluster.Node{step.to}, true)) == 0 {
			return new(blockerOf(
				next,
				rules.Unsteerable,
				"would be scheduled on a different node than the one that has room for it",
			))
		}
		p.Place(next, step.to)
	}
	return nil
}

func blockerOf(pod *cluster.Pod, cause rules.Cause, detail string) rules.Blocker {
	return rules.Blocker{Cause: cause, Kind: "pod", Namespace: pod.Namespace, Name: pod.Name, Detail: detail}
}

// withoutLimits returns the limit that stops a move, if one does.
func (p *Planner) withoutLimits(ctx context.Context, c *candidate) []rules.Blocker {
	restore := p.liftMinimums()
	kind, _, _ := p.moveOf(ctx, c)
	restore()
	if kind != "" {
		return []rules.Blocker{
			{
				Cause:  rules.AtMin,
				Kind:   "pool",
				Name:   p.Offerings[c.Offering].Name,
				Detail: "and its siblings may not shrink",
			},
		}
	}
	defer p.liftMaximums()()
	if _, _, found := p.moveOf(ctx, c); len(found.bought) > 0 {
		return []rules.Blocker{
			{
				Cause:  rules.AtMax,
				Kind:   "pool",
				Name:   p.Offerings[found.bought[0]].Name,
				Detail: "may not grow by the nodes that would replace it",
			},
		}
	}
	return nil
}

func (p *Planner) waive(causes []rules.Cause) (restore func()) {
	all := p.RuleSet
	p.RuleSet = all.Without(causes...)
	return func() { p.RuleSet = all }
}

func (p *Planner) liftMinimums() (restore func()) {
	floors := p.Floors
	minimums := p.minimums
	p.Floors = nil
	p.minimums = nil
	return func() {
		p.Floors = floors
		p.minimums = minimums
	}
}

func (p *Planner) liftMaximums() (restore func()) {
	offerings := p.Offerings
	allowances := p.Allowances
	p.Offerings = slices.Clone(offerings)
	p.Allowances = nil
	for i := range p.Offerings {
		if o := &p.Offerings[i]; o.Capped {
			o.Gain = math.MaxInt32
		}
	}
	return func() {
		p.Offerings = offerings
		p.Allowances = allowances
	}
}
