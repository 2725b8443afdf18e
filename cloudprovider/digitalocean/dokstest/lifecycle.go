package dokstest

import (
	"slices"
	"strconv"
	"time"
)

// NodeState is a step in the life of a node.
type NodeState string

// The states. All but Unlisted are the API's own.
const (
	Unlisted     NodeState = "unlisted" // a unit of the count that the API shows no node for
	Provisioning NodeState = "provisioning"
	Running      NodeState = "running"
	Draining     NodeState = "draining"
	Deleting     NodeState = "deleting"
)

// A node exists from its order, so each unit of a pool's count is exactly one node.
type node struct {
	id, name  string
	dropletID int
	state     NodeState
	origin    origin
	stall     Stall
	surge     bool // an extra of an upgrade, outside the count
	counted   bool // leaving, but still in the count

	orderedAt, updatedAt                                time.Time
	listedAt, dropletAt, runningAt, drainedAt, removeAt time.Time

	billedFrom time.Time // zero while the node is free
}

func (n *node) leaving() bool { return n.state == Draining || n.state == Deleting }

func (n *node) wanted() bool { return !n.leaving() && !n.surge }

// due returns when the node takes its next step, or zero if it is at rest.
func (n *node) due() time.Time {
	switch {
	case n.state == Draining:
		return n.drainedAt
	case n.state == Deleting:
		return n.removeAt
	case n.state == Unlisted && n.stall != NeverListed:
		return n.listedAt
	case n.state == Provisioning && n.dropletID == 0 && n.stall != StuckProvisioning:
		return n.dropletAt
	case n.state == Provisioning && n.stall == 0:
		return n.runningAt
	}
	return time.Time{}
}

// advance moves the nodes on to the present. It costs nothing while no step is due.
func (p *Pool) advance() {
	if !p.nextEvent.IsZero() && !p.nextEvent.After(p.sim.now) {
		p.touch()
	}
}

// touch takes every step that is due and notes the next. It follows each change to the nodes.
func (p *Pool) touch() {
	p.nextEvent = time.Time{}
	p.nodes = slices.DeleteFunc(p.nodes, func(n *node) bool {
		for at := n.due(); !at.IsZero(); at = n.due() {
			if at.After(p.sim.now) {
				if p.nextEvent.IsZero() || at.Before(p.nextEvent) {
					p.nextEvent = at
				}
				break
			}
			if n.state == Deleting {
				p.stopBilling(n, at)
				return true
			}
			n.updatedAt = at
			p.step(n)
			p.meter(n, at)
		}
		// A node becomes a surge node, or ceases to be one, without taking a step.
		p.meter(n, p.sim.now)
		return false
	})
}

func (p *Pool) step(n *node) {
	switch {
	case n.state == Unlisted:
		n.state = Provisioning
	case n.state == Draining:
		n.state = Deleting
	case n.dropletID == 0:
		p.giveDroplet(n)
		p.record(func(o *Outcomes) { o.Bought.add(n.origin) })
	default:
		n.state = Running
	}
}

func (p *Pool) giveDroplet(n *node) {
	const firstSuffix = 36 * 36 * 36 * 36 * 10 // "a0000" in base 36
	n.dropletID = firstDropletID + p.sim.droplets
	n.name = p.spec.Name + "-" + strconv.FormatInt(int64(firstSuffix+n.dropletID), 36)
	p.sim.droplets++
}

func (p *Pool) lifeCycle() Timings {
	if p.timings != nil {
		return *p.timings
	}
	return p.sim.timings
}

func (p *Pool) schedule(n *node) {
	t := p.lifeCycle()
	now := p.sim.now
	n.listedAt = now.Add(t.Listed)
	n.dropletAt = now.Add(max(t.Listed, t.Droplet))
	n.runningAt = now.Add(max(t.Listed, t.Droplet, t.Running))
}

func (p *Pool) order(by origin) *node {
	n := &node{id: p.sim.newID(), state: Unlisted, origin: by, orderedAt: p.sim.now, updatedAt: p.sim.now}
	if p.stallNext != 0 {
		n.stall = p.stall
	}
	if p.stallNext > 0 {
		p.stallNext--
	}
	p.schedule(n)
	p.nodes = append(p.nodes, n)
	p.record(func(o *Outcomes) { o.Ordered.add(by) })
	return n
}

// retire sends a node on its way out. An unlisted one goes at once.
func (p *Pool) retire(n *node, drain bool) {
	now := p.sim.now
	gone := p.lifeCycle().Gone
	if n.state == Unlisted {
		gone = 0
	}
	n.updatedAt = now
	n.drainedAt = now.Add(gone / 2)
	n.removeAt = now.Add(gone)
	if drain && n.state == Running {
		n.state = Draining
	} else {
		n.state = Deleting
	}
}

// evict retires a node that nobody named.
func (p *Pool) evict(n *node, by origin) {
	p.noteLoss(n, by)
	p.retire(n, true)
}

func (p *Pool) noteLoss(n *node, by origin) {
	if n.state == Running {
		p.record(func(o *Outcomes) { o.Lost.add(by) })
	}
}

func (p *Pool) wanted() []*node {
	return slices.DeleteFunc(slices.Clone(p.nodes), func(n *node) bool { return !n.wanted() })
}

// target is the number of live nodes that the pool is heading for.
func (p *Pool) target() int { return count(p.nodes, (*node).wanted) }

// count is the figure that the API reports.
func (p *Pool) count() int {
	return count(p.nodes, func(n *node) bool { return n.wanted() || n.counted })
}

func (p *Pool) setCount(to int, by origin) {
	if p.deleted() {
		return
	}
	defer p.touch()
	excess := p.count() - to
	for ; excess < 0; excess++ {
		p.order(by)
	}
	if excess == 0 {
		return
	}
	victims := p.victims()
	for _, n := range victims[:min(excess, len(victims))] {
		p.evict(n, by)
		excess--
	}
	for _, n := range p.nodes {
		if excess > 0 && n.counted {
			n.counted = false
			excess--
		}
	}
}

// victims returns the wanted nodes in the order in which a lowered count takes them.
func (p *Pool) victims() []*node {
	nodes := p.wanted()
	rule := p.sim.behavior.Victim
	slices.Reverse(nodes)
	rank := func(n *node) int {
		switch {
		case n.state == Unlisted:
			return 0
		case rule == VictimRunning && n.state == Running, rule == VictimUnfinished && n.state == Provisioning:
			return 1
		}
		return 2
	}
	slices.SortStableFunc(nodes, func(a, b *node) int { return rank(a) - rank(b) })
	if rule == VictimRunning {
		unlisted := count(nodes, func(n *node) bool { return rank(n) == 0 })
		running := count(nodes, func(n *node) bool { return rank(n) == 1 })
		slices.Reverse(nodes[unlisted : unlisted+running])
	}
	if p.sim.behavior.OrdersOutliveNodes {
		unlisted := count(nodes, func(n *node) bool { return n.state == Unlisted })
		return slices.Concat(nodes[unlisted:], nodes[:unlisted])
	}
	return nodes
}

type deletion struct{ replace, skipDrain bool }

func (p *Pool) deleteNode(n *node, how deletion) {
	defer p.touch()
	// Deleting a surge node shrinks the pool like any other, so the oldest node becomes the extra one.
	if oldest := find(p.nodes, (*node).wanted); n.surge && oldest != nil && !how.replace {
		n.surge, oldest.surge = false, true
	}
	n.counted = p.sim.behavior.CountDropsOnRemoval && !how.replace && !n.surge
	p.retire(n, !how.skipDrain)
	if how.replace {
		p.order(replacement).surge = n.surge
	}
}

func (p *Pool) delete(by origin) {
	if p.deleted() {
		return
	}
	p.goneAt = p.sim.now.Add(p.lifeCycle().Gone)
	for _, n := range p.nodes {
		n.counted = false
		if !n.leaving() {
			p.evict(n, by)
		}
	}
	p.touch()
}

func (p *Pool) lists(n *node) bool {
	return n.state != Unlisted && (!n.surge || !p.sim.behavior.SurgeUnlisted)
}
