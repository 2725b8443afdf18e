package consolidation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// flight is a pod from its eviction until its successor is ready.
type flight struct {
	pod      *corev1.Pod
	workload types.UID
	// before holds the workload's pods at the eviction. Any other is taken for the successor.
	before sets.Set[types.UID]
	// to is the node in the plan, and avoid the nodes that have our soft taint until the successor has one.
	to                      string
	harmless, unsafe, avoid sets.Set[string]

	// served is set if the pod was ready. Only then must its successor become so.
	served bool
	// overlaps is set if the pod runs on until then.
	overlaps bool
	// answered is false if the eviction may or may not have been accepted.
	answered bool
	landed   bool
	// since is when it last changed, and waitingSince when its successor was first seen to fit nowhere.
	since, waitingSince time.Time
}

// unbound returns the flight whose successor has no node yet, or nil.
func (mv *move) unbound() *flight {
	if i := slices.IndexFunc(mv.flights, func(f *flight) bool { return !f.landed }); i >= 0 {
		return mv.flights[i]
	}
	return nil
}

func (m *Mover) unboundFlights() (all []*flight) {
	for _, mv := range m.active {
		if f := mv.unbound(); f != nil {
			all = append(all, f)
		}
	}
	return all
}

// busy reports whether any move awaits a successor of a workload.
func (m *Mover) busy(w *cluster.Workload) bool {
	return slices.ContainsFunc(m.active, func(mv *move) bool {
		return slices.ContainsFunc(mv.flights, func(f *flight) bool { return f.workload == w.UID })
	})
}

// launch steers the scheduler, and evicts a move's next pod.
func (m *Mover) launch(ctx context.Context, st stage) {
	e := st.next
	f := &flight{pod: e.Pod.Pod, workload: e.Pod.Workload.UID, before: sets.New[types.UID](), to: e.To.Name, served: e.Pod.Ready(), since: st.s.Now}
	overlaps, err := m.mayOverlap(ctx, e.Pod)
	if err != nil {
		st.waitsFor = fmt.Sprintf("the Deployment of pod %s to be read: %v", e.Pod, err)
		return
	}
	var ok bool
	if f.avoid, ok = e.Aim(); !ok {
		st.waitsFor = fmt.Sprintf("node %s to take pod %s", f.to, e.Pod)
		return
	}
	f.overlaps = overlaps && e.FitsBeside()
	// Another move may have launched in this step, and its taints must not turn this successor away, or the reverse.
	if m.busy(e.Pod.Workload) || slices.ContainsFunc(m.unboundFlights(), func(other *flight) bool { return other.avoid.Has(f.to) || f.avoid.Has(other.to) }) {
		return
	}
	for _, pod := range e.Pod.Workload.Replicas {
		f.before.Insert(pod.UID)
	}
	f.harmless, f.unsafe, st.flights = e.Harmless, e.Unsafe, append(st.flights, f)
	switch {
	case !m.syncMarks(ctx):
		st.waitsFor, st.flights = "its Nodes to be marked", st.flights[:len(st.flights)-1]
		return
	case f.overlaps:
		err = m.replace(ctx, st.move, e.Pod)
	default:
		err = m.evict(ctx, st.move, f.pod)
	}
	if f.answered = err == nil; isRefusal(err) {
		st.waitsFor, st.flights = fmt.Sprintf("the eviction of pod %s: %v", e.Pod, err), st.flights[:len(st.flights)-1]
	}
}

// isRefusal reports whether an error shows that a write has not been applied.
func isRefusal(err error) bool {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && refusal.Status().Code < http.StatusInternalServerError
}

// evict leaves the pod its own grace period.
func (m *Mover) evict(ctx context.Context, mv *move, pod *corev1.Pod) error {
	// The client would sit out a budget that asks it to come back later.
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	err := m.Client.CoreV1().Pods(pod.Namespace).EvictV1(ctx, &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	})
	if err == nil {
		m.reportPod(pod, "MoveEvicted", "Evicted, as "+mv.String())
	}
	return err
}

// followFlights checks where each successor has landed, and ends the flights whose successors are ready.
func (m *Mover) followFlights(s *state.State, mv *move) (e *ending) {
	mv.flights = slices.DeleteFunc(mv.flights, func(f *flight) bool {
		next := f.successor(s)
		switch {
		case f.stillRuns(s):
			return !f.answered && s.Now.Sub(f.since) > max(s.Loops(2), readLag)
		case next == nil:
			f.avoidUnsafe(s)
			return !f.awaitsSuccessor(s)
		case next.Spec.NodeName == "":
			e = cmp.Or(e, f.checkWaiting(s, next))
			return false
		}
		st := stage{move: mv, s: s}
		if !f.landed {
			f.landed, e = true, cmp.Or(e, m.checkLanding(f, next))
			st.progress()
		}
		if f.served && slices.Contains(s.Workload(f.workload).Unready, next) {
			return false
		}
		mv.proven++
		st.progress()
		return true
	})
	return e
}

// avoidUnsafe adds the nodes that have got room since the eviction, as a StatefulSet may take minutes to make the successor.
func (f *flight) avoidUnsafe(s *state.State) {
	pod := s.Parse(f.pod)
	for _, n := range s.Nodes {
		if f.unsafe.Has(n.Name) && n.CouldTake(pod) {
			f.avoid.Insert(n.Name)
		}
	}
}

func (f *flight) stillRuns(s *state.State) bool {
	w := s.Workload(f.workload)
	return w != nil && slices.ContainsFunc(w.Replicas, func(pod *corev1.Pod) bool { return pod.UID == f.pod.UID })
}

// successor returns a pod that the workload has got since, or nil. One that has a node comes first.
func (f *flight) successor(s *state.State) (next *corev1.Pod) {
	if w := s.Workload(f.workload); w != nil {
		for _, pod := range w.Replicas {
			if !f.before.Has(pod.UID) && (next == nil || next.Spec.NodeName == "" && pod.Spec.NodeName != "") {
				next = pod
			}
		}
	}
	return next
}

// awaitsSuccessor reports whether a workload that has no new pod yet is going to make one. A StatefulSet does so only once the
// old pod has ended, which on a node that is not ready is never. A controller that we do not know gets a few loops.
func (f *flight) awaitsSuccessor(s *state.State) bool {
	w, from := s.Workload(f.workload), s.Node(f.pod.Spec.NodeName)
	switch {
	case metav1.GetControllerOfNoCopy(f.pod) == nil:
		return false
	case w == nil || from == nil || !from.Ready():
	case w.Wanted != nil:
		return len(w.Replicas) < *w.Wanted
	case w.Terminating > 0:
		f.since = s.Now
	}
	return s.Now.Sub(f.since) < s.Loops(3)
}

// needsRoom reports whether the successor is to come, and the snapshot has set no room aside for it.
func (f *flight) needsRoom(s *state.State) bool {
	next := f.successor(s)
	return !f.stillRuns(s) && (next == nil || next.Spec.NodeName == "" && !cluster.IsWaiting(next))
}

// schedulerBackoff outlasts the scheduler's longest wait before it tries a pod again.
const schedulerBackoff = 15 * time.Second

// checkWaiting ends a move as soon as a successor fits no node, so that it can go back before the autoscaler buys one for it.
func (f *flight) checkWaiting(s *state.State, next *corev1.Pod) *ending {
	// The old pod holds its volumes until it has ended.
	if pod := s.Parse(next); cluster.IsWaiting(next) && (!pod.HasClaims() || s.Workload(f.workload).Terminating == 0) {
		if f.waitingSince = cmp.Or(f.waitingSince, s.Now); s.Now.Sub(f.waitingSince) >= schedulerBackoff || !slices.ContainsFunc(s.Nodes, s.Judge(pod).Fits) {
			return &ending{how: decision.Failed, why: "the successor of pod " + nameOf(f.pod) + " found no room"}
		}
	}
	return nil
}

// checkLanding ends a move whose successor has landed where a guard forbids. After any other surprise the rest is planned anew.
func (m *Mover) checkLanding(f *flight, next *corev1.Pod) *ending {
	node := next.Spec.NodeName
	if f.unsafe.Has(node) || node == f.pod.Spec.NodeName {
		return &ending{how: decision.Failed, why: fmt.Sprintf("the scheduler put the successor of pod %s on node %s, and not on %s", nameOf(f.pod), node, f.to)}
	}
	if !f.harmless.Has(node) {
		m.Log.Info("A successor has not landed as planned", "pod", nameOf(next), "node", node, "planned", f.to)
	}
	return nil
}
