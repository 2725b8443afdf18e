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
	// Coming is how many nodes of each of the snapshot's offerings are on their way, and Starting holds the Nodes that some of them have already.
	Coming   []int
	Starting []*cluster.Node
	// Arrived holds the nodes that the scheduler has not had the time to fill.
	Arrived []*cluster.Node
}

// Provide adds the coming nodes to the snapshot, and places as many of some pods as it can on the supply. It returns
// their nodes, and the pods that would fit the supply alone but find it taken.
func Provide(s *cluster.Snapshot, supply Supply, pods []*cluster.Pod) (placed map[*cluster.Pod]*cluster.Node, crowdedOut map[*cluster.Pod]bool) {
	problem := Problem{Snapshot: s, Pods: pods}
	offer := func(nodes ...*cluster.Node) {
		// They are priced by their room, so that small pods go to small nodes.
		problem.Offers = append(problem.Offers, Offer{Template: nodes[0], Nodes: nodes, Max: len(nodes), Price: bulk(nodes[0].Free)})
	}
	for _, n := range supply.Starting {
		s.Delete(n)
	}
	for i := range supply.Coming {
		if nodes := supply.add(s, i); len(nodes) > 0 {
			offer(nodes...)
		}
	}
	for _, n := range supply.Arrived {
		offer(n)
	}
	placed, crowdedOut = map[*cluster.Pod]*cluster.Node{}, map[*cluster.Pod]bool{}
	if len(problem.Offers) == 0 {
		return placed, crowdedOut
	}
	packer := New(problem)
	plan := packer.Cheapest(context.Background(), math.MaxInt)
	for _, node := range plan.Nodes {
		for _, p := range node.Pods {
			placed[p] = node.existing
			s.Place(p, node.existing)
		}
	}
	for _, c := range packer.models[0].classes {
		for _, unit := range c.units {
			for _, p := range unit {
				if len(c.offers) > 0 && placed[p] == nil {
					crowdedOut[p] = true
				}
			}
		}
	}
	return placed, crowdedOut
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
		pods := slices.Clone(s.Waiting)
		for _, nodes := range waves {
			pods = slices.DeleteFunc(pods, func(p *cluster.Pod) bool { return s.Schedule(p, nodes) != nil })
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
