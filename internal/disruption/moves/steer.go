package moves

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Eviction is a move's next pod.
type Eviction struct {
	Pod      *cluster.Pod
	From, To *cluster.Node
	// Waits is set if its node comes only once the old one has gone, so that there is nothing to steer it to.
	Waits bool
	// Unsafe names the nodes that a rule refuses, and the move's own. harmless names those where the successor may be
	// scheduled instead of To, as every plan would still hold. Both are complete after [Eviction.Aim].
	Unsafe, harmless sets.Set[string]

	layout layout
	// rest holds the move's other placements.
	rest []placement
}

// Next returns the first pod of a move that no rule keeps and that the caller allows, or nil. All the moves must have
// been resumed, so that the snapshot is as they will leave it.
func (progress *Progress) Next(allowed func(*cluster.Pod) bool) *Eviction {
	l := progress.layout
	if l.drain == nil {
		return nil // its pool no longer consolidates, or its nodes have gone
	}
	waits := func(step placement) bool { return step.to == l.drain.Later }
	othersFirst := slices.ContainsFunc(progress.placements, func(step placement) bool { return !waits(step) })
	at := slices.IndexFunc(progress.placements, func(step placement) bool {
		return step.isEviction() && (!waits(step) || !othersFirst || !step.pod.Available()) &&
			allowed(step.pod) && !progress.IsKept(step.pod, step.from)
	})
	if at < 0 {
		return nil
	}
	step := progress.placements[at]
	e := &Eviction{
		Pod:      step.pod,
		From:     step.from,
		To:       step.to,
		Waits:    waits(step),
		harmless: sets.New(step.to.Name),
		Unsafe:   sets.New[string](),
		layout:   l,
	}
	next := l.Successor(step.pod)
	e.rest = slices.DeleteFunc(slices.Delete(slices.Clone(progress.placements), at, at+1), waits)
	defer l.Fork()()
	l.Remove(next, step.to)
	for _, n := range l.choices(next, step.from, l.Nodes, false) {
		if l.admits(progress.kind, l.sources, n) {
			e.harmless.Insert(n.Name)
		}
	}
	return e
}

// HasLeft reports whether a move has yet to evict a pod that meets a condition. It goes by the plan, as the snapshot
// may be as the moves will leave it.
func (progress *Progress) HasLeft(meets func(pod *cluster.Pod, from *cluster.Node) bool) bool {
	return slices.ContainsFunc(progress.placements, func(step placement) bool {
		return step.isEviction() && meets(step.pod, step.from)
	})
}

// isEviction is false for a pod that only has room set aside on the node.
func (step placement) isEviction() bool { return step.pod.Spec.NodeName == step.from.Name }

// IsKept reports whether a rule keeps a pod of one of the move's nodes from being evicted now.
func (progress *Progress) IsKept(pod *cluster.Pod, n *cluster.Node) bool {
	l := progress.layout
	return len(l.RuleSet.PodBlockers(l.caseOf(n, progress.kind), pod)) > 0
}

// Aim returns the nodes that must have our soft taint for the successor to be scheduled on a harmless one, or false if
// it would not be scheduled there now. The snapshot must be as the cluster is.
func (e *Eviction) Aim() (avoid sets.Set[string], ok bool) {
	l := e.layout
	if !l.holds([]placement{{e.Pod, e.From, e.To}}, true) {
		return nil, false
	}
	defer l.Fork()()
	l.close()
	next := l.Successor(e.Pod)
	l.Remove(e.Pod, e.From)
	fitting, scores := l.scores(l.Judge(next))
	avoid = sets.New[string]()
	toBeat := scores[slices.Index(fitting, e.To)]
	for _, n := range l.Nodes {
		if !l.drain.Allows(next, e.From, n) || slices.Contains(l.drain.Sources, n) {
			e.harmless.Delete(n.Name)
			e.Unsafe.Insert(n.Name)
		}
		if !e.harmless.Has(n.Name) && !slices.Contains(fitting, n) && e.mayOpen(next, n) {
			avoid.Insert(n.Name)
		}
	}
	for i, n := range fitting {
		if scores[i]+ruleMargin >= toBeat && n != e.To &&
			(!e.harmless.Has(n.Name) || !e.restHolds(next, n, len(fitting))) {
			e.harmless.Delete(n.Name)
			avoid.Insert(n.Name)
		}
	}
	return avoid, true
}

// mayOpen reports whether a node that is full could have room for a pod by the time that it is scheduled. The room that
// is only set aside there is free in truth, and a pod that is terminating or is a task may end at any moment.
func (e *Eviction) mayOpen(next *cluster.Pod, n *cluster.Node) bool {
	l := e.layout
	defer l.Fork()()
	for _, pod := range slices.Clone(n.Pods) {
		if pod.Spec.NodeName != n.Name || pod.DeletionTimestamp != nil || pod.IsTask() {
			l.Remove(pod, n)
		}
	}
	return l.Judge(next).Fits(n)
}

// restHolds reports whether the other pods could follow the plan if this one landed on a node. Their order matters for
// a spread and for the rules. Among many nodes with room, the scheduler's scores are left out, as they take long and
// another plan is easy to find.
func (e *Eviction) restHolds(next *cluster.Pod, n *cluster.Node, fitting int) bool {
	const few = 20
	defer e.layout.Fork()()
	e.layout.Place(next, n)
	return e.layout.holds(e.rest, fitting <= few)
}

// FitsBeside reports whether the successor could start on its node while the old pod still runs.
func (e *Eviction) FitsBeside() bool { return e.layout.Judge(e.layout.Successor(e.Pod)).Fits(e.To) }
