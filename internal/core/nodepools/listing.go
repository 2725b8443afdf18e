package nodepools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// While few requests are left, the list is read just often enough not to go stale.
const lowRateLimitInterval = 2 * time.Minute

// listing is how reading the pool list has gone.
type listing struct {
	// at and sequence are those of the start of the last good listing.
	at       time.Time
	sequence uint64
	triedAt  time.Time
	err      error
	empty    int // how many listings have been empty
}

// lister reads the pool list into the cache.
type lister struct {
	api      *doks.Client
	config   Config
	mu       *sync.Mutex
	sequence *atomic.Uint64
	cache    *cache
	limiter  *limiter
	log      logr.Logger

	// listing is the one that a Refresh has started.
	listing task
	// pace keeps the listings that follow a stream of small orders well inside the rate limit.
	pace *rate.Limiter
}

// due runs under the lock.
func (l *lister) due(now time.Time) bool {
	limit := l.api.RateLimit()
	last := l.cache.listing
	if now.Before(limit.BlockedUntil) || limit.Low() && now.Sub(last.triedAt) < lowRateLimitInterval {
		return false
	}
	if l.cache.takeover || last.err != nil || now.Sub(last.at) >= l.config.refreshInterval() {
		return true
	}
	// Loops can run back to back.
	return slices.ContainsFunc(l.cache.pools, func(pl *pool) bool { return pl.changing(now) }) && l.pace.Allow()
}

// list reads all pools. Its caller publishes the result.
func (l *lister) list(ctx context.Context) error {
	start := time.Now()
	sequence := l.sequence.Add(1)
	pools, err := l.api.Pools(ctx, l.config.ClusterID)
	if doks.KindOf(err) == doks.NotFound {
		err = fmt.Errorf(
			"the cluster was not found; check cluster_id, and that the token belongs to the cluster's team: %w",
			err,
		)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	last := &l.cache.listing
	if sequence < last.sequence {
		return nil
	}
	if err == nil && len(pools) == 0 {
		// With no pool to lose, an answer that keeps coming is believed, so that start-up can end.
		last.empty++
		if len(l.cache.pools) > 0 || last.empty < attempts {
			err = errors.New("the API listed no pools, though a cluster always has one")
		}
	}
	l.report(*last, err)
	last.triedAt = start
	last.err = err
	if err != nil {
		return fmt.Errorf("cannot list the node pools: %w", err)
	}
	last.at = start
	last.sequence = sequence
	l.cache.takeIn(pools, sequence, time.Now())
	for _, pl := range l.cache.pools {
		if !l.cache.isLastFixed(pl) {
			l.limiter.lift(pl.scope(), ReasonLastFixedPool)
		}
	}
	return nil
}

// report leaves a failure before the first good listing to the caller, who gets the error.
func (l *lister) report(last listing, err error) {
	switch {
	case last.at.IsZero():
	case err == nil && last.err != nil:
		l.log.Info("The node pools can be listed again")
	case err != nil && (last.err == nil || doks.KindOf(err) != doks.KindOf(last.err)):
		l.log.Info("Warning: cannot list the node pools; the last list stays in use", "err", err)
	}
}
