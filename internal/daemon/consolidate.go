package daemon

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/consolidation"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// flags assumes that an autoscaler which runs elsewhere has the defaults.
func (d *Daemon) flags() drain.Flags { return drain.ParseFlags(d.options.AutoscalerArgs) }

func (d *Daemon) buildMover(context.Context) error {
	c, config := d.cluster, d.options.Config
	if c.view == nil || d.options.DryRun != nil {
		return nil
	}
	d.interceptors = append(d.interceptors, d.noteCall)
	api, err := doks.New(doks.Options{URL: config.URL, Token: string(config.Token), TokenFile: config.TokenFile, Transport: d.transport()})
	d.mover = consolidation.New(consolidation.Options{
		Provider: d.provider, View: c.view, Client: c.conn.Client, Flags: d.flags(), Events: c.events, Record: d.journal.Record, Log: d.log,
		Upgrading: func(ctx context.Context) (bool, error) {
			defer api.CloseIdleConnections()
			cluster, err := api.Cluster(ctx, config.ClusterID)
			return cluster.Upgrading(), err
		},
	})
	return err
}

func (d *Daemon) consolidate(ctx context.Context) {
	if d.mover != nil {
		d.jobs.Go(func() { d.mover.Run(ctx, d.role) })
	}
}

func (d *Daemon) noteCall(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if strings.HasPrefix(info.FullMethod, "/"+protos.CloudProvider_ServiceDesc.ServiceName+"/") {
		d.calledAt.Store(new(time.Now()))
	}
	return handle(ctx, req)
}

// role lets moves go on only just after a call of our autoscaler. Its lease outlasts that, so no two replicas ever move pods at once.
func (d *Daemon) role() consolidation.Role {
	const withinLease = 12 * time.Second
	switch calledAt := d.calledAt.Load(); {
	case !d.Leading():
		return consolidation.Standby
	case calledAt == nil || time.Since(*calledAt) > withinLease:
		return consolidation.Unsure
	}
	return consolidation.Leader
}
