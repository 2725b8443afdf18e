package rules

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/ptr"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Budget keeps a pod whose eviction the API server would refuse. That holds even for one that is safe to evict.
const Budget Cause = "disruption_budget"

func budget() Rule {
	return Rule{
		Cause:      Budget,
		Remedy:     "cover the pod with exactly one PodDisruptionBudget, and let that allow one disruption",
		Blocks:     always,
		DrainWaits: true,
		Pod: func(c Case, pod *cluster.Pod) *Blocker {
			if c.Removal == ByAutoscaler {
				return spentBudget(pod)
			}
			b := BudgetRefusal(pod)
			if b == nil || len(pod.Budgets()) > 1 && c.Node.Ready() {
				return b
			}
			if Surges(c.Flags, pod) && isMetBySurge(pod.Budgets()[0]) {
				return nil
			}
			b.EndsInDrain = c.Removal == ForRepair && (!c.Node.Ready() || c.mendsWorkload(pod) || isOperated(pod))
			b.Passing = b.EndsInDrain || pod.Workload.Recovers()
			return b
		},
	}
}

// BudgetRefusal returns the budget for which the Eviction API would refuse a pod's eviction, or nil. It spares a pod
// that has not started, and one that is not ready if the budget is met without it, or always lets such pods go.
func BudgetRefusal(pod *cluster.Pod) *Blocker {
	budgets := pod.Budgets()
	if len(budgets) == 0 || pod.Status.Phase == corev1.PodPending {
		return nil
	}
	if ready, _ := cluster.Readiness(pod.Pod); !ready && len(budgets) == 1 {
		status := budgets[0].Status
		met := status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
		if met || ptr.Equal(budgets[0].Spec.UnhealthyPodEvictionPolicy, new(policyv1.AlwaysAllow)) {
			return nil
		}
	}
	return spentBudget(pod)
}

// spentBudget judges as the autoscaler does, whatever the pod's health.
func spentBudget(pod *cluster.Pod) *Blocker {
	budgets := pod.Budgets()
	for _, b := range budgets {
		if b.Status.DisruptionsAllowed < 1 {
			return &Blocker{
				Kind:      "poddisruptionbudget",
				Namespace: b.Namespace,
				Name:      b.Name,
				Detail:    "allows no disruption",
			}
		}
	}
	if len(budgets) > 1 {
		return byPod(pod, fmt.Sprintf(
			"is under two disruption budgets, %s and %s, so Kubernetes refuses to evict it",
			budgets[0].Name,
			budgets[1].Name,
		))
	}
	return nil
}

// isMetBySurge reports whether one more pod gives a budget room. It leaves out the two settings by which users forbid
// all evictions.
func isMetBySurge(b *policyv1.PodDisruptionBudget) bool {
	forbids := slices.Contains([]string{"0", "0%"}, b.Spec.MaxUnavailable.String()) ||
		b.Spec.MinAvailable.String() == "100%"
	return !forbids && b.Status.CurrentHealthy >= b.Status.DesiredHealthy
}

// isOperated reports whether an operator may answer a cordon, as by switching a database's primary. One that works
// through a StatefulSet shows by a budget that covers only some of the replicas.
func isOperated(pod *cluster.Pod) bool {
	covered := int(pod.Budgets()[0].Status.ExpectedPods)
	return objects.OperatorOf(pod.Pod) != nil ||
		pod.Workload.Kind == "StatefulSet" && covered > 0 && covered < len(pod.Workload.Replicas)
}
