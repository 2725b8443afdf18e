package pack

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

const (
	// roomValue is the part of its price that spare room counts for. Later pods use it, but they may never come.
	roomValue = 0.5
	// roomValueInGrowth takes its place while they keep coming. Then a few large nodes cost less than many small ones.
	roomValueInGrowth = 0.95
	// mostSimulated bounds the time. What the scheduler leaves over matters little beside so many pods.
	mostSimulated = 1000
)

// Best is [Packer.Cheapest] for pods that the scheduler will place, which does not follow a plan. It plays a few plans
// as the scheduler would, and takes the one with the lowest bill in the end. A slightly more expensive node wins if it
// leaves much more room.
func (p *Packer) Best(ctx context.Context, mostOffers int) Plan {
	if len(p.Pods) > mostSimulated {
		return p.Cheapest(ctx, mostOffers)
	}
	var best Plan
	var lowest float64
	var seen [][]int
	consider := func(plan Plan) {
		counts := plan.Counts(len(p.Offers))
		if seen != nil &&
			(ctx.Err() != nil || len(plan.Left) > len(best.Left) ||
				slices.ContainsFunc(seen, func(other []int) bool { return slices.Equal(counts, other) })) {
			return
		}
		if bill := p.simulate(ctx, plan); seen == nil || bill < lowest-cluster.Rounding {
			best = plan
			lowest = bill
		}
		seen = append(seen, counts)
	}
	for _, most := range slices.Compact([]int{mostOffers, min(mostOffers, 2)}) {
		m, d, plan := p.cheapest(ctx, most)
		consider(plan)
		consider(p.play(m, p.roomier(m, d, mostOffers)))
		if most > 2 {
			continue
		}
		alone := m.eachAlone(ctx, d.shortfall)
		for _, d := range alone[:min(len(alone), 2)] {
			consider(p.play(m, d))
		}
	}
	return best
}

// credit returns what some spare room is worth, at the price of the offer whose room is cheapest.
func (p *Packer) credit(room cluster.Resources) float64 {
	var cheapest *Offer
	for i := range p.Offers {
		o := &p.Offers[i]
		if o.Max > 0 &&
			(cheapest == nil || o.Price/bulk(o.Template.Free) < cheapest.Price/bulk(cheapest.Template.Free)) {
			cheapest = o
		}
	}
	all := cheapest.Template.Free
	value := roomValue
	if p.Growing {
		value = roomValueInGrowth
	}
	return value * cheapest.Price * max(
		min(float64(room.MilliCPU)/float64(max(all.MilliCPU, 1)), float64(room.Memory)/float64(max(all.Memory, 1))),
		0,
	)
}

// roomier gives each node of a draft the offer that is cheapest once its spare room counts, within some number of
// offers.
func (p *Packer) roomier(m *model, d draft, mostOffers int) draft {
	roomier := draft{nodes: slices.Clone(d.nodes)}
	allowed := m.budget()
	for _, node := range d.nodes {
		allowed.buy(node.offer, 1)
	}
	for i, node := range roomier.nodes {
		var need cluster.Resources
		for _, s := range node.pods {
			need = need.Add(m.classes[s.class].need, s.count)
		}
		price := func(offer int) float64 { return m.offers[offer].Price - p.credit(m.rooms[offer].Add(need, -1)) }
		allowed.buy(node.offer, -1)
		for offer := range m.offers {
			if allowed.left(offer) > 0 && m.holds(offer, node.pods) &&
				price(offer) < price(node.offer)-cluster.Rounding {
				node.offer = offer
			}
		}
		allowed.buy(node.offer, 1)
		roomier.nodes[i] = node
	}
	if len(roomier.offers()) > max(mostOffers, len(d.offers())) {
		return d
	}
	return roomier
}

// simulate returns what a plan comes to once the scheduler has filled its nodes, the cheapest size first, and more have
// been bought for the pods that were left over. Spare room is taken off.
func (p *Packer) simulate(ctx context.Context, plan Plan) (bill float64) {
	const mostRounds = 3
	defer p.Snapshot.Fork()()
	pods := slices.DeleteFunc(slices.Clone(p.Pods), func(pod *cluster.Pod) bool {
		return slices.Contains(plan.Left, pod)
	})
	rest := p.Problem
	rest.Offers = slices.Clone(p.Offers)
	rest.Allowances = slices.Clone(p.Allowances)
	rest.Quick = true
	offerOf := map[*cluster.Node]int{}
	for range mostRounds {
		sizes := map[int][]*cluster.Node{}
		for _, node := range plan.Nodes {
			n := p.Snapshot.Add(p.Offers[node.Offer].Template)
			sizes[node.Offer] = append(sizes[node.Offer], n)
			offerOf[n] = node.Offer
			budget{rest.Offers, rest.Allowances}.buy(node.Offer, 1)
		}
		for _, offer := range slices.SortedFunc(maps.Keys(sizes),
			func(a, b int) int { return cmp.Or(cmp.Compare(p.Offers[a].Price, p.Offers[b].Price), a-b) }) {
			pods = scheduleAll(p.Snapshot, pods, sizes[offer])
		}
		rest.Pods = pods
		if len(pods) == 0 {
			break
		}
		plan = New(rest).Cheapest(ctx, math.MaxInt)
	}
	for _, n := range p.Snapshot.Nodes {
		if offer, bought := offerOf[n]; bought {
			bill += p.Offers[offer].Price - p.credit(n.Free)
		}
	}
	// A pod that is left for good outweighs any price.
	return bill + 1e3*float64(len(pods))
}

// scheduleAll places some pods in their order as the scheduler would, and returns those that fit none of the nodes.
func scheduleAll(s *cluster.Snapshot, pods []*cluster.Pod, nodes []*cluster.Node) []*cluster.Pod {
	// A pod may fit once another has been placed, for its affinity or its spread.
	for before := -1; before != len(pods); {
		before = len(pods)
		pods = slices.DeleteFunc(pods, func(pod *cluster.Pod) bool { return s.Schedule(pod, nodes) != nil })
	}
	return pods
}
