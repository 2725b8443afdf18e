package ledger

import (
	"slices"
	"time"
)

// Cutoffs tell overdue orders from awaited ones: an instance is overdue if it was ordered before
// the time for its kind, which is Delivered once it has a Droplet.
type Cutoffs struct{ Undelivered, Delivered time.Time }

// MarkInFlight marks what a restarted autoscaler may have forgotten and ask for again, and returns how
// many of those instances are on order. A running one counts only once Kubernetes shows it to be starting.
func (l *Ledger) MarkInFlight(now time.Time) (onOrder int) {
	l.restartedAt = now
	// Surge nodes are pending too, but add nothing to the pool.
	room := l.Target() - l.In(Running)
	if l.behind {
		room = l.In(Pending) // the target may be one from before these were ordered
	}
	for i := range l.instances {
		in := &l.instances[i]
		in.inFlight = in.State == Running && !in.givenUp
		in.starting = false
		if in.State == Pending && !in.givenUp && onOrder < room {
			in.inFlight = true
			onOrder++
		}
	}
	return onOrder
}

// MarkNewestInFlight marks the last n instances that were ordered, for an order that the autoscaler has not placed
// itself.
func (l *Ledger) MarkNewestInFlight(n int) {
	var onOrder []*Instance
	for i := range l.instances {
		if in := &l.instances[i]; in.State == Pending && !in.givenUp && !in.inFlight {
			onOrder = append(onOrder, in)
		}
	}
	slices.SortStableFunc(onOrder, func(a, b *Instance) int { return b.OrderedAt.Compare(a.OrderedAt) })
	for _, in := range onOrder[:min(n, len(onOrder))] {
		in.inFlight = true
	}
}

// MayBeStarting reports whether an instance in flight has a Droplet that is not known to take pods.
func (l *Ledger) MayBeStarting(c Cutoffs) bool {
	return l.tally(func(in *Instance) bool { return in.HasDroplet && in.awaited(c) }) > 0
}

// NoteStarted takes the ids of all the pool's nodes that can take pods, and returns how many
// running ones it has newly found to be starting.
func (l *Ledger) NoteStarted(started map[string]bool, c Cutoffs) (found int) {
	for i := range l.instances {
		switch in := &l.instances[i]; {
		case started[in.ID]:
			in.inFlight = false
		case in.awaited(c) && !in.starting:
			in.starting = true
			if in.State == Running {
				found++
			}
		}
	}
	return found
}

// InFlight is the number of instances that the next increases get without buying.
func (l *Ledger) InFlight(c Cutoffs) int {
	// A surge node adds nothing to the pool when it has started, either.
	room := l.Target() - l.tally(func(in *Instance) bool { return in.State == Running && !in.consumable(c) })
	return max(min(l.tally(func(in *Instance) bool { return in.consumable(c) }), room), 0)
}

// Consume uses up n of those instances, so that each counts towards one increase only.
func (l *Ledger) Consume(n int, c Cutoffs) {
	for i := range l.instances {
		if in := &l.instances[i]; n > 0 && in.consumable(c) {
			in.inFlight = false
			n--
		}
	}
}

func (in *Instance) awaited(c Cutoffs) bool {
	cutoff := c.Undelivered
	if in.HasDroplet {
		cutoff = c.Delivered
	}
	return in.inFlight && !in.givenUp && in.State != Deleting && in.OrderedAt.After(cutoff)
}

func (in *Instance) consumable(c Cutoffs) bool {
	return in.awaited(c) && (in.State == Pending || in.starting)
}
