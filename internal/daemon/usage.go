package daemon

import (
	"context"

	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/peaks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// sampleUsage gives the view what is in use, and records it. It runs on a standby too, which then knows the peaks when
// it takes over.
func (d *Daemon) sampleUsage(ctx context.Context) {
	c := d.cluster
	if c.view == nil {
		return
	}
	sampler := &peaks.Sampler{
		Conn: c.conn,
		View: c.view,
		Store: usage.Store{
			ConfigMaps: c.conn.Client.CoreV1().ConfigMaps(c.namespace()),
			ClusterID:  d.options.Config.ClusterID,
		},
		MayWrite: func(ctx context.Context) bool { return d.Leading() && d.checkCluster(ctx) == nil },
		Log:      d.log,
	}
	c.view.SetUse(objects.Use{Peaks: sampler.Load(ctx)})
	d.repeat(ctx, d.flags().Loops(6), func(ctx context.Context) { c.view.SetUse(sampler.Sample(ctx)) })
}
