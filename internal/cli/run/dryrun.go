package run

import (
	"context"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
)

// DryRun returns the planning of a dry run, which is that of `savings`.
func DryRun() daemon.DryRun {
	var watcher *survey.Watcher
	var run savings.DryRun
	return func(ctx context.Context, w daemon.Watched) (*history.Simulated, error) {
		if watcher == nil {
			api, err := doks.New(doks.Options{
				URL:       w.Config.URL,
				Token:     string(w.Config.Token),
				TokenFile: w.Config.TokenFile,
				Transport: w.Transport,
			})
			if err != nil {
				return nil, err
			}
			watcher = &survey.Watcher{API: api, Config: w.Config, Provider: w.Provider, View: w.View, Flags: w.Flags}
		}
		c, err := watcher.ReadCluster(ctx)
		if err != nil {
			return nil, err
		}
		return run.Step(ctx, c)
	}
}
