package daemon

import (
	"cmp"
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	workers "github.com/doks-autoscaler/doks-autoscaler/internal/daemon/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// flags assumes that an autoscaler which runs elsewhere has the defaults, except that it may keep room for
// CapacityBuffers.
func (d *Daemon) flags() drain.Flags {
	f := drain.ParseFlags(d.options.AutoscalerArgs)
	f.Surge = !d.options.NoSurge
	f.Buffers = f.Buffers || d.options.AutoscalerArgs == nil
	return f
}

func (d *Daemon) buildMover(context.Context) error {
	c := d.cluster
	config := d.options.Config
	if c.view == nil || d.options.DryRun != nil {
		return nil
	}
	api, err := doks.New(doks.Options{
		URL:       config.URL,
		Token:     string(config.Token),
		TokenFile: config.TokenFile,
		Transport: d.transport(),
	})
	if err != nil {
		return err
	}
	d.mover = workers.New(workers.Options{
		Provider:       d.provider,
		View:           c.view,
		Client:         c.conn.Client,
		Flags:          d.flags(),
		Events:         c.events,
		Record:         d.journal.Record,
		Log:            d.log,
		Leading:        d.Leading,
		Paused:         d.paused,
		Confirm:        d.confirmMoves,
		ConfirmLeading: d.confirmLeading,
		Upgrading: func(ctx context.Context) (bool, error) {
			defer api.CloseIdleConnections()
			cluster, err := api.Cluster(ctx, config.ClusterID)
			return cluster.Upgrading(), err
		},
	})
	d.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "doks_autoscaler_blocked_repairs", Help: "Nodes whose repair is due, and cannot begin.",
	}, func() float64 { return float64(d.mover.Status().BlockedRepairs()) }))
	return d.registry.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "doks_autoscaler_circuit_breaker_open",
		Help: "1 while no move may evict a serving pod, as a moved pod did not become available.",
	}, func() float64 {
		if d.mover.Status().CircuitBreaker != nil {
			return 1
		}
		return 0
	}))
}

func (d *Daemon) consolidate(ctx context.Context) {
	if d.mover != nil {
		d.jobs.Go(func() { d.mover.Run(ctx) })
	}
}

// confirmMoves comes before each write of a move. It says why there must be none now.
func (d *Daemon) confirmMoves(ctx context.Context) error {
	paused, err := d.readPause(ctx)
	if paused != nil {
		err = errors.New(paused.String())
	}
	return cmp.Or(err, d.confirmLeading(ctx))
}
