package rules

import "github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"

// Cordoned keeps a node that someone has cordoned from being removed for a saving.
const Cordoned Cause = "cordoned"

func cordoned() Rule {
	return Rule{Cause: Cordoned, Remedy: "uncordon it", Blocks: ForSaving, Node: func(c Case) *Blocker {
		if !doksnode.IsCordonedByOthers(c.Node.Node) {
			return nil
		}
		return byNode(c.Node, "is cordoned")
	}}
}
