package rules

import "github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"

// Disabled keeps a node that has the autoscaler's annotation for that.
const Disabled Cause = "scale_down_disabled"

func disabled() Rule {
	return Rule{Cause: Disabled, Remedy: "remove that annotation", Blocks: always, Node: func(c Case) *Blocker {
		if c.Node.Annotations[doksnode.ScaleDownDisabled] != "true" {
			return nil
		}
		return byNode(c.Node, "has the annotation "+doksnode.ScaleDownDisabled)
	}}
}
