package operator

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

func savingsCommand(t *target) *cobra.Command {
	t.documents = true
	cmd := &cobra.Command{
		Use:   "savings",
		Short: "Show what the cluster's nodes cost, and what they could",
		Long: `Show the monthly bill, and one ranked list of the changes that would lower it.
Each adds to those before it.

It only reads. It needs a read-only token and a kubeconfig, and nothing installed in the cluster.
With Prometheus, or with the daemon and metrics-server, it also compares requests with real usage.`,
		Example: `  doks-autoscaler savings
  doks-autoscaler savings --prometheus http://localhost:9090
  doks-autoscaler savings --edits > edits.yaml
  doks-autoscaler savings -o html > savings.html`,
		Args: cobra.NoArgs,
	}
	var prometheus prometheusFlag
	var searchTime time.Duration
	var onlyEdits bool
	prometheus.bind(cmd)
	cmd.Flags().
		DurationVar(&searchTime, "search-time", 0,
			"the longest time to search for moves (default: from 4s to 15s, by the size of the cluster)")
	cmd.Flags().BoolVar(&onlyEdits, "edits", false, "print only the edits to workloads, as YAML")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if onlyEdits && cmd.Flags().Changed("output") {
			return errors.New("--edits prints YAML of its own, so leave out --output")
		}
		if searchTime < 0 {
			return errors.New("--search-time must not be negative")
		}
		return nil
	}
	t.bindReader(cmd, func(ctx context.Context, s source, _ []string) error {
		err := t.wholeCluster(s.Cluster, "")
		if err == nil && s.session != nil {
			err = prometheus.read(ctx, cmd, s.session, s.Cluster)
		}
		if err != nil {
			return err
		}
		report, err := savings.Make(ctx, s.Cluster, savings.Options{Invocation: s.Invocation, SearchTime: searchTime})
		if err != nil {
			return err
		}
		if onlyEdits {
			return writeEdits(cmd.OutOrStdout(), itemsOf(report))
		}
		return output.Write(cmd.OutOrStdout(), t.format, report, drawSavings)
	})
	return cmd
}

func writeEdits(w io.Writer, items []savingsItem) error {
	var text strings.Builder
	for i, item := range items {
		for j, edit := range item.edits {
			text.WriteString("---\n")
			if j == 0 {
				fmt.Fprintf(&text, "# %d. %s\n# %s\n", i+1, item.title, item.change)
			}
			text.WriteString(edit.YAML)
		}
	}
	if text.Len() == 0 {
		text.WriteString("# No workload needs an edit.\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}
