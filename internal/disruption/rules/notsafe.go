package rules

import (
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// NotSafe keeps a pod that says that it is not safe to evict. The autoscaler overlooks that on a system pod, and moves do not.
const NotSafe Cause = "not_safe_to_evict"

func notSafe() Rule {
	return Rule{Cause: NotSafe, Remedy: "remove that annotation", Blocks: always, Pod: func(c Case, pod *cluster.Pod) *Blocker {
		if !c.isNotSafe(pod) {
			return nil
		}
		return byPod(pod, "has the annotation "+doksnode.SafeToEvict+"="+pod.Annotations[doksnode.SafeToEvict])
	}}
}

func (c Case) isNotSafe(pod *cluster.Pod) bool {
	safe := pod.Annotations[doksnode.SafeToEvict]
	return safe == "on-completion" || safe == "false" && (c.Removal != ByAutoscaler || !c.isSystemPod(pod))
}

func isSafeToEvict(pod *cluster.Pod) bool { return pod.Annotations[doksnode.SafeToEvict] == "true" }
