package operator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/pause"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// pauseResult is the output of `pause` and `resume`. Scripts rely on its JSON names.
type pauseResult struct {
	Namespace string       `json:"namespace"`
	Paused    bool         `json:"paused"`
	Pause     *pause.Pause `json:"pause,omitempty"`
}

func pauseCommand(t *target) *cobra.Command {
	t.options.NeedsKubernetes = true
	cmd := &cobra.Command{
		Use:   "pause [--for DURATION]",
		Short: "Stop draining and removing nodes, while buying goes on",
		Long: `Stop the daemon and the autoscaler from draining or removing any node. Buying goes on.

A move under way is called off. The pause can be given while the daemon is down, and outlasts a restart.`,
		Example: "  doks-autoscaler pause --for 2h",
		Args:    cobra.NoArgs,
	}
	duration := cmd.Flags().Duration("for", 0, "end the pause after this long (default: only at resume)")
	t.bind(cmd, func(cmd *cobra.Command, _ []string) error {
		p := &pause.Pause{Since: time.Now().UTC().Truncate(time.Second)}
		if cmd.Flags().Changed("for") {
			if *duration < time.Second {
				return errors.New("--for must be at least 1s, such as --for 2h; leave it out to pause until resume")
			}
			p.Until = time.Now().Add(*duration).UTC().Round(time.Second)
		}
		return t.setPause(cmd, p)
	})
	return cmd
}

func resumeCommand(t *target) *cobra.Command {
	t.options.NeedsKubernetes = true
	cmd := &cobra.Command{Use: "resume", Short: "End a pause", Args: cobra.NoArgs}
	t.bind(cmd, func(cmd *cobra.Command, _ []string) error { return t.setPause(cmd, nil) })
	return cmd
}

// setPause replaces the pause, or with nil ends it.
func (t *target) setPause(cmd *cobra.Command, p *pause.Pause) error {
	return t.within(cmd, func(ctx context.Context, session *survey.Session) error {
		installation, err := session.FindInstallation(ctx)
		if err != nil {
			return err
		}
		if err := pause.Write(ctx, installation.ConfigMaps, p); err != nil {
			return fmt.Errorf("cannot write to the daemon's state in namespace %s: %w", installation.Namespace, err)
		}
		if installation.Warning != "" {
			warn(cmd, installation.Warning)
		}
		result := pauseResult{Namespace: installation.Namespace, Paused: p != nil, Pause: p}
		return output.Write(cmd.OutOrStdout(), t.format, result, func(page *output.Page, r pauseResult) {
			page.Linef(output.Good, "For the daemon in namespace %s, %s.", r.Namespace, r.Pause)
		})
	})
}
