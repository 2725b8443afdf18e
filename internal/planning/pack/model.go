package pack

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// class is some units that the search cannot tell apart. A unit is a pod, with those that must be on its node.
type class struct {
	units [][]*cluster.Pod
	need  cluster.Resources
	cluster.Sharing
	// offers holds the indexes of those that a unit may go to.
	offers []int
}

// model is a problem in the form that the search needs.
type model struct {
	// offers is the packer's own, which may lose some later.
	offers     []Offer
	allowances []cluster.Allowance
	classes    []class
	marks      int
	rooms      []cluster.Resources
	// share is the part of a node of an offer that a unit of a class takes, or 0 if it cannot go there.
	share [][]float64
	// worth is the least that a unit's share of a node costs, by class.
	worth    []float64
	cheapest float64
	// The search ends after some rounds, or when it has done too much work.
	rounds, work int
}

// verdict is the offers that a pod fits alone, and those that it would with the pods that it wants to be with.
type verdict struct{ alone, inCompany []int }

func (p *Packer) judge() []verdict {
	s := p.Snapshot
	verdicts := make([]verdict, len(p.Pods))
	for o, offer := range p.Offers {
		if offer.Max <= 0 {
			continue
		}
		revert := s.Fork()
		n := p.open(o, 0)
		for i, pod := range p.Pods {
			j := s.Judge(pod)
			j.Ignore = cluster.PodAffinity
			if p.excludes(pod, o) && !pod.NeedsCompany() || !j.Fits(n) {
				continue
			}
			v := &verdicts[i]
			j.Ignore = 0
			if pod.NeedsCompany() {
				v.inCompany = append(v.inCompany, o)
			}
			if !pod.NeedsCompany() || !p.excludes(pod, o) && j.Fits(n) {
				v.alone = append(v.alone, o)
			}
		}
		revert()
	}
	return verdicts
}

func (p *Packer) excludes(pod *cluster.Pod, offer int) bool {
	return p.Excludes != nil && p.Excludes(pod, offer)
}

// open returns a node of an offer, after some that are in use. It adds the node to the snapshot, unless that has it
// already.
func (p *Packer) open(offer, inUse int) *cluster.Node {
	if o := p.Offers[offer]; o.Nodes != nil {
		return o.Nodes[inUse]
	}
	return p.Snapshot.Add(p.Offers[offer].Template)
}

func (p *Packer) newModel(verdicts []verdict, sharing []cluster.Sharing, marks int) *model {
	m := &model{
		offers:     p.Offers,
		allowances: p.Allowances,
		marks:      marks,
		rooms:      make([]cluster.Resources, len(p.Offers)),
		cheapest:   math.Inf(1),
	}
	m.rounds = mostRounds
	if p.Quick {
		m.rounds = quickRounds
	}
	for o, offer := range p.Offers {
		if offer.Max > 0 {
			room := offer.Template.Free
			room.MilliCPU = int64(float64(room.MilliCPU) * (1 - offer.Spare))
			room.Memory = int64(float64(room.Memory) * (1 - offer.Spare))
			m.rooms[o] = room
			m.cheapest = min(m.cheapest, offer.Price)
		}
	}
	indexes := map[string]int{}
	for _, unit := range m.units(p.Pods, verdicts, sharing) {
		key := unit.key()
		if i, known := indexes[key]; known {
			m.classes[i].units = append(m.classes[i].units, unit.units[0])
		} else {
			indexes[key] = len(m.classes)
			m.classes = append(m.classes, unit)
		}
	}
	m.share = make([][]float64, len(p.Offers))
	m.worth = make([]float64, len(m.classes))
	for o := range m.share {
		m.share[o] = make([]float64, len(m.classes))
	}
	for c, class := range m.classes {
		for _, o := range class.offers {
			if m.newLoad(o).fits(&class) {
				m.share[o][c] = max(m.rooms[o].Share(&class.need), cluster.Rounding)
				if price := m.share[o][c] * m.offers[o].Price; m.worth[c] == 0 || price < m.worth[c] {
					m.worth[c] = price
				}
			}
		}
	}
	return m
}

func (c *class) key() string {
	key := make([]byte, 0, 128)
	number := func(n int64) { key = binary.AppendVarint(key, n) }
	for name, value := range c.need.All() {
		key = append(key, name...)
		number(value)
	}
	for _, list := range [][]int{c.offers, c.Marks} {
		number(int64(len(list)))
		for _, n := range list {
			number(int64(n))
		}
	}
	for _, limit := range c.Caps {
		number(int64(limit.Mark))
		number(int64(limit.Most))
	}
	return string(key)
}

// units returns a class of one unit for each pod. A pod that must be on the node of another joins the smallest unit
// that has such a pod.
func (m *model) units(pods []*cluster.Pod, verdicts []verdict, sharing []cluster.Sharing) []class {
	units := make([]class, 0, len(pods))
	for _, followers := range []bool{false, true} {
		for i, p := range pods {
			if p.NeedsCompany() != followers {
				continue
			}
			own := class{
				units:   [][]*cluster.Pod{{p}},
				need:    p.Requests,
				Sharing: sharing[i],
				offers:  verdicts[i].inCompany,
			}
			if !followers || !m.join(units, own) {
				own.offers = verdicts[i].alone
				units = append(units, own)
			}
		}
	}
	return units
}

func (m *model) join(units []class, follower class) (joined bool) {
	at := 0
	best := class{}
	for i, u := range units {
		if joined && len(u.units[0])+1 >= len(best.units[0]) ||
			!slices.ContainsFunc(u.units[0], follower.units[0][0].Follows) {
			continue
		}
		both := class{
			units: [][]*cluster.Pod{slices.Concat(u.units[0], follower.units[0])},
			need:  u.need.Add(follower.need, 1),
			Sharing: cluster.Sharing{
				Marks: slices.Concat(u.Marks, follower.Marks),
				Caps:  slices.Concat(u.Caps, follower.Caps),
			},
		}
		both.offers = slices.DeleteFunc(slices.Clone(u.offers), func(o int) bool {
			return !slices.Contains(follower.offers, o) || !m.newLoad(o).fits(&both)
		})
		if len(both.offers) > 0 {
			at = i
			best = both
			joined = true
		}
	}
	if joined {
		units[at] = best
	}
	return joined
}

// load is a node while the search fills it.
type load struct {
	*model
	room cluster.Resources
	// marked counts the pods with each mark, and caps holds those of the pods so far. Both are nil until a pod has such
	// rules.
	marked []int
	caps   []cluster.Cap
}

func (m *model) newLoad(offer int) *load { return &load{model: m, room: m.rooms[offer]} }

func (l *load) fits(c *class) bool { return l.put(c, 1) == 1 }

// takes adds up to some units of a class, and returns how many fitted.
func (l *load) takes(c, most int) int { return l.put(&l.classes[c], most) }

func (l *load) put(c *class, most int) int {
	n := l.room.Times(&c.need, most)
	if n > 0 && len(c.Marks)+len(c.Caps) > 0 {
		n = l.mark(c, n)
	}
	if n > 0 {
		l.room = l.room.Add(c.need, -n)
	}
	return n
}

// mark notes as many of some units as the caps allow, and returns their number.
func (l *load) mark(c *class, n int) int {
	if l.marked == nil {
		l.marked = make([]int, l.marks)
	}
	caps := append(l.caps, c.Caps...) //nolint:gocritic // l.caps takes them only if a unit fits
	for _, limit := range caps {
		each := 0
		left := limit.Most - l.marked[limit.Mark]
		for _, mark := range c.Marks {
			if mark == limit.Mark {
				each++
			}
		}
		if left < each {
			return 0
		}
		if each > 0 {
			n = min(n, left/each)
		}
	}
	for _, mark := range c.Marks {
		l.marked[mark] += n
	}
	l.caps = caps
	return n
}

// budget is what the limits still let a plan buy.
type budget struct {
	offers     []Offer
	allowances []cluster.Allowance
}

func (m *model) budget() budget { return budget{slices.Clone(m.offers), slices.Clone(m.allowances)} }

func (b budget) left(offer int) int {
	n := b.offers[offer].Max
	for _, a := range b.allowances {
		n = min(n, a.Allows(offer))
	}
	return max(n, 0)
}

// buy takes a negative number to give nodes back.
func (b budget) buy(offer, n int) {
	b.offers[offer].Max -= n
	for i := range b.allowances {
		b.allowances[i].Left -= float64(n) * b.allowances[i].Takes[offer]
	}
}
