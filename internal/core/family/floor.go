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
// marks some: those then have them, the dearest first, so that it drains no node that we would refuse to delete.
// A shortfall is made up by the cheapest members that can grow.
func Shares(familyMin int, members []Member) []Share {
	spare, short := -familyMin, familyMin
	byPrice := make([]int, len(members))
	for i, m := range members {
		if byPrice[i], spare = i, spare+m.Least; !m.Retired {
			short -= m.Most
		}
	}
	spare = max(spare, 0)
	slices.SortStableFunc(byPrice, func(a, b int) int { return cmp.Compare(members[a].Price, members[b].Price) })

	granted, unclaimed := make([]int, len(members)), spare
	for _, i := range slices.Backward(byPrice) {
		granted[i] = min(members[i].Unneeded, unclaimed)
		unclaimed -= granted[i]
	}
	shares := make([]Share, len(members))
	for _, i := range byPrice {
		m := members[i]
		shares[i] = Share{Least: max(m.Least-spare, 0), Shown: max(m.Target-granted[i]-unclaimed, 0)}
		if more := min(short, m.Room); more > 0 {
			shares[i].Shown, short = m.Most+more, short-more
		}
	}
	return shares
}
