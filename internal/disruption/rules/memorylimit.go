package rules

import (
	"fmt"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// MemoryLimit keeps a pod off a smaller node that could not hold its memory limit.
const MemoryLimit Cause = "memory_limit"

func memoryLimit() Rule {
	return Rule{
		Cause: MemoryLimit, Remedy: "lower the limit",
		Refuses: func(p Placement) bool {
			return p.To.Allocatable.Memory < p.From.Allocatable.Memory && p.limit() > memoryForPods(p.To)
		},
		Explain: func(p Placement) *Blocker {
			return byPod(p.Pod, fmt.Sprintf("has a memory limit of %d MiB, which no cheaper node holds", p.limit()>>20))
		},
	}
}

func (p Placement) limit() int64 {
	limit, known := p.limits[p.Pod.Pod]
	if !known {
		limit = p.Pod.MemoryLimit()
		p.limits[p.Pod.Pod] = limit
	}
	return limit
}

// memoryForPods is what a node has beside the pods that come with it.
func memoryForPods(n *cluster.Node) int64 {
	memory := n.Allocatable.Memory
	for _, pod := range n.Pods {
		if pod.PerNode {
			memory -= pod.Requests.Memory
		}
	}
	return memory
}
