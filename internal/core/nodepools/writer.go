package nodepools

import (
	"context"
	"errors"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// Deletes that were queued together share a read for this long.
const sharedReadAge = 5 * time.Second

// writeState is what a pool's writers share.
type writeState struct {
	// readErr is why the last writer could not read the pool; any good read clears it.
	readErr     error
	late        lateWrite
	confirmedAt time.Time // when the API last confirmed a write
	// lastRead belongs to whoever holds the write lock.
	lastRead read
	deletes  []*queuedDelete
	// unanswered holds how the deletes of a batch failed, by node UUID, for the calls that named those nodes.
	unanswered map[string]error
}

// writer is a call on a group that has a pool.
type writer struct {
	*call
	pl   *pool
	uuid string
	// upgrading is set once this call has read that the cluster is, and retried once it has repeated a write.
	upgrading, retried bool
	// attempt counts those at the current write.
	attempt int
}

// read is a writer's latest read of a pool.
type read struct {
	sequence uint64
	at       time.Time
	// written is set once a write has followed it. The count is then a guess.
	written bool
}

// planner returns the next write, or nil. It runs under the provider's lock.
type planner func(now time.Time) (step, error)

// write runs work on the group's pool, under its write lock.
func (g *NodeGroup) write(ctx context.Context, op operation, gather time.Duration, work func(*writer) error) error {
	return g.lock(ctx, op, gather, func(c *call) error {
		w := c.writer()
		if w == nil {
			refusal := limits.Refuse(
				limits.NothingToCancel,
				"the pool has not been created yet, so it has no order to cancel; nothing needs to be done",
			)
			g.reportRefusal(op, refusal)
			return refusal
		}
		c.p.mu.Lock()
		related := w.pl.siblingOf != "" || w.pl.optIn.Settings.FamilyMin != nil
		c.p.mu.Unlock()
		if related {
			// Its parent may just have been stopped, or another member may have lost a node.
			c.listAgain()
		}
		return work(w)
	})
}

// apply carries out the write that plan returns for a fresh read, and reports whether there
// was one. It runs plan again before every new attempt.
func (w *writer) apply(op operation, plan planner) (bool, error) {
	for w.attempt = 1; ; w.attempt++ {
		s, err := w.prepare(plan)
		if err != nil {
			w.pl.group.reportRefusal(op, err)
		}
		if s == nil {
			return false, err
		}
		again, err := w.send(s)
		if !again || !w.mayRepeat() {
			w.p.update(func(now time.Time) { err = w.conclude(s, err, now) })
			return err == nil, err
		}
		w.retried = true
		w.report(s.planned(), err)
	}
}

func (w *writer) mayRepeat() bool { return w.attempt < attempts && w.ended() == nil }

// applyAll carries out writes until plan has none left.
func (w *writer) applyAll(op operation, plan planner) error {
	for {
		if wrote, err := w.apply(op, plan); !wrote && !errors.Is(err, errLeftOpen) {
			return err
		}
	}
}

// prepare reads and plans until it has a step that is safe to send, or none.
func (w *writer) prepare(plan planner) (step, error) {
	pl := w.pl
	catchUp := wait.Backoff{Duration: retryPause, Factor: 2, Cap: 4 * time.Second, Steps: math.MaxInt}
	for {
		if pl.lastRead.sequence < w.queued || time.Since(pl.lastRead.at) > sharedReadAge {
			if err := w.read(w.ctx); err != nil {
				return nil, limits.Pause.Refuse(
					limits.StaleList,
					"nothing was changed, as the pool cannot be read: %w",
					err,
				)
			}
		}
		if err := w.ended(); err != nil {
			return nil, err
		}
		s, safe, err := w.plan(plan)
		if errors.Is(err, errBelowLiveNodes) && w.readUpgrading() == nil && w.upgrading {
			pl.lastRead = read{}
			continue
		}
		if s == nil || safe {
			return s, err
		}
		if !pl.lastRead.written {
			// The last read comes just in time for a write.
			left := catchUpWithin - retryPause - time.Since(w.began)
			if left <= 0 || doks.Sleep(w.ctx, min(catchUp.Step(), left)) != nil {
				return nil, limits.Wait.Refuse(
					limits.LaggingReads,
					"nothing was changed, as the API does not show the pool's last change yet; "+
						"if someone else has undone that, it is accepted after %s (%s)",
					doks.MaxLag,
					limits.LaggingReads,
				)
			}
			w.waited = true
		}
		pl.lastRead = read{}
	}
}

// plan also reports whether the last read is good enough for the step.
func (w *writer) plan(plan planner) (s step, safe bool, err error) {
	pl := w.pl
	w.p.mu.Lock()
	defer w.p.mu.Unlock()
	now := time.Now()
	// The ledger knows from here on what an earlier write may have done.
	pl.reserved = 0
	s, err = plan(now)
	if s == nil || !s.safe(now) || !pl.late.admits(s, now) {
		return s, false, err
	}
	// In the same critical section as the check, so that no other pool can spend the same money, or the same spare
	// node.
	pl.reserved = s.reserves()
	return s, true, nil
}

// readUpgrading asks whether new nodes may be surge nodes, which DOKS keeps outside the count.
func (w *writer) readUpgrading() error {
	cluster, err := w.p.api.Cluster(w.ctx, w.p.config.ClusterID)
	w.upgrading = err == nil && cluster.Upgrading()
	return err
}

// read fetches the pool, trying again after a passing fault.
func (w *writer) read(ctx context.Context) error {
	p := w.p
	pl := w.pl
	r := w.p.cache
	pl.lastRead = read{}
	for attempt := 1; ; attempt++ {
		sequence := p.sequence.Add(1)
		young := pl.justCreated(time.Now())
		fresh, err := p.api.Pool(ctx, p.config.ClusterID, w.uuid)
		if hidden := young && doks.KindOf(err) == doks.NotFound; err == nil || hidden {
			p.mu.Lock()
			if hidden {
				pl.ledger.NotFound()
			} else {
				r.observe(pl, fresh, time.Now())
				r.link(time.Now())
			}
			r.prompt = r.prompt || !pl.ledger.Behind() && time.Since(pl.confirmedAt) < lagWatch
			p.mu.Unlock()
			pl.lastRead = read{sequence: sequence, at: time.Now()}
			return nil
		}
		kind := doks.KindOf(err)
		if kind.Unknown() && attempt < attempts && doks.Sleep(ctx, retryPause) == nil {
			continue
		}
		p.mu.Lock()
		if kind == doks.NotFound {
			pl.noteMissing(time.Now())
		}
		// A caller that gave up says nothing about the API, and a rate limit has its own rule.
		if !errors.Is(ctx.Err(), context.Canceled) && kind != doks.RateLimited {
			pl.readErr = err
		}
		p.mu.Unlock()
		return err
	}
}
