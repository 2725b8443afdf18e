package cluster

import (
	"math"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
)

// Offering is a node group: a pool, or a size that has no pool yet.
type Offering struct {
	ID, Name, Size string
	// Price is that of one node in USD an hour, and Monthly what one that stays adds to a month's invoice.
	Price, Monthly float64
	Priority       int
	// Template is its next node, or nil if that is unknown.
	Template *Node
	// Count is the target size, which a plan may raise by Gain or lower by Lose.
	Count, Gain, Lose int
	// Least is the count below which the provider deletes no node. Lose may be less for a while, as when the pool is
	// held.
	Least int
	// Foreign is set for a pool that we do not scale.
	Foreign bool
	// Capped is set if only a max or the budget limits Gain.
	Capped bool
	// Consolidates is set if moves remove the pool's nodes, and the autoscaler does not. MovesVolumes is the tag
	// consolidate-volumes.
	Consolidates, MovesVolumes bool
	// EvictsLocalStorage is the tag evict-local-storage, if the pool consolidates.
	EvictsLocalStorage pooltags.LocalStorage
	// Threshold is the utilization under which a node goes if its pods fit on the others.
	Threshold float64
}

// Scales reports whether a node is in a group that we scale.
func (s *Snapshot) Scales(n *Node) bool {
	return n.Offering != NoOffering && !s.Offerings[n.Offering].Foreign
}

// Consolidates reports whether a node is in a group whose nodes are removed by moves.
func (s *Snapshot) Consolidates(n *Node) bool {
	return n.Offering != NoOffering && s.Offerings[n.Offering].Consolidates
}

// Allowance caps what some offerings buy together, as a family's max, the budget and the account's Droplet limit do.
type Allowance struct {
	// Takes is how much of it a node of each offering takes, by the offering's index. It is zero for one that is not
	// capped.
	Takes []float64
	Left  float64
}

// Rounding is the tolerance of a price.
const Rounding = 1e-9

// Allows returns how many nodes of one offering there is room for.
func (a Allowance) Allows(offering int) int {
	if a.Takes[offering] == 0 {
		return math.MaxInt32
	}
	return int(max(min(a.Left/a.Takes[offering]+Rounding, math.MaxInt32), 0))
}

// Floor is the nodes that some offerings keep together.
type Floor struct {
	Offerings []int
	Nodes     int
}

// Resize changes an offering's count, and what is left of the allowances. A fork does not take it back.
func (s *Snapshot) Resize(offering, by int) {
	o := &s.Offerings[offering]
	o.Count += by
	o.Gain -= by
	o.Lose += by
	for i := range s.Allowances {
		s.Allowances[i].Left -= float64(by) * s.Allowances[i].Takes[offering]
	}
}

// KeepsFloors reports whether no family falls below its floor, or further below it, by a change of the offerings'
// counts.
func (s *Snapshot) KeepsFloors(change map[int]int) bool {
	return !slices.ContainsFunc(s.Floors, func(floor Floor) bool {
		nodes := 0
		by := 0
		for _, offering := range floor.Offerings {
			nodes += s.Offerings[offering].Count
			by += change[offering]
		}
		return by < 0 && nodes+by < floor.Nodes
	})
}
