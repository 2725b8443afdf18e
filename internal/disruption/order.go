package disruption

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// This file says which pod of a drain may go next. The circuit breaker adds how many may be on their way at once.

// mayEvict allows a move one successor without a node, and a workload one that is awaited.
func (t turn) mayEvict(pod *cluster.Pod) bool {
	switch {
	case t.unbound() != nil, t.isMoving(pod.Workload), t.isHeldUp():
		return false
	case !pod.Available():
		return !t.hasPeerToMoveFirst(pod)
	case t.goesAlone(pod.Pod, pod.Workload) && t.isAnyInFlight():
		return false
	case objects.IsOurPod(pod.Pod) && t.hasOtherPodsToMove():
		return false
	}
	return t.mayEvictServing(pod)
}

// goesAlone reports whether nothing else may be moved beside a pod. While the last backend of an admission webhook is
// down, other pods would be refused, or start without what it adds. While our own pod changes over, nobody could undo a
// move.
func (d *decider) goesAlone(pod *corev1.Pod, w *cluster.Workload) bool {
	return objects.IsOurPod(pod) || slices.ContainsFunc(d.in.Routes.Webhooks, func(service *corev1.Service) bool {
		isOther := func(other *cluster.Pod) bool {
			return other.UID != pod.UID && (other.Workload != w || other.Available())
		}
		return selects(service, pod) &&
			!slices.ContainsFunc(d.s.Nodes, func(n *cluster.Node) bool { return hasBackend(n, service, isOther) })
	})
}

// isHeldUp reports whether a pod that goes alone is on its way.
func (d *decider) isHeldUp() bool { return d.awaits(func(e eviction) bool { return e.alone }) }

func (d *decider) isAnyInFlight() bool {
	return d.awaits(func(eviction) bool { return true }) ||
		slices.ContainsFunc(d.Memory.moves, func(mv *move) bool { return mv.busy != nil && mv.busy.Action == Clear })
}

// hasOtherPodsToMove leaves our own pod for the end. In a repair in place, the pods that wait for the new node go later
// still.
func (t turn) hasOtherPodsToMove() bool {
	return !t.InPlace && t.HasLeft(func(pod *cluster.Pod, _ *cluster.Node) bool { return !objects.IsOurPod(pod.Pod) })
}

// hasPeerToMoveFirst keeps a broken replica for the end, as the others would have to wait until its successor is given
// up too.
func (t turn) hasPeerToMoveFirst(broken *cluster.Pod) bool {
	return !objects.IsOurPod(broken.Pod) && t.HasLeft(func(pod *cluster.Pod, n *cluster.Node) bool {
		return pod.Workload == broken.Workload && pod.Available() && !t.IsKept(pod, n)
	})
}
