package disruption

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// steering is how the scheduler is made to put one successor where the plan has it.
type steering struct {
	to string
	// avoid names the nodes that need our soft taint for that, and unsafe those on which a rule forbids the successor.
	avoid, unsafe sets.Set[string]
}

// steer asks for the soft taints of an eviction, and reports whether they are in place. A Node that cannot be patched
// holds it up only if a rule forbids that node.
func (d *decider) steer(mv *move, aim steering) bool {
	// The taints for one successor must not turn another away.
	if slices.ContainsFunc(d.steered, func(other steering) bool {
		return other.avoid.Has(aim.to) || aim.avoid.Has(other.to)
	}) {
		mv.waitsFor = "the pod of another move to be scheduled"
		return false
	}
	d.steered = append(d.steered, aim)
	mv.avoid = mv.avoid.Union(aim.avoid)
	delete(d.Memory.unneeded, aim.to)
	d.Memory.surplus.Delete(aim.to)
	for _, other := range d.Memory.moves {
		other.avoid.Delete(aim.to)
	}
	for _, name := range append(sets.List(aim.avoid), aim.to) {
		marked := d.in.Marked[name]
		inPlace := marked.Avoid == (name != aim.to) && !marked.Pending && marked.Err == nil
		canDoWithout := marked.Draining || marked.Err != nil && name != aim.to && !aim.unsafe.Has(name)
		if !inPlace && !canDoWithout {
			mv.awaitMarks(name, marked)
			return false
		}
	}
	return true
}

// avoidUnsafe adds the nodes that have got room since the eviction, as a StatefulSet may take minutes to make the
// successor.
func (d *decider) avoidUnsafe(mv *move, e *eviction) {
	if e.pod == nil || mv.isStopped() {
		return
	}
	pod := d.s.Parse(e.pod)
	for _, n := range d.s.Nodes {
		if e.unsafe.Has(n.Name) && n.CouldTake(pod) {
			mv.avoid.Insert(n.Name)
		}
	}
}
