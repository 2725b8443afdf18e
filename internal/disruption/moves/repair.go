package moves

import (
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Repair plans the replacement of a node with another of its pool, and simulates it on the snapshot. Otherwise it
// returns what stops that. With stoodInFor, a node has been bought already, and no other is unless the pool or the pods
// still need one.
func (p *Planner) Repair(n *cluster.Node, consent rules.Consent, stoodInFor bool) (*Move, []rules.Blocker) {
	p.consents[n.Name] = consent
	if causes := rules.Lasting(p.Blockers(n, Repair)); len(causes) > 0 {
		return nil, causes
	}
	sources := []*candidate{p.candidate(n)}
	l := p.newLayout(Repair, sources, nil, p.Now)
	l.targets = p.targetsFor(Repair, sources, p.roomiest())
	found, blockers := l.planRepair(n.Offering, stoodInFor)
	if len(blockers) > 0 {
		return nil, blockers
	}
	m := l.begin(found)
	m.Consent = consent
	return m, nil
}

func (l layout) planRepair(offering int, stoodInFor bool) (plan, []rules.Blocker) {
	if stoodInFor && l.mayLoseOne(offering) {
		if placements, stuck := l.solve(false); stuck == nil {
			return plan{kind: Repair, placements: placements}, nil
		}
	}
	o := l.Offerings[offering]
	atMax := rules.Blocker{
		Cause:  rules.AtMax,
		Kind:   "pool",
		Name:   o.Name,
		Detail: "may not grow by the node that would replace it",
	}
	inPlace := o.Gain <= 0 || !l.affords(purchase{nodes: []int{offering}})
	// If more than a limit stops the pool, the new node might not come.
	if o.Template == nil || inPlace && !o.Capped {
		return plan{}, []rules.Blocker{atMax}
	}
	found, stuck := l.withNewNode(offering, inPlace)
	switch {
	case stuck == nil:
		return found, nil
	case inPlace:
		return plan{}, []rules.Blocker{
			atMax,
			blockerOf(stuck, rules.InPlace, "fits no other node, and would be down until the new one has started"),
		}
	}
	return plan{}, []rules.Blocker{
		blockerOf(stuck, rules.NoRoom, "could not be placed safely anywhere, even with the new node"),
	}
}

// withNewNode puts all the pods on a new node if that holds them, as it was bought for them. In a repair in place they
// would have to wait for it, so there the other nodes come first.
func (l layout) withNewNode(offering int, inPlace bool) (found plan, stuck *cluster.Pod) {
	defer l.Fork()()
	found = plan{
		kind:    Repair,
		inPlace: inPlace,
		bought:  []int{offering},
		added:   []*cluster.Node{l.Add(l.Offerings[offering].Template)},
	}
	first := found.added
	if inPlace {
		first = l.targets
		l.drain.Later = found.added[0]
	}
	for _, l.targets = range [][]*cluster.Node{first, slices.Concat(l.targets, found.added)} {
		found.placements, stuck = l.solve(false)
		if stuck == nil {
			break
		}
	}
	return found, stuck
}

// mayLoseOne goes by the owner's limits alone. What else holds a pool only keeps the autoscaler and other moves from
// it.
func (p *Planner) mayLoseOne(offering int) bool {
	return p.Offerings[offering].Count > p.Offerings[offering].Least && p.KeepsFloors(map[int]int{offering: -1})
}
