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
	// Harmless names the nodes where its successor may land instead of To, as every plan would still hold.
	// Unsafe names those that a guard refuses, and the move's own. Both are complete after [Eviction.Aim].
	Harmless, Unsafe sets.Set[string]

	layout layout
}

// Next returns the first pod of a move that may go now, or nil. All the moves must have been resumed, so that the snapshot
// is as they will leave it. A workload that is busy has a successor on its way.
func (progress *Progress) Next(busy func(*cluster.Workload) bool) *Eviction {
	l := progress.layout
	at := slices.IndexFunc(progress.placements, func(step placement) bool {
		return !busy(step.pod.Workload) && l.Rules.Blocker(step.pod).Cause == "" && l.degraded(step.pod).Cause == ""
	})
	if at < 0 {
		return nil
	}
	step := progress.placements[at]
	e, next := &Eviction{Pod: step.pod, From: step.from, To: step.to, Harmless: sets.New(step.to.Name), Unsafe: sets.New[string](), layout: l}, l.Successor(step.pod)
	defer l.Fork()()
	l.Remove(next, step.to)
	for _, n := range l.choices(next, step.from, l.Nodes, false) {
		if l.admits(progress.kind, l.sources, n) {
			e.Harmless.Insert(n.Name)
		}
	}
	return e
}

// Aim returns the nodes that must have our soft taint for the successor to land on a harmless one, or false if it would not
// land there now. The snapshot must be as the cluster is.
func (e *Eviction) Aim() (avoid sets.Set[string], ok bool) {
	l := e.layout
	if !l.holds([]placement{{e.Pod, e.From, e.To}}) {
		return nil, false
	}
	defer l.Fork()()
	l.close()
	next := l.Successor(e.Pod)
	l.Remove(e.Pod, e.From)
	fitting, scores := l.scores(l.Judge(next))
	avoid, toBeat := sets.New[string](), scores[slices.Index(fitting, e.To)]
	for i, n := range fitting {
		if l.guards.refuses(next, e.From, n) != "" || slices.Contains(l.guards.sources, n) {
			e.Harmless.Delete(n.Name)
			e.Unsafe.Insert(n.Name)
		}
		if !e.Harmless.Has(n.Name) && scores[i]+guardMargin >= toBeat {
			avoid.Insert(n.Name)
		}
	}
	return avoid, true
}

// FitsBeside reports whether the successor could start on its node while the old pod still runs.
func (e *Eviction) FitsBeside() bool { return e.layout.Judge(e.layout.Successor(e.Pod)).Fits(e.To) }
