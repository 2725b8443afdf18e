package rules

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// System keeps a pod of kube-system that has no disruption budget, until it has reached a certain age.
const System Cause = "system_pod"

func system() Rule {
	return Rule{
		Cause:  System,
		Remedy: "give it a disruption budget",
		Blocks: always,
		Pod: func(c Case, pod *cluster.Pod) *Blocker {
			old := !pod.CreationTimestamp.IsZero() && c.Now.After(pod.CreationTimestamp.Add(c.SystemPodTimeout))
			if !c.isSystemPod(pod) || isSafeToEvict(pod) || old {
				return nil
			}
			return byPod(pod, "is a system pod without a disruption budget")
		},
	}
}

func (c Case) isSystemPod(pod *cluster.Pod) bool {
	return c.SkipSystemPods && pod.Namespace == metav1.NamespaceSystem && len(pod.Budgets()) == 0
}
