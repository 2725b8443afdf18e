package nodepools

import (
	"context"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// job is a kind of write that the autoscaler does not ask for.
type job interface {
	operation() operation
	// due runs under the provider's lock. do checks it again after a fresh read, under the pool's write lock.
	due(*pool, time.Time) bool
	do(*writer) error
	// pause is how long the job then leaves the pool alone.
	pause(error) time.Duration
}

func afterFailure(err error, pause time.Duration) time.Duration {
	if err == nil {
		return 0
	}
	return pause
}

// upkeep is what the jobs keep of a pool.
type upkeep struct {
	retryAt    map[job]time.Time
	emptySince time.Time
	// deleted is set once we have deleted the pool, and deletingUntil while we may have.
	deleted       bool
	deletingUntil time.Time
	// edited is the last difference from its parent that we have tried to mend.
	edited string
}

// maintainer runs the jobs.
type maintainer struct {
	p       *Provider
	working task
}

// maintain starts the jobs that are due, one pool after the other.
func (m *maintainer) maintain(ctx context.Context) {
	m.working.do(ctx, LoopWait, func(ctx context.Context) {
		for began := time.Now(); ctx.Err() == nil && time.Since(began) < doks.RequestTimeout; {
			pl, j := m.next()
			if pl == nil {
				return
			}
			// The writer logs how it went.
			err := pl.group.write(ctx, j.operation(), 0, j.do)
			m.p.update(func(now time.Time) { pl.retryAt[j] = now.Add(j.pause(err)) })
		}
	})
}

func (m *maintainer) next() (*pool, job) {
	p := m.p
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cache.listing.err != nil || p.cache.takeover {
		return nil, nil
	}
	now := time.Now()
	for _, pl := range p.cache.pools {
		for _, j := range [...]job{unwantedNodes{p}, lostNodes{p}, abandonedOrders{p}, scheduledNodes{p},
			emptySiblings{}, editedParents{}} {
			if pl.listed && pl.ours() && now.After(pl.retryAt[j]) && j.due(pl, now) {
				return pl, j
			}
		}
	}
	return nil, nil
}
