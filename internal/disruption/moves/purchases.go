package moves

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

// purchase is some new nodes, by their offerings.
type purchase struct {
	nodes []int
	price float64
	room  cluster.Resources
}

func (p *Planner) with(base purchase, offering int) purchase {
	o := &p.Offerings[offering]
	return purchase{
		append(slices.Clip(base.nodes), offering),
		base.price + o.Price,
		base.room.Add(usual(o.Template.Free), 1),
	}
}

func (p *Planner) forSale(offering int) bool {
	o := &p.Offerings[offering]
	return o.Template != nil && o.Price > 0 && o.Gain > 0
}

// smallPurchases lists every way to buy a few nodes within the limits, the cheapest first.
func (p *Planner) smallPurchases() []purchase {
	const mostNodes, enough = 3, 2000
	all := []purchase{{}}
	for i := 0; i < len(all) && len(all) < enough && len(all[i].nodes) < mostNodes; i++ {
		from := 0
		if nodes := all[i].nodes; len(nodes) > 0 {
			from = nodes[len(nodes)-1]
		}
		for offering := from; offering < len(p.Offerings); offering++ {
			if !p.forSale(offering) {
				continue
			}
			if next := p.with(all[i], offering); p.affords(next) {
				all = append(all, next)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b purchase) int { return cmp.Compare(a.price, b.price) })
	return all
}

// affords takes a purchase whose nodes are in order, and all but the last of which are within their offerings' limits.
func (p *Planner) affords(buy purchase) bool {
	last := buy.nodes[len(buy.nodes)-1]
	return len(buy.nodes)-slices.Index(buy.nodes, last) <= p.Offerings[last].Gain &&
		!slices.ContainsFunc(p.Allowances, func(a cluster.Allowance) bool {
			taken := 0.0
			for _, offering := range buy.nodes {
				taken += a.Takes[offering]
			}
			return taken > 0 && taken > a.Left+cluster.Rounding
		})
}

// leastPrice returns a price that no new nodes with some room can beat.
func (p *Planner) leastPrice(need cluster.Resources, allowed func(offering int) bool) float64 {
	byCPU := math.Inf(1)
	byMemory := math.Inf(1)
	for i := range p.Offerings {
		if o := &p.Offerings[i]; p.forSale(i) && allowed(i) {
			byCPU = min(byCPU, o.Price*float64(need.MilliCPU)/float64(max(o.Template.Free.MilliCPU, 1)))
			byMemory = min(byMemory, o.Price*float64(need.Memory)/float64(max(o.Template.Free.Memory, 1)))
		}
	}
	return max(byCPU, byMemory)
}

// packed returns the cheapest nodes for the pods of some nodes alone, each with a share of its room to spare.
func (p *Planner) packed(
	ctx context.Context,
	sources []*candidate,
	allowed func(offering int) bool,
	spare float64,
) (buy purchase) {
	defer p.Fork()()
	problem := pack.Problem{
		Snapshot:   p.Snapshot,
		Allowances: p.Allowances,
		Offers:     make([]pack.Offer, len(p.Offerings)),
		Quick:      true,
	}
	for i, o := range p.Offerings {
		if p.forSale(i) && allowed(i) {
			problem.Offers[i] = pack.Offer{Template: o.Template, Price: o.Price, Max: o.Gain, Spare: spare}
		}
	}
	for _, c := range sources {
		p.Drain(c.Node, c.movable)
		for _, pod := range c.movable {
			problem.Pods = append(problem.Pods, p.Successor(pod))
		}
	}
	for _, node := range pack.New(problem).Cheapest(ctx, math.MaxInt).Nodes {
		buy = p.with(buy, node.Offer)
	}
	return buy
}
