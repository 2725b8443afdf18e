package rules

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// OtherScheduler keeps a pod that the default scheduler does not place, as no plan knows where its successor would go.
const OtherScheduler Cause = "other_scheduler"

func otherScheduler() Rule {
	const remedy = "run such pods in a pool without consolidate-after"
	return Rule{Cause: OtherScheduler, Remedy: remedy, Blocks: byMoves, Pod: func(_ Case, pod *cluster.Pod) *Blocker {
		switch name := cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName); {
		case pod.PerNode:
		case pod.TemplateNamesNode():
			return byPod(pod, "has this node's name in its pod template, so its replacement would return here")
		case name != corev1.DefaultSchedulerName:
			return byPod(pod, "is placed by the scheduler "+name+", which no move can plan for")
		}
		return nil
	}}
}
