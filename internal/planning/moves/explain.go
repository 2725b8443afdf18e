package moves

import (
	"context"
	"math"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// What can stop a move, beside its node's pins and the guards.
const (
	Receiving drain.Cause = "receives_pods"
	AtMin     drain.Cause = "at_min"
	AtMax     drain.Cause = "at_max"
)

// Prospect is what consolidation would do with a node once its waits are over. With neither a kind nor a cause, no move is worth making.
type Prospect struct {
	// Kind is that of the move which would take the node.
	Kind Kind
	// Causes holds what stops one.
	Causes []drain.Blocker
}

// Prospect judges a node of a consolidating pool. It finds a guard or a limit that stops a move by searching again without that one.
func (p *Planner) Prospect(ctx context.Context, n *cluster.Node) Prospect {
	c := p.candidate(n)
	if kind, _, _ := p.moveOf(ctx, c); kind != "" {
		return Prospect{Kind: kind}
	}
	var causes []drain.Blocker
	kind := Replace
	if len(c.movable) == 0 || !n.Started() {
		kind = ScaleDown
	}
	for _, pin := range p.Pins(n, kind) {
		if !pin.Passing {
			causes = append(causes, pin.Blocker)
		}
	}
	if o := p.Offerings[n.Offering]; o.Lose <= 0 || len(causes) == 0 && len(c.movable) == 0 && !p.allows(map[int]int{n.Offering: -1}) {
		causes = append(causes, drain.Blocker{Cause: AtMin, Kind: "pool", Name: o.Name, Detail: "may not shrink"})
	}
	if len(causes) == 0 && p.receiving.Has(n) {
		causes = append(causes, drain.Blocker{Cause: Receiving, Kind: "node", Name: n.Name, Detail: "is to take pods that are on their way, or whose node is going"})
	}
	if len(causes) > 0 {
		return Prospect{Causes: causes}
	}
	for _, waived := range [][]drain.Cause{{NoRequest}, {Apart}, {MemoryLimit}, {NoRequest, Apart, MemoryLimit, Unsteerable}} {
		if b := p.withoutGuards(ctx, c, waived); b.Cause != "" {
			return Prospect{Causes: []drain.Blocker{b}}
		}
	}
	return Prospect{Causes: p.withoutLimits(ctx, c)}
}

// moveOf looks for any move that takes a node, and does not play it.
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

// withoutGuards returns what one of some guards protects from a move that only they stop, or the zero value.
func (p *Planner) withoutGuards(ctx context.Context, c *candidate, waived []drain.Cause) drain.Blocker {
	p.Waived = waived
	kind, l, found := p.moveOf(ctx, c)
	if p.Waived = nil; kind == "" {
		return drain.Blocker{}
	}
	defer p.Fork()()
	l.guards.waived = nil
	l.close()
	_, placements := p.addNodes(found)
	for _, step := range placements {
		next := l.lift(step)
		if cause := l.guards.refuses(next, step.from, step.to); cause != "" {
			return l.guards.explain(cause, next, step.to)
		}
		if len(l.choices(next, step.from, []*cluster.Node{step.to}, true)) == 0 {
			return drain.ByPod(next, Unsteerable, "would not land where there is room for it")
		}
		p.Place(next, step.to)
	}
	return drain.Blocker{}
}

// withoutLimits returns the limit that stops a move, if one does.
func (p *Planner) withoutLimits(ctx context.Context, c *candidate) []drain.Blocker {
	offerings, allowances, floors, minimums := p.Offerings, p.Allowances, p.Floors, p.minimums
	defer func() { p.Offerings, p.Allowances, p.Floors, p.minimums = offerings, allowances, floors, minimums }()
	p.Floors, p.minimums = nil, nil
	if kind, _, _ := p.moveOf(ctx, c); kind != "" {
		return []drain.Blocker{{Cause: AtMin, Kind: "pool", Name: offerings[c.Offering].Name, Detail: "and its siblings may not shrink"}}
	}
	p.Offerings, p.Allowances, p.Floors, p.minimums = slices.Clone(offerings), nil, floors, minimums
	for i := range p.Offerings {
		if o := &p.Offerings[i]; o.Capped {
			o.Gain = math.MaxInt32
		}
	}
	if _, _, found := p.moveOf(ctx, c); len(found.bought) > 0 {
		return []drain.Blocker{{Cause: AtMax, Kind: "pool", Name: offerings[found.bought[0]].Name, Detail: "may not grow by the nodes that would replace it"}}
	}
	return nil
}
