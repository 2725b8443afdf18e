package disruption

import (
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// planner returns a planner that knows the pods which are on their way to a node, and a function that puts the snapshot
// back as it was.
func (d *decider) planner() (p *moves.Planner, revert func()) {
	s := d.s
	offerings := slices.Clone(s.Offerings)
	allowances := slices.Clone(s.Allowances)
	waiting := slices.Clone(s.Pending)
	undo := s.Fork()
	p = d.newPlanner()
	for _, mv := range d.Memory.moves {
		if e := mv.unbound(); e != nil && s.Node(e.to) != nil && e.needsRoom(s.Workload(e.workload)) {
			p.Expect(s.Parse(e.pod), s.Node(e.to))
		}
	}
	p.ExpectWaiting()
	return p, func() {
		undo()
		s.Offerings = offerings
		s.Allowances = allowances
		s.Pending = waiting
	}
}

// newPlanner counts the nodes that are coming, which do not yet make up for one that goes.
func (d *decider) newPlanner() *moves.Planner {
	s := d.s
	p := moves.New(s.Snapshot, s.Rules)
	p.RuleSet = p.RuleSet.Without(d.in.Waived...)
	p.Overlooks = d.in.Overlooks
	if d.in.Mode == Eventually {
		p.RuleSet = p.RuleSet.Without(rules.RunningTask) // a task ends by itself
		p.TasksRecur = true
	}
	p.Coming = make([]int, len(s.Offerings))
	for i, g := range s.Status {
		p.Coming[i] = s.Offerings[i].Count - g.Failed
	}
	for _, n := range s.Nodes {
		if s.IsStarting(n) {
			p.Excluded.Insert(n.Name)
		} else if n.Offering != cluster.NoOffering && !n.Deleted {
			p.Coming[n.Offering]--
		}
	}
	for i, g := range s.Status {
		o := &s.Offerings[i]
		p.Coming[i] = max(p.Coming[i], 0)
		o.Lose = max(o.Lose-p.Coming[i]-g.Failed, 0)
		if g.Open+g.Failed > 0 {
			o.Gain = 0
			o.Capped = false // its order would go to nodes that have failed to come
		}
	}
	return p
}
