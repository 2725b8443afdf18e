package ledger

import (
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// recent is the changes that a lagging read may not show yet. Each is kept for [doks.MaxLag].
type recent struct {
	// raisedAt is when the count last rose. loweredAt is when it last fell, from loweredFrom.
	raisedAt, loweredAt time.Time
	loweredFrom         int
	// left holds the deleted nodes that are no longer listed, by UUID.
	left map[string]time.Time
	// unknownCount was sent at unknownSince, and may have been applied despite an error.
	unknownCount int
	unknownSince time.Time
	// hiddenCount may be the true one until hiddenUntil; see [Ledger.noteUnknownRemoval].
	hiddenCount int
	hiddenUntil time.Time
	behind      bool
	// readCount is that of the last read, even if it was behind.
	readCount int
}

// Behind reports whether the last read was older than a confirmed write, or than an earlier read.
// It cannot be told from an outside change that undid those, so no count may rest on it.
func (l *Ledger) Behind() bool { return l.behind }

// NotFound takes in a read from before the pool was created.
func (l *Ledger) NotFound() {
	l.behind = true
	l.readCount = l.count
}

// Disagrees reports whether the pool may have more live nodes than its count, by the ledger or by the last read.
func (l *Ledger) Disagrees() bool {
	return l.Surge() > 0 || l.behind && l.shown() > l.readCount
}

// shown counts the live nodes that the last read had.
func (l *Ledger) shown() int {
	return l.tally(func(in *Instance) bool { return in.live() && !in.omitted })
}

// judgeCount reports whether a read is behind, given the count that its nodes lead us to expect.
func (l *Ledger) judgeCount(read, expected int, older bool, now time.Time) (behind bool) {
	l.readCount = read
	lower := read < expected-l.tally(func(in *Instance) bool { return in.unsettled })
	higher := read > expected
	if older || lower && now.Sub(l.raisedAt) < doks.MaxLag ||
		higher && read <= l.loweredFrom && now.Sub(l.loweredAt) < doks.MaxLag {
		return true
	}
	switch {
	case higher:
		l.raisedAt = now
	case lower:
		l.lowered(expected, now)
	}
	if read == l.unknownCount {
		l.unknownSince = time.Time{}
	}
	return false
}

func (l *Ledger) lowered(from int, now time.Time) {
	if now.Sub(l.loweredAt) >= doks.MaxLag {
		l.loweredFrom = 0
	}
	l.loweredAt = now
	l.loweredFrom = max(l.loweredFrom, from)
}

// noteUnknownRemoval takes in that a read lacks a deleting node which the count included. If the node's order is
// recent, a read from before that looks the same, and a count that rests on it could be lower than the true one.
func (l *Ledger) noteUnknownRemoval(in Instance, now time.Time) {
	if until := in.OrderedAt.Add(doks.MaxLag); in.counted && now.Before(until) && now.Sub(l.raisedAt) < doks.MaxLag {
		if !now.Before(l.hiddenUntil) {
			l.hiddenCount = 0
		}
		l.hiddenCount = max(l.hiddenCount, l.count)
		if until.After(l.hiddenUntil) {
			l.hiddenUntil = until
		}
	}
}

// NoteUnknownCount records that a count may have been applied, though reads do not show it yet.
func (l *Ledger) NoteUnknownCount(count int, now time.Time) {
	l.unknownCount = count
	l.unknownSince = now
	l.restartedAt = time.Time{} // an order that shows from now on may be this one
}

// NoteUnknownDelete records the same of a node's deletion. The zero time ends the doubt.
func (l *Ledger) NoteUnknownDelete(nodeID string, at time.Time) {
	if in := l.node(nodeID); in != nil && in.Listed() {
		in.unknownSince = at
	}
}

// OutcomeUnknown reports whether the node may be deleting already, so that another delete could take a second one.
func (in Instance) OutcomeUnknown(now time.Time) bool {
	return in.live() && now.Sub(in.unknownSince) < doks.MaxLag
}

// MaySend reports whether a count that was computed from the ledger is right whatever reads still hide.
func (l *Ledger) MaySend(count int, now time.Time) bool {
	if l.behind || count < l.hiddenCount && now.Before(l.hiddenUntil) ||
		l.tally(func(in *Instance) bool { return in.OutcomeUnknown(now) }) > 0 {
		return false
	}
	return now.Sub(l.unknownSince) >= doks.MaxLag || count == l.unknownCount ||
		l.count < l.unknownCount && l.unknownCount < count
}

// Bounds returns the least and the most that the target can be, whatever reads still hide.
func (l *Ledger) Bounds(now time.Time) (least, most int) {
	least = l.Target()
	most = l.Target()
	if now.Sub(l.unknownSince) < doks.MaxLag {
		least += min(l.unknownCount-l.count, 0)
		most += max(l.unknownCount-l.count, 0)
	}
	if l.behind {
		least = min(least, l.tally(func(in *Instance) bool { return in.live() && !in.omitted && !in.Open() }))
	}
	return least - l.tally(func(in *Instance) bool { return in.OutcomeUnknown(now) }), most
}
