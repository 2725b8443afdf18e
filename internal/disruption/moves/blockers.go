package moves

import (
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Blockers returns what keeps a node from a kind of move. In a pool that does not consolidate, scale-down is the
// autoscaler's.
func (p *Planner) Blockers(n *cluster.Node, kind Kind) []rules.Blocker {
	c := p.candidate(n)
	removal := p.caseOf(n, kind)
	blockers, known := c.blockers[removal.Removal]
	if !known {
		blockers = p.RuleSet.Blockers(removal)
		if p.Overlooks != nil {
			blockers = slices.DeleteFunc(blockers, p.Overlooks)
		}
		c.blockers[removal.Removal] = blockers
	}
	return blockers
}

func (p *Planner) caseOf(n *cluster.Node, kind Kind) rules.Case {
	c := rules.Case{Rules: p.Rules, Removal: rules.ForSaving, Node: n, Offering: p.Offerings[n.Offering]}
	switch {
	case kind == Repair:
		c.Removal = rules.ForRepair
		c.Consent = p.consents[n.Name]
	case kind == ScaleDown && c.Offering.Consolidates:
		c.Removal = rules.AsUnneeded
	case kind == ScaleDown:
		c.Removal = rules.ByAutoscaler
	}
	return c
}

// isBlocked reports whether a node has a blocker that will not pass by itself.
func (p *Planner) isBlocked(n *cluster.Node, kind Kind) bool {
	return slices.ContainsFunc(p.Blockers(n, kind), func(b rules.Blocker) bool { return !b.Passing })
}

// MustStay reports whether a node is one that we do not scale, or that something keeps however empty it is.
func (p *Planner) MustStay(n *cluster.Node) bool {
	if !p.Scales(n) {
		return true
	}
	keeps := func(b rules.Blocker) bool { return !b.Passing && b.Cause != rules.Busy }
	return slices.ContainsFunc(p.Blockers(n, ScaleDown), keeps) && (!p.Consolidates(n) || p.isBlocked(n, Replace))
}

func (p *Planner) isBelowThreshold(c *candidate) bool {
	return p.caseOf(c.Node, ScaleDown).IsBelowThreshold()
}
