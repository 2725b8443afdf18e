package nodepools

import (
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// keepEmpty is how long a sibling stays without a node before it is deleted.
const keepEmpty = time.Hour

// noteEmpty times a sibling that has no node and no order.
func (pl *pool) noteEmpty(now time.Time) {
	_, most := pl.ledger.Bounds(now)
	switch {
	case pl.siblingOf == "" || pl.takeover || most > 0 || pl.ledger.Count() > 0 || len(pl.ledger.Instances()) > 0:
		pl.emptySince = time.Time{}
	case pl.emptySince.IsZero():
		pl.emptySince = now
	}
}

// emptySiblings is the job of deleting them.
type emptySiblings struct{}

func (emptySiblings) operation() operation { return opDeletePool }

func (emptySiblings) pause(err error) time.Duration { return afterFailure(err, backoff) }

func (emptySiblings) due(pl *pool, now time.Time) bool {
	pl.noteEmpty(now)
	return !pl.emptySince.IsZero() && now.Sub(pl.emptySince) >= keepEmpty && !pl.deleted
}

func (j emptySiblings) do(w *writer) error {
	_, err := w.apply(opDeletePool, func(now time.Time) (step, error) {
		if !w.pl.ours() || !j.due(w.pl, now) {
			return nil, nil
		}
		return &poolDeletion{change{op: opDeletePool, why: "the sibling has been empty for an hour"}, w}, nil
	})
	return err
}

// poolDeletion takes whatever the pool holds, as the API has no "only if empty".
type poolDeletion struct {
	change
	w *writer
}

func (s *poolDeletion) safe(now time.Time) bool {
	return !s.w.pl.lastRead.written && s.w.pl.ledger.MaySend(0, now)
}

func (s *poolDeletion) send() error {
	return s.w.p.api.DeletePool(s.w.finishing, s.w.p.config.ClusterID, s.w.uuid)
}

func (s *poolDeletion) record(time.Time) { s.w.pl.deleted = true }

func (s *poolDeletion) conclude(err error, now time.Time) error {
	if err == nil || doks.KindOf(err).Unknown() {
		s.w.pl.deletingUntil = now.Add(backoff)
	}
	return err
}

// editedParents is the job of giving siblings their parent's labels, taints and tags. It tries
// once for each difference, as DigitalOcean may drop a tag every time.
type editedParents struct{}

func (editedParents) operation() operation { return opEdit }

func (editedParents) pause(err error) time.Duration { return afterFailure(err, backoff) }

func (editedParents) due(pl *pool, _ time.Time) bool {
	difference := pl.difference()
	if difference == "" {
		pl.edited = ""
	}
	return difference != pl.edited
}

// difference spells how a sibling differs from a parent that names sizes, or is "".
func (pl *pool) difference() string {
	if pl.siblingOf == "" || pl.family == nil || !pl.family.parent.namesSizes() || pl.deleted {
		return ""
	}
	have, want := family.Traits(pl.api), family.Traits(family.Following(pl.api, pl.family.parent.api))
	if have != want {
		return have + want
	}
	return ""
}

func (editedParents) do(w *writer) error {
	pl := w.pl
	_, err := w.apply(opEdit, func(time.Time) (step, error) {
		difference := pl.difference()
		if difference == "" || !pl.ours() {
			return nil, nil
		}
		c := change{op: opEdit, why: "its parent's labels, taints or tags differ", before: pl.ledger.Target()}
		return &edit{
			change:     c,
			w:          w,
			wanted:     family.Following(pl.api, pl.family.parent.api),
			difference: difference,
		}, nil
	})
	return err
}

// edit replaces a sibling's labels, taints and tags.
type edit struct {
	change
	w          *writer
	wanted     doks.Pool
	difference string
}

func (s *edit) safe(time.Time) bool { return true }

func (s *edit) send() error {
	return withOrWithoutReservedTags(s.wanted, func(pool doks.Pool) error {
		return s.w.p.api.SetTraits(s.w.finishing, s.w.p.config.ClusterID, s.w.uuid, pool)
	})
}

func (s *edit) record(time.Time) { s.w.pl.edited = s.difference }

func (s *edit) conclude(err error, _ time.Time) error { return err }
