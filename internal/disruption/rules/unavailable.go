package rules

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Unavailable keeps a pod while its workload lacks an available replica, and one that is not available itself and may still become so.
const Unavailable Cause = "replica_not_ready"

func unavailable() Rule {
	return Rule{Cause: Unavailable, Remedy: "get every replica ready", Blocks: byMoves, DrainWaits: true, Pod: func(c Case, pod *cluster.Pod) (b *Blocker) {
		switch w := pod.Workload; {
		case pod.Available() && !w.Whole():
			b = byWorkload(w, fmt.Sprintf("has only %d ready of the replicas that it wants", w.Available()))
		case !pod.Available() && c.Node.Ready() && !c.isBroken(pod.Pod):
			b = byPod(pod, "is not available yet, and may be starting or recovering")
		default:
			return nil
		}
		b.Passing = c.recovers(pod.Workload)
		return b
	}}
}

// isBroken reports whether a pod that is not available is past hope: it has long been unready, or it is down in a crash loop.
func (c Case) isBroken(pod *corev1.Pod) bool {
	const loopingFrom = 5
	ready, since := cluster.Readiness(pod)
	restarts, crashedAt := cluster.Restarts(pod)
	looping := restarts >= loopingFrom && c.Now.Sub(crashedAt) < c.Patience()
	return !ready && (looping || c.Now.Sub(since) >= c.Patience()+cluster.StartAllowance(pod))
}

// recovers reports whether all that a workload lacks is replicas that may soon be available.
func (c Case) recovers(w *cluster.Workload) bool {
	return !w.Whole() && len(w.Unavailable)+w.Terminating > 0 && !slices.ContainsFunc(w.Unavailable, c.isBroken)
}
