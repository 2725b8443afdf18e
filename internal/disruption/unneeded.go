package disruption

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// unneeded holds since when scale-down could have removed a node.
type unneeded struct {
	since time.Time
	// missed is set after one search that did not find it, which a pod on its way can cause. Its time goes on through
	// that.
	missed bool
	// mayBeUsed is set once a pod that is expected has had no other room, or a move that backs off has had a use for
	// such a node.
	mayBeUsed bool
}

// noteUnneeded takes the nodes that scale-down could remove, and the expected pods for which the others have no room.
func (d *decider) noteUnneeded(p *moves.Planner, found []*moves.Move, withoutRoom []*corev1.Pod) {
	m := &d.Memory
	var nodes []*cluster.Node
	for _, mv := range slices.Backward(found) {
		nodes = append(nodes, d.s.Node(mv.Nodes[0]))
	}
	needed := p.NeededFor(withoutRoom, nodes)
	next := map[string]unneeded{}
	for name, u := range m.unneeded {
		if !u.missed {
			u.missed = true
			next[name] = u
		}
	}
	for _, n := range nodes {
		before := m.unneeded[n.Name]
		next[n.Name] = unneeded{
			since:     cmp.Or(before.since, d.s.Now),
			mayBeUsed: before.mayBeUsed || needed.Has(n.Name) || d.mayServeRetry(n),
		}
	}
	m.unneeded = next
}

// mayServeRetry reports whether a stopped move was to add a node like this one, which the next try would have to buy
// again.
func (d *decider) mayServeRetry(n *cluster.Node) bool {
	isLike := func(added moves.NewNode) bool { return added.Offering == d.s.Offerings[n.Offering].ID }
	return slices.ContainsFunc(d.Memory.moves, func(mv *move) bool {
		return mv.isStopped() && slices.ContainsFunc(mv.New, isLike)
	})
}

// removableAt returns when an unneeded node may be removed, and for how long it must have been unneeded by then. The
// delay after a scale-up holds for the new node alone, so that growth elsewhere stops nothing. One that has become
// unready waits anew, as its pods may be back in a moment.
func (d *decider) removableAt(n *cluster.Node) (at time.Time, unneededFor time.Duration) {
	s := d.s
	u := d.Memory.unneeded[n.Name]
	since := latest(cmp.Or(u.since, s.Now), s.UnreadySince(n))
	unneededFor = s.UnneededFor(n)
	at = since.Add(unneededFor)
	if ifQuiet := latest(since.Add(s.UnneededForIfQuiet(n)), d.quietAt[n.Name]); !u.mayBeUsed && ifQuiet.Before(at) {
		at = ifQuiet
		unneededFor = at.Sub(since).Round(time.Second)
	}
	return latest(at, n.CreationTimestamp.Add(s.AfterAdd)), unneededFor
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
