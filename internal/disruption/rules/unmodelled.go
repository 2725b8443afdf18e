package rules

import "github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"

// Unmodelled keeps a pod for which no plan can tell where it would fit.
const Unmodelled Cause = "unmodelled"

func unmodelled() Rule {
	const remedy = "run such pods in a pool without consolidate-after"
	return Rule{Cause: Unmodelled, Remedy: remedy, Blocks: byMoves, Pod: func(_ Case, pod *cluster.Pod) *Blocker {
		if pod.Unmodelled == "" || pod.PerNode {
			return nil
		}
		return byPod(pod, "has "+pod.Unmodelled+", which no move can plan for")
	}}
}
