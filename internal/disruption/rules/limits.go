package rules

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// These keep a pod off a smaller node that could not give it what its limits allow.
const (
	MemoryLimit  Cause = "memory_limit"
	CPULimit     Cause = "cpu_limit"
	StorageLimit Cause = "storage_limit"
)

func limits() Set {
	return Set{
		limit(MemoryLimit, corev1.ResourceMemory),
		limit(CPULimit, corev1.ResourceCPU),
		limit(StorageLimit, corev1.ResourceEphemeralStorage),
	}
}

func limit(cause Cause, name corev1.ResourceName) Rule {
	return Rule{
		Cause: cause, Remedy: "lower the limit", Blocks: byMoves,
		Refuses: func(p Placement) bool {
			return p.To.Allocatable.Get(name) < p.From.Allocatable.Get(name) && p.Pod.Limit(name) > 0 &&
				p.Pod.Limit(name) > mostForOnePod(p.To, name)
		},
		Explain: func(p Placement) *Blocker {
			amount := cluster.Spell(name, p.Pod.Limit(name))
			if name == corev1.ResourceMemory {
				amount = fmt.Sprintf("%d MiB", p.Pod.Limit(name)>>20)
			}
			return byPod(
				p.Pod,
				fmt.Sprintf("has a %s limit of %s, which the smaller nodes could not hold", name, amount),
			)
		},
	}
}

// mostForOnePod is what a node has beside the pods that come with it. CPU is lent out while it is idle, so all of that
// counts.
func mostForOnePod(n *cluster.Node, name corev1.ResourceName) int64 {
	most := n.Allocatable.Get(name)
	if name == corev1.ResourceCPU {
		return max(most, n.Status.Capacity.Cpu().MilliValue())
	}
	for _, pod := range n.Pods {
		if pod.PerNode {
			most -= pod.Requests.Get(name)
		}
	}
	return most
}
