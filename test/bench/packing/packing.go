// Package packing finds the cheapest nodes for a workload, as a yardstick for the bill. It shares no code with the
// product's planner, so that a fault there cannot flatter the figures.
//
// It respects CPU and memory, 110 pods and 15 volumes on a node, the pods of every DaemonSet, host ports, and required
// anti-affinity and spread by hostname. It takes the cluster to have a system pool whose node holds none of the pods.
// Soft constraints and disruption budgets play no part.
package packing

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// The reasons for which there is no packing.
var (
	ErrNoFit       = errors.New("no size can take such a pod")
	ErrNotModelled = errors.New("not modelled")
)

// The effort is counted and not timed, so that a busy machine gets the same answer.
const (
	relaxations    = 3000
	stepsToRound   = 2_000
	stepsToRelax   = 50_000
	stepsToProve   = 1_000_000
	mostDeviation  = 8
	quickDeviation = 3
)

// Packing is the cheapest nodes that were found. Prices are in USD an hour.
type Packing struct {
	Nodes []Node
	Price float64
	// Bound is a price that no packing beats. It may be out of reach.
	Bound float64
}

// Node is one node of a packing.
type Node struct {
	Size dokstest.Size
	// Pods counts the pods of each controller but the DaemonSets, by "namespace/name".
	Pods map[string]int
}

// Best packs all pods of the objects at once, which should include DOKS's DaemonSet. It solves the linear program over
// the ways to fill a node, keeps one of its nodes, and repeats that for the pods that are left.
func Best(objects workloads.Objects, sizes []dokstest.Size) (Packing, error) {
	return pack(objects, sizes, mostDeviation)
}

// Quick is [Best] with a tenth of the search, for when there are many sets of objects to pack. It seldom finds a higher
// price.
func Quick(objects workloads.Objects, sizes []dokstest.Size) (Packing, error) {
	return pack(objects, sizes, quickDeviation)
}

func pack(objects workloads.Objects, sizes []dokstest.Size, deviations int) (Packing, error) {
	p, err := newProblem(objects, sizes)
	if err != nil || len(p.classes) == 0 {
		return Packing{}, err
	}
	root := p.relax(p.counts, nil, stepsToRelax)
	s := search{problem: p, relaxed: map[string]*relaxation{fmt.Sprint(p.counts): root}, price: math.Inf(1)}
	for deviation := range deviations {
		s.dive(nil, 0, p.counts, root.basis, deviation)
	}
	result := Packing{Price: s.price, Bound: root.bound(stepsToProve)}
	for _, n := range s.best {
		node := Node{Size: n.offering.size, Pods: map[string]int{}}
		for i, count := range n.pods {
			if count > 0 {
				node.Pods[p.classes[i].name] = count
			}
		}
		result.Nodes = append(result.Nodes, node)
	}
	return result, nil
}

// search rounds the linear program in several ways, and remembers the best.
type search struct {
	*problem
	relaxed map[string]*relaxation // by the pods that are left
	best    []pattern
	price   float64
}

// dive packs the pods that the nodes leave. It prefers the pattern that the program uses most. Each step down that
// ranking uses up some of the deviation that it is allowed.
func (s *search) dive(nodes []pattern, spent float64, left []int, known []pattern, deviation int) {
	if slices.Max(left) == 0 {
		if spent < s.price {
			s.best = slices.Clone(nodes)
			s.price = spent
		}
		return
	}
	key := fmt.Sprint(left)
	r := s.relaxed[key]
	if r == nil {
		if len(s.relaxed) >= relaxations && s.best != nil {
			return
		}
		r = s.relax(left, known, stepsToRound)
		s.relaxed[key] = r
	}
	for rank, node := range r.mostUsed() {
		// A saving of less than a thousandth is not worth the search, and is often only the rounding of prices.
		if rank > deviation || spent+r.price() > s.price*0.999 {
			return
		}
		node = s.within(node, left)
		rest := slices.Clone(left)
		for i, count := range node.pods {
			rest[i] -= count
		}
		s.dive(append(nodes, node), spent+node.price(), rest, r.basis, deviation-rank)
	}
}

// mostUsed returns the patterns that the program buys, starting with the one that it buys most of.
func (r *relaxation) mostUsed() (patterns []pattern) {
	var used []int
	for i, amount := range r.amounts {
		if amount > 1e-6 {
			used = append(used, i)
		}
	}
	slices.SortStableFunc(used, func(a, b int) int { return cmp.Compare(r.amounts[b], r.amounts[a]) })
	for _, i := range used {
		patterns = append(patterns, r.basis[i])
	}
	return patterns
}
