package family

import (
	"cmp"
	"slices"
)

// Member is a parent, a sibling or a size without a pool, as far as family-min concerns it.
type Member struct {
	// Target is its size, Least what is sure to stay of that, and Most what it has, awaits or owes to its own min.
	Target, Least, Most int
	// Room is how many nodes it may add.
	Room int
	// Unneeded counts the nodes that the autoscaler has marked for removal.
	Unneeded int
	Price    float64
	// Retired members keep their nodes only until the others have replaced them.
	Retired bool
}

// Share is a member's part of family-min. It may not shrink below Least, and the autoscaler is given the min Shown.
type Share struct{ Least, Shown int }

// Shares divides family-min among the members.
//
// The autoscaler knows only one min for each pool. Any member may lose the family's spare nodes, until the autoscaler
// marks some: those then have them, the most expensive first, so that it drains no node that we would refuse to delete.
// A shortfall is made up by the cheapest members that can grow.
//
// The nodes of retired members are replaced, so they leave the others none to spare. One would only be bought again.
func Shares(familyMin int, members []Member) []Share {
	// spare is what the retired members may lose together, and what the others may, by Member.Retired.
	spare := map[bool]int{true: -familyMin, false: -familyMin}
	short := familyMin
	byPrice := make([]int, len(members))
	for i, m := range members {
		byPrice[i] = i
		spare[true] += m.Least
		if !m.Retired {
			spare[false] += m.Least
			short -= m.Most
		}
	}
	slices.SortStableFunc(byPrice, func(a, b int) int { return cmp.Compare(members[a].Price, members[b].Price) })

	granted := make([]int, len(members))
	unclaimed := map[bool]int{true: max(spare[true], 0), false: max(spare[false], 0)}
	for _, i := range slices.Backward(byPrice) {
		m := members[i]
		granted[i] = min(m.Unneeded, unclaimed[m.Retired])
		unclaimed[m.Retired] -= granted[i]
	}
	shares := make([]Share, len(members))
	for _, i := range byPrice {
		m := members[i]
		shares[i] = Share{
			Least: max(m.Least-max(spare[m.Retired], 0), 0),
			Shown: max(m.Target-granted[i]-unclaimed[m.Retired], 0),
		}
		if more := min(short, m.Room); more > 0 {
			shares[i].Shown = m.Most + more
			short -= more
		}
	}
	return shares
}
