package disruption

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// eviction follows the successor of an evicted pod. It is kept while that is available, as it may yet fail.
type eviction struct {
	// pod is nil if the last leader has evicted it, and it is not known which one that was.
	pod      *corev1.Pod
	workload types.UID
	name     string
	// found is how many replicas were available before. serving is set if the pod was one of them, and only then must
	// its successor become so.
	found   int
	serving bool
	// alone is set if no other pod may be evicted until the successor is available.
	alone bool
	// before holds the workload's pods at the eviction. Any other is taken for the successor. It is nil until the
	// worker has answered.
	before sets.Set[types.UID]
	steering

	// surged is set while the pod runs on, and outcomeUnknown if its eviction may not have been applied.
	surged, outcomeUnknown bool
	// scheduled is set once the successor has a node, and wasReady once it has been ready.
	scheduled, wasReady bool
	// successorUID is the successor once that has been available, and available says whether it is now.
	successorUID types.UID
	available    bool
	// since is when the wait for the successor began. pendingSince and failingSince are when that was first seen to be
	// so.
	evictedAt, since, pendingSince, failingSince time.Time
	// failingUID is the pod that failingSince is about.
	failingUID types.UID
	// failure says why the successor is given up, if it is. sentBack is set once it has been evicted in its turn.
	failure  string
	sentBack bool
}

func (e eviction) String() string {
	if e.pod == nil {
		return "the new pod of " + e.name
	}
	return "the replacement of pod " + e.pod.Namespace + "/" + e.pod.Name
}

// awaited returns the evictions that lack an available successor.
func (mv *move) awaited() []eviction {
	return slices.DeleteFunc(slices.Clone(mv.evictions), func(e eviction) bool { return e.available })
}

// unbound returns the eviction whose successor has no node yet, or nil.
func (mv *move) unbound() *eviction {
	if at := slices.IndexFunc(mv.evictions, func(e eviction) bool { return !e.scheduled }); at >= 0 {
		return &mv.evictions[at]
	}
	return nil
}

// isMoving reports whether any move awaits a successor of a workload.
func (d *decider) isMoving(w *cluster.Workload) bool {
	return d.awaits(func(e eviction) bool { return e.workload == w.UID })
}

// awaits reports whether any move awaits a successor that meets a condition.
func (d *decider) awaits(meets func(eviction) bool) bool {
	return slices.ContainsFunc(d.Memory.moves, func(mv *move) bool {
		return slices.ContainsFunc(mv.evictions, func(e eviction) bool { return !e.available && meets(e) })
	})
}

func (d *decider) evicted(mv *move, r Result) {
	last := len(mv.evictions) - 1
	switch {
	case r.Action == Clear:
		mv.noteCleared(r.Cleared, d.s.Now)
	case last < 0 || mv.evictions[last].before != nil:
		if r.Err == nil {
			mv.noteCleared(r.Pods, d.s.Now)
		}
	case r.Err != nil && !r.OutcomeUnknown:
		mv.evictions = mv.evictions[:last]
	default:
		e := &mv.evictions[last]
		e.before = r.Replicas.Clone()
		e.surged = r.Surged
		e.outcomeUnknown = r.OutcomeUnknown
		e.since = d.s.Now
	}
}

// noteCleared takes in pods that were evicted outside the plan. One of them may be a replaced pod, or a successor that
// is sent back.
func (mv *move) noteCleared(pods []Pod, now time.Time) {
	for _, pod := range pods {
		mv.cleared.Insert(pod.UID)
		mv.warned.Insert(perNodeKey(pod.Pod))
		mv.hadOtherPods = mv.hadOtherPods || objects.IsBoundByOperator(pod.Pod)
		for i, e := range mv.evictions {
			if e.pod != nil && e.pod.UID == pod.UID {
				mv.evictions[i].surged = false
			} else if e.failure != "" && e.successorUID == pod.UID {
				mv.evictions[i] = e.again(pod.Pod, now)
			}
		}
	}
}

// followEvictions sees what has become of each successor, and drops the evictions that need no more following.
func (d *decider) followEvictions(mv *move) (stop *stopReason) {
	var kept []eviction
	for _, e := range mv.evictions {
		keep, problem := d.follow(mv, &e)
		if e.failure != "" {
			problem = failed(e.failure)
		}
		if keep {
			kept = append(kept, e)
		}
		if keep && !e.scheduled {
			d.steered = append(d.steered, e.steering)
		}
		stop = cmp.Or(stop, problem)
	}
	mv.evictions = kept
	return stop
}

func (d *decider) follow(mv *move, e *eviction) (keep bool, problem *stopReason) {
	s := d.s
	w := d.s.Workload(e.workload)
	next := e.successor(w)
	switch {
	case e.before == nil:
		return true, nil
	case e.stillRuns(w):
		// The view is behind, or the eviction was never applied, or a replaced pod has been given back.
		return !e.outcomeUnknown && !mv.isStopped() || s.Now.Sub(e.since) < max(s.Loops(2), readLag), nil
	case next == nil && e.successorUID != "":
		return false, nil
	case e.failure == "" && e.wasRemovedFailing(w):
		// A rollout that takes a failing successor away does not make it likelier that the next pod starts, whichever
		// other pod does.
		e.failure = e.String() + " was failing when it was removed"
		return true, nil
	case next == nil && !d.awaitsSuccessor(mv, e, w):
		return e.failure != "", nil
	case next == nil:
		d.avoidUnsafe(mv, e)
	case next.Spec.NodeName == "" && mv.InPlace && e.mayWait(w, next):
		return false, nil
	case next.Spec.NodeName == "":
		problem = e.checkPending(s, w, next)
	case !e.scheduled:
		problem = e.noteScheduled(s, next)
	}
	if !e.serving {
		return !e.scheduled && s.Now.Sub(e.since) < s.Patience(), problem
	}
	d.judgeSuccessor(mv, e, w, next)
	return true, problem
}

// noteScheduled starts the wait for a successor that has got its node, and fails if a rule forbids that node.
func (e *eviction) noteScheduled(s *state.State, next *corev1.Pod) *stopReason {
	e.scheduled = true
	e.since = s.Now
	// A restart must not give a successor its time anew.
	if ready, since := cluster.Readiness(next); e.pod == nil && !ready && since.Before(s.Now) {
		e.since = since
	}
	if node := next.Spec.NodeName; e.unsafe.Has(node) {
		return failed(fmt.Sprintf("the scheduler put %s on node %s, and not on %s", e, node, e.to))
	}
	return nil
}

// judgeSuccessor gives a successor up that keeps failing, or that takes longer than its probes and our patience allow.
// It may be nil.
func (d *decider) judgeSuccessor(mv *move, e *eviction, w *cluster.Workload, next *corev1.Pod) {
	s := d.s
	was := e.available
	e.available = next != nil && !slices.Contains(w.Unavailable, next)
	if e.available {
		if e.successorUID == "" && !mv.isStopped() {
			d.prove(mv)
		}
		if !was {
			mv.provenAt = s.Now
		}
		e.successorUID = next.UID
		e.since = s.Now
		e.wasReady = true
		e.failingSince = time.Time{}
		e.failure = ""
		return
	}
	limit := s.Patience()
	if next != nil {
		limit += w.MinReady + s.StartAllowance(next)
		e.checkFailing(s, next)
	}
	if s.Now.Sub(e.since) >= limit {
		e.failure = cmp.Or(e.failure, fmt.Sprintf("%s has not become ready, or has not stayed so, within %s", e, limit))
	}
}

func (e *eviction) checkFailing(s *state.State, next *corev1.Pod) {
	ready, _ := cluster.Readiness(next)
	n := s.Node(next.Spec.NodeName)
	ready = ready && n != nil && n.Ready()
	how := cluster.StartFailure(next)
	loops := blockedLoops
	if e.wasReady && !ready {
		how = cmp.Or(how, "it has stopped being ready")
	}
	if e.successorUID != "" {
		loops = unreadyLoops
	}
	e.wasReady = e.wasReady || ready
	if how == "" {
		return
	}
	e.failingSince = cmp.Or(e.failingSince, s.Now)
	e.failingUID = next.UID
	if s.Now.Sub(e.failingSince) >= s.Loops(loops) {
		e.failure = cmp.Or(e.failure, fmt.Sprintf("%s does not work on node %s: %s", e, next.Spec.NodeName, how))
	}
}

func (e *eviction) wasRemovedFailing(w *cluster.Workload) bool {
	return !e.failingSince.IsZero() && !hasReplica(w, e.failingUID)
}

func (e *eviction) stillRuns(w *cluster.Workload) bool {
	return e.pod != nil && hasReplica(w, e.pod.UID)
}

// hasReplica takes nil for a workload that has gone.
func hasReplica(w *cluster.Workload, uid types.UID) bool {
	return w != nil && slices.ContainsFunc(w.Replicas, func(pod *corev1.Pod) bool { return pod.UID == uid })
}

// successor returns the pod that has come in place of the evicted one, or nil. A StatefulSet's has the same name.
// Otherwise it is the first new pod that has got a node, as a later one may be due to a scale-out, and must not hide
// that this one fails.
func (e *eviction) successor(w *cluster.Workload) *corev1.Pod {
	if w == nil {
		return nil
	}
	candidates := slices.DeleteFunc(slices.Clone(w.Replicas), func(pod *corev1.Pod) bool {
		otherOrdinal := w.Kind == "StatefulSet" && e.pod != nil && pod.Name != e.pod.Name
		return otherOrdinal || e.before.Has(pod.UID) || e.successorUID != "" && pod.UID != e.successorUID
	})
	slices.SortStableFunc(candidates, func(a, b *corev1.Pod) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	// It is not known which pod the last leader has evicted, so every new one must be available.
	if e.pod == nil && e.successorUID == "" {
		at := slices.IndexFunc(candidates, func(pod *corev1.Pod) bool { return slices.Contains(w.Unavailable, pod) })
		if at >= 0 {
			return candidates[at]
		}
		if w.AwaitsPods() {
			return nil
		}
	}
	if at := slices.IndexFunc(candidates, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }); at >= 0 {
		return candidates[at]
	}
	return cmp.Or(candidates...)
}

// awaitsSuccessor reports whether a workload that has no new pod yet is going to make one. A StatefulSet does so only
// once the old pod has ended, which may be never. A controller that we do not know gets a few loops.
func (d *decider) awaitsSuccessor(mv *move, e *eviction, w *cluster.Workload) bool {
	if w == nil || w.Kind == "Pod" {
		return false
	}
	ends := true
	for _, name := range mv.Nodes {
		if n := d.s.Node(name); n != nil {
			ends = ends && n.Ready()
			for _, pod := range n.Pods {
				if pod.Workload != w || pod.DeletionTimestamp == nil {
					continue
				}
				ends = ends && !d.s.Hangs(pod.Pod)
				if n.Ready() && isEnding(d.s.Rules, pod, n) {
					e.since = d.s.Now
				}
			}
		}
	}
	if w.Wanted != nil && ends {
		return len(w.Replicas) < *w.Wanted
	}
	return d.s.Now.Sub(e.since) < d.s.Loops(3)
}

// needsRoom reports whether the successor is to come, and the snapshot has set no room aside for it.
func (e *eviction) needsRoom(w *cluster.Workload) bool {
	next := e.successor(w)
	return e.pod != nil && !e.stillRuns(w) &&
		(next == nil || next.Spec.NodeName == "" && !objects.IsUnschedulable(next))
}

// mayWait reports whether a successor that has found no node is one that a repair in place leaves for the new node.
func (e *eviction) mayWait(w *cluster.Workload, next *corev1.Pod) bool {
	return e.to == "" && objects.IsUnschedulable(next) && (!e.serving || w.Available() > 0)
}

// schedulerBackoff outlasts the scheduler's longest wait before it tries a pod again.
const schedulerBackoff = 15 * time.Second

// checkPending ends a move as soon as a successor fits no node, so that it can go back before the autoscaler buys one
// for it.
func (e *eviction) checkPending(s *state.State, w *cluster.Workload, next *corev1.Pod) *stopReason {
	pod := s.Parse(next)
	// The old pod holds its volumes until it has ended, and the pods that the successor has preempted hold their room.
	if !objects.IsUnschedulable(next) || pod.HasClaims() && w.Terminating > 0 || next.Status.NominatedNodeName != "" {
		e.pendingSince = time.Time{}
		return nil
	}
	e.pendingSince = cmp.Or(e.pendingSince, s.Now)
	if s.Now.Sub(e.pendingSince) >= schedulerBackoff || !slices.ContainsFunc(s.Nodes, s.Judge(pod).Fits) {
		return failed(e.String() + " found no room")
	}
	return nil
}
