package nodepools

import (
	"errors"
	"fmt"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

const (
	// A write that has failed without a clear refusal may still be on its way for this long.
	lateArrival = 15 * time.Second
	latePoll    = 3 * time.Second
	// Reads that show a write within this time count as prompt.
	lagWatch = 9 * time.Second
	// Reads that have trailed once are not trusted to show a failed delete for this long.
	lagMemory = time.Hour
)

type operation string

const (
	opIncrease   operation = "increase"
	opCancel     operation = "cancel"
	opDelete     operation = "delete"
	opReplace    operation = "replace"
	opEdit       operation = "edit"
	opDeletePool operation = "delete_pool"
)

// change is what a write is meant to do, as the log tells it.
type change struct {
	op  operation
	why string
	// node is the UUID of the node that it names, if any. Only a node with a Droplet has a nodeName.
	node, nodeName string
	// before is the target when it was planned, and delta how far it moves that.
	before, delta int
	// creates is set for an order that creates its pool.
	creates bool
}

func (c change) planned() change { return c }

func (c change) reserves() int { return c.delta }

// step is one write to a pool. All its methods but send run under the provider's lock.
type step interface {
	planned() change
	// reserves is how far the target may move while the write is under way.
	reserves() int
	// safe reports whether the last read is good enough to send it on.
	safe(now time.Time) bool
	send() error
	// record takes in that the API has confirmed it.
	record(now time.Time)
	// conclude draws the consequences of its last attempt, and may reword the error.
	conclude(err error, now time.Time) error
}

// verifiable is a step that moves the target. If it fails, reads tell whether it was applied all the same.
type verifiable interface {
	step
	// mayBeApplied reports whether an error leaves that open.
	mayBeApplied(doks.Kind) bool
	// noteUnknownOutcome tells the ledger so, and reports whether repeating an applied write could do harm.
	noteUnknownOutcome(kind doks.Kind, now time.Time) (harmful bool)
	// compare holds it against the pool as it has been read since. waited is set once it can no longer arrive.
	compare(waited bool) (applied, untouched bool)
	// settle ends the doubt.
	settle(applied bool, now time.Time)
	// repeatable is false if one attempt is all that it gets.
	repeatable() bool
}

var errUnknownOutcome = errors.New("it is not known whether the change was applied, and the next listing will show")

// send makes one attempt. If it fails, again says whether it surely had no effect and another might work.
func (w *writer) send(s step) (again bool, err error) {
	p := w.p
	pl := w.pl
	if err = s.send(); err == nil {
		pl.lastRead.written = true
		p.mu.Lock()
		defer p.mu.Unlock()
		s.record(time.Now())
		pl.reserved = 0
		pl.confirmedAt = time.Now()
		return false, nil
	}
	pl.lastRead = read{}
	kind := doks.KindOf(err)
	// The refusal of a second attempt says nothing about the first.
	earlierMayArrive := w.retried && kind != doks.RateLimited && time.Now().Before(pl.late.until)
	if v, ok := s.(verifiable); ok && (v.mayBeApplied(kind) || earlierMayArrive) {
		return w.readBack(v, err)
	}
	return kind == doks.RateLimited, err
}

// noteUnknownOutcome notes a write that failed, and returns until when it is watched. One that does no harm if it is
// applied twice may be repeated at once, though no other may follow it. Unless reads are known to be prompt, one that
// must not be applied twice stays in doubt if it does not show: lasting is set.
func (w *writer) noteUnknownOutcome(s verifiable, kind doks.Kind) (until time.Time, lasting bool) {
	w.p.mu.Lock()
	defer w.p.mu.Unlock()
	now := time.Now()
	r := w.p.cache
	lags := now.Sub(r.laggedAt) < lagMemory
	harmful := s.noteUnknownOutcome(kind, now)
	if !kind.Unknown() {
		return now, false
	}
	w.pl.late = lateWrite{step: s, until: now.Add(lateArrival)}
	if kind != doks.Timeout && !harmful && !lags {
		return now, false
	}
	return w.pl.late.until, harmful && (lags || !r.prompt)
}

// lateWrite is a write that has failed, and may be applied until some time all the same. As a count is absolute, it
// would then undo any other write that had come in between.
type lateWrite struct {
	step  step
	until time.Time
}

// admits reports whether a step may be sent now.
func (l lateWrite) admits(s step, now time.Time) bool {
	if !now.Before(l.until) {
		return true
	}
	before, wasPurchase := l.step.(*purchase)
	again, isPurchase := s.(*purchase)
	return wasPurchase && isPurchase && again.count == before.count
}

// readBack finds out what became of a write that failed with cause.
func (w *writer) readBack(s verifiable, cause error) (again bool, err error) {
	p := w.p
	pl := w.pl
	kind := doks.KindOf(cause)
	lateWriteUntil, lasting := w.noteUnknownOutcome(s, kind)
	for pause := retryPause; doks.Sleep(w.finishing, pause) == nil &&
		w.read(w.finishing) == nil; pause = nextPoll(lateWriteUntil) {
		p.mu.Lock()
		// Nobody is told that it has failed while it may still arrive.
		if _, untouched := s.compare(false); !untouched || !kind.Unknown() || !s.repeatable() || !w.mayRepeat() {
			lateWriteUntil = pl.late.until
		}
		waited := !time.Now().Before(lateWriteUntil)
		applied, untouched := s.compare(waited)
		settled := applied || waited && !lasting && !pl.ledger.Behind()
		if settled {
			s.settle(applied, time.Now())
			pl.reserved = 0
		}
		// What shows may be the work of an earlier attempt, with this one still on its way.
		if applied && !w.retried {
			pl.late = lateWrite{}
		}
		target := pl.ledger.Target()
		p.mu.Unlock()
		switch {
		case applied:
			return false, nil
		case settled && !untouched:
			return false, fmt.Errorf(
				"someone else changed the pool meanwhile, and it is at %d, so the write is not repeated: %w",
				target,
				cause,
			)
		case settled:
			return kind.Unknown() && s.repeatable(), fmt.Errorf("the pool is still at %d: %w", target, cause)
		}
	}
	pl.lastRead = read{}
	return false, fmt.Errorf("%w: %w", errUnknownOutcome, cause)
}

// nextPoll reads at the very end of a watch, which leaves time for another attempt.
func nextPoll(until time.Time) time.Duration {
	if left := time.Until(until); left > 0 {
		return min(latePoll, left)
	}
	return latePoll
}
