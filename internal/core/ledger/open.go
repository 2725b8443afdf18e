package ledger

import (
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// An order cannot be taken back, because a lower count may remove a running node instead. An order that
// is given up therefore stays in the API's count, and leaves only our target.

// Open reports whether this is an order that was given up and has no Droplet. It is outside the target.
func (in Instance) Open() bool { return in.givenUp && in.Undelivered() }

// Withdrawn reports whether this is an open order, or one that is being deleted. The autoscaler has been told that it
// is gone.
func (in Instance) Withdrawn() bool { return in.givenUp && !in.HasDroplet && in.State != Running }

// Unwanted reports whether this is a listed node whose order was given up. Once it has a Droplet it is in the target
// again.
func (in Instance) Unwanted() bool { return in.givenUp && in.live() }

// Open is the number of open orders.
func (l *Ledger) Open() int { return l.tally((*Instance).Open) }

// Arrived is the number of unwanted nodes that have a Droplet.
func (l *Ledger) Arrived() int {
	return l.tally(func(in *Instance) bool { return in.Unwanted() && !in.Open() })
}

// GiveUp takes an order out of the target, unless it has got its Droplet meanwhile.
func (l *Ledger) GiveUp(id string) {
	if i := slices.IndexFunc(l.instances, func(in Instance) bool { return in.ID == id && in.Undelivered() }); i >= 0 {
		l.instances[i].givenUp = true
		l.instances[i].inFlight = false
	}
}

// SetOpen gives orders up, or takes them back, until n are open or none is left, to match what another process has
// done.
func (l *Ledger) SetOpen(n int, now time.Time) {
	more := n - l.Open()
	for i := range slices.Backward(l.instances) {
		switch in := &l.instances[i]; {
		case more > 0 && in.Undelivered() && !in.givenUp:
			in.givenUp = true
			in.inFlight = false
			more--
		case more < 0 && in.Open():
			l.want(in, now)
			more++
		}
	}
}

// Reuse takes up to n orders back that were given up. Those that have come furthest go first.
func (l *Ledger) Reuse(n int, now time.Time) {
	for _, hasDroplet := range []bool{true, false} {
		for i := range l.instances {
			if in := &l.instances[i]; n > 0 && in.givenUp && in.State != Deleting && in.HasDroplet == hasDroplet {
				l.want(in, now)
				n--
			}
		}
	}
}

// Keep takes the order of one listed node back.
func (l *Ledger) Keep(nodeID string, now time.Time) {
	if in := l.node(nodeID); in != nil {
		l.want(in, now)
	}
}

// want gives an order the full time again, under an id that the autoscaler has not seen fail.
func (l *Ledger) want(in *Instance, now time.Time) {
	in.givenUp = false
	in.OrderedAt = now
	if !in.HasDroplet {
		in.ID = l.newPlaceholder()
	}
}

// Abandoned reports whether the count holds nothing but open orders without a listed node, all of them older
// than a read can be. placed is set if we placed them all, so that none can be a node that the list has lost.
func (l *Ledger) Abandoned(now time.Time) (abandoned, placed bool) {
	stale := l.tally(func(in *Instance) bool { return in.slot() && in.givenUp && now.Sub(in.OrderedAt) >= doks.MaxLag })
	return stale > 0 && stale == len(l.instances), l.tally(func(in *Instance) bool { return in.placed }) == stale
}

// Cleared records that the count of an abandoned pool was set to zero.
func (l *Ledger) Cleared(now time.Time) {
	l.lowered(l.count, now)
	l.count = 0
	l.unknownSince = time.Time{}
	l.balance(now)
}

// markUnwanted hands the mark of the slots that a read has used up to the nodes that are new in it.
func (l *Ledger) markUnwanted(slots []Instance, fresh []doks.Node) {
	// In an upgrade, or when a node is recycled, a new node is the successor of one that leaves.
	if l.tally(func(in *Instance) bool { return in.State == Deleting && !in.DeletedByUs() }) > 0 {
		return
	}
	for _, node := range fresh {
		in := l.node(node.ID)
		// A running node that is older than the order is one that the list had lost.
		at := slices.IndexFunc(slots, func(slot Instance) bool {
			return slot.givenUp && (node.State == doks.Provisioning || slot.OrderedAt.Sub(node.CreatedAt) < doks.MaxLag)
		})
		if at >= 0 && in.live() && !l.Had(in.ID) {
			in.givenUp = true
			in.Retried = slots[at].Retried
			slots = slices.Delete(slots, at, at+1)
		}
	}
}
