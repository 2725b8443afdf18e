package dokstest

import (
	"maps"
	"slices"
	"time"
)

// interval is a time for which one node is billed.
type interval struct{ from, to time.Time }

// span is a time in which a pool's number of billed nodes did not change.
type span struct {
	nodes  int
	length time.Duration
}

// meter starts or stops a node's billing to match its state. It takes the time of the change, as the
// simulator may be catching up long after it.
func (p *Pool) meter(n *node, at time.Time) {
	switch {
	case n.surge:
		p.stopBilling(n, at)
	case n.state == Running && n.billedFrom.IsZero():
		n.billedFrom = at
	}
}

func (p *Pool) stopBilling(n *node, at time.Time) {
	if !n.billedFrom.IsZero() {
		p.billed = append(p.billed, interval{n.billedFrom, at})
		n.billedFrom = time.Time{}
	}
}

// usage returns the pool's spans between two times, oldest first.
func (p *Pool) usage(start, end time.Time) []span {
	// Changes are summed by their time, so that a node and one that follows it at once never count as two.
	changes := map[time.Duration]int{}
	add := func(i interval) {
		if from, to := max(i.from.Sub(start), 0), min(i.to.Sub(start), end.Sub(start)); from < to {
			changes[from]++
			changes[to]--
		}
	}
	for _, i := range p.billed {
		add(i)
	}
	for _, n := range p.nodes {
		if !n.billedFrom.IsZero() {
			add(interval{n.billedFrom, p.sim.now})
		}
	}

	var spans []span
	nodes := 0
	since := time.Duration(0)
	for _, at := range slices.Sorted(maps.Keys(changes)) {
		if nodes > 0 {
			spans = append(spans, span{nodes, at - since})
		}
		nodes += changes[at]
		since = at
	}
	return spans
}
