package daemon

import (
	"context"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/meter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/reporter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
)

func (d *Daemon) buildReporters(context.Context) error {
	c := d.cluster
	config := d.options.Config
	if c.view == nil {
		return nil
	}
	namespace := c.namespace()
	configMaps := c.conn.Client.CoreV1().ConfigMaps(namespace)
	d.reporter = &reporter.Reporter{
		Provider:      d.provider,
		Budget:        config.MaxHourlyCost,
		ClusterID:     config.ClusterID,
		TimeZone:      config.TimeZone,
		Flags:         d.flags(),
		Consolidation: d.mover.Status,
		View:          c.view,
		Namespace:     namespace,
		ConfigMaps:    configMaps,
		Events:        c.events,
		Decisions:     d.journal.Subscribe(),
		DryRun:        d.options.DryRun != nil,
		Check:         d.checkCluster,
		Log:           d.log,
	}
	d.meter = &meter.Meter{
		Provider:  d.provider,
		View:      c.view,
		Store:     history.Store{ConfigMaps: configMaps, ClusterID: config.ClusterID},
		Flags:     d.flags(),
		Decisions: d.journal.Subscribe(),
		Record:    d.journal.Record,
		WouldBe:   d.wouldBe.Load,
		Check:     d.checkCluster,
		Log:       d.log,
	}
	if d.mover != nil {
		d.meter.Spare = func() disruption.SpareUse { return d.mover.Status().Spare }
		d.meter.Moving = func() bool { return d.mover.Status().IsMoving() }
	}
	return d.registry.Register(d.meter.Collector(d.Leading))
}

func (d *Daemon) report(ctx context.Context) {
	if d.reporter != nil {
		d.whileLeading(ctx, time.Second, d.reporter.Sync)
		d.whileLeading(ctx, min(d.flags().Scan/2, 5*time.Second), d.meter.Sync)
	}
}

// stopReporters comes after the jobs have ended.
func (d *Daemon) stopReporters() {
	if d.reporter != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		d.reporter.Stop(ctx)
		d.meter.Stop(ctx)
	}
}
