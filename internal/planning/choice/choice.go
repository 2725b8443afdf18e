// Package choice picks one of the autoscaler's options, as the first order of a cheap mix. It does no I/O.
package choice

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

// Option is the autoscaler's estimate for one size.
type Option struct {
	Nodes int
	// Pods is how many pods of each class those nodes would take.
	Pods []int
	// Unmodelled is set if one of the pods has a constraint that only the autoscaler can judge.
	Unmodelled bool
	// InFlight counts the nodes from before a restart that an order gets without buying.
	InFlight int
	// Avoid is set for a size that is to be bought only for pods that no other takes.
	Avoid bool
}

// Basis is what a choice rests on.
type Basis string

// The bases.
const (
	Planned  Basis = "planned"   // it begins a mix that is cheaper than any option
	Whole    Basis = "whole"     // it is the option that gives most for its price
	InFlight Basis = "in_flight" // its nodes are already on order
)

// Choice is an option, by its index, and how many of its nodes to order.
type Choice struct {
	Option, Nodes int
	Basis         Basis
	// Mix holds the nodes of each size that all the orders together should come to, and Cost their price.
	Mix  []int
	Cost float64
	// RunnerUp is the best other option, taken whole, or -1.
	RunnerUp int
}

// Make chooses among options, which are in the order of the problem's sizes. The mix has at most as
// many sizes as there are orders left, since the autoscaler places one order in each loop.
func Make(ctx context.Context, problem pack.Problem, options []Option, orders int) Choice {
	worth := pack.Worth(problem)
	problem, options = avoid(problem, options)
	ranked := rank(problem, options, worth)
	take := func(option, nodes int, basis Basis) Choice {
		c := Choice{Option: option, Nodes: nodes, Basis: basis, Mix: make([]int, len(options)), RunnerUp: -1}
		c.Mix[option], c.Cost = nodes, float64(nodes)*problem.Sizes[option].Price
		if i := slices.IndexFunc(ranked, func(other int) bool { return other != option }); i >= 0 {
			c.RunnerUp = ranked[i]
		}
		return c
	}
	// The autoscaler has forgotten these nodes, and another size would be bought on top of them.
	if i := slices.IndexFunc(options, func(o Option) bool { return o.InFlight > 0 }); i >= 0 {
		return take(i, min(options[i].InFlight, options[i].Nodes), InFlight)
	}
	whole := take(ranked[0], options[ranked[0]].Nodes, Whole)
	// A pod without a worth fits no size by our figures, though it does by the autoscaler's.
	if orders <= 1 || slices.Contains(worth, 0) || slices.ContainsFunc(options, func(o Option) bool { return o.Unmodelled }) {
		return whole
	}
	plan := withFewSizes(ctx, problem, orders)
	left := max(leftOut(problem, options[whole.Option]), stranded(problem, options, whole.Option))
	if len(plan.Nodes) == 0 || left <= plan.Left && whole.Cost <= plan.Cost+1e-9 {
		return whole
	}
	first := firstOrder(problem, plan)
	mix := plan.Counts(len(options))
	c := take(first, min(mix[first], options[first].Nodes), Planned)
	c.Mix, c.Cost = mix, plan.Cost
	return c
}

// firstOrder returns the size of a plan that is ordered first.
func firstOrder(problem pack.Problem, plan pack.Plan) int {
	byPrice := func(a, b pack.Node) int {
		return cmp.Or(cmp.Compare(problem.Sizes[a.Size].Price, problem.Sizes[b.Size].Price), a.Size-b.Size)
	}
	// Pods that are alike fit in any order, and large nodes leave the fewest of them waiting if a later order is refused.
	if len(problem.Classes) == 1 {
		return slices.MaxFunc(plan.Nodes, byPrice).Size
	}
	// The autoscaler fits pods on ordered nodes in any order, and small nodes cannot take the room of the large pods.
	return slices.MinFunc(plan.Nodes, byPrice).Size
}

// avoid takes the sizes out of the problem that are to be avoided and can be, and clears the mark of the others.
func avoid(problem pack.Problem, options []Option) (pack.Problem, []Option) {
	problem.Sizes = slices.Clone(problem.Sizes)
	marked := slices.Clone(options)
	for _, class := range problem.Classes {
		if !slices.ContainsFunc(class.Sizes, func(size int) bool { return !options[size].Avoid }) {
			for _, size := range class.Sizes {
				marked[size].Avoid = false
			}
		}
	}
	for size, option := range marked {
		if option.Avoid {
			problem.Sizes[size].Max = 0
		}
	}
	return problem, marked
}

// stranded counts the pods that an option leaves without a node for good, as it uses up a limit that other sizes share.
func stranded(problem pack.Problem, options []Option, i int) (pods int) {
	allowed := math.MaxInt
	for _, limit := range problem.Limits {
		allowed = min(allowed, limit.Allows(i))
	}
	if allowed > options[i].Nodes {
		return 0
	}
	for c, class := range problem.Classes {
		pods += class.Count - options[i].Pods[c]*allowed/options[i].Nodes
	}
	return pods
}

// rank orders the options by the pods that they strand, and then by what they would cost with the
// pods that they leave out, which will need nodes of their own. Those to avoid come last.
func rank(problem pack.Problem, options []Option, worth []float64) []int {
	const waste = 2 // a pod that is bought for later seldom fills its node
	costs, ranked := make([]float64, len(options)), make([]int, len(options))
	harm := make([]int, len(options))
	for i, option := range options {
		if harm[i] = stranded(problem, options, i); option.Avoid {
			harm[i] = math.MaxInt
		}
		ranked[i], costs[i] = i, float64(option.Nodes)*problem.Sizes[i].Price
		for c, class := range problem.Classes {
			if n := class.Count - option.Pods[c]; n > 0 {
				costs[i] += max(waste*worth[c]*float64(n), cheapestFor(problem, class))
			}
		}
	}
	slices.SortStableFunc(ranked, func(a, b int) int {
		return cmp.Or(cmp.Compare(harm[a], harm[b]), cmp.Compare(math.Round(costs[a]*1e4), math.Round(costs[b]*1e4)), options[a].Nodes-options[b].Nodes)
	})
	return ranked
}

func cheapestFor(problem pack.Problem, class pack.Class) float64 {
	price := math.Inf(1)
	for _, size := range class.Sizes {
		price = min(price, problem.Sizes[size].Price)
	}
	return price
}

func leftOut(problem pack.Problem, option Option) (pods int) {
	for c, class := range problem.Classes {
		pods += class.Count - option.Pods[c]
	}
	return pods
}

// withFewSizes plans, then does without the size that is missed least, until few enough are left or time is up.
func withFewSizes(ctx context.Context, problem pack.Problem, most int) pack.Plan {
	for plan := pack.Cheapest(problem); ; {
		counts := plan.Counts(len(problem.Sizes))
		var used []int
		problem.Sizes = slices.Clone(problem.Sizes)
		for size, n := range counts {
			if n > 0 {
				used = append(used, size)
			} else {
				problem.Sizes[size].Max = 0
			}
		}
		if len(used) <= most {
			return plan
		}
		var next *pack.Plan
		for _, size := range used {
			if ctx.Err() != nil {
				break
			}
			fewer := problem
			fewer.Sizes = slices.Clone(problem.Sizes)
			fewer.Sizes[size].Max = 0
			if p := pack.Cheapest(fewer); p.Left <= plan.Left && (next == nil || p.Cost < next.Cost) {
				next = &p
			}
		}
		if next == nil {
			return plan
		}
		plan = *next
	}
}
