package operator

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

func savingsCommand(t *target) *cobra.Command {
	t.options.NeedsKubernetes = true
	cmd := &cobra.Command{
		Use:   "savings",
		Short: "Show what the cluster's nodes cost, and what they could",
		Long: `Show the monthly bill, how much of it pods request, and what each step would save.

It only reads. It needs a read-only token and a kubeconfig, and nothing installed in the cluster.`,
		Example: "  doks-autoscaler savings",
		Args:    cobra.NoArgs,
	}
	t.bind(cmd, func(cmd *cobra.Command, _ []string) error {
		return t.within(cmd, func(ctx context.Context, session *survey.Session) error {
			c, err := session.ReadCluster(ctx)
			if err != nil {
				return err
			}
			report, err := savings.Make(ctx, c, t.invocation(session))
			if err != nil {
				return err
			}
			return output.Write(cmd.OutOrStdout(), t.format, report, drawSavings)
		})
	})
	return cmd
}

func whole(dollars float64) string { return fmt.Sprintf("$%.0f", dollars) }

func percent(part, all float64) string { return fmt.Sprintf("%.0f%%", 100*part/max(all, 0.01)) }

func drawSavings(page *output.Page, r savings.Report) {
	const width = 24
	page.Linef(output.Heading, "The nodes of %s cost %s a month. Pods request %s of that (%s).", r.Cluster, whole(r.Monthly), whole(r.Requested), percent(r.Requested, r.Monthly))
	page.Blank()
	var rows []output.Row
	for _, p := range r.Pools {
		cells := func(dollars float64) int { return int(math.Ceil(width * dollars / max(r.Pools[0].Monthly, 0.01))) }
		rows = append(rows, output.Row{Cells: []string{
			p.Name, p.Size, string(p.CPU), strconv.Itoa(p.Nodes), whole(p.Monthly), percent(p.Requested, p.Monthly),
			strings.Repeat("█", cells(p.Requested)) + strings.Repeat("░", max(cells(p.Monthly)-cells(p.Requested), 0)),
		}})
	}
	page.Table([]string{"POOL", "SIZE", "CPU", "NODES", "MONTHLY", "REQUESTED", "CHART"}, rows)

	for i, step := range r.Steps {
		page.Blank()
		page.Linef(output.Heading, "%d. With %s: %s a month, which saves %s and moves %s.", i+1, step.Name, whole(step.Monthly), whole(step.Saves), output.Count(step.PodMoves, "pod"))
		if step.OffDedicated > 0 {
			page.Linef(output.Warning, "   That puts %s from dedicated CPUs on shared ones. A pod that must not go needs a node selector, and then saves less.", output.Count(step.OffDedicated, "pod"))
		}
		for _, command := range step.Commands {
			page.Linef(output.Plain, "   $ %s", command)
		}
	}
	page.Linef(output.Faint, "Each step builds on those before it, and takes effect once the autoscaler is installed.")
	if len(r.Pins) > 0 {
		page.Blank()
		page.Linef(output.Heading, "What pins the most unrequested money:")
	}
	for _, pin := range r.Pins {
		page.Linef(output.Plain, "  %s on %s: %s", whole(pin.Monthly), output.Count(pin.Nodes, "node"), pin.What)
	}
	page.Blank()
	page.Linef(output.Heading, "Left out:")
	for _, text := range r.LeftOut {
		page.Linef(output.Faint, "  %s", text)
	}
}
