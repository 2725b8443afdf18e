package rules

// InPlace limits which pods may wait for a node that comes only once their own has gone. It allows those that are down
// already, and one replica of a workload that has others.
const InPlace Cause = "in_place"

func inPlace() Rule {
	return Rule{
		Cause: InPlace, Remedy: "raise max by one", Blocks: ForRepair,
		Refuses: func(p Placement) bool {
			w := p.Pod.Workload
			return p.To == p.Later && p.Pod.Available() &&
				(w.Available() == 1 || !w.Whole() || w.IsOn(p.To) || BudgetRefusal(p.Pod) != nil)
		},
		Explain: func(p Placement) *Blocker { return byPod(p.Pod, "would be down until the new node has started") },
	}
}
