package pack

import (
	"cmp"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// candidate is the best load that was last found for one node of an offer.
type candidate struct {
	// order holds the classes that can go there and still have pods, in the order of trying.
	order []int
	pods  []share
	// score is the pods' value for each dollar. Pods only run out, so an old one is an upper bound, near enough.
	score float64
	fresh bool
}

// greedy plans once. It loads a node with the most valuable pods first or, with dense, with those
// that are worth most for their share of it. Each node seems more expensive by surcharge.
func (m *model) greedy(values []float64, surcharge float64, dense bool) draft {
	left := make([]int, len(m.classes))
	allowed := m.budget()
	for c, class := range m.classes {
		left[c] = len(class.units)
	}
	candidates := m.candidates(values, dense)
	var plan draft
	for {
		s := -1
		for i, c := range candidates {
			if c.score > 0 && (s < 0 || c.score > candidates[s].score) {
				s = i
			}
		}
		if s < 0 {
			break
		}
		best := &candidates[s]
		n := allowed.left(s)
		if !best.fresh || n == 0 {
			m.fill(best, s, left)
			best.score = valueOf(best.pods, values) / (m.offers[s].Price + surcharge) * float64(min(n, 1))
			best.fresh = true
			continue
		}
		for _, part := range best.pods {
			n = min(n, left[part.class]/part.count)
		}
		for _, part := range best.pods {
			left[part.class] -= n * part.count
		}
		allowed.buy(s, n)
		plan.nodes = append(plan.nodes, slices.Repeat([]draftNode{{s, best.pods}}, n)...)
		for i := range candidates {
			c := &candidates[i]
			c.fresh = c.fresh && !slices.ContainsFunc(c.pods, func(s share) bool { return left[s.class] < s.count })
		}
	}

	plan.nodes = m.merge(plan.nodes, allowed)
	for _, node := range plan.nodes {
		plan.cost += m.offers[node.offer].Price
	}
	for c, n := range left {
		plan.shortfall += float64(n) * m.worth[c]
	}
	return plan
}

func (m *model) candidates(values []float64, dense bool) []candidate {
	byValue := make([]int, len(values))
	for c := range byValue {
		byValue[c] = c
	}
	slices.SortStableFunc(byValue, func(a, b int) int { return cmp.Compare(values[b], values[a]) })
	candidates := make([]candidate, len(m.offers))
	for s, share := range m.share {
		if m.offers[s].Max <= 0 {
			continue
		}
		order := slices.DeleteFunc(slices.Clone(byValue), func(c int) bool { return share[c] == 0 })
		if dense {
			slices.SortStableFunc(order, func(a, b int) int {
				return cmp.Compare(values[b]*share[a], values[a]*share[b])
			})
			m.work += 20 * len(order)
		}
		candidates[s] = candidate{order: order, score: 1 / cluster.Rounding}
	}
	return candidates
}

// lookAhead is about how many classes that do not fit a node are tried in a row.
const lookAhead = 300

// fill loads one node from the pods that are left.
func (m *model) fill(c *candidate, offer int, left []int) {
	node := m.newLoad(offer)
	misses := 0
	c.pods = nil
	for len(c.order) > 0 && left[c.order[0]] == 0 {
		c.order = c.order[1:]
	}
	// With many classes, it strides over those that do not fit to reach the small ones.
	for i := 0; i < len(c.order); i += 1 + misses*len(c.order)/(lookAhead*lookAhead/2) {
		m.work++
		class := c.order[i]
		if n := node.takes(class, left[class]); n > 0 {
			c.pods = append(c.pods, share{class, n})
			misses = 0
		} else {
			misses++
		}
	}
}

// mergeTail is how many of the last nodes are merged: the waste of a greedy plan gathers there.
const mergeTail = 12

// merge replaces one node, or two, by a cheaper one that takes all their pods.
func (m *model) merge(nodes []draftNode, allowed budget) []draftNode {
	for i := max(len(nodes)-mergeTail, 0); i < len(nodes); i++ {
		for j := i; j < len(nodes); j++ {
			old := nodes[i : i+1]
			if j > i {
				old = []draftNode{nodes[i], nodes[j]}
			}
			if merged, ok := m.replace(old, allowed); ok {
				nodes[i] = merged
				if j > i {
					nodes = slices.Delete(nodes, j, j+1)
					j = i
				}
			}
		}
	}
	return nodes
}

func (m *model) replace(old []draftNode, allowed budget) (merged draftNode, found bool) {
	// Of two plans at one price, that with fewer nodes wastes less on the next pods' DaemonSets.
	price := float64(2*len(old)-3) * cluster.Rounding
	for _, node := range old {
		merged.pods = slices.Concat(merged.pods, node.pods)
		price += m.offers[node.offer].Price
		allowed.buy(node.offer, -1)
	}
	for s, offer := range m.offers {
		if offer.Price < price && allowed.left(s) > 0 && m.holds(s, merged.pods) {
			merged.offer = s
			price = offer.Price
			found = true
		}
	}
	if found {
		old = []draftNode{merged}
	}
	for _, node := range old {
		allowed.buy(node.offer, 1)
	}
	return merged, found
}

func (m *model) holds(offer int, pods []share) bool {
	node := m.newLoad(offer)
	for _, s := range pods {
		m.work++
		if m.share[offer][s.class] == 0 || node.takes(s.class, s.count) < s.count {
			return false
		}
	}
	return true
}
