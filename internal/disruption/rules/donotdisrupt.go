package rules

import (
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// DoNotDisrupt keeps a node that has Karpenter's annotation, or a pod with it. The autoscaler does not know that
// annotation.
const DoNotDisrupt Cause = "do_not_disrupt"

func doNotDisrupt() Rule {
	const detail = "has the annotation " + doksnode.DoNotDisrupt
	asks := func(annotations map[string]string) bool {
		value := annotations[doksnode.DoNotDisrupt]
		return value != "" && value != "false"
	}
	return Rule{Cause: DoNotDisrupt, Remedy: "remove that annotation", Blocks: byMoves, Node: func(c Case) *Blocker {
		if asks(c.Node.Annotations) {
			return byNode(c.Node, detail)
		}
		for _, pod := range slices.Concat(c.Node.Pods, c.Node.Expendable) {
			if asks(pod.Annotations) && pod.DeletionTimestamp == nil && !c.isLost(pod) {
				return byPod(pod, detail)
			}
		}
		return nil
	}}
}
