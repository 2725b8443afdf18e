package daemon

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/consolidation"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// flags assumes that an autoscaler which runs elsewhere has the defaults, and follows our docs.
func (d *Daemon) flags() drain.Flags {
	return drain.ParseFlags(append([]string{"--enforce-node-group-min-size"}, d.options.AutoscalerArgs...))
}

func (d *Daemon) buildMover(context.Context) error {
	c, config := d.cluster, d.options.Config
	if c.view == nil {
		return nil
	}
	api, err := doks.New(doks.Options{URL: config.URL, Token: string(config.Token), TokenFile: config.TokenFile})
	d.mover = consolidation.New(consolidation.Options{
		Provider: d.provider, View: c.view, Nodes: c.conn.Client.CoreV1().Nodes(), Flags: d.flags(), Events: c.events, Registerer: d.registry, Log: d.log,
		Upgrading: func(ctx context.Context) (bool, error) {
			defer api.CloseIdleConnections()
			cluster, err := api.Cluster(ctx, config.ClusterID)
			return cluster.Upgrading(), err
		},
	})
	return err
}

// consolidate runs on a standby too, whose first loop as the leader must find a move's nodes protected.
func (d *Daemon) consolidate(ctx context.Context) {
	if d.mover == nil {
		return
	}
	d.mover.Step(ctx, false)
	d.jobs.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) { d.mover.Step(ctx, d.Leading()) }, time.Second)
	})
}
