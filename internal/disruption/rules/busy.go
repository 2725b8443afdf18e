package rules

// Busy keeps a node from scale-down while its pods request as much of it as the threshold.
const Busy Cause = "utilization"

func busy() Rule {
	return Rule{Cause: Busy, Remedy: "raise scale-down-utilization", Blocks: AsUnneeded, Node: func(c Case) *Blocker {
		if c.IsBelowThreshold() {
			return nil
		}
		return byNode(c.Node, "is not below the scale-down threshold")
	}}
}

// IsBelowThreshold is also true of a node that is unready, and of a consolidating pool's node that has only the pods
// which come with it, however much those request. A threshold of zero keeps every ready node.
func (c Case) IsBelowThreshold() bool {
	if !c.Node.Started() {
		return c.ScaleDownUnready
	}
	used, _ := c.Utilization(c.Node)
	return used < c.Offering.Threshold ||
		c.Offering.Consolidates && c.Offering.Threshold > 0 && len(c.Node.LongLived()) == 0
}
