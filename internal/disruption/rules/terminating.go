package rules

import (
	"fmt"
	"slices"
)

// Terminating keeps a ready node from a saving while a pod there takes longer to end than any move waits. Only a repair
// cuts it short.
const Terminating Cause = "terminating_pod"

func terminating() Rule {
	return Rule{
		Cause:  Terminating,
		Remedy: "wait for it to end, or replace the node",
		Blocks: AsUnneeded | ForSaving,
		Node: func(c Case) *Blocker {
			for _, pod := range slices.Concat(c.Node.Pods, c.Node.Expendable) {
				if !pod.PerNode && c.Node.Ready() && c.Hangs(pod.Pod) {
					return byPod(pod, fmt.Sprintf(
						"has been terminating for over %s, and its grace period allows more",
						c.LongestWait(),
					))
				}
			}
			return nil
		},
	}
}
