package survey

import (
	"context"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// Watcher reads a cluster again and again for a dry run, through its daemon's provider and view. It is not safe for
// concurrent use.
type Watcher struct {
	API      *doks.Client
	Config   nodepools.Config
	Provider *adapter.Provider
	View     state.View
	Flags    drain.Flags

	market Market
	doks   doks.Cluster
	// readAt is when the market was read, and listedAt the time of the provider's listing that doks goes with.
	readAt, listedAt time.Time
}

// ReadCluster costs one request for each listing of the provider, and a few more each hour.
func (w *Watcher) ReadCluster(ctx context.Context) (c *Cluster, err error) {
	status := w.Provider.Status()
	if !status.ListedAt.Equal(w.listedAt) {
		if w.doks, err = w.API.Cluster(ctx, w.Config.ClusterID); err != nil {
			return nil, err
		}
		w.listedAt = status.ListedAt
	}
	f := Facts{DOKS: w.doks, Pools: join(status, w.doks.Pools, Daemon{})}
	if f.Objects, err = w.View.Objects(ctx); err != nil {
		return nil, err
	}
	if time.Since(w.readAt) > time.Hour || len(w.market.Sizes) == 0 {
		w.market = readMarket(ctx, w.API, f.DOKS)
		w.readAt = time.Now()
	}
	f.Market = w.market
	f.Pools.Budget = w.Config.MaxHourlyCost
	f.Pools.TimeZone = w.Config.TimeZone
	return NewCluster(f, w.Flags, time.Now()), nil
}
