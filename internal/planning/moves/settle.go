package moves

import (
	"context"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Settle removes the unneeded nodes of all pools, and makes moves until none is left or ctx ends. It returns how many pods were
// moved. A large cluster needs hundreds of moves, so there it takes the first that it finds instead of the best, and several in a row.
func (p *Planner) Settle(ctx context.Context) (pods int) {
	const large = 50
	var failed map[sourceSet]bool
	if len(p.Nodes) > large {
		failed = map[sourceSet]bool{}
	}
	for moved := true; moved && ctx.Err() == nil; {
		pods, moved = pods+p.removeUnneeded(ctx), false
		for range 1 + len(p.Nodes)/(large+1)*10 {
			m := p.find(ctx, failed, nil).begin()
			if m == nil {
				break
			}
			p.finish()
			pods, moved = pods+m.Pods, true
		}
	}
	return pods
}

func (p *Planner) removeUnneeded(ctx context.Context) (pods int) {
	among := p.roomiest()
	unmodelled := func(pod *cluster.Pod) bool { return pod.Unmodelled != "" }
	for _, c := range p.belowThreshold(nil) {
		if ctx.Err() != nil || slices.ContainsFunc(c.movable, unmodelled) {
			continue
		}
		if l, placements, ok := p.scaleDown(c, among); ok {
			l.reserve(placements)
			pods += len(placements)
		}
	}
	p.finish()
	return pods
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
	clear(p.claims)
	clear(p.spares)
}
