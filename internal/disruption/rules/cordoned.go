package rules

// Cordoned keeps a node that someone has cordoned from being removed for a saving.
const Cordoned Cause = "cordoned"

func cordoned() Rule {
	return Rule{Cause: Cordoned, Remedy: "uncordon it", Blocks: ForSaving, Node: func(c Case) *Blocker {
		if !c.Node.Spec.Unschedulable {
			return nil
		}
		return byNode(c.Node, "is cordoned")
	}}
}
