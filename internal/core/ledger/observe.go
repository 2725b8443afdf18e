package ledger

import (
	"maps"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

const rememberGone = time.Hour

// Observe takes in a read that began after the last recorded write. If the read is older than what
// the ledger knows, only the progress of its nodes is taken; see [Ledger.Behind].
func (l *Ledger) Observe(pool doks.Pool, now time.Time) {
	slotsBefore := l.tally((*Instance).slot)
	gone, fresh, older := l.merge(pool.Nodes, now)
	expected := l.count
	for _, in := range gone {
		l.gone[in.ID] = now
		l.noteUnknownRemoval(in, now)
		// A node that only the list has lost may come back.
		if in.State == Deleting || pool.Count < l.count || now.Sub(in.unknownSince) < doks.MaxLag {
			l.left[in.NodeID] = now
		}
		if in.counted || in.State != Deleting {
			expected--
		}
		if in.DeletedByUs() && now.Sub(in.listedAt) < doks.MaxLag {
			// A read from before it was listed lacks it too, and still counts it.
			l.lowered(in.countBefore, now)
		}
	}
	maps.DeleteFunc(l.gone, func(_ string, at time.Time) bool { return now.Sub(at) > rememberGone })
	maps.DeleteFunc(l.left, func(_ string, at time.Time) bool { return now.Sub(at) > doks.MaxLag })
	if !l.observed {
		expected = pool.Count
		l.observed = true
		if l.In(Running) < pool.Count {
			l.raisedAt = now // by someone, just before
		}
	}

	l.behind = l.judgeCount(pool.Count, expected, older, now)
	if l.behind {
		l.count = max(expected, 0)
	} else {
		l.count = pool.Count
		l.settle(expected - pool.Count)
	}
	kept := len(l.instances)
	l.markUnwanted(l.balance(now), fresh)
	l.observedAt = now
	// These orders were placed before the restart, and a lagging read has hidden them so far.
	for i := kept; i < len(l.instances) && slotsBefore == 0 && now.Sub(l.restartedAt) < doks.MaxLag; i++ {
		l.instances[i].inFlight = true
	}
}

// merge brings the instances in line with a read's nodes, and returns those that have gone, and the new nodes
// that no slot was waiting for. older is set if the read undoes something recent: it shows a deleted node, or lacks a
// new one.
func (l *Ledger) merge(nodes []doks.Node, now time.Time) (gone []Instance, fresh []doks.Node, older bool) {
	known := make(map[string]*Instance, len(l.instances))
	var slots, givenUp []Instance
	for i := range l.instances {
		switch in := &l.instances[i]; {
		case in.Listed():
			known[in.NodeID] = in
		case in.givenUp:
			givenUp = append(givenUp, *in)
		default:
			slots = append(slots, *in)
		}
	}
	merged := make([]Instance, 0, len(nodes)+len(slots))
	for _, node := range nodes {
		var in Instance
		switch old, ok := known[node.ID]; {
		case ok && old == nil: // listed twice
			continue
		case ok:
			in = *old
		case now.Sub(l.left[node.ID]) <= doks.MaxLag:
			older = true
			continue
		case len(slots) > 0 && !node.State.Leaving():
			// The node takes the oldest slot's id, and with it the autoscaler's timers.
			in = slots[0]
			slots = slots[1:]
			in.listedAt = now
		default:
			in = l.discover(node, now)
			fresh = append(fresh, node)
		}
		known[node.ID] = nil
		older = !in.update(node, now) || older
		merged = append(merged, in)
	}
	for _, in := range l.instances {
		switch {
		case known[in.NodeID] == nil:
		case in.live() && now.Sub(in.listedAt) < doks.MaxLag:
			in.omitted = true
			merged = append(merged, in)
			older = true
		default:
			gone = append(gone, in)
		}
	}
	l.instances = slices.Concat(merged, givenUp, slots)
	return gone, fresh, older
}

// discover makes an instance for a node that fills no slot of ours.
func (l *Ledger) discover(node doks.Node, now time.Time) Instance {
	in := Instance{OrderedAt: now, listedAt: now, IdleAt: l.observedAt}
	// An awaited node gets the full time from now, as it does with the autoscaler.
	if node.State == doks.Running && node.CreatedAt.Before(now) {
		in.State = Running
		in.OrderedAt = node.CreatedAt
		in.RunningAt = node.CreatedAt
		in.listedAt = node.CreatedAt
	}
	in.inFlight = now.Sub(l.restartedAt) < doks.MaxLag && node.CreatedAt.Before(l.restartedAt)
	if node.DropletID == "" {
		in.ID = doksnode.Placeholder(l.poolID, node.ID)
	}
	return in
}

// update reports false if the node is shown as it was before its deletion.
func (in *Instance) update(node doks.Node, now time.Time) (current bool) {
	in.NodeID = node.ID
	in.Name = node.Name
	in.omitted = false
	if node.DropletID != "" {
		in.ID = doksnode.ProviderID(node.DropletID)
		in.HasDroplet = true
	}
	switch {
	case node.State.Leaving():
		if in.State != Deleting {
			in.State = Deleting
			in.DeletingAt = now
			in.counted = true
			in.unsettled = true
		}
		return true
	case in.State == Deleting && now.Sub(in.DeletingAt) < doks.MaxLag:
		return false
	case node.State == doks.Running, node.State != doks.Provisioning && in.HasDroplet:
		// A state that we do not know gets the protection of a running node.
		if in.State == Pending {
			in.RunningAt = now
		}
		in.State = Running
	case in.State != Running || now.Sub(in.RunningAt) >= doks.MaxLag:
		in.State = Pending
		in.IdleAt = now
	}
	in.counted = false
	in.unsettled = false
	in.deletedAt = time.Time{}
	return true
}

// settle works out which deleting nodes the count still includes, given how far it fell
// for no other reason. In doubt a node stays counted: the target is then too low for a
// moment, which never permits a removal.
func (l *Ledger) settle(dropped int) {
	for i := range l.instances {
		in := &l.instances[i]
		if in.unsettled && dropped > 0 {
			in.counted = false
			dropped--
		}
		in.unsettled = false
		in.displaced = false
	}
	// Live nodes come first in the count; deleting ones can only have what is left.
	excess := l.Live() - l.Size()
	for i := len(l.instances) - 1; i >= 0 && excess > 0; i-- {
		if in := &l.instances[i]; in.counted {
			in.counted = false
			in.displaced = true
			excess--
		}
	}
}
