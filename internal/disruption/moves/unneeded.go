package moves

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Unneeded returns a move for each of some nodes that scale-down may remove, as it is unready or below its threshold,
// and its pods fit on the others. The nodes in before were unneeded the last time. They come first, so that their time
// is not lost.
func (p *Planner) Unneeded(ctx context.Context, of func(*cluster.Node) bool, before sets.Set[string]) (all []*Move) {
	among := p.roomiest()
	for _, c := range p.belowThreshold(before) {
		if ctx.Err() != nil || !of(c.Node) {
			continue
		}
		why := p.whyUnneeded(c) // before the plan takes its pods off it
		if l, placements, ok := p.scaleDown(c, among); ok {
			if c.Usable() && c.Empty() {
				p.spares[c.Offering]++
			}
			move := l.begin(plan{kind: ScaleDown, placements: placements, saving: p.Offerings[c.Offering].Price})
			move.Why = why
			all = append(all, move)
		}
	}
	return all
}

// whyUnneeded names the one cause for which scale-down looks at a node.
func (p *Planner) whyUnneeded(c *candidate) string {
	switch {
	case !c.Started():
		return "it is not ready, and is not needed"
	case c.Empty():
		return "it is empty"
	case len(c.movable) == 0:
		return "it has only pods that will finish by themselves"
	}
	used, resource := p.Utilization(c.Node)
	return fmt.Sprintf("pods request %.0f%% of its %s, which is below the scale-down threshold of %.0f%%",
		100*used, resource, 100*p.Offerings[c.Offering].Threshold)
}

// belowThreshold returns the nodes that scale-down looks at, in its order: the unready ones, and then the most saved
// for each pod. Those that wait for a long task come last, as the pods of the others may as well go there.
func (p *Planner) belowThreshold(first sets.Set[string]) (all []*candidate) {
	for _, n := range p.Nodes {
		if p.Scales(n) && p.isBelowThreshold(p.candidate(n)) {
			all = append(all, p.candidate(n))
		}
	}
	rank := func(c *candidate) int {
		if len(c.tasks) > 0 &&
			slices.ContainsFunc(p.Blockers(c.Node, ScaleDown), func(b rules.Blocker) bool {
				return b.Cause == rules.RunningTask
			}) {
			return math.MaxInt32
		}
		return slices.Index([]bool{!c.Started(), first.Has(c.Name), len(c.movable) == 0, true}, true)
	}
	gain := func(c *candidate) float64 { return p.Offerings[c.Offering].Price / float64(max(len(c.movable), 1)) }
	slices.SortStableFunc(all, func(a, b *candidate) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(gain(b), gain(a)))
	})
	return all
}

// scaleDown plans the removal of a node: by our rules in a consolidating pool, and by the autoscaler's in any other.
func (p *Planner) scaleDown(c *candidate, among []*cluster.Node) (l layout, placements []placement, ok bool) {
	if !p.mayTake(c.Node) || !p.allows(map[int]int{c.Offering: -1}) || p.isBlocked(c.Node, ScaleDown) {
		return l, nil, false
	}
	sources := []*candidate{c}
	l = p.newLayout(ScaleDown, sources, nil, p.Now)
	l.targets = p.targetsFor(ScaleDown, sources, among)
	placements, stuck := l.solve(c.Ready())
	return l, placements, stuck == nil
}

// Removable reports whether a node's pods fit on some others together, which is all that the autoscaler asks of those.
func (p *Planner) Removable(n *cluster.Node, others []*cluster.Node) bool {
	_, stuck := layout{Planner: p, sources: []*candidate{p.candidate(n)}, targets: others}.solve(true)
	return stuck == nil
}
