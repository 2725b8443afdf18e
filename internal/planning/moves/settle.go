package moves

import (
	"context"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Large is the number of nodes above which [Planner.Settle] takes the first move that it finds instead of the best, and several in a row.
const Large = 50

// Settle removes the unneeded nodes of all pools, and makes moves until none is left or ctx ends. It returns them in their order.
func (p *Planner) Settle(ctx context.Context) (all []*Move) {
	var failed map[sourceSet]bool
	if len(p.Nodes) > Large {
		failed = map[sourceSet]bool{}
	}
	for moved := true; moved && ctx.Err() == nil; {
		all, moved = append(all, p.removeUnneeded(ctx)...), false
		for range 1 + len(p.Nodes)/(Large+1)*10 {
			m := p.find(ctx, failed, nil).begin()
			if m == nil {
				break
			}
			p.finish()
			all, moved = append(all, m), true
		}
	}
	return all
}

func (p *Planner) removeUnneeded(ctx context.Context) (all []*Move) {
	among := p.roomiest()
	unmodelled := func(pod *cluster.Pod) bool { return pod.Unmodelled != "" }
	for _, c := range p.belowThreshold(nil) {
		if ctx.Err() != nil || slices.ContainsFunc(c.movable, unmodelled) {
			continue
		}
		if l, placements, ok := p.scaleDown(c, among); ok {
			l.reserve(placements)
			all = append(all, &Move{Kind: ScaleDown, Nodes: []string{c.Name}, Pods: len(placements), Saving: p.Offerings[c.Offering].Price})
		}
	}
	p.finish()
	return all
}

// finish deletes the nodes that the moves so far have emptied.
func (p *Planner) finish() {
	for n := range p.leaving {
		// Its count was lowered when its move was played.
		o := &p.Offerings[n.Offering]
		o.Count, o.Lose = o.Count+1, o.Lose+1
		p.Resize(n.Offering, -1)
		p.Delete(n)
	}
	clear(p.leaving)
	clear(p.receiving)
	clear(p.standIns)
	clear(p.claims)
	clear(p.spares)
}
