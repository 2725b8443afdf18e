package moves

import (
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// NoRoom is the cause for a pod that would have no place even with a repair's new node.
const NoRoom drain.Cause = "no_room"

// Repair plans the replacement of a node with another of its pool, and plays it on the snapshot. Otherwise it returns what stops that.
// With stoodInFor, a node has been bought already, and no other is unless the pool or the pods still need one.
func (p *Planner) Repair(n *cluster.Node, stoodInFor bool) (*Move, []drain.Blocker) {
	var causes []drain.Blocker
	for _, pin := range p.Pins(n, Repair) {
		if lasts(pin) {
			causes = append(causes, pin.Blocker)
		}
	}
	if len(causes) > 0 {
		return nil, causes
	}
	sources, o := []*candidate{p.candidate(n)}, p.Offerings[n.Offering]
	l := p.newLayoutNow(sources)
	l.targets = p.targetsFor(Repair, sources, p.roomiest())
	if stoodInFor && p.mayLoseOne(n.Offering) {
		if placements, stuck := l.solve(false); stuck == nil {
			return l.begin(plan{kind: Repair, placements: placements}), nil
		}
	}
	if o.Template == nil || o.Gain <= 0 || !p.affords(purchase{nodes: []int{n.Offering}}) {
		return nil, []drain.Blocker{{Cause: AtMax, Kind: "pool", Name: o.Name, Detail: "may not grow by the node that would replace it"}}
	}
	found, stuck := l.withNewNode(n.Offering)
	if stuck != nil {
		return nil, []drain.Blocker{drain.ByPod(stuck, NoRoom, "would have no place within the guards, even with the new node")}
	}
	return l.begin(found), nil
}

// withNewNode puts all the pods on a new node if that holds them, as it was bought for them.
func (l layout) withNewNode(offering int) (found plan, stuck *cluster.Pod) {
	defer l.Fork()()
	found = plan{kind: Repair, bought: []int{offering}, added: []*cluster.Node{l.Add(l.Offerings[offering].Template)}}
	for _, l.targets = range [][]*cluster.Node{found.added, slices.Concat(l.targets, found.added)} {
		if found.placements, stuck = l.solve(false); stuck == nil {
			break
		}
	}
	return found, stuck
}

// mayLoseOne goes by the owner's limits alone. What else holds a pool only keeps the autoscaler and other moves from it.
func (p *Planner) mayLoseOne(offering int) bool {
	return p.Offerings[offering].Count > p.Offerings[offering].Least && p.KeepsFloors(map[int]int{offering: -1})
}
