package rules

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Unavailable keeps a pod that is not available and may still become so, and an available one whose workload cannot
// spare it.
const Unavailable Cause = "replica_not_ready"

func unavailable() Rule {
	return Rule{
		Cause:      Unavailable,
		Remedy:     "get every replica ready",
		Blocks:     byMoves,
		DrainWaits: true,
		Pod: func(c Case, pod *cluster.Pod) (b *Blocker) {
			switch w := pod.Workload; {
			case pod.PerNode:
				return nil
			case pod.Available() && !c.maySpare(pod):
				b = byWorkload(w, fmt.Sprintf("has only %d of its replicas ready", w.Available()))
				b.EndsInDrain = c.mendsWorkload(pod)
			case !pod.Available() && c.Node.Ready() && !pod.Broken() && !c.isGivenUp(pod):
				b = byPod(pod, "is not available yet, and may be starting or recovering")
			default:
				return nil
			}
			b.Passing = b.EndsInDrain || pod.Workload.Recovers() || !pod.Available()
			return b
		},
	}
}

// maySpare reports whether a pod may go without costing its workload a replica for good. The replicas of a ReplicaSet
// do not depend on each other, so there one that is broken stops nothing. Others may have a quorum or an order, and
// must all be available.
func (c Case) maySpare(pod *cluster.Pod) bool {
	w := pod.Workload
	if w.Whole() {
		return true
	}
	return w.Settled() && pod.CanBeMadeAgain() && (!hasFailingTwin(pod) || Surges(c.Flags, pod))
}

// hasFailingTwin reports whether a pod of the same template is broken, so that this one's successor may not start
// either.
func hasFailingTwin(pod *cluster.Pod) bool {
	return slices.ContainsFunc(pod.Workload.Broken, func(other *corev1.Pod) bool {
		return cluster.ControllerOf(other) == cluster.ControllerOf(pod.Pod)
	})
}

// isGivenUp reports whether a repair has waited long enough for a pod, as its node is the likely cause.
func (c Case) isGivenUp(pod *cluster.Pod) bool {
	ready, since := cluster.Readiness(pod.Pod)
	return c.Removal == ForRepair && !ready && c.Now.Sub(since) >= c.Patience()/4
}

// mendsWorkload reports whether all the replicas that a pod's workload lacks are on the node that a repair drains.
func (c Case) mendsWorkload(pod *cluster.Pod) bool {
	down := pod.Workload.Unavailable
	return c.Removal == ForRepair && pod.Available() && len(down) > 0 &&
		!slices.ContainsFunc(down, func(other *corev1.Pod) bool { return other.Spec.NodeName != c.Node.Name })
}
