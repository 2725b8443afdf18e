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
func (m *model) search(ctx context.Context) (best draft) {
	values := slices.Clone(m.worth)
	surcharge := 0.0
	m.work = 0
	for round := 0; round == 0 || round < m.rounds && m.work < mostWork && ctx.Err() == nil; round++ {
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

func (d draft) better(other draft) bool { return d.compare(other) < 0 }

func (d draft) compare(other draft) int {
	compare := func(a, b float64) int {
		if math.Abs(a-b) < cluster.Rounding {
			return 0
		}
		return cmp.Compare(a, b)
	}
	return cmp.Or(compare(d.shortfall, other.shortfall), compare(d.cost, other.cost), len(d.nodes)-len(other.nodes))
}

// correct spreads each node's price over its pods, and moves their values towards that.
func (m *model) correct(values []float64, d draft) {
	paid := make([]float64, len(values))
	placed := make([]int, len(values))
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

// withFewOffers searches, and then does without offers until few enough are left or ctx ends.
func (m *model) withFewOffers(ctx context.Context, most int) draft {
	full := m.search(ctx)
	if len(full.offers()) <= most {
		return full
	}
	d := full
	// The best offer to take alone need not be in the best mix.
	if most == 1 {
		d = append(m.eachAlone(ctx, full.shortfall), full)[0]
	}
	for len(d.offers()) > most {
		fewer := m.drafts(ctx, m.smallerSets(d), full.shortfall)
		if len(fewer) == 0 {
			break
		}
		d = fewer[0]
	}
	if ctx.Err() != nil {
		return d
	}
	if thorough := m.only(d.offers(), m.rounds).search(ctx); thorough.better(d) {
		return thorough
	}
	return d
}

// smallerSets returns the offers of a draft without one of the few that it spends least on.
func (m *model) smallerSets(d draft) (sets [][]int) {
	const tried = 3
	spent := make([]float64, len(m.offers))
	used := d.offers()
	for _, node := range d.nodes {
		spent[node.offer] += m.offers[node.offer].Price
	}
	slices.SortStableFunc(used, func(a, b int) int { return cmp.Compare(spent[a], spent[b]) })
	for i := range used {
		if len(sets) < tried && !m.needs(used, i) {
			sets = append(sets, slices.Delete(slices.Clone(used), i, i+1))
		}
	}
	return sets
}

// needs reports whether some class can go to one of some offers, and to none of the others.
func (m *model) needs(offers []int, i int) bool {
	for c := range m.classes {
		if m.share[offers[i]][c] > 0 &&
			!slices.ContainsFunc(offers, func(o int) bool { return o != offers[i] && m.share[o][c] > 0 }) {
			return true
		}
	}
	return false
}

// eachAlone returns the drafts of one offer that have no more than some shortfall, the best first.
func (m *model) eachAlone(ctx context.Context, shortfall float64) []draft {
	var sets [][]int
	for o, offer := range m.offers {
		if offer.Max > 0 {
			sets = append(sets, []int{o})
		}
	}
	return m.drafts(ctx, sets, shortfall)
}

// drafts searches quickly with each of some sets of offers. It returns the drafts that have no more than some
// shortfall, the best first.
func (m *model) drafts(ctx context.Context, sets [][]int, shortfall float64) (all []draft) {
	for _, set := range sets {
		if ctx.Err() != nil {
			break
		}
		if d := m.only(set, quickRounds).search(ctx); d.shortfall <= shortfall+cluster.Rounding {
			all = append(all, d)
		}
	}
	slices.SortStableFunc(all, draft.compare)
	return all
}

// only returns the model with some of its offers, for a search of some rounds.
func (m *model) only(offers []int, rounds int) *model {
	limited := *m
	limited.offers = slices.Clone(m.offers)
	limited.rounds = rounds
	for o := range limited.offers {
		if !slices.Contains(offers, o) {
			limited.offers[o].Max = 0
		}
	}
	return &limited
}
