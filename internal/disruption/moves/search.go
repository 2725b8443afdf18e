package moves

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

const (
	// LeastShare is the part of what it replaces that a move must save.
	LeastShare = 0.05
	// leastPerPod is what it must save for each pod that it disturbs, as a part of what the cluster's median pod costs.
	leastPerPod = 0.25
	// These bound the search in a large cluster.
	mostSingles, mostInPairs, mostInTriples, mostPurchases = 100, 14, 8, 30
)

// plan is a move within one snapshot.
type plan struct {
	kind Kind
	// bought holds the offerings of the new nodes, and added the nodes that stood for them when the placements were
	// found.
	bought     []int
	added      []*cluster.Node
	placements []placement
	saving     float64
	inPlace    bool
}

// begin turns a plan into a move, and simulates it on the snapshot.
func (l layout) begin(found plan) *Move {
	m := &Move{
		Kind:    found.kind,
		Pods:    len(found.placements),
		Saving:  found.saving,
		Buys:    map[string]int{},
		Began:   l.Now,
		InPlace: found.inPlace,
	}
	if l.drain != nil {
		m.Baseline = new(l.drain.Baseline)
	}
	for _, c := range l.sources {
		m.Nodes = append(m.Nodes, c.Name)
		m.Held = m.Held || len(rules.BeforeDrain(l.Blockers(c.Node, found.kind))) > 0
	}
	slices.Sort(m.Nodes)
	for _, offering := range found.bought {
		o := l.Offerings[offering]
		m.New = append(m.New, NewNode{Offering: o.ID})
		if l.spares[offering] > 0 {
			l.spares[offering]--
		} else if !found.inPlace {
			m.Buys[o.ID]++
		}
		l.Resize(offering, 1)
	}
	nodes, placements := l.addNodes(found)
	for i, n := range nodes {
		l.standIns[&m.New[i]] = n
	}
	m.steps = l.stepsOf(m, placements)
	l.reserve(placements)
	return m
}

// addNodes adds a plan's new nodes to the snapshot, and returns them and its placements with those.
func (p *Planner) addNodes(found plan) (nodes []*cluster.Node, placements []placement) {
	placements = slices.Clone(found.placements)
	for i, offering := range found.bought {
		nodes = append(nodes, p.Add(p.Offerings[offering].Template))
		for at := range placements {
			if placements[at].to == found.added[i] {
				placements[at].to = nodes[i]
			}
		}
	}
	return nodes, placements
}

// search is one look for the best move.
type search struct {
	*Planner
	purchases []purchase
	// open holds the nodes that may take pods, the roomiest first.
	open    []*cluster.Node
	podCost float64

	// best is the best plan so far, for a layout and with a merit. It is nil until one is found.
	best   *plan
	layout layout
	merit  merit
}

// merit ranks moves. Returns come first, and then the most saved for each pod.
type merit struct {
	returns bool
	perPod  float64
}

func (s *search) beatenBy(m merit) bool {
	if s.best == nil || m.returns != s.merit.returns {
		return s.best == nil || m.returns
	}
	return m.perPod > s.merit.perPod+cluster.Rounding
}

// Best returns the move to make next, or nil, and simulates it on the snapshot.
//
// A cluster comes to rest, as each move either takes nodes from one priority and adds only to higher
// ones, or lowers the bill of one priority and adds to none below it.
func (p *Planner) Best(ctx context.Context) *Move {
	if p.Hasty {
		return p.find(ctx, p.failed, nil).begin()
	}
	return p.find(ctx, nil, nil).begin()
}

func (s *search) begin() *Move {
	if s.best == nil {
		return nil
	}
	return s.layout.begin(*s.best)
}

// sourceSet tells one set of nodes from another, until the pods of one of them change.
type sourceSet struct {
	first, second, last *candidate
	size                int
}

// find takes the first move if it is given the sets that have failed before, which it skips and adds to. With a node
// to include, it looks only for moves of that one.
func (p *Planner) find(ctx context.Context, failed map[sourceSet]bool, include *cluster.Node) *search {
	s := &search{Planner: p, open: p.roomiest(), purchases: p.smallPurchases(), podCost: p.medianPodCost()}
	for _, sources := range s.sourceSets(include) {
		set := sourceSet{sources[0], sources[min(1, len(sources)-1)], sources[len(sources)-1], len(sources)}
		if ctx.Err() != nil || failed[set] {
			continue
		}
		s.consider(ctx, sources)
		if failed != nil {
			failed[set] = true
			if s.best != nil {
				break
			}
		}
	}
	return s
}

// medianPodCost shares each node's price among its pods. With the mean, a few pods on expensive nodes would stop all
// moves among the cheap ones.
func (p *Planner) medianPodCost() float64 {
	var costs []float64
	for _, n := range p.Nodes {
		if pods := len(p.candidate(n).movable); p.Scales(n) && pods > 0 {
			costs = append(costs, slices.Repeat([]float64{p.Offerings[n.Offering].Price / float64(pods)}, pods)...)
		}
	}
	slices.Sort(costs)
	if len(costs) == 0 {
		return 0
	}
	return costs[(len(costs)-1)/2]
}

// Crowded names the nodes that cost less for each of their pods than the cluster's median pod does.
func (p *Planner) Crowded() sets.Set[string] {
	podCost := p.medianPodCost()
	crowded := sets.New[string]()
	for _, n := range p.Nodes {
		if p.Scales(n) &&
			p.Offerings[n.Offering].Price+cluster.Rounding < podCost*float64(p.candidate(n).disturbance()) {
			crowded.Insert(n.Name)
		}
	}
	return crowded
}

func (p *Planner) priorityOf(c *candidate) int { return p.Offerings[c.Offering].Priority }

// isSource reports whether a move other than a scale-down may take a node. One without pods is left to scale-down.
func (p *Planner) isSource(n *cluster.Node) bool {
	return p.mayTake(n) && n.Usable() && p.Offerings[n.Offering].Consolidates && p.Offerings[n.Offering].Price > 0 &&
		!p.Unsettled.Has(n.Name) &&
		len(p.candidate(n).movable) > 0 &&
		!p.isBlocked(n, Replace)
}

// sourceSets lists the sets of nodes to try: few nodes, and the most wasteful up to a tenth of all.
func (s *search) sourceSets(include *cluster.Node) (found [][]*candidate) {
	var all []*candidate
	waste := map[*candidate]float64{}
	for _, n := range s.open {
		if s.isSource(n) {
			c := s.candidate(n)
			all = append(all, c)
			waste[c] = s.Waste(n) / float64(c.disturbance())
			if n == include {
				waste[c] = math.Inf(1)
			}
		}
	}
	slices.SortFunc(all, func(a, b *candidate) int {
		return cmp.Or(s.priorityOf(a)-s.priorityOf(b), cmp.Compare(waste[b], waste[a]), cmp.Compare(a.Name, b.Name))
	})
	for len(all) > 0 {
		end := slices.IndexFunc(all, func(c *candidate) bool { return s.priorityOf(c) != s.priorityOf(all[0]) })
		if end < 0 {
			end = len(all)
		}
		found = append(found, subsets(all[:end], s.MostNodes)...)
		all = all[end:]
	}
	return slices.DeleteFunc(found, func(set []*candidate) bool { return include != nil && set[0].Node != include })
}

func subsets(all []*candidate, largest int) (found [][]*candidate) {
	for i := range min(len(all), mostSingles) {
		found = append(found, all[i:i+1])
	}
	for j := range min(len(all), mostInPairs) {
		for i := range j {
			found = append(found, []*candidate{all[i], all[j]})
			for k := j + 1; k < min(len(all), mostInTriples); k++ {
				found = append(found, []*candidate{all[i], all[j], all[k]})
			}
		}
	}
	for n := 4; n <= min(largest, len(all)); n += n / 2 {
		found = append(found, all[:n])
	}
	return found
}

// Waste returns how much more a node costs than the least that its pods could, in USD an hour.
func (p *Planner) Waste(n *cluster.Node) float64 {
	c := p.candidate(n)
	price := p.Offerings[n.Offering].Price
	if c.worth > 0 {
		return price - c.worth
	}
	for _, pod := range c.movable {
		least := price
		for i := range p.Offerings {
			o := &p.Offerings[i]
			if o.Template != nil && (i == c.Offering || o.Gain > 0) && o.Template.Free.Holds(&pod.Requests) {
				least = min(least, o.Template.Free.Share(&pod.Requests)*o.Price)
			}
		}
		c.worth += least
	}
	return price - c.worth
}

// consider tries to empty some nodes of one priority: by a return, and else for a saving.
func (s *search) consider(ctx context.Context, sources []*candidate) {
	higher := s.prioritiesAbove(s.priorityOf(sources[0]))
	kept := isAnyIn(s.Kept, sources)
	if kept && len(higher) == 0 {
		return
	}
	t := trial{change: map[int]int{}}
	for _, c := range sources {
		t.pods += c.disturbance()
		t.price += s.Offerings[c.Offering].Price
		t.change[c.Offering]--
	}
	t.layout = s.newLayout(Replace, sources, nil, s.Now)
	for _, priority := range higher {
		t.kind = Return
		t.priority = priority
		t.spend = math.Inf(1)
		if s.try(ctx, t) {
			return
		}
	}
	t.kind = Replace
	t.priority = s.priorityOf(sources[0])
	t.spend = t.price - max(LeastShare*t.price, leastPerPod*s.podCost*float64(t.pods))
	if isAnyIn(s.RepackOnly, sources) {
		t.spend = min(t.spend, 0)
	}
	// Even without a purchase, it may be no better than the best so far.
	if !kept && s.beatenBy(t.merit(0)) {
		s.try(ctx, t)
	}
}

func isAnyIn(names sets.Set[string], sources []*candidate) bool {
	return slices.ContainsFunc(sources, func(c *candidate) bool { return names.Has(c.Name) })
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

// trial is some nodes to empty, and what may be bought for their pods.
type trial struct {
	layout
	kind Kind
	// The sources have that disturbance in pods and that price, and lower their offerings' counts by change.
	pods   int
	price  float64
	change map[int]int
	// The new nodes have at least that priority, and cost spend at most.
	priority int
	spend    float64
}

func (t trial) merit(spent float64) merit {
	return merit{returns: t.kind == Return, perPod: (t.price - spent) / float64(t.pods)}
}

// mayBuy rules out a like-for-like swap.
func (t trial) mayBuy(offering int) bool {
	return t.change[offering] == 0 && t.Offerings[offering].Priority >= t.priority
}

// try looks for the cheapest purchase with which the pods find room, and keeps the plan if it is the best so far.
func (s *search) try(ctx context.Context, t trial) bool {
	t.targets = slices.DeleteFunc(s.targetsFor(t.kind, t.sources, s.open), func(n *cluster.Node) bool {
		return s.Scales(n) && s.Offerings[n.Offering].Priority < t.priority
	})
	short := t.need().Add(t.room(), -1)
	tried := 0
	attempt := func(buy purchase) bool {
		if buy.price > t.spend+cluster.Rounding || !buy.room.Holds(&short) || !s.beatenBy(t.merit(buy.price)) ||
			slices.ContainsFunc(buy.nodes, func(offering int) bool { return !t.mayBuy(offering) }) {
			return false
		}
		change := maps.Clone(t.change)
		for _, offering := range buy.nodes {
			change[offering]++
		}
		if !s.allows(change) || t.kind == Replace && s.addsMonthly(change) > cluster.Rounding {
			return false
		}
		tried++
		return s.keep(t, buy)
	}
	for _, buy := range s.purchases {
		if tried == mostPurchases || buy.price > t.spend+cluster.Rounding {
			break
		}
		if attempt(buy) {
			return true
		}
	}
	// Many pods may need more nodes than any small purchase has.
	return (len(t.sources) > 3 || len(t.sources) == 1) && s.leastPrice(t.need(), t.mayBuy) < t.spend &&
		(attempt(s.packed(ctx, t.sources, t.mayBuy, 0)) || attempt(s.packed(ctx, t.sources, t.mayBuy, 0.15)))
}

// addsMonthly returns what a change of the offerings' counts adds to a month. A size without a cap can cost less an
// hour, and still more.
func (s *search) addsMonthly(change map[int]int) (dollars float64) {
	for offering, nodes := range change {
		dollars += float64(nodes) * s.Offerings[offering].Monthly
	}
	return dollars
}

// keep makes a purchase the best plan if the pods find room with it.
func (s *search) keep(t trial, buy purchase) bool {
	defer s.Fork()()
	found := plan{kind: t.kind, bought: buy.nodes, saving: t.price - buy.price}
	for _, offering := range buy.nodes {
		found.added = append(found.added, s.Add(s.Offerings[offering].Template))
	}
	t.targets = slices.Concat(t.targets, found.added)
	t.buys = len(buy.nodes) > 0
	var stuck *cluster.Pod
	found.placements, stuck = t.solve(true)
	// A node that would only hold room for tasks would go as unneeded.
	isUnused := func(n *cluster.Node) bool {
		return !slices.ContainsFunc(found.placements, func(step placement) bool { return step.to == n })
	}
	if stuck != nil || slices.ContainsFunc(found.added, isUnused) {
		return false
	}
	if len(buy.nodes) == 0 && found.kind == Replace {
		found.kind = Repack
	}
	s.best = &found
	s.layout = t.layout
	s.merit = t.merit(buy.price)
	return true
}
