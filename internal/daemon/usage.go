package daemon

import (
	"context"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/peaks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
)

// sampleUsage gives the view the use of memory, for as long as there may be moves. It runs on a standby too, which
// then knows the peaks when it takes over.
func (d *Daemon) sampleUsage(ctx context.Context) {
	c := d.cluster
	if c.view == nil {
		return
	}
	sampler := &peaks.Sampler{Conn: c.conn, View: c.view, Log: d.log, Peaks: d.publishedPeaks(ctx)}
	c.view.SetMemoryUse(objects.MemoryUse{Peaks: sampler.Peaks})
	consolidates := func(pool digitalocean.PoolStatus) bool { return pool.Settings.ConsolidateAfter != nil }
	d.repeat(ctx, d.flags().Loops(6), func(ctx context.Context) {
		if d.options.DryRun != nil || slices.ContainsFunc(d.provider.Status().Pools, consolidates) {
			c.view.SetMemoryUse(sampler.Sample(ctx))
		}
	})
}

// publishedPeaks returns those of the last leader, or nil. Without them, the peaks are measured anew.
func (d *Daemon) publishedPeaks(ctx context.Context) map[string]objects.Peak {
	ctx, cancel := context.WithTimeout(ctx, kube.DefaultTimeout)
	defer cancel()
	document, _ := status.Read(ctx, d.cluster.conn.Client.CoreV1().ConfigMaps(d.cluster.namespace()))
	if document == nil || document.ClusterID != d.options.Config.ClusterID {
		return nil
	}
	return document.MemoryPeaks
}
