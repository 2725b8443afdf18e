package nodepools

import (
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// resize is what the writes of a count have in common.
type resize struct {
	change
	w *writer
	// count is the one to send, and by how far it moves the pool.
	count, by int
	// sizeBefore and live are what the pool had when it was planned.
	sizeBefore int
	live       []string
}

func (w *writer) resizeBy(by int, c change) resize {
	l := w.pl.ledger
	c.before = l.Target()
	return resize{change: c, w: w, count: l.Count() + by, by: by, sizeBefore: l.Size(), live: l.LiveNodes()}
}

// safe asks for a read of its own, which shows every write before it, because a count is absolute.
func (s *resize) safe(now time.Time) bool {
	return !s.w.pl.lastRead.written && s.w.pl.ledger.MaySend(s.count, now)
}

func (s *resize) send() error {
	return s.w.p.api.SetCount(s.w.finishing, s.w.p.config.ClusterID, s.w.uuid, s.count)
}

func (s *resize) mayBeApplied(kind doks.Kind) bool { return kind.Unknown() }

// noteUnknownOutcome knows that a second count could buy a node in place of a deleting one that has left the count
// meanwhile.
func (s *resize) noteUnknownOutcome(_ doks.Kind, now time.Time) (harmful bool) {
	s.w.pl.ledger.NoteUnknownCount(s.count, now)
	return s.w.pl.ledger.Occupied() > 0
}

// compare takes only the very count for proof while the write may still arrive: any other move could be someone else's.
func (s *resize) compare(waited bool) (applied, untouched bool) {
	l := s.w.pl.ledger
	moved := l.Size() - s.sizeBefore
	applied = l.Count() == s.count || waited && s.by > 0 && moved >= s.by
	// Someone else's removal can hide our increase: the count is the same, but a node has left.
	return applied, moved == 0 && !slices.ContainsFunc(s.live, l.Left)
}

// purchase raises the count, after using the orders that were given up.
type purchase struct {
	resize
	reused int
}

func (s *purchase) record(now time.Time) {
	s.w.pl.ledger.Ordered(s.by, now)
	s.settle(true, now)
}

func (s *purchase) settle(applied bool, now time.Time) {
	if applied {
		s.w.claim(s.by+s.reused, s.reused, now)
	}
}

func (s *purchase) repeatable() bool { return true }

func (s *purchase) conclude(err error, now time.Time) error { return s.w.afterOrder(s.by, err, now) }

// cancellation sets the count of a pool without any node to zero. No other write lowers a count.
type cancellation struct{ resize }

func (s *cancellation) record(now time.Time) { s.w.pl.ledger.Cleared(now) }

func (s *cancellation) settle(bool, time.Time) {}

// repeatable is false because a node may have been listed meanwhile, and nothing waits for this write.
func (s *cancellation) repeatable() bool { return false }

func (s *cancellation) conclude(err error, _ time.Time) error { return err }
