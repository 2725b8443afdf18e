package rules

import (
	"fmt"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Budget keeps a pod whose eviction the API server would refuse. That holds even for one that is safe to evict.
const Budget Cause = "disruption_budget"

func budget() Rule {
	return Rule{Cause: Budget, Remedy: "let one budget allow one disruption", Blocks: always, DrainWaits: true, Pod: func(c Case, pod *cluster.Pod) *Blocker {
		budgets := pod.Budgets()
		for _, b := range budgets {
			if b.Status.DisruptionsAllowed < 1 {
				return &Blocker{Kind: "poddisruptionbudget", Namespace: b.Namespace, Name: b.Name, Detail: "allows no disruption", Passing: c.recovers(pod.Workload)}
			}
		}
		if len(budgets) > 1 {
			return byPod(pod, fmt.Sprintf("is under two disruption budgets, %s and %s, so Kubernetes refuses to evict it", budgets[0].Name, budgets[1].Name))
		}
		return nil
	}}
}
