package rules

import (
	"fmt"
)

// MemoryInUse keeps a pod off a node that has room for its request, and not by what metrics.k8s.io shows to be in use
// there.
const MemoryInUse Cause = "memory_in_use"

func memoryInUse() Rule {
	return Rule{
		Cause:   MemoryInUse,
		Remedy:  "raise the memory requests of the pods there to what they use",
		Blocks:  AsUnneeded | ForSaving,
		Refuses: func(p Placement) bool { return p.Pod.Memory() > p.To.UnusedMemory() },
		Explain: func(p Placement) *Blocker {
			return byNode(p.To, fmt.Sprintf("has only %d MiB of memory that is not in use, and pod %s needs %d MiB",
				mebibytes(p.To.UnusedMemory()), p.Pod, mebibytes(p.Pod.Memory())))
		},
	}
}

func mebibytes(bytes int64) int64 { return max(bytes, 0) >> 20 }
