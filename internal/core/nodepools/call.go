package nodepools

import (
	"context"
	"fmt"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

const (
	// StartWithin is how far into a call a write may start, which leaves it one request's time.
	StartWithin  = 20 * time.Second
	finishWithin = StartWithin + doks.RequestTimeout
	// A write that waits for the reads to catch up may start later, as the alternative is a back-off of minutes.
	catchUpWithin = finishWithin - 2*time.Second

	attempts   = 3
	retryPause = 500 * time.Millisecond
)

// call holds a group's write lock.
type call struct {
	p      *Provider
	member *member
	// ctx ends with the caller's. finishing outlives it, for seeing a write through.
	ctx, finishing context.Context //nolint:containedctx // it lives for one call
	// queued is the call's place in the sequence: it may rely only on reads that began later.
	queued uint64
	began  time.Time
	// waited is set once the call has waited for reads to catch up.
	waited bool
	// terms is nil if an order is to be placed whole or not at all.
	terms Terms
	// ahead is set if the nodes of an order count towards the next increases.
	ahead bool
}

// lock runs work under the group's write lock, after waiting gather for other calls to queue up.
func (g *NodeGroup) lock(ctx context.Context, op operation, gather time.Duration, work func(*call) error) error {
	p := g.provider
	m := g.member
	c := &call{p: p, member: m, queued: p.sequence.Add(1), began: time.Now()}
	var cancel, cancelFinishing context.CancelFunc
	c.ctx, cancel = context.WithTimeout(ctx, catchUpWithin)
	defer cancel()
	queueing, cancelQueueing := context.WithTimeout(ctx, StartWithin)
	defer cancelQueueing()
	c.finishing, cancelFinishing = context.WithTimeout(context.WithoutCancel(ctx), finishWithin)
	defer cancelFinishing()

	if doks.Sleep(queueing, gather) != nil || m.writing.Acquire(queueing, 1) != nil {
		return g.refuse(op, limits.Refuse(
			limits.CallEnded,
			"nothing was changed, as the call ended while it waited for other writes: %w",
			queueing.Err(),
		))
	}
	defer m.writing.Release(1)

	var lateWriteUntil time.Time
	p.mu.Lock()
	m.busy = true
	forgotten := m.forgotten
	if m.pool != nil {
		lateWriteUntil = m.pool.late.until
	}
	p.mu.Unlock()
	defer p.update(func(time.Time) { m.busy, m.writtenAt = false, p.sequence.Add(1) })

	if forgotten {
		return g.refuse(op, limits.Choice.Refuse(limits.PoolGone, "the API no longer lists the pool"))
	}
	if err := doks.Sleep(queueing, time.Until(lateWriteUntil)); err != nil {
		return g.refuse(op, limits.Refuse(
			limits.CallEnded,
			"nothing was changed, as an earlier write got no answer and may still arrive: %w",
			err,
		))
	}
	if err := work(c); err != nil {
		return g.wrap(err)
	}
	return nil
}

func (g *NodeGroup) wrap(err error) error {
	return fmt.Errorf("pool %q: %w", g.state.Load().status.Name, classify(err))
}

func (g *NodeGroup) refuse(op operation, refusal error) error {
	g.reportRefusal(op, refusal)
	return g.wrap(refusal)
}

// ended returns an error once no write should start.
func (c *call) ended() error {
	err := c.ctx.Err()
	if time.Since(c.began) >= StartWithin && !c.waited {
		err = context.DeadlineExceeded
	}
	if err != nil {
		return limits.Refuse(limits.CallEnded, "the call ended before the next write: %w", err)
	}
	return nil
}

// writer returns nil while the group has no pool. A pool stays its group's for as long as the lock is held.
func (c *call) writer() *writer {
	c.p.mu.Lock()
	defer c.p.mu.Unlock()
	if c.member.pool == nil {
		return nil
	}
	return &writer{call: c, pl: c.member.pool, uuid: c.member.api.ID}
}

// listAgain brings the other pools up to date, unless that has happened since the call began.
// If it fails, the limits say what that holds back.
func (c *call) listAgain() {
	c.p.mu.Lock()
	fresh := c.p.cache.listing.sequence > c.queued
	c.p.mu.Unlock()
	if !fresh {
		_ = c.p.lister.list(c.ctx)
	}
}

func (c *call) name() string { return c.member.group.state.Load().status.Name }
