package pack

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// share is how many units of a class a node takes.
type share struct{ class, count int }

// draftNode is a node of a draft.
type draftNode struct {
	offer int
	pods  []share
}

// draft is a plan that the snapshot has not checked yet.
type draft struct {
	nodes []draftNode
	cost  float64
	// shortfall is what the units without a node are worth.
	shortfall float64
}

// The search ends after this many rounds, or once it has looked at this many pairs of a class and a node.
const mostRounds, quickRounds, mostWork = 60, 4, 6_000_000

// search returns the cheapest draft that it finds among those that leave out the least.
//
// Each round buys, again and again, the node whose pods are worth most for its price. A pod that
// ended up on a wasteful node is worth more in the next round, and so is placed earlier.
func (m *model) search() (best draft) {
	values, surcharge := slices.Clone(m.worth), 0.0
	m.work = 0
	for round := 0; round == 0 || round < m.rounds && m.work < mostWork; round++ {
		d := m.greedy(values, surcharge, round%2 == 1)
		if round == 0 || d.better(best) {
			best = d
		}
		if d.shortfall > 0 {
			// A limit on nodes may be what binds, which makes large nodes the better buy.
			surcharge = math.Mod(2*surcharge+m.cheapest/2, 64*m.cheapest)
		}
		m.correct(values, d)
	}
	return best
}

func (d draft) better(other draft) bool {
	compare := func(a, b float64) int {
		if math.Abs(a-b) < cluster.Rounding {
			return 0
		}
		return cmp.Compare(a, b)
	}
	return cmp.Or(compare(d.shortfall, other.shortfall), compare(d.cost, other.cost), len(d.nodes)-len(other.nodes)) < 0
}

// correct spreads each node's price over its pods, and moves their values towards that.
func (m *model) correct(values []float64, d draft) {
	paid, placed := make([]float64, len(values)), make([]int, len(values))
	for _, node := range d.nodes {
		total := valueOf(node.pods, m.worth)
		for _, s := range node.pods {
			paid[s.class] += m.offers[node.offer].Price * m.worth[s.class] * float64(s.count) / total
			placed[s.class] += s.count
		}
	}
	for c := range values {
		if placed[c] < len(m.classes[c].units) {
			values[c] *= 1.2
		} else {
			values[c] = (values[c] + paid[c]/float64(placed[c])) / 2
		}
	}
}

func valueOf(pods []share, values []float64) (total float64) {
	for _, s := range pods {
		total += values[s.class] * float64(s.count)
	}
	return total
}

func (d draft) offers() (used []int) {
	for _, node := range d.nodes {
		used = append(used, node.offer)
	}
	slices.Sort(used)
	return slices.Compact(used)
}

// withFewOffers searches, and then does without the offer that is missed least until few enough are left or ctx ends.
func (m *model) withFewOffers(ctx context.Context, most int) draft {
	d := m.search()
	if most == 1 && len(d.offers()) > 1 {
		// The best offer to take alone need not be in the best mix.
		var each [][]int
		for o, offer := range m.offers {
			if offer.Max > 0 {
				each = append(each, []int{o})
			}
		}
		if alone, found := m.bestOf(ctx, each, d.shortfall); found {
			return alone
		}
	}
	for used := d.offers(); len(used) > most; used = d.offers() {
		var each [][]int
		for i := range used {
			each = append(each, slices.Delete(slices.Clone(used), i, i+1))
		}
		fewer, found := m.bestOf(ctx, each, d.shortfall)
		if !found {
			break
		}
		d = fewer
	}
	return d
}

// bestOf searches with each of some sets of offers, and returns the best draft that has no more than some shortfall.
func (m *model) bestOf(ctx context.Context, sets [][]int, shortfall float64) (best draft, found bool) {
	for _, set := range sets {
		if ctx.Err() != nil {
			break
		}
		limited := *m
		limited.offers = slices.Clone(m.offers)
		for o := range limited.offers {
			if !slices.Contains(set, o) {
				limited.offers[o].Max = 0
			}
		}
		if d := limited.search(); d.shortfall <= shortfall+cluster.Rounding && (!found || d.better(best)) {
			best, found = d, true
		}
	}
	return best, found
}
