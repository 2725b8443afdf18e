package nodepools

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/catalog"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

const (
	refreshTimeout = 20 * time.Second
	// firstReadWait is how long the first Refresh waits for Kubernetes.
	firstReadWait = 5 * time.Second
)

// Refresh is called before each of the autoscaler's loops. It lists the pools at most once,
// and not at all while the list is younger than the refresh interval and nothing is changing.
//
// It fails only while the pools have never been loaded. After that it keeps the last list,
// because an error would stop the autoscaler; [Provider.Status] has the cause.
// From then on it waits a second at most for any request, which goes on in the background.
//
// After the first, it also makes the writes that nobody asks for: it orders the nodes of min-during, replaces lost
// nodes, deletes unwanted ones, and edits and deletes sibling pools. [AsObserver] turns that off.
func (p *Provider) Refresh(ctx context.Context) error {
	return p.refresh(ctx, LoopWait, p.lister.due)
}

// Load repeats the first Refresh until it succeeds or ctx ends, logging each failure. Call it
// before the autoscaler starts, which asks for groups before it asks for a Refresh.
func (p *Provider) Load(ctx context.Context) error {
	retry := wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Cap: 15 * time.Second, Steps: math.MaxInt}
	for {
		err := p.Refresh(ctx)
		if err == nil {
			return nil
		}
		pause := retry.Step()
		if ctx.Err() == nil {
			p.log.Info("Warning: not ready, as the node pools cannot be loaded; trying again", "in", pause, "err", err)
		}
		if doks.Sleep(ctx, pause) != nil {
			return errors.Join(ctx.Err(), err)
		}
	}
}

// refresh waits for a listing as long as listWait, and for everything until the pools are loaded.
func (p *Provider) refresh(ctx context.Context, listWait time.Duration, due func(now time.Time) bool) error {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	if err := p.refreshing.Acquire(ctx, 1); err != nil {
		if p.Loaded() {
			return nil
		}
		return err
	}
	defer p.refreshing.Release(1)

	p.mu.Lock()
	first := !p.loaded
	if p.cache.startedAt.IsZero() {
		p.cache.startedAt = time.Now()
	}
	list := first || due(time.Now())
	p.mu.Unlock()
	wait := LoopWait
	if first {
		if err := p.lister.list(ctx); err != nil {
			return err
		}
		wait = firstReadWait
	} else if list {
		p.lister.listing.do(ctx, listWait, func(ctx context.Context) { _ = p.lister.list(ctx) }) // Status has the error
	}

	nodes := p.kube.readNodes(ctx, wait)
	p.memory.sync(ctx, wait)
	p.mu.Lock()
	p.kube.takeInNodes(nodes, p.cache.pools)
	p.arrange(time.Now())
	extras := catalog.Extras{Templates: !p.observer, Families: slices.ContainsFunc(p.cache.pools, (*pool).namesSizes)}
	extras.Droplets = p.cache.countInstances(func(in ledger.Instance) bool { return in.HasDroplet })
	fetch := p.cache.listing.err == nil && !p.api.RateLimit().Low()
	p.mu.Unlock()
	if first {
		p.catalog.Fetch(ctx, extras)
	} else if fetch {
		p.fetching.do(ctx, wait, func(ctx context.Context) { p.catalog.Fetch(ctx, extras) })
	}
	if extras.Families {
		// The sizes may only just have become known.
		p.mu.Lock()
		p.arrange(time.Now())
		p.mu.Unlock()
	}
	p.catalog.Build()

	p.supervisor.Inspect(ctx)
	p.update(p.beginLoop)
	// A standby loads the pools too.
	if !first && !p.observer {
		p.maintainer.maintain(ctx)
	}
	return nil
}

// arrange decides the groups, and draws from the view of Kubernetes what each keeps of it.
func (p *Provider) arrange(now time.Time) {
	p.cache.arrangeUncreated(now)
	p.memory.inheritCreations()
	p.cache.chooseGroups(now)
	if p.kube.view != nil {
		p.learned.learn(p.cache.pools, p.kube, now)
	}
	for _, pl := range p.cache.pools {
		p.kube.noteMissingNodes(pl, now)
	}
	p.catalog.Track(p.learned.forCatalog(p.cache))
}

// beginLoop makes the changes that the autoscaler may meet only between two of its loops.
func (p *Provider) beginLoop(now time.Time) {
	for _, gone := range p.cache.showGroups() {
		p.metrics.forget(gone.id)
		p.limiter.restrictions.Forget(gone.scope())
		delete(p.learned.byGroup, gone.id)
		delete(p.learned.boot, gone.id)
	}
	p.cache.link(now)
	for _, pl := range p.cache.pools {
		p.followSchedule(pl, now)
	}
	p.supervisor.BeginLoop(p.cache.entries(), now)
	p.loaded = true
}
