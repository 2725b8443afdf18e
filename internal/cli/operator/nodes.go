package operator

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/nodes"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/why"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

func nodesCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "nodes",
		Short: "Show how full each node is, and when it goes or what keeps it",
		Long: `Show each node with its pool, size and price, its CPU and memory as requested and as used, and when
it goes or what keeps it.

It only reads. What is used shows where metrics-server runs. doks-autoscaler why node NAME says more about one node.`,
		Example: "  doks-autoscaler nodes\n  doks-autoscaler nodes --watch",
		Args:    cobra.NoArgs,
	}
	var w watchFlags
	w.bind(cmd, "draw the nodes again whenever they change")
	t.bindReader(cmd, func(ctx context.Context, s source, _ []string) error {
		if err := t.wholeCluster(s.Cluster, ""); err != nil {
			return err
		}
		if !w.watch {
			return output.Write(cmd.OutOrStdout(), t.format, nodes.Make(ctx, s.question()), drawNodes)
		}
		if !cmd.Flags().Changed("timeout") {
			ctx = cmd.Context()
		}
		return followNodes(ctx, cmd, s, t.format, w.interval)
	})
	return cmd
}

// followNodes goes on through a failure to read, as an incident is when people watch.
func followNodes(
	ctx context.Context,
	cmd *cobra.Command,
	s source,
	format output.Format,
	interval time.Duration,
) error {
	const clearScreen = "\x1b[H\x1b[2J"
	out := cmd.OutOrStdout()
	var shown []nodes.Node
	for failing := false; ctx.Err() == nil; {
		if list := nodes.Make(ctx, s.question()); ctx.Err() == nil && !reflect.DeepEqual(list.Nodes, shown) {
			separator := ""
			switch {
			case format == output.Table && output.IsTerminal(out):
				separator = clearScreen
			case shown != nil:
				separator = map[output.Format]string{output.Table: "\n", output.YAML: "---\n"}[format]
			}
			if _, err := io.WriteString(out, separator); err != nil {
				return err
			}
			if err := output.Write(out, format, list, drawNodes); err != nil {
				return err
			}
			shown = list.Nodes
		}
		_ = doks.Sleep(ctx, interval) // its error is the context's
		next, err := s.session.ReadCluster(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			warn(cmd, "the cluster cannot be read, so this may be old; still trying: "+err.Error())
		}
		failing = err != nil
		s.Cluster = cmp.Or(next, s.Cluster)
	}
	return nil
}

func drawNodes(page *output.Page, list nodes.List) {
	header := []string{"NAME", "POOL", "SIZE", "MONTH", "CPU", "MEMORY", "STATUS"}
	var rows []output.Row
	monthly := 0.0
	for _, n := range list.Nodes {
		row := output.Row{
			Cells: []string{n.Name, n.Pool, n.Size, output.Dollars(n.Monthly), gauge(n.CPU), gauge(n.Memory), n.Status},
		}
		if !n.GoesAt.IsZero() || n.Verdict == why.Moving || n.Verdict == why.Leaving {
			row.Style = output.Good
		}
		rows = append(rows, row)
		monthly += n.Monthly
	}
	fitNodes(header, rows)
	page.Table(header, rows)
	page.Blank()
	page.Linef(
		output.Plain,
		"%s for %s a month, at %s UTC.",
		output.Count(len(list.Nodes), "node"),
		output.Dollars(monthly),
		list.At.Format(time.DateTime),
	)
	if slices.ContainsFunc(list.Nodes, func(n nodes.Node) bool { return n.CPU.Used != nil }) {
		page.Linef(output.Faint, "█ used  ▒ requested, and not used  · free. The figures are percent used/requested.")
	} else {
		page.Linef(output.Faint, "▒ requested  · free. To see what is used, install metrics-server.")
	}
	if slices.ContainsFunc(list.Nodes, func(n nodes.Node) bool { return n.Verdict == nodes.Unsearched }) {
		page.Linef(
			output.Faint,
			"The cluster is large, so moves were planned only for the emptiest nodes. Run doks-autoscaler why node "+
				"for another.",
		)
	}
}

// gauge draws a resource as a short bar, with its percents.
func gauge(r nodes.Resource) string {
	const width = 5
	cells := func(part float64) int { return int(math.Round(width * min(max(part, 0), 1))) }
	percent := func(part float64) int { return int(math.Round(100 * min(max(part, 0), 9.99))) }
	used := cells(*cmp.Or(r.Used, new(0.0)))
	filled := max(cells(r.Requested), used)
	bar := strings.Repeat("█", used) + strings.Repeat("▒", filled-used) + strings.Repeat("·", width-filled)
	if r.Used == nil {
		return fmt.Sprintf("%s %d%%", bar, percent(r.Requested))
	}
	return fmt.Sprintf("%s %d/%d", bar, percent(*r.Used), percent(r.Requested))
}

// fitNodes shortens cells until the table fits a terminal. It spares the names longest, as those are typed into other
// commands.
func fitNodes(header []string, rows []output.Row) {
	const name, pool, size, status, gap = 0, 1, 2, 6, 2
	widths := make([]int, len(header))
	over := gap*(len(header)-1) - output.Width
	for column, title := range header {
		widths[column] = len(title)
		for _, row := range rows {
			row.Cells[column] = output.Safe(row.Cells[column])
			widths[column] = max(widths[column], utf8.RuneCountInString(row.Cells[column]))
		}
		over += widths[column]
	}
	for _, step := range []struct{ column, least int }{{status, 24}, {pool, 8}, {status, 18}, {size, 14}, {name, 24},
		{status, 12}, {name, 8}} {
		less := max(min(over, widths[step.column]-step.least), 0)
		widths[step.column] -= less
		over -= less
	}
	for _, row := range rows {
		for column, cell := range row.Cells {
			// Node names differ at their ends.
			kept := map[int]int{name: 6}[column]
			if text := []rune(cell); len(text) > widths[column] {
				row.Cells[column] = string(text[:widths[column]-kept-1]) + "…" + string(text[len(text)-kept:])
			}
		}
	}
}
