package daemon

import (
	"cmp"
	"context"

	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/reporter"
)

func (d *Daemon) report(ctx context.Context) {
	c := d.cluster
	if c.view == nil {
		return
	}
	namespace := cmp.Or(c.Namespace, c.conn.Namespace)
	r := &reporter.Reporter{
		Provider: d.provider, Budget: d.options.Config.MaxHourlyCost, ClusterID: d.options.Config.ClusterID, Flags: d.flags(), Consolidation: d.mover.Status, View: c.view,
		Namespace: namespace, ConfigMaps: c.conn.Client.CoreV1().ConfigMaps(namespace), Events: c.events, Check: d.checkCluster, Log: d.log,
	}
	d.registry.MustRegister(r.Collector(d.Leading))
	d.whileLeading(ctx, r.Sync)
}
