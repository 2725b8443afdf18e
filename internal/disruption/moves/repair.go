package moves

import (
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Repair plans the replacement of a node with another of its pool, and simulates it on the snapshot. Otherwise it returns what stops that.
// With stoodInFor, a node has been bought already, and no other is unless the pool or the pods still need one.
func (p *Planner) Repair(n *cluster.Node, stoodInFor bool) (*Move, []rules.Blocker) {
	if causes := rules.Lasting(p.Blockers(n, Repair)); len(causes) > 0 {
		return nil, causes
	}
	sources := []*candidate{p.candidate(n)}
	o := p.Offerings[n.Offering]
	l := p.newLayout(Repair, sources, nil, p.Now)
	l.targets = p.targetsFor(Repair, sources, p.roomiest())
	if stoodInFor && p.mayLoseOne(n.Offering) {
		if placements, stuck := l.solve(false); stuck == nil {
			return l.begin(plan{kind: Repair, placements: placements}), nil
		}
	}
	if o.Template == nil || o.Gain <= 0 || !p.affords(purchase{nodes: []int{n.Offering}}) {
		return nil, []rules.Blocker{{Cause: rules.AtMax, Kind: "pool", Name: o.Name, Detail: "may not grow by the node that would replace it"}}
	}
	found, stuck := l.withNewNode(n.Offering)
	if stuck != nil {
		return nil, []rules.Blocker{blockerOf(stuck, rules.NoRoom, "would have no place within the guards, even with the new node")}
	}
	return l.begin(found), nil
}

// withNewNode puts all the pods on a new node if that holds them, as it was bought for them.
func (l layout) withNewNode(offering int) (found plan, stuck *cluster.Pod) {
	defer l.Fork()()
	found = plan{kind: Repair, bought: []int{offering}, added: []*cluster.Node{l.Add(l.Offerings[offering].Template)}}
	for _, l.targets = range [][]*cluster.Node{found.added, slices.Concat(l.targets, found.added)} {
		found.placements, stuck = l.solve(false)
		if stuck == nil {
			break
		}
	}
	return found, stuck
}

// mayLoseOne goes by the owner's limits alone. What else holds a pool only keeps the autoscaler and other moves from it.
func (p *Planner) mayLoseOne(offering int) bool {
	return p.Offerings[offering].Count > p.Offerings[offering].Least && p.KeepsFloors(map[int]int{offering: -1})
}
