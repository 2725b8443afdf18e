package nodepools

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/memstore"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// creationLag is how long a pool that may have been created can stay out of the list.
const creationLag = lateArrival + doks.MaxLag

// errPoolExists means that the size's pool has been listed, so that the order is an ordinary one.
var errPoolExists = errors.New("the pool exists")

// creation orders a size's first nodes by creating its pool. That is not idempotent, so one
// whose outcome is unknown is never repeated while the pool could still show up.
type creation struct {
	change
	c         *call
	uncreated *uncreated
	wanted    doks.Pool
}

// create creates the pool of the call's group with n nodes, or returns errPoolExists.
func (c *call) create(n int, why string) error {
	s, err := c.prepareCreation(n, why)
	if s == nil {
		if err != nil && !errors.Is(err, errPoolExists) {
			c.member.group.reportRefusal(opIncrease, err)
		}
		return err
	}
	c.p.memory.announce(c.ctx, c.member.id)
	for attempt := 1; attempt <= attempts; attempt++ {
		if err = c.ended(); err == nil {
			err = s.send()
		}
		if doks.KindOf(err) != doks.RateLimited {
			break
		}
	}
	if doks.KindOf(err).Unknown() {
		err = s.watch(err)
	}
	c.p.update(func(now time.Time) { err = c.conclude(s, err, now) })
	return err
}

// prepareCreation returns nil and no error if nothing is to be bought now.
func (c *call) prepareCreation(n int, why string) (*creation, error) {
	if over, err := c.waitAfterStart(); !over {
		return nil, err
	}
	if err := c.listForCreation(c.ctx); err != nil {
		return nil, limits.Pause.Refuse(limits.StaleList, "no pool was created, as the pools cannot be read: %w", err)
	}
	c.p.mu.Lock()
	defer c.p.mu.Unlock()
	m := c.member
	if m.uncreated == nil {
		return nil, errPoolExists
	}
	buy, err := c.grant(c.p.limiter.of(m, time.Now()), n)
	if err != nil {
		return nil, fmt.Errorf("cannot grow by %d: %w", n, err)
	}
	if buy == 0 {
		return nil, nil
	}
	s := &creation{
		change:    change{op: opIncrease, why: why + ", which creates the pool", delta: buy, creates: true},
		c:         c,
		uncreated: m.uncreated,
		wanted:    m.api,
	}
	s.wanted.Count = buy
	m.reserved = buy
	m.uncreated.attempted = true
	return s, nil
}

// creationWaitWith returns how long a new process gives the list to show a pool of the last one. A store cannot
// vouch for there being none, as that process may have failed to write it, unless it is one that cannot fail.
func creationWaitWith(store Store) time.Duration {
	if _, infallible := store.(*memstore.Store); infallible {
		return 0
	}
	return 25 * time.Second
}

// waitAfterStart sits that time out. A caller that asks again is kept waiting only for a part of its deadline.
func (c *call) waitAfterStart() (over bool, err error) {
	c.p.mu.Lock()
	wait := c.p.cache.creationWait - time.Since(c.p.cache.startedAt)
	c.p.mu.Unlock()
	if wait <= 0 {
		return true, nil
	}
	pause := wait
	if deadline, _ := c.ctx.Deadline(); c.terms != nil {
		pause = min(wait, time.Until(deadline)/2)
	}
	if err := doks.Sleep(c.ctx, pause); err != nil {
		return false, limits.Refuse(
			limits.CallEnded,
			"no pool is created so soon after a start, as the last process may have done so: %w",
			err,
		)
	}
	c.waited = true
	if pause < wait {
		c.p.log.Info(
			"No pool is created so soon after a start, as the last process may have done so",
			"pool", c.name(),
			"wait", (wait - pause).Round(time.Second),
		)
	}
	return pause == wait, nil
}

// listForCreation lists the pools, trying again after a passing fault.
func (c *call) listForCreation(ctx context.Context) error {
	for attempt := 1; ; attempt++ {
		err := c.p.lister.list(ctx)
		if !doks.KindOf(err).Unknown() || attempt == attempts || doks.Sleep(ctx, retryPause) != nil {
			return err
		}
	}
}

func (s *creation) send() error {
	p := s.c.p
	return withOrWithoutReservedTags(s.wanted, func(pool doks.Pool) error {
		created, err := p.api.CreatePool(s.c.finishing, p.config.ClusterID, pool)
		p.mu.Lock()
		defer p.mu.Unlock()
		// A listing may have shown it already.
		if err == nil && s.c.member.pool == nil {
			p.cache.fill(s.uncreated, created, time.Now())
			p.cache.link(time.Now())
		}
		return err
	})
}

// watch looks for the pool of a creation that failed with cause, for as long as the call may take.
func (s *creation) watch(cause error) error {
	c := s.c
	until := time.Now().Add(creationLag)
	for pause := retryPause; doks.Sleep(c.finishing, pause) == nil &&
		c.listForCreation(c.finishing) == nil; pause = latePoll {
		if c.writer() != nil {
			return nil
		}
	}
	c.p.mu.Lock()
	defer c.p.mu.Unlock()
	s.uncreated.unknownNodes = s.delta
	s.uncreated.unknownUntil = until
	return fmt.Errorf("%w: %w", errUnknownOutcome, cause)
}

// conclude keeps the autoscaler from trying each size in turn after a failure that is not about the size.
func (s *creation) conclude(err error, now time.Time) error {
	p := s.c.p
	kind := doks.KindOf(err)
	s.c.member.reserved = 0
	if err != nil && !kind.Unknown() {
		s.uncreated.attempted = false
		p.memory.retract(s.c.member.id)
	}
	switch kind {
	case 0, doks.SoldOut, doks.SizeRefused, doks.DropletLimit:
	case doks.RateLimited:
		p.limiter.restrict(
			limits.Scope{Creation: true},
			ReasonCreating,
			limits.Pause,
			limits.RefuseScaleUp,
			p.api.RateLimit().BlockedUntil,
			"no pool can be created: "+err.Error(),
		)
	default:
		p.limiter.restrict(
			limits.Scope{Creation: true},
			ReasonCreating,
			limits.Pause,
			limits.RefuseScaleUp,
			now.Add(backoff),
			fmt.Sprintf("creating pool %q failed, so only the pools that exist can grow: %v", s.wanted.Name, err),
		)
	}
	return s.c.afterOrder(s.delta, err, now)
}

// withOrWithoutReservedTags tries a write again without the user's k8s tags, which DigitalOcean may refuse.
func withOrWithoutReservedTags(pool doks.Pool, write func(doks.Pool) error) error {
	err := write(pool)
	if plain, had := family.WithoutReservedTags(pool); had && doks.KindOf(err) == doks.Refused {
		return write(plain)
	}
	return err
}
