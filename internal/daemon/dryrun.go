package daemon

import (
	"cmp"
	"context"
	"net/http"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// DryRun returns what would have become of a cluster by now. The command hands it in, as it plans with the steps of
// `savings`.
type DryRun func(context.Context, Watched) (*history.Simulated, error)

// Watched is what a dry run sees the cluster by. Its transport refuses every write.
type Watched struct {
	Config    nodepools.Config
	Transport http.RoundTripper
	Provider  *adapter.Provider
	View      state.View
	Flags     drain.Flags
}

// transport returns the way to DigitalOcean's API, or nil for the default.
func (d *Daemon) transport() http.RoundTripper {
	if d.options.DryRun != nil {
		return doks.ReadOnly(d.options.Transport)
	}
	return d.options.Transport
}

// runDry stands in for the autoscaler's loop, and records what would be decided in each.
func (d *Daemon) runDry(ctx context.Context) {
	if d.options.DryRun == nil {
		return
	}
	d.log.Info("This is a dry run: no pool, Node or pod is changed. doks-autoscaler report shows what would have been")
	w := Watched{
		Config:    d.options.Config,
		Transport: d.transport(),
		Provider:  d.provider,
		View:      d.cluster.view,
		Flags:     d.flags(),
	}
	failing := false
	d.repeat(ctx, w.Flags.Scan, func(ctx context.Context) {
		_ = d.provider.Refresh(ctx) // it fails only before the first load
		f, err := d.options.DryRun(ctx, w)
		if err != nil && !failing && ctx.Err() == nil {
			d.log.Info("Warning: the dry run cannot tell what would happen", "err", err)
		}
		failing = err != nil
		d.wouldBe.Store(f)
		for _, simulated := range cmp.Or(f, &history.Simulated{}).Decisions {
			d.journal.Record(simulated)
		}
	})
}
