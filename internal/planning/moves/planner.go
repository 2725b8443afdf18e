// Package moves finds the nodes that are worth replacing. It is deterministic, and has no I/O and no clock.
package moves

import (
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// Planner searches a snapshot. Only Apply and what calls that change it for good.
type Planner struct {
	*cluster.Snapshot
	Rules drain.Rules
	// Unsettled holds the nodes whose pods have not been left alone for long enough.
	Unsettled map[*cluster.Node]bool

	candidates map[*cluster.Node]*candidate
}

// candidate is what the search has found out about a node.
type candidate struct {
	*cluster.Node
	movable     []*cluster.Pod
	utilization float64
	// blocked is set if the autoscaler will not drain the node, and unmodelled if we cannot tell whether it would.
	blocked, unmodelled bool
	// pinned is set if no move may take the node, and guarded if none may even raise a threshold above its utilization.
	pinned, guarded bool
	// worth is the least that its pods could cost, once that has been needed.
	worth float64
}

// New returns a planner for a snapshot.
func New(s *cluster.Snapshot, rules drain.Rules) *Planner {
	return &Planner{Snapshot: s, Rules: rules, candidates: map[*cluster.Node]*candidate{}}
}

func (p *Planner) candidate(n *cluster.Node) *candidate {
	c := p.candidates[n]
	if c == nil {
		c = &candidate{Node: n, movable: n.Movable(), blocked: len(p.Rules.Blockers(n)) > 0, guarded: drain.Guard(n) != "" || len(p.Rules.Overridden(n)) > 0}
		c.utilization, _ = p.Rules.Utilization(n)
		c.unmodelled = slices.ContainsFunc(c.movable, func(pod *cluster.Pod) bool { return pod.Unmodelled != "" })
		c.pinned = slices.ContainsFunc(c.movable, func(pod *cluster.Pod) bool { return p.Pins(pod) != "" })
		p.candidates[n] = c
	}
	return c
}

// Pins says why no move takes a pod that the autoscaler's own scale-down may, or is empty. It reads on from the pod's name.
func (p *Planner) Pins(pod *cluster.Pod) string {
	switch {
	case !pod.Movable():
	case pod.Unmodelled != "":
		return "has " + pod.Unmodelled + ", which no move plans for"
	case pod.HasClaims():
		return "has a volume claim, so it moves only when its node is below the threshold"
	case p.Rules.IsOldSystemPod(pod):
		return "is a system pod without a disruption budget, so it moves only when its node is below the threshold"
	}
	return ""
}

// leaving reports whether the autoscaler is about to remove a node by itself.
func (p *Planner) leaving(c *candidate) bool {
	if c.Offering == cluster.NoOffering {
		return false
	}
	o := &p.Offerings[c.Offering]
	_, unneeded := drain.UnneededSince(c.Node)
	return unneeded || c.Draining() || len(c.movable) == 0 && !c.blocked && o.Lose > 0 && c.utilization < o.Threshold
}

// exposedBy reports whether the autoscaler may drain the node once its group has a threshold.
func (c *candidate) exposedBy(threshold float64) bool {
	return c.utilization < threshold && c.Annotations[doksnode.ScaleDownDisabled] != "true"
}
