package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

const (
	namePrefix = "doks-autoscaler-probe-"
	taintKey   = "doks-autoscaler/probe"

	// stepTimeout outlasts any node's start.
	stepTimeout = 20 * time.Minute
	// Polls begin quickly, for the simulator, and slow down to stay inside the rate limit.
	firstPoll, slowestPoll = 100 * time.Millisecond, 5 * time.Second
)

// IsScratch reports whether a probe made a pool.
func IsScratch(pool doks.Pool) bool {
	return strings.HasPrefix(pool.Name, namePrefix) &&
		slices.ContainsFunc(pool.Taints, func(t doks.Taint) bool { return t.Key == taintKey })
}

// Leftovers returns the scratch pools among some.
func Leftovers(pools []doks.Pool) []doks.Pool {
	return slices.DeleteFunc(slices.Clone(pools), func(pool doks.Pool) bool { return !IsScratch(pool) })
}

func (p *Probe) spec(tags ...string) doks.Pool {
	return doks.Pool{
		Name:   p.name,
		Size:   p.Size.Slug,
		Count:  1,
		Tags:   append([]string{}, tags...),
		Taints: []doks.Taint{{Key: taintKey, Value: "true", Effect: "NoSchedule"}},
	}
}

// createPool outlasts Ctrl-C, so that it learns what there is to remove.
func (p *Probe) createPool(ctx context.Context, spec doks.Pool) error {
	pool, err := p.API.CreatePool(context.WithoutCancel(ctx), p.DOKS.ID, spec)
	if err == nil {
		p.created = append(p.created, pool.ID)
	}
	p.inDoubt = p.inDoubt || doks.KindOf(err).Unknown()
	return err
}

func poll(ctx context.Context, limit time.Duration, done func() (bool, error)) error {
	for pause, end := firstPoll, time.Now().Add(limit); ; pause = min(pause*5/4, slowestPoll) {
		// A read that fails for a moment is tried again.
		if ok, err := done(); ok || err != nil && !doks.KindOf(err).Unknown() && doks.KindOf(err) != doks.RateLimited {
			return err
		}
		if time.Now().After(end) {
			return fmt.Errorf("DigitalOcean did not finish a change within %s", limit)
		}
		if err := doks.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// await returns the first read of the scratch pool that meets a condition.
func (p *Probe) await(ctx context.Context, met func(doks.Pool) bool) (pool doks.Pool, err error) {
	err = poll(ctx, stepTimeout, func() (bool, error) {
		var err error
		pool, err = p.API.Pool(ctx, p.DOKS.ID, p.created[0])
		if doks.KindOf(err) == doks.NotFound {
			return false, nil
		}
		return err == nil && met(pool), err
	})
	return pool, err
}

// settled waits out the lag, and then until the pool has just its count of nodes, all running.
func (p *Probe) settled(ctx context.Context) (doks.Pool, error) {
	if err := doks.Sleep(ctx, p.lag*3/2+firstPoll); err != nil {
		return doks.Pool{}, err
	}
	return p.await(ctx, func(pool doks.Pool) bool {
		return len(pool.Nodes) == pool.Count && len(nodesIn(pool, doks.Running)) == pool.Count
	})
}

func nodesIn(pool doks.Pool, state doks.NodeState) []doks.Node {
	return slices.DeleteFunc(slices.Clone(pool.Nodes), func(n doks.Node) bool { return n.State != state })
}

// timeReads notes for how long reads of either kind lack a write that was just confirmed. Several good ones must
// come in a row, as reads may go back in time.
func (p *Probe) timeReads(ctx context.Context, shows func(doks.Pool) bool) error {
	const inARow = 3
	start := time.Now()
	good := 0
	return poll(ctx, stepTimeout, func() (bool, error) {
		asked := time.Since(start)
		pools, err := p.API.Pools(ctx, p.DOKS.ID)
		if err != nil {
			return false, err
		}
		pool, err := p.API.Pool(ctx, p.DOKS.ID, p.created[0])
		if err != nil && doks.KindOf(err) != doks.NotFound {
			return false, err
		}
		good++
		if err != nil || !shows(pool) ||
			!slices.ContainsFunc(pools, func(listed doks.Pool) bool { return listed.ID == pool.ID && shows(listed) }) {
			good = 0
			p.lag = max(p.lag, asked, time.Millisecond)
		}
		return good == inARow, nil
	})
}

func (p *Probe) cleanUp(ctx context.Context) error {
	if p.inDoubt {
		// The pool may appear late, and has no other name.
		_ = poll(ctx, 2*doks.MaxLag, func() (bool, error) {
			pools, err := p.API.Pools(ctx, p.DOKS.ID)
			at := slices.IndexFunc(pools, func(pool doks.Pool) bool {
				return pool.Name == p.name && !slices.Contains(p.created, pool.ID)
			})
			if at >= 0 {
				p.created = append(p.created, pools[at].ID)
			}
			return at >= 0, err
		})
	}
	if err := p.Remove(ctx, p.created...); err != nil {
		return fmt.Errorf("pool %s may still be billed; run probe again to remove it: %w", p.name, err)
	}
	return nil
}

// Remove deletes scratch pools, and waits until they are no longer listed.
func (p *Probe) Remove(ctx context.Context, ids ...string) error {
	const patience = 5 * time.Minute
	var errs []error
	for _, id := range ids {
		errs = append(errs, poll(ctx, patience, func() (bool, error) {
			err := p.API.DeletePool(ctx, p.DOKS.ID, id)
			// It may be on its way out already, which the list will show.
			if kind := doks.KindOf(err); kind == doks.NotFound || kind == doks.Refused {
				return true, nil
			}
			return err == nil, err
		}))
	}
	if err := errors.Join(errs...); err != nil || len(ids) == 0 {
		return err
	}
	return poll(ctx, patience, func() (bool, error) {
		pools, err := p.API.Pools(ctx, p.DOKS.ID)
		return err == nil &&
			!slices.ContainsFunc(pools, func(pool doks.Pool) bool { return slices.Contains(ids, pool.ID) }), err
	})
}
