package moves

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

const (
	// LeastShare is the part of what it replaces that a move must save.
	LeastShare = 0.05
	// LeastPerPod is what it must save for each pod that it disturbs, as a part of what the cluster's average pod costs.
	LeastPerPod = 0.05
	// Margin puts a threshold just above a node's utilization.
	Margin   = 0.001
	rounding = 1e-9
	// These bound the search in a large cluster.
	mostSingles, mostInPairs, mostInTriples, mostRivals, mostOthers, mostPurchases = 100, 14, 8, 8, 60, 30
)

// Kind is what a move does.
type Kind string

// The kinds.
const (
	Repack  Kind = "repack"  // onto the nodes that are there
	Replace Kind = "replace" // with cheaper nodes
	Return  Kind = "return"  // to a group of higher priority
)

// Move is nodes to drain, and those to buy first.
type Move struct {
	Kind Kind
	// Nodes names the nodes to drain, which have that many Pods to move.
	Nodes []string
	Pods  int
	// Change is what each group gains or loses, by its index.
	Change map[int]int
	// Saving is in USD an hour. That of a return may be negative.
	Saving float64

	outcome []bin
}

func (m Move) better(other Move) bool {
	if (m.Kind == Return) != (other.Kind == Return) {
		return m.Kind == Return
	}
	return m.Saving/float64(m.Pods) > other.Saving/float64(other.Pods)+rounding
}

// search is one look for the best move.
type search struct {
	*Planner
	purchases []purchase
	// open holds the nodes that may take pods, the roomiest first.
	open    []*host
	podCost float64
	best    *Move
}

// Best returns the move to make next, or nil. Returns come first, and then the most saved for each pod.
//
// A cluster comes to rest, as each move either takes nodes from one priority and adds only to higher
// ones, or lowers the bill of one priority and adds to none below it.
func (p *Planner) Best() *Move {
	s := search{Planner: p, purchases: p.smallPurchases()}
	pods, unsteady := 0, map[int]bool{}
	for _, h := range p.hosts {
		switch leaving := p.leaving(h); {
		case leaving && len(h.movers) > 0:
			return nil // its pods have a claim on the room
		case leaving:
			unsteady[h.Group] = true
		case h.open:
			s.open = append(s.open, h)
		}
		if h.Group != NoGroup {
			pods += len(h.movers)
		}
	}
	s.podCost = p.Bill() / float64(max(pods, 1))
	slices.SortStableFunc(s.open, func(a, b *host) int { return cmp.Compare(b.roominess(), a.roominess()) })
	s.purchases = slices.DeleteFunc(s.purchases, func(buy purchase) bool {
		return slices.ContainsFunc(buy.nodes, func(h *host) bool { return unsteady[h.Group] })
	})
	for _, sources := range s.sourceSets(unsteady) {
		s.consider(sources, unsteady)
	}
	return s.best
}

func (h *host) roominess() float64 { return (&bin{host: h, free: h.free}).score(&pod{}) }

// sourceSets lists the sets of nodes to try: few nodes, and the most wasteful up to a tenth of all.
func (s *search) sourceSets(unsteady map[int]bool) (sets [][]*host) {
	waste := map[*host]float64{}
	var all []*host
	for _, h := range s.hosts {
		if h.Group == NoGroup || h.blocked || h.opaque || len(h.movers) == 0 || !h.Usable() || unsteady[h.Group] {
			continue
		}
		if g := s.Groups[h.Group]; g.Consolidates && g.Lose > 0 && g.Price > 0 && s.mayExpose(h) {
			all, waste[h] = append(all, h), (g.Price-s.worth(h))/float64(len(h.movers))
		}
	}
	slices.SortStableFunc(all, func(a, b *host) int {
		return cmp.Or(s.Groups[a.Group].Priority-s.Groups[b.Group].Priority, cmp.Compare(waste[b], waste[a]))
	})
	for len(all) > 0 {
		end := slices.IndexFunc(all, func(h *host) bool { return s.Groups[h.Group].Priority != s.Groups[all[0].Group].Priority })
		if end < 0 {
			end = len(all)
		}
		sets, all = append(sets, subsets(all[:end], len(s.hosts)/10)...), all[end:]
	}
	return sets
}

func subsets(all []*host, largest int) (sets [][]*host) {
	for i := range min(len(all), mostSingles) {
		sets = append(sets, all[i:i+1])
	}
	for j := range min(len(all), mostInPairs) {
		for i := range j {
			sets = append(sets, []*host{all[i], all[j]})
			for k := j + 1; k < min(len(all), mostInTriples); k++ {
				sets = append(sets, []*host{all[i], all[j], all[k]})
			}
		}
	}
	for n := 4; n <= min(largest, len(all)); n += n / 2 {
		sets = append(sets, all[:n])
	}
	return sets
}

// mayExpose reports whether a threshold above a node's utilization would spare every node that is to be left alone.
func (s *search) mayExpose(source *host) bool {
	return !slices.ContainsFunc(s.hosts, func(h *host) bool {
		return (h.guarded || h.Unsettled && !h.blocked) && h.exposedBy(source.Group, source.utilization+Margin)
	})
}

// worth is the least that a node's pods could cost.
func (s *search) worth(h *host) (worth float64) {
	for _, p := range h.movers {
		least := s.Groups[h.Group].Price
		for i, blank := range s.blanks {
			if blank != nil && (i == h.Group || s.Groups[i].Gain > 0) && blank.free.holds(&p.need) {
				share := max(float64(p.need[0])/float64(max(blank.free[0], 1)), float64(p.need[1])/float64(max(blank.free[1], 1)))
				least = min(least, share*s.Groups[i].Price)
			}
		}
		worth += least
	}
	return worth
}

// consider tries to empty some nodes of one priority: for a saving without buying, then by a return, then by cheaper nodes.
func (s *search) consider(sources []*host, unsteady map[int]bool) {
	base := Move{Change: map[int]int{}}
	for _, h := range sources {
		base.Nodes, base.Pods, base.Saving = append(base.Nodes, h.Name), base.Pods+len(h.movers), base.Saving+s.Groups[h.Group].Price
		if base.Change[h.Group]--; -base.Change[h.Group] > s.Groups[h.Group].Lose {
			return
		}
	}
	priority := s.Groups[sources[0].Group].Priority
	from := func(least int) func(*host) bool {
		return func(h *host) bool {
			return base.Change[h.Group] == 0 && !unsteady[h.Group] && s.Groups[h.Group].Priority >= least
		}
	}
	spend := base.Saving - max(LeastShare*base.Saving, LeastPerPod*s.podCost*float64(base.Pods))
	for _, higher := range s.prioritiesAbove(priority) {
		base.Kind = Return
		if s.try(base, s.cast(sources, higher), from(higher), math.Inf(1)) {
			return
		}
	}
	base.Kind = Replace
	s.try(base, s.cast(sources, priority), from(priority), spend)
}

// prioritiesAbove returns the highest first.
func (s *search) prioritiesAbove(priority int) (all []int) {
	for _, g := range s.Groups {
		if g.Priority > priority {
			all = append(all, g.Priority)
		}
	}
	slices.SortFunc(all, func(a, b int) int { return b - a })
	return slices.Compact(all)
}

// cast picks the nodes that take part in emptying some, onto groups of a priority or above.
func (s *search) cast(sources []*host, priority int) rehearsal {
	r, thresholds := rehearsal{sources: sources}, map[int]float64{}
	for _, h := range sources {
		thresholds[h.Group] = max(thresholds[h.Group], h.utilization+Margin)
	}
	returning := priority > s.Groups[sources[0].Group].Priority
	for _, h := range s.open {
		switch {
		case slices.Contains(sources, h):
		case h.Group == NoGroup && returning, h.Group != NoGroup && s.Groups[h.Group].Priority < priority:
		case h.exposedBy(h.Group, thresholds[h.Group]) && !h.blocked && !h.opaque:
			if len(r.rivals) < mostRivals {
				r.rivals = append(r.rivals, h)
			}
		case len(r.others) < mostOthers+len(sources) && takesAny(h, sources):
			r.others = append(r.others, h)
		}
	}
	return r
}

func takesAny(h *host, sources []*host) bool {
	return slices.ContainsFunc(sources, func(source *host) bool {
		return slices.ContainsFunc(source.movers, func(p *pod) bool { return h.free.holds(&p.need) && h.takes(p) })
	})
}

// try looks for the cheapest purchase with which a rehearsal holds, and keeps the move if it is the best so far.
func (s *search) try(base Move, r rehearsal, allowed func(*host) bool, spend float64) bool {
	var pods []*pod
	for _, h := range r.sources {
		pods = append(pods, h.movers...)
	}
	short, tried := shortfall(pods, slices.Concat(r.rivals, r.others)), 0
	attempt := func(buy purchase) bool {
		if buy.price > spend+rounding || !buy.room.holds(&short) || !s.keepsFloors(base.Change, buy.nodes) ||
			slices.ContainsFunc(buy.nodes, func(h *host) bool { return !allowed(h) }) {
			return false
		}
		m := base
		if m.Saving -= buy.price; s.best != nil && !m.better(*s.best) {
			return false
		}
		tried++
		outcome, ok := r.holds(buy.nodes)
		if ok {
			s.best = m.buying(buy, outcome)
		}
		return ok
	}
	for _, buy := range s.purchases {
		if tried == mostPurchases || buy.price > spend+rounding {
			break
		}
		if attempt(buy) {
			return true
		}
	}
	// Many pods may need more nodes than any small purchase has.
	return spend > 0 && (len(r.sources) > 3 || len(r.sources) == 1) && (attempt(s.packed(pods, allowed, 0)) || attempt(s.packed(pods, allowed, 0.15)))
}

// shortfall is what the pods need beyond all the room that they could use.
func shortfall(pods []*pod, hosts []*host) (short amounts) {
	for _, p := range pods {
		short.add(&p.need, 1)
	}
	for _, h := range hosts {
		if slices.ContainsFunc(pods, func(p *pod) bool { return h.free.holds(&p.need) }) {
			for i, free := range h.free {
				short[i] -= max(free, 0)
			}
		}
	}
	return short
}

func (m Move) buying(buy purchase, outcome []bin) *Move {
	m.Change, m.outcome = maps.Clone(m.Change), outcome
	for _, h := range buy.nodes {
		m.Change[h.Group]++
	}
	if len(buy.nodes) == 0 && m.Kind == Replace {
		m.Kind = Repack
	}
	return &m
}
