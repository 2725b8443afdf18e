package digitalocean

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

const (
	// No write starts later than startWithin into a call, which leaves it one request's time.
	startWithin  = 20 * time.Second
	finishWithin = startWithin + doks.RequestTimeout

	attempts   = 3
	retryPause = 500 * time.Millisecond
	// Deletes that were queued together share a read for this long.
	sharedReadAge = 5 * time.Second
)

// writer is a call that has a pool's turn to write.
type writer struct {
	p  *Provider
	pl *pool
	// ctx ends with the caller's. settling outlives it, for seeing a write through.
	ctx, settling context.Context //nolint:containedctx // a writer lives for one call
	// queued is the call's place in the sequence: it may rely only on reads that began later.
	queued uint64
}

// read is a writer's latest read of a pool.
type read struct {
	sequence uint64
	at       time.Time
	// written is set once a write has followed it. The count is then a guess.
	written bool
}

// write runs work with the pool's turn, after waiting gather for other calls to queue up.
func (g *NodeGroup) write(ctx context.Context, gather time.Duration, work func(*writer) error) error {
	p, pl := g.provider, g.pool
	w := &writer{p: p, pl: pl, queued: p.sequence.Add(1)}
	var cancel, cancelSettling context.CancelFunc
	w.ctx, cancel = context.WithTimeout(ctx, startWithin)
	defer cancel()
	w.settling, cancelSettling = context.WithTimeout(context.WithoutCancel(ctx), finishWithin)
	defer cancelSettling()

	if doks.Sleep(w.ctx, gather) != nil || pl.writing.take(w.ctx) != nil {
		return g.errorf("nothing was changed, as the call ended before its turn came: %w", w.ctx.Err())
	}
	defer pl.writing.release()

	p.mu.Lock()
	pl.busy = true
	forgotten, quietUntil := pl.forgotten, pl.quietUntil
	p.mu.Unlock()
	defer p.update(func(time.Time) { pl.busy, pl.seen = false, p.sequence.Add(1) })

	if forgotten {
		return g.errorf("the API no longer lists the pool")
	}
	if err := doks.Sleep(w.ctx, time.Until(quietUntil)); err != nil {
		return g.errorf("nothing was changed, as an earlier write got no answer and may still arrive: %w", err)
	}
	if err := work(w); err != nil {
		return g.errorf("%w", err)
	}
	return nil
}

func (g *NodeGroup) errorf(format string, args ...any) error {
	return fmt.Errorf("pool %q: %w", g.view.Load().status.Name, fmt.Errorf(format, args...))
}

// apply carries out the write that plan returns for a fresh read, and reports whether there
// was one. It runs plan under the provider's lock, and again before every new attempt.
func (w *writer) apply(op operation, plan func(now time.Time) (*step, error)) (bool, error) {
	for attempt := 1; ; attempt++ {
		s, err := w.prepare(plan)
		if err != nil {
			w.reportRefusal(op, err)
		}
		if s == nil {
			return false, err
		}
		again, err := w.send(s)
		if !again || attempt == attempts || w.ctx.Err() != nil {
			w.p.update(func(now time.Time) { err = w.conclude(s, err, now) })
			return err == nil, err
		}
		w.report(s, err)
	}
}

func (w *writer) prepare(plan func(now time.Time) (*step, error)) (s *step, err error) {
	pl := w.pl
	for {
		if pl.lastRead.sequence < w.queued || time.Since(pl.lastRead.at) > sharedReadAge {
			if err := w.read(w.ctx); err != nil {
				return nil, fmt.Errorf("nothing was changed, as the pool cannot be read: %w", err)
			}
		}
		if err := w.ctx.Err(); err != nil {
			return nil, fmt.Errorf("the call ended before the next write: %w", err)
		}
		w.p.mu.Lock()
		// Whatever an earlier write bought, this read has shown it.
		pl.reserved, pl.quietUntil = 0, time.Time{}
		if s, err = plan(time.Now()); s != nil {
			s.before, s.live = pl.ledger.Target(), pl.ledger.LiveNodes()
			// In the same critical section as the check, so that no other pool can spend the same money.
			pl.reserved = max(s.change, 0)
		}
		w.p.mu.Unlock()
		if s == nil || s.node != "" || !pl.lastRead.written {
			return s, err
		}
		// A count is absolute, so it needs a read of its own.
		pl.lastRead = read{}
	}
}

// read fetches the pool, trying again after a passing fault.
func (w *writer) read(ctx context.Context) error {
	p, pl := w.p, w.pl
	pl.lastRead = read{}
	for attempt := 1; ; attempt++ {
		sequence := p.sequence.Add(1)
		fresh, err := p.api.Pool(ctx, p.config.ClusterID, pl.id)
		if err == nil {
			p.mu.Lock()
			p.observe(pl, fresh, time.Now())
			p.mu.Unlock()
			pl.lastRead = read{sequence: sequence, at: time.Now()}
			return nil
		}
		kind := doks.KindOf(err)
		if kind.Unknown() && attempt < attempts && doks.Sleep(ctx, retryPause) == nil {
			continue
		}
		p.mu.Lock()
		pl.missing = pl.missing || kind == doks.NotFound
		// A caller that gave up says nothing about the API, and a rate limit has its own rule.
		if !errors.Is(ctx.Err(), context.Canceled) && kind != doks.RateLimited {
			pl.readErr = err
		}
		p.mu.Unlock()
		return err
	}
}
