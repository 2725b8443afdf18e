package pack

import (
	"context"
	"math"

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
		room := nodes[0].Free
		price := max(float64(room.MilliCPU)/1000+float64(room.Memory)/(4<<30), 0.01)
		problem.Offers = append(problem.Offers, Offer{Template: nodes[0], Nodes: nodes, Max: len(nodes), Price: price})
	}
	for _, n := range supply.Starting {
		s.Delete(n)
	}
	for i, count := range supply.Coming {
		if template := s.Offerings[i].Template; count > 0 && template != nil {
			nodes := make([]*cluster.Node, count)
			for j := range nodes {
				nodes[j] = s.Add(template)
			}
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
