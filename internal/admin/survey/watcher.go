package survey

import (
	"context"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// Watcher reads a cluster again and again for a dry run, through its daemon's provider and view. It is not safe for concurrent use.
type Watcher struct {
	API      *doks.Client
	Config   digitalocean.Config
	Provider *digitalocean.Provider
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
	c = &Cluster{Kube: &Kubernetes{Connection: &kube.Connection{}}, DOKS: w.doks}
	if c.Objects, err = w.View.Objects(ctx); err != nil {
		return nil, err
	}
	if time.Since(w.readAt) > time.Hour || len(w.market.Sizes) == 0 {
		w.market, w.readAt = readMarket(ctx, w.API, c.DOKS), time.Now()
	}
	c.Market, c.Pools = w.market, join(status, c.DOKS.Pools, Daemon{})
	c.Pools.Budget, c.Pools.TimeZone = w.Config.MaxHourlyCost, w.Config.TimeZone
	c.build(w.Flags)
	return c, nil
}
