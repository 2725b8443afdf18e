package rules

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Preemption keeps a pod from room that an expendable pod holds, unless its successor can win that room while the
// workload still serves.
const Preemption Cause = "preemption"

func preemption() Rule {
	return Rule{
		Cause:  Preemption,
		Remedy: "allow it to preempt other pods, and give it a second replica or a maxSurge above 0",
		Blocks: byMoves,
		Refuses: func(p Placement) bool {
			if !p.To.NeedsPreemption(p.Pod) {
				return false
			}
			alone := p.Pod.Available() && p.Pod.Workload.Available() == 1 && !Surges(p.flags, p.Pod)
			return alone || ptr.Equal(p.Pod.Spec.PreemptionPolicy, new(corev1.PreemptNever))
		},
		Explain: func(p Placement) *Blocker {
			return byPod(p.Pod, "would have to wait for expendable pods to leave node "+p.To.Name)
		},
	}
}
