package pack

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Supply is the room that waiting pods will get without a purchase.
type Supply struct {
	// Coming is how many nodes of each of the snapshot's offerings are on their way, and Starting holds the Nodes that
	// some of them have already.
	Coming   []int
	Starting []*cluster.Node
	// Arrived holds the nodes that the scheduler has not had the time to fill.
	Arrived []*cluster.Node
	// Earmarks holds the pods that some of the coming nodes were bought for, by the index of their offering. A search
	// may not find so tight a packing again.
	Earmarks []Node
}

// Provide adds the coming nodes to the snapshot, and places as many of some pods as it can on the supply. It returns
// their nodes, and the pods that would fit the supply alone but find it taken.
func Provide(
	ctx context.Context,
	s *cluster.Snapshot,
	supply Supply,
	pods []*cluster.Pod,
) (placed map[*cluster.Pod]*cluster.Node, crowdedOut map[*cluster.Pod]bool) {
	for _, n := range supply.Starting {
		s.Delete(n)
	}
	sizes := make([][]*cluster.Node, len(supply.Coming))
	for i := range sizes {
		sizes[i] = supply.add(s, i)
	}
	for _, n := range supply.Arrived {
		sizes = append(sizes, []*cluster.Node{n})
	}
	placed, crowdedOut = fill(ctx, s, sizes, pods)
	if len(crowdedOut) > 0 && len(supply.Earmarks) > 0 {
		candidates := slices.DeleteFunc(slices.Clone(pods), func(p *cluster.Pod) bool {
			return placed[p] == nil && !crowdedOut[p]
		})
		asBought, out := fillAsBought(s, sizes, candidates, supply.Earmarks)
		if bulkOf(out) <= bulkOf(crowdedOut)+cluster.Rounding {
			placed = asBought
			crowdedOut = out
		}
	}
	for _, p := range pods {
		if n := placed[p]; n != nil {
			s.Place(p, n)
		}
	}
	return placed, crowdedOut
}

// fill packs pods on some groups of like nodes, and leaves the snapshot as it was.
func fill(
	ctx context.Context,
	s *cluster.Snapshot,
	sizes [][]*cluster.Node,
	pods []*cluster.Pod,
) (placed map[*cluster.Pod]*cluster.Node, crowdedOut map[*cluster.Pod]bool) {
	placed = map[*cluster.Pod]*cluster.Node{}
	crowdedOut = map[*cluster.Pod]bool{}
	problem := Problem{Snapshot: s, Pods: pods}
	for _, nodes := range sizes {
		if len(nodes) > 0 {
			// They are priced by their room, so that small pods go to small nodes.
			problem.Offers = append(problem.Offers, Offer{
				Template: nodes[0],
				Nodes:    nodes,
				Max:      len(nodes),
				Price:    bulk(nodes[0].Free),
			})
		}
	}
	if len(problem.Offers) == 0 {
		return placed, crowdedOut
	}
	packer := New(problem)
	for _, node := range packer.Cheapest(ctx, math.MaxInt).Nodes {
		for _, p := range node.Pods {
			placed[p] = node.existing
		}
	}
	for _, c := range packer.models[0].classes {
		for _, p := range slices.Concat(c.units...) {
			if len(c.offers) > 0 && placed[p] == nil {
				crowdedOut[p] = true
			}
		}
	}
	return placed, crowdedOut
}

// fillAsBought gives the coming nodes their own pods, and any other pod the first room that is left. It leaves the
// snapshot as it was.
func fillAsBought(
	s *cluster.Snapshot,
	sizes [][]*cluster.Node,
	pods []*cluster.Pod,
	earmarks []Node,
) (placed map[*cluster.Pod]*cluster.Node, left map[*cluster.Pod]bool) {
	defer s.Fork()()
	placed = map[*cluster.Pod]*cluster.Node{}
	left = map[*cluster.Pod]bool{}
	place := func(p *cluster.Pod, nodes []*cluster.Node) {
		if placed[p] == nil {
			if i := slices.IndexFunc(nodes, s.Judge(p).Fits); i >= 0 {
				s.Place(p, nodes[i])
				placed[p] = nodes[i]
			}
		}
	}
	used := make([]int, len(sizes))
	for _, e := range earmarks {
		if i := used[e.Offer]; i < len(sizes[e.Offer]) {
			for _, p := range e.Pods {
				place(p, sizes[e.Offer][i:i+1])
			}
			used[e.Offer]++
		}
	}
	all := slices.Concat(sizes...)
	for _, p := range pods {
		place(p, all)
		if placed[p] == nil {
			left[p] = true
		}
	}
	return placed, left
}

func bulkOf(pods map[*cluster.Pod]bool) (total float64) {
	for p := range pods {
		total += bulk(p.Requests)
	}
	return total
}

// OrderMatters reports whether the scheduler would leave less waiting if the coming nodes opened size by size from the
// cheapest up. Otherwise it may give a small pod the room of a large one, which the small nodes cannot make up for.
func OrderMatters(s *cluster.Snapshot, supply Supply) bool {
	defer s.Fork()()
	for _, n := range supply.Starting {
		s.Delete(n)
	}
	var sizes [][]*cluster.Node
	for i := range supply.Coming {
		if nodes := supply.add(s, i); len(nodes) > 0 {
			sizes = append(sizes, nodes)
		}
	}
	if len(sizes) < 2 {
		return false
	}
	left := func(waves ...[]*cluster.Node) (total float64) {
		defer s.Fork()()
		pods := slices.Clone(s.Pending)
		for _, nodes := range waves {
			pods = scheduleAll(s, pods, nodes)
		}
		for _, p := range pods {
			total += bulk(p.Requests)
		}
		return total
	}
	slices.SortStableFunc(sizes, func(a, b []*cluster.Node) int {
		return cmp.Compare(s.Offerings[a[0].Offering].Price, s.Offerings[b[0].Offering].Price)
	})
	inOrder := left(sizes...) + cluster.Rounding
	slices.Reverse(sizes)
	return inOrder < left(sizes...) || inOrder < left(slices.Concat(sizes...))
}

// add adds the coming nodes of an offering to the snapshot.
func (supply Supply) add(s *cluster.Snapshot, offering int) (nodes []*cluster.Node) {
	if template := s.Offerings[offering].Template; template != nil {
		for range supply.Coming[offering] {
			nodes = append(nodes, s.Add(template))
		}
	}
	return nodes
}

// bulk is one figure for CPU and memory together. It is never zero.
func bulk(r cluster.Resources) float64 {
	return max(float64(r.MilliCPU)/1000+float64(r.Memory)/(4<<30), 0.01)
}
