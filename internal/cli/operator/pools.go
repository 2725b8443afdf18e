package operator

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"time"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// The token's 5,000 requests an hour are shared with the autoscaler. A watch takes 360, and 720 at most.
const (
	defaultInterval  = 10 * time.Second
	shortestInterval = 5 * time.Second
)

// watchFlags is the flags --watch and --interval.
type watchFlags struct {
	watch    bool
	interval time.Duration
}

func (w *watchFlags) bind(cmd *cobra.Command, usage string) {
	cmd.Flags().BoolVarP(&w.watch, "watch", "w", false, usage)
	cmd.Flags().DurationVar(&w.interval, "interval", defaultInterval, "time between two listings of --watch")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if w.interval < shortestInterval {
			return fmt.Errorf(
				"--interval must be at least %s, as the autoscaler shares the token's rate limit",
				shortestInterval,
			)
		}
		return nil
	}
}

type poolsOptions struct {
	*target
	watchFlags
}

func poolsCommand(t *target) *cobra.Command {
	o := poolsOptions{target: t}
	cmd := &cobra.Command{
		Use:   "pools",
		Short: "Show every node pool, who scales it, and why not",
		Long: `Show every node pool with its owner, limits, nodes and cost, and the reason where it is not scaled.

The token comes from the cloud config, from DIGITALOCEAN_ACCESS_TOKEN, or from doctl.`,
		Example: `  doks-autoscaler pools --cluster prod

  # Follow a scale-up
  doks-autoscaler pools --cluster prod --watch

  # The pools that we scale, for a script
  doks-autoscaler pools --cluster prod -o json | jq -r '.pools[] | select(.owner == "doks-autoscaler") | .name'`,
		Args: cobra.NoArgs,
	}
	o.watchFlags.bind(cmd, "print the pools again whenever they change")
	t.bind(cmd, func(cmd *cobra.Command, _ []string) error { return o.run(cmd) })
	return cmd
}

func (o poolsOptions) run(cmd *cobra.Command) error {
	return o.within(cmd, func(ctx context.Context, session *survey.Session) error {
		if err := session.Open(ctx); err != nil {
			return err
		}
		pools, err := session.Pools(ctx)
		if err != nil {
			return err
		}
		for _, note := range pools.Warnings {
			warn(cmd, note.Message)
		}
		if !o.watch {
			return output.Write(cmd.OutOrStdout(), o.format, readPoolList(ctx, session, pools), drawPools)
		}
		if !cmd.Flags().Changed("timeout") {
			ctx = cmd.Context()
		}
		return o.follow(ctx, cmd, session, pools)
	})
}

func readPoolList(ctx context.Context, session *survey.Session, pools survey.Pools) poolList {
	list := newPoolList(session.DOKS, pools)
	list.zoneAssumed = zoneIsUnknown(session, pools)
	list.countReady(session.ReadyNodes(ctx))
	return list
}

// zoneIsUnknown reports whether neither a cloud config nor the daemon's status is there to tell the time zone.
func zoneIsUnknown(session *survey.Session, pools survey.Pools) bool {
	return pools.TimeZone == "" && pools.Daemon.Document == nil && session.Config.ClusterID == ""
}

// follow prints each new state until ctx ends. The provider slows down by itself when requests run short.
func (o poolsOptions) follow(
	ctx context.Context,
	cmd *cobra.Command,
	session *survey.Session,
	pools survey.Pools,
) error {
	var shown poolList
	for {
		// A listing of the Nodes that the end of the watch has cut short is no change.
		if list := readPoolList(ctx, session, pools); ctx.Err() == nil && !reflect.DeepEqual(list, shown) {
			if err := o.printChange(cmd.OutOrStdout(), list, shown.ClusterID == ""); err != nil {
				return err
			}
			shown = list
		}
		_ = doks.Sleep(ctx, o.interval) // its error is the context's
		next, err := session.Pools(ctx)
		select {
		case <-ctx.Done():
			return nil
		default:
		}
		if err != nil {
			return err
		}
		if next.ListError != nil && pools.ListError == nil {
			warn(cmd, "the pools cannot be listed, so the last state may be old; still trying: "+next.ListError.Error())
		}
		pools = next
	}
}

func (o poolsOptions) printChange(w io.Writer, list poolList, first bool) error {
	if o.format == output.YAML && !first {
		if _, err := io.WriteString(w, "---\n"); err != nil {
			return err
		}
	}
	return output.Write(w, o.format, list, func(page *output.Page, list poolList) {
		if !first {
			page.Blank()
		}
		page.Linef(output.Faint, "%s", time.Now().UTC().Format(time.RFC3339))
		drawPools(page, list)
	})
}
