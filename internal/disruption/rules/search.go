package rules

// The causes that no single node or pod shows. The search for a move finds them.
const (
	// Unsteerable is for a pod that the scheduler would put elsewhere, whatever taints we set.
	Unsteerable Cause = "unsteerable"
	// NoRoom is for a pod that would have no place even with a repair's new node.
	NoRoom    Cause = "no_room"
	Receiving Cause = "receives_pods"
	AtMin     Cause = "at_min"
	AtMax     Cause = "at_max"
)

func ofTheSearch() Set {
	return Set{
		{Cause: Unsteerable, Remedy: "narrow its tolerations or its preferred affinities"},
		{Cause: NoRoom, Remedy: "make room for it on another node"},
		{
			Cause:  Receiving,
			Remedy: "nothing needs to be done, as the node is checked again once those pods are scheduled",
		},
		{Cause: AtMin, Remedy: "lower min or family-min"},
		{Cause: AtMax, Remedy: "raise max or max_hourly_cost, which must hold the old and the new nodes together"},
	}
}
