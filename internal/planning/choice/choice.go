// Package choice picks one of the autoscaler's options, as the first order of a cheap mix. It does no I/O.
package choice

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

// Option is the autoscaler's estimate for one node group.
type Option struct {
	// Nodes is how many it would order, for Pods.
	Nodes int
	Pods  []*cluster.Pod
	// InFlight counts the nodes from before a restart that an order gets without buying.
	InFlight int
	// Avoid is set for a group that is to be bought from only for pods that no other takes.
	Avoid bool
}

// Basis is what a choice rests on.
type Basis string

// The bases.
const (
	Planned  Basis = "planned"   // it begins a mix, or orders another number than the autoscaler would
	Whole    Basis = "whole"     // it is one of the autoscaler's options as it stands
	InFlight Basis = "in_flight" // its nodes are already on order
)

// Choice is an option, by its index, and how many of its nodes to order.
type Choice struct {
	Option, Nodes int
	Basis         Basis
	// Mix holds the nodes of each option that all the orders together should come to, and Cost their price.
	Mix  []int
	Cost float64
	// Plan holds the nodes of the mix with their pods, unless the choice rests on the autoscaler's estimate.
	Plan []pack.Node
	// RunnerUp is the best other option, taken whole, or -1.
	RunnerUp int
}

// Question is what to choose for. The options are in the order of the packer's offers.
type Question struct {
	// Packer holds the pods that can be judged and have no node coming.
	*pack.Packer
	Options []Option
	// Orders is how many orders a mix may still take, as the autoscaler places one in each loop.
	Orders int
	// MayRaise is set if an order may be larger than the autoscaler's estimate.
	MayRaise bool
}

// Make returns false if no option is of use to any pod.
func (q Question) Make(ctx context.Context) (Choice, bool) {
	// The autoscaler has forgotten these nodes, and another size would be bought on top of them.
	if i := slices.IndexFunc(q.Options, func(o Option) bool { return o.InFlight > 0 }); i >= 0 {
		return q.take(i, min(q.Options[i].InFlight, q.Options[i].Nodes), InFlight), true
	}
	avoid := make([]bool, len(q.Options))
	for i, o := range q.Options {
		avoid[i] = o.Avoid
	}
	q.Avoid(avoid)
	plan := q.Best(ctx, max(q.Orders, 1))
	if len(plan.Nodes) == 0 {
		return q.forUnmodelled()
	}
	// The autoscaler would take a first order to be enough, and not ask for the rest until its nodes are there.
	raise := q.MayRaise && q.underestimates(plan)
	if raise {
		plan = q.Best(ctx, 1)
	}
	return q.begin(plan, raise), true
}

// Continue returns the next order for some nodes that are left of an earlier plan.
func (q Question) Continue(nodes []pack.Node) Choice {
	plan := pack.Plan{Nodes: nodes}
	for _, n := range nodes {
		plan.Cost += q.Offers[n.Offer].Price
	}
	return q.begin(plan, false)
}

// begin returns the first order of a plan.
func (q Question) begin(plan pack.Plan, raise bool) Choice {
	first := q.firstOrder(plan)
	mix := plan.Counts(len(q.Options))
	c := q.take(first, mix[first], Planned)
	c.Mix = mix
	c.Cost = plan.Cost
	c.Plan = plan.Nodes
	if !raise {
		c.Nodes = min(c.Nodes, q.Options[first].Nodes)
	}
	if c.Nodes == q.Options[first].Nodes && mix[first] == len(plan.Nodes) {
		c.Basis = Whole
	}
	return c
}

func (q Question) take(option, nodes int, basis Basis) Choice {
	c := Choice{
		Option: option,
		Nodes:  nodes,
		Basis:  basis,
		Mix:    make([]int, len(q.Options)),
		Cost:   float64(nodes) * q.Offers[option].Price,
	}
	c.Mix[option], c.RunnerUp = nodes, q.bestWhole(func(i int) (int, int) {
		if i == option {
			return 0, 0
		}
		return q.Options[i].Nodes, len(q.Options[i].Pods)
	})
	return c
}

// bestWhole returns the option that takes the most pods at the lowest price, given the nodes and pods of each, or -1 if
// none takes any.
func (q Question) bestWhole(size func(option int) (nodes, pods int)) int {
	rank := func(i int) []float64 {
		nodes, pods := size(i)
		avoided := 0.0
		if q.Options[i].Avoid {
			avoided = 1
		}
		return []float64{avoided, -float64(pods), math.Round(float64(nodes) * q.Offers[i].Price * 1e4), float64(nodes)}
	}
	best := -1
	for i := range q.Options {
		if _, pods := size(i); pods > 0 && (best < 0 || slices.Compare(rank(i), rank(best)) < 0) {
			best = i
		}
	}
	return best
}

// forUnmodelled goes by the autoscaler's estimate for the pods that only it can judge. They come last, as they may fit
// the other pods' nodes.
func (q Question) forUnmodelled() (Choice, bool) {
	size := func(i int) (nodes, pods int) {
		for _, p := range q.Options[i].Pods {
			if p.Unmodelled != "" && q.Offers[i].Template.Free.Holds(&p.Requests) {
				pods++
			}
		}
		return min(q.Options[i].Nodes, pods), pods
	}
	best := q.bestWhole(size)
	if best < 0 {
		return Choice{}, false
	}
	nodes, _ := size(best)
	return q.take(best, nodes, Whole), true
}

// underestimates reports whether the autoscaler's count for a size of the plan cannot hold its pods. Its new nodes have
// no volume limit, and get their DaemonSets' pods as the templates have them.
func (q Question) underestimates(plan pack.Plan) bool {
	for i, nodes := range plan.Counts(len(q.Options)) {
		if nodes > 0 && pack.AtLeast(q.Offers[i].Template, q.Options[i].Pods) > q.Options[i].Nodes {
			return true
		}
	}
	return false
}

// firstOrder returns the option of a plan that is ordered first.
func (q Question) firstOrder(plan pack.Plan) int {
	byPrice := func(a, b pack.Node) int {
		return cmp.Or(cmp.Compare(q.Offers[a.Offer].Price, q.Offers[b.Offer].Price), a.Offer-b.Offer)
	}
	// Pods that are alike fit in any order, and large nodes leave the fewest of them waiting if a later order is
	// refused.
	if q.Alike() {
		return slices.MaxFunc(plan.Nodes, byPrice).Offer
	}
	// The autoscaler fits pods on ordered nodes in any order, and small nodes cannot take the room of the large pods.
	return slices.MinFunc(plan.Nodes, byPrice).Offer
}
