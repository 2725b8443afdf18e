package rules

import (
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// NotSafe keeps a pod that says that it is not safe to evict. The autoscaler overlooks that on a system pod, and moves
// do not. Our own pod says so to the autoscaler, which would leave its drain half done. A move takes it once another
// replica is available.
const NotSafe Cause = "not_safe_to_evict"

func notSafe() Rule {
	return Rule{
		Cause:  NotSafe,
		Remedy: "remove that annotation",
		Blocks: always,
		Pod: func(c Case, pod *cluster.Pod) *Blocker {
			if !c.isNotSafe(pod) {
				return nil
			}
			if objects.IsOurPod(pod.Pod) && c.Removal != ByAutoscaler {
				return byPod(pod, "is the autoscaler's only replica, and its replacement pod cannot be started first")
			}
			return byPod(pod, "has the annotation "+doksnode.SafeToEvict+"="+pod.Annotations[doksnode.SafeToEvict])
		},
	}
}

func (c Case) isNotSafe(pod *cluster.Pod) bool {
	if objects.IsOurPod(pod.Pod) && c.Removal != ByAutoscaler {
		return isOurOnlyReplica(pod) && !Surges(c.Flags, pod)
	}
	safe := pod.Annotations[doksnode.SafeToEvict]
	return safe == "on-completion" || safe == "false" && (c.Removal != ByAutoscaler || !c.isSystemPod(pod))
}

func isOurOnlyReplica(pod *cluster.Pod) bool {
	return objects.IsOurPod(pod.Pod) && pod.Available() && pod.Workload.Available() == 1 &&
		pod.Annotations[doksnode.SafeToEvict] == "false"
}

func isSafeToEvict(pod *cluster.Pod) bool { return pod.Annotations[doksnode.SafeToEvict] == "true" }
