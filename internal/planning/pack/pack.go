// Package pack finds cheap nodes for some pods. It is deterministic, and does no I/O.
//
// It models resources alone. Which pods may go to which size is the caller's finding.
package pack

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Size is a kind of node that can be bought.
type Size struct {
	// Price is in USD an hour, and above zero.
	Price float64
	// Room is what a node has left after its DaemonSets.
	Room corev1.ResourceList
	// Max is how many may be bought.
	Max int
}

// Class is some pods that are alike.
type Class struct {
	Count    int
	Requests corev1.ResourceList
	// Sizes holds the indexes of the sizes that the pods may go to.
	Sizes []int
}

// Limit caps some sizes together, as a family's max, the budget and the account's Droplet limit do.
type Limit struct {
	// Takes is how much of it a node of each size takes, by the size's index. It is zero for a size that is not capped.
	Takes []float64
	Left  float64
}

// Allows returns how many nodes of one size the limit leaves room for.
func (l Limit) Allows(size int) int {
	if l.Takes[size] == 0 {
		return math.MaxInt32
	}
	return int(max(min(l.Left/l.Takes[size]+rounding, math.MaxInt32), 0))
}

// Problem is what to plan for.
type Problem struct {
	Sizes   []Size
	Classes []Class
	Limits  []Limit
}

// Share is how many pods of a class a node takes.
type Share struct{ Class, Count int }

// Node is a node to buy, by the index of its size.
type Node struct {
	Size int
	Pods []Share
}

// Plan is the nodes to buy.
type Plan struct {
	Nodes []Node
	Cost  float64
	// Left is how many pods get no node: they fit no size, or the limits leave no room.
	Left int
	// shortfall is what those pods are worth.
	shortfall float64
}

// Counts returns how many nodes of each size the plan has.
func (p Plan) Counts(sizes int) []int {
	counts := make([]int, sizes)
	for _, node := range p.Nodes {
		counts[node.Size]++
	}
	return counts
}

const (
	// rounding is the tolerance of a price.
	rounding = 1e-9
	// The search ends after this many rounds, or once it has looked at this many pairs of a class and a node.
	mostRounds, mostWork = 60, 12_000_000
)

// Cheapest returns the cheapest plan that it finds among those that leave out the least.
//
// Each round buys, again and again, the node whose pods are worth most for its price. A pod that
// ended up on a wasteful node is worth more in the next round, and so is placed earlier.
func Cheapest(problem Problem) Plan {
	m := newModel(problem)
	values := slices.Clone(m.worth)
	var best Plan
	surcharge := 0.0
	for round := 0; round == 0 || round < mostRounds && m.work < mostWork; round++ {
		plan := m.greedy(values, surcharge, round%2 == 1)
		if round == 0 || plan.better(best) {
			best = plan
		}
		if plan.shortfall > 0 {
			// A limit on nodes may be what binds, which makes large nodes the better buy.
			surcharge = math.Mod(2*surcharge+m.cheapest/2, 64*m.cheapest)
		}
		m.correct(values, plan)
	}
	return best
}

func (p Plan) better(other Plan) bool {
	compare := func(a, b float64) int {
		if math.Abs(a-b) < rounding {
			return 0
		}
		return cmp.Compare(a, b)
	}
	return cmp.Or(compare(p.shortfall, other.shortfall), compare(p.Cost, other.Cost), len(p.Nodes)-len(other.Nodes)) < 0
}

// Worth returns, for each class, the least that one pod's share of a node costs. It is zero if the pod fits no size.
func Worth(problem Problem) []float64 { return newModel(problem).worth }

// Wastes reports whether a size gets less out of a limit than another would, for each class of pods that it takes.
func Wastes(problem Problem, limit Limit, size, other int) bool {
	m, wastes := newModel(problem), false
	perUnit := func(size, class int) float64 {
		return float64(m.rooms[size].times(m.needs[class], math.MaxInt32)) / limit.Takes[size]
	}
	for c := range problem.Classes {
		if m.share[size][c] == 0 {
			continue
		}
		if wastes = m.share[other][c] > 0 && perUnit(size, c) < perUnit(other, c)-rounding; !wastes {
			break
		}
	}
	return wastes
}

// correct spreads each node's price over its pods, and moves their values towards that.
func (m *model) correct(values []float64, plan Plan) {
	paid, placed := make([]float64, len(values)), make([]int, len(values))
	for _, node := range plan.Nodes {
		total := valueOf(node.Pods, m.worth)
		for _, share := range node.Pods {
			paid[share.Class] += m.Sizes[node.Size].Price * m.worth[share.Class] * float64(share.Count) / total
			placed[share.Class] += share.Count
		}
	}
	for c := range values {
		if placed[c] < m.Classes[c].Count {
			values[c] *= 1.2
		} else if placed[c] > 0 {
			values[c] = (values[c] + paid[c]/float64(placed[c])) / 2
		}
	}
}

func valueOf(pods []Share, values []float64) (total float64) {
	for _, share := range pods {
		total += values[share.Class] * float64(share.Count)
	}
	return total
}
