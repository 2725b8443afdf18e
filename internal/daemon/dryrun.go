package daemon

import (
	"context"
	"net/http"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/dryrun"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// DryRun returns what would become of a cluster now. It is the planning of `savings`, which the command hands in.
type DryRun func(context.Context, Watched) (*history.Foresight, error)

// Watched is what a dry run sees the cluster by. Its transport refuses every write.
type Watched struct {
	Config    digitalocean.Config
	Transport http.RoundTripper
	Provider  *digitalocean.Provider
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

func (d *Daemon) buildDryRun() {
	if d.options.DryRun == nil {
		return
	}
	w := Watched{Config: d.options.Config, Transport: d.transport(), Provider: d.provider, View: d.cluster.view, Flags: d.flags()}
	d.dryRun = &dryrun.Run{
		Foresee: func(ctx context.Context) (*history.Foresight, error) { return d.options.DryRun(ctx, w) }, Record: d.journal.Record, Flags: w.Flags, Log: d.log,
	}
	d.meter.WouldBe = d.dryRun.WouldBe
}

// rehearse also stands in for the autoscaler's loop, which keeps the pools fresh.
func (d *Daemon) rehearse(ctx context.Context) {
	if d.dryRun == nil {
		return
	}
	d.log.Info("This is a dry run: no pool, Node or pod is changed. doks-autoscaler report shows what would have been")
	d.jobs.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) { _ = d.provider.Refresh(ctx) }, d.flags().Scan) // it fails only before the first load
	})
	d.whileLeading(ctx, d.dryRun.Step)
}
