package moves

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

const (
	// LeastShare is the part of what it replaces that a move must save.
	LeastShare = 0.05
	// LeastPerPod is what it must save for each pod that it disturbs, as a part of what the cluster's average pod costs.
	LeastPerPod = 0.05
	// Margin puts a threshold just above a node's utilization.
	Margin = 0.001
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
	// Change is what each offering gains or loses, by its index.
	Change map[int]int
	// Saving is in USD an hour. That of a return may be negative.
	Saving float64

	// Playing the simulation in this trial makes the move.
	simulation simulation
	trial      int
}

func (m Move) better(other Move) bool {
	if (m.Kind == Return) != (other.Kind == Return) {
		return m.Kind == Return
	}
	return m.Saving/float64(m.Pods) > other.Saving/float64(other.Pods)+cluster.Rounding
}

// search is one look for the best move.
type search struct {
	*Planner
	purchases []purchase
	// open holds the nodes that may take pods, the roomiest first.
	open []*candidate
	// unsteady holds the offerings that are losing a node anyway.
	unsteady map[int]bool
	// ceilings holds, by offering, the utilization of the emptiest node that is to be left alone. No threshold may pass it.
	ceilings map[int]float64
	podCost  float64
	best     *Move
}

// Best returns the move to make next, or nil. Returns come first, and then the most saved for each pod.
//
// A cluster comes to rest, as each move either takes nodes from one priority and adds only to higher
// ones, or lowers the bill of one priority and adds to none below it.
func (p *Planner) Best(ctx context.Context) *Move { return p.find(ctx, nil) }

// sourceSet tells one set of nodes from another, until the pods of one of them change.
type sourceSet struct {
	first, second, last *candidate
	size                int
}

// find takes the first move if it is given the sets that have failed before, which it skips and adds to.
func (p *Planner) find(ctx context.Context, failed map[sourceSet]bool) *Move {
	s, pods := search{Planner: p, unsteady: map[int]bool{}, ceilings: map[int]float64{}}, 0
	for _, n := range p.Nodes {
		c := p.candidate(n)
		switch leaving := p.leaving(c); {
		case leaving && len(c.movable) > 0:
			return nil // its pods have a claim on the room
		case leaving:
			s.unsteady[n.Offering] = true
		case n.Usable():
			s.open = append(s.open, c)
		}
		if n.Offering != cluster.NoOffering {
			pods += len(c.movable)
		}
		if (c.guarded || p.Unsettled[n] && !c.blocked) && c.exposedBy(s.ceiling(n.Offering)) {
			s.ceilings[n.Offering] = c.utilization
		}
	}
	s.podCost = p.Bill() / float64(max(pods, 1))
	slices.SortStableFunc(s.open, func(a, b *candidate) int { return cmp.Compare(b.roominess(), a.roominess()) })
	s.purchases = slices.DeleteFunc(p.smallPurchases(), func(buy purchase) bool {
		return slices.ContainsFunc(buy.nodes, func(offering int) bool { return s.unsteady[offering] })
	})
	for _, sources := range s.sourceSets() {
		set := sourceSet{sources[0], sources[min(1, len(sources)-1)], sources[len(sources)-1], len(sources)}
		if ctx.Err() != nil || failed[set] {
			continue
		}
		if s.consider(sources); failed != nil {
			if failed[set] = true; s.best != nil {
				break
			}
		}
	}
	return s.best
}

func (s *search) ceiling(offering int) float64 {
	if ceiling, has := s.ceilings[offering]; has {
		return ceiling
	}
	return math.Inf(1)
}

func (c *candidate) roominess() float64 {
	return float64(c.Free.MilliCPU)/float64(max(c.Allocatable.MilliCPU, 1)) + float64(c.Free.Memory)/float64(max(c.Allocatable.Memory, 1))
}

func (s *search) priorityOf(c *candidate) int { return s.Offerings[c.Offering].Priority }

// sourceSets lists the sets of nodes to try: few nodes, and the most wasteful up to a tenth of all.
func (s *search) sourceSets() (sets [][]*candidate) {
	var all []*candidate
	for _, c := range s.open {
		if c.Offering == cluster.NoOffering || c.blocked || c.pinned || len(c.movable) == 0 || s.unsteady[c.Offering] {
			continue
		}
		if o := &s.Offerings[c.Offering]; o.Consolidates && o.Lose > 0 && o.Price > 0 && c.utilization+Margin <= s.ceiling(c.Offering) {
			s.appraise(c)
			all = append(all, c)
		}
	}
	waste := func(c *candidate) float64 { return (s.Offerings[c.Offering].Price - c.worth) / float64(len(c.movable)) }
	slices.SortFunc(all, func(a, b *candidate) int {
		return cmp.Or(s.priorityOf(a)-s.priorityOf(b), cmp.Compare(waste(b), waste(a)), cmp.Compare(a.Name, b.Name))
	})
	for len(all) > 0 {
		end := slices.IndexFunc(all, func(c *candidate) bool { return s.priorityOf(c) != s.priorityOf(all[0]) })
		if end < 0 {
			end = len(all)
		}
		sets, all = append(sets, subsets(all[:end], len(s.Nodes)/10)...), all[end:]
	}
	return sets
}

func subsets(all []*candidate, largest int) (sets [][]*candidate) {
	for i := range min(len(all), mostSingles) {
		sets = append(sets, all[i:i+1])
	}
	for j := range min(len(all), mostInPairs) {
		for i := range j {
			sets = append(sets, []*candidate{all[i], all[j]})
			for k := j + 1; k < min(len(all), mostInTriples); k++ {
				sets = append(sets, []*candidate{all[i], all[j], all[k]})
			}
		}
	}
	for n := 4; n <= min(largest, len(all)); n += n / 2 {
		sets = append(sets, all[:n])
	}
	return sets
}

// appraise finds the least that a node's pods could cost.
func (s *search) appraise(c *candidate) {
	if c.worth > 0 {
		return
	}
	for _, pod := range c.movable {
		least := s.Offerings[c.Offering].Price
		for i := range s.Offerings {
			if o := &s.Offerings[i]; o.Template != nil && (i == c.Offering || o.Gain > 0) && o.Template.Free.Holds(&pod.Requests) {
				least = min(least, o.Template.Free.Share(&pod.Requests)*o.Price)
			}
		}
		c.worth += least
	}
}

// consider tries to empty some nodes of one priority: for a saving without buying, then by a return, then by cheaper nodes.
func (s *search) consider(sources []*candidate) {
	base := Move{Change: map[int]int{}}
	for _, c := range sources {
		base.Nodes, base.Pods, base.Saving = append(base.Nodes, c.Name), base.Pods+len(c.movable), base.Saving+s.Offerings[c.Offering].Price
		if base.Change[c.Offering]--; -base.Change[c.Offering] > s.Offerings[c.Offering].Lose {
			return
		}
	}
	priority := s.priorityOf(sources[0])
	from := func(least int) func(int) bool {
		return func(offering int) bool {
			return base.Change[offering] == 0 && !s.unsteady[offering] && s.Offerings[offering].Priority >= least
		}
	}
	spend := base.Saving - max(LeastShare*base.Saving, LeastPerPod*s.podCost*float64(base.Pods))
	for _, higher := range s.prioritiesAbove(priority) {
		base.Kind = Return
		if s.try(base, s.participants(sources, higher), from(higher), math.Inf(1)) {
			return
		}
	}
	base.Kind = Replace
	// Even without a purchase, it may be no better than the best so far.
	if s.best == nil || base.better(*s.best) {
		s.try(base, s.participants(sources, priority), from(priority), spend)
	}
}

// prioritiesAbove returns the highest first.
func (s *search) prioritiesAbove(priority int) (all []int) {
	for i := range s.Offerings {
		if other := s.Offerings[i].Priority; other > priority {
			all = append(all, other)
		}
	}
	slices.SortFunc(all, func(a, b int) int { return b - a })
	return slices.Compact(all)
}

// participants picks the other nodes that matter when some are emptied onto offerings of a priority or above.
func (s *search) participants(sources []*candidate, priority int) simulation {
	sim, thresholds := simulation{sources: sources}, make([]float64, len(s.Offerings))
	for _, c := range sources {
		thresholds[c.Offering] = max(thresholds[c.Offering], c.utilization+Margin)
	}
	returning := priority > s.priorityOf(sources[0])
	for _, c := range s.open {
		switch ours := c.Offering != cluster.NoOffering; {
		case !ours && returning, ours && s.priorityOf(c) < priority, slices.Contains(sources, c):
		case ours && c.exposedBy(thresholds[c.Offering]) && !c.blocked && !c.unmodelled:
			if len(sim.rivals) < mostRivals {
				sim.rivals = append(sim.rivals, c)
			}
		case len(sim.others) < mostOthers+len(sources) && hasRoomForAny(c.Node, sources):
			sim.others = append(sim.others, c.Node)
		}
	}
	return sim
}

func hasRoomForAny(n *cluster.Node, sources []*candidate) bool {
	return slices.ContainsFunc(sources, func(source *candidate) bool {
		return slices.ContainsFunc(source.movable, func(pod *cluster.Pod) bool { return n.CouldTake(pod) })
	})
}

// try looks for the cheapest purchase with which a simulation holds, and keeps the move if it is the best so far.
func (s *search) try(base Move, sim simulation, allowed func(offering int) bool, spend float64) bool {
	short, tried := sim.shortfall(), 0
	attempt := func(buy purchase) bool {
		if buy.price > spend+cluster.Rounding || !buy.room.Holds(&short) || slices.ContainsFunc(buy.nodes, func(offering int) bool { return !allowed(offering) }) {
			return false
		}
		m := base
		if m.Saving -= buy.price; s.best != nil && !m.better(*s.best) {
			return false
		}
		m.Change, m.simulation = maps.Clone(base.Change), sim
		for _, offering := range buy.nodes {
			m.Change[offering]++
		}
		if !s.KeepsFloors(m.Change) {
			return false
		}
		tried++
		if m.simulation.bought = buy.nodes; !s.holds(m.simulation) {
			return false
		}
		if len(buy.nodes) == 0 && m.Kind == Replace {
			m.Kind = Repack
		}
		s.best = new(m)
		return true
	}
	for _, buy := range s.purchases {
		if tried == mostPurchases || buy.price > spend+cluster.Rounding {
			break
		}
		if attempt(buy) {
			return true
		}
	}
	// Many pods may need more nodes than any small purchase has.
	return (len(sim.sources) > 3 || len(sim.sources) == 1) && s.leastPrice(sim.sources, allowed) < spend &&
		(attempt(s.packed(sim.sources, allowed, 0)) || attempt(s.packed(sim.sources, allowed, 0.15)))
}

// shortfall is what the pods need beyond all the room that they could use.
func (sim simulation) shortfall() (short cluster.Resources) {
	for _, c := range sim.sources {
		for _, pod := range c.movable {
			short = short.Add(usual(pod.Requests), 1)
		}
	}
	for _, n := range sim.others {
		short = short.Add(usual(n.Free), -1)
	}
	for _, c := range sim.rivals {
		if hasRoomForAny(c.Node, sim.sources) {
			short = short.Add(usual(c.Free), -1)
		}
	}
	return short
}
