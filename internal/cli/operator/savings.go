package operator

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

func savingsCommand(t *target) *cobra.Command {
	t.options.NeedsKubernetes, t.documents = true, true
	cmd := &cobra.Command{
		Use:   "savings",
		Short: "Show what the cluster's nodes cost, and what they could",
		Long: `Show the monthly bill, how much of it pods request, and what each step would save.

It only reads. It needs a read-only token and a kubeconfig, and nothing installed in the cluster.`,
		Example: "  doks-autoscaler savings\n  doks-autoscaler savings -o markdown > savings.md",
		Args:    cobra.NoArgs,
	}
	t.bind(cmd, func(cmd *cobra.Command, _ []string) error {
		return t.within(cmd, func(ctx context.Context, session *survey.Session) error {
			c, err := session.ReadCluster(ctx)
			if err == nil {
				err = t.wholeCluster(c, "")
			}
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

// bar draws a figure, a part of which is solid.
func bar(solid, all, longest float64) string {
	const width = 24
	cells := func(dollars float64) int { return int(math.Ceil(width * min(dollars/max(longest, 0.01), 1))) }
	return strings.Repeat("█", max(cells(solid), 0)) + strings.Repeat("░", max(cells(all)-cells(solid), 0))
}

func drawSavings(page *output.Page, r savings.Report) {
	page.Titlef("Savings for cluster %s, %s", r.Cluster, r.At.Format(time.DateOnly))
	page.Linef(output.Heading, "The nodes of %s cost %s a month. Pods request %s of that (%s).", r.Cluster, whole(r.Monthly), whole(r.Requested), percent(r.Requested, r.Monthly))
	page.Blank()
	var rows []output.Row
	for _, p := range r.Pools {
		rows = append(rows, output.Row{Cells: []string{
			p.Name, p.Size, string(p.CPU), strconv.Itoa(p.Nodes), whole(p.Monthly), percent(p.Requested, p.Monthly), bar(p.Requested, p.Monthly, r.Pools[0].Monthly),
		}})
	}
	page.Table([]string{"POOL", "SIZE", "CPU", "NODES", "MONTHLY", "REQUESTED", "CHART"}, rows)
	drawSteps(page, r)
	drawMoves(page, r.Moves)
	for _, pool := range r.Terraform {
		page.Blank()
		page.Linef(output.Warning, "Terraform owns this cluster, and its next apply would undo the commands for pool %s. Add there:", pool.Pool)
		page.Code(pool.Lines)
	}
	drawPins(page, r)
	drawLeftOut(page, r.LeftOut)
}

func drawSteps(page *output.Page, r savings.Report) {
	number := 0
	for _, step := range r.Steps {
		if step.Saves == 0 && len(step.Commands) == 0 {
			continue
		}
		number++
		page.Blank()
		page.Linef(output.Heading, "%d. With %s: %s a month, which %s and moves %s.", number, step.Name, whole(step.Monthly), saves(step.Saves), output.Count(step.PodMoves, "pod"))
		if step.OffDedicated > 0 {
			page.Linef(output.Warning, "   That puts %s from dedicated CPUs on shared ones. A pod that must not go needs a node selector, and then saves less.", output.Count(step.OffDedicated, "pod"))
		}
		page.Commands(step.Commands)
	}
	page.Blank()
	if number == 0 {
		page.Linef(output.Heading, "In total: no change of the pools' tags alone would save anything.")
		return
	}
	page.Linef(output.Heading, "In total: %s a month in place of %s, which %s (%s).", whole(r.Monthly-r.Saves), whole(r.Monthly), saves(r.Saves), percent(math.Abs(r.Saves), r.Monthly))
	page.Linef(output.Faint, "Each step builds on those before it, and takes effect once the autoscaler is installed.")
}

func saves(dollars float64) string {
	if dollars < 0 {
		return "costs " + whole(-dollars) + " more"
	}
	return "saves " + whole(dollars)
}

func drawMoves(page *output.Page, moves []savings.Move) {
	const most = 12
	if len(moves) == 0 {
		return
	}
	var rows []output.Row
	for _, m := range moves[:min(len(moves), most)] {
		rows = append(rows, output.Row{Cells: []string{string(m.Kind), strings.Join(m.Nodes, ", "), strconv.Itoa(m.Pods), m.Buys, fmt.Sprintf("$%.3f", m.HourlySaving)}})
	}
	page.Blank()
	page.Linef(output.Heading, "The moves that it foresees:")
	if page.Table([]string{"MOVE", "EMPTIES", "PODS", "BUYS", "SAVES/H"}, rows); len(moves) > most {
		page.Linef(output.Faint, "And %d more, which -o json lists.", len(moves)-most)
	}
}

func drawPins(page *output.Page, r savings.Report) {
	if len(r.Pins) == 0 {
		return
	}
	page.Blank()
	page.Linef(output.Heading, "What pins a further %s a month:", whole(r.Pinned))
	for _, pin := range r.Pins {
		price := whole(pin.Monthly)
		if !pin.Alone {
			price = "About " + price + ", only with others here,"
		}
		if page.Itemf(output.Plain, "%s on %s: %s; %s.", price, output.Count(pin.Nodes, "node"), pin.What, pin.Change); pin.Risk != "" {
			page.Linef(output.Warning, "   Risk: %s", pin.Risk)
		}
		page.Commands(pin.Commands)
	}
	if len(r.PinsNeed) > 0 {
		page.Linef(output.Plain, "Those prices need these commands first, which save nothing alone:")
		page.Commands(r.PinsNeed)
	}
}

func drawLeftOut(page *output.Page, texts []string) {
	page.Blank()
	page.Linef(output.Heading, "Left out:")
	for _, text := range texts {
		page.Itemf(output.Faint, "%s", text)
	}
}
