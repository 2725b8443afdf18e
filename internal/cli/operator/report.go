package operator

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/report"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

func reportCommand(t *target) *cobra.Command {
	t.options.NeedsKubernetes, t.documents = true, true
	cmd := &cobra.Command{
		Use:   "report",
		Short: "Show this month's invoice so far, who caused it, and what the daemon did",
		Long: `Show the month's invoice for nodes so far and its forecast, who caused it, and the daemon's decisions.

It only reads. It takes the record that the daemon or a dry run keeps, and without one it goes by the present nodes.`,
		Example: "  doks-autoscaler report\n  doks-autoscaler report --by team --since 7d -o markdown > report.md",
		Args:    cobra.NoArgs,
	}
	var o report.Options
	var since string
	cmd.Flags().StringVar(&o.By, "by", report.ByNamespace, "split the invoice by namespace, or by this `LABEL` of the pods or their namespaces")
	cmd.Flags().StringVar(&since, "since", "", "list all decisions since this `TIME`: 90m, 7d, 2026-03-01 or one in RFC 3339 (default: the month's latest)")
	cmd.Flags().BoolVar(&o.LastMonth, "last-month", false, "report the last month in place of this one")
	t.bind(cmd, func(cmd *cobra.Command, _ []string) (err error) {
		if o.Since, err = parseSince(since); err != nil {
			return err
		}
		return t.within(cmd, func(ctx context.Context, session *survey.Session) error {
			c, err := session.ReadCluster(ctx)
			if err != nil {
				return err
			}
			found := session.History(ctx)
			if err := t.wholeCluster(c, found.Namespace); err != nil {
				return err
			}
			r, err := report.Make(c, found, o)
			if err != nil {
				return err
			}
			return output.Write(cmd.OutOrStdout(), t.format, r, func(page *output.Page, r report.Report) { drawInvoice(page, r, since != "") })
		})
	})
	return cmd
}

func parseSince(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return time.Now().AddDate(0, 0, -int(days)), nil
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return time.Now().Add(-ago), nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if at, err := time.Parse(layout, text); err == nil {
			return at, nil
		}
	}
	return time.Time{}, errors.New("--since: write a duration such as 90m or 7d, a date such as 2026-03-01, or a time such as 2026-03-01T08:00:00Z")
}

func money(dollars float64) string { return fmt.Sprintf("$%.2f", dollars) }

func minute(t time.Time) string { return t.UTC().Format("2006-01-02 15:04") }

func drawInvoice(page *output.Page, r report.Report, allDecisions bool) {
	page.Titlef("Report for cluster %s, %s UTC", r.Cluster, minute(r.At))
	if r.Month != history.MonthKey(r.At) {
		page.Linef(output.Heading, "The nodes of %s cost %s in %s.", r.Cluster, money(r.SoFar), r.Month)
	} else {
		page.Linef(output.Heading, "The nodes of %s have cost %s so far in %s. The forecast is %s.", r.Cluster, money(r.SoFar), r.Month, money(r.Forecast))
		page.Linef(output.Plain, "They cost %s an hour now.", money(r.Hourly))
	}
	if r.LastMonth != nil {
		page.Linef(output.Plain, "The month before came to %s.", money(*r.LastMonth))
	}
	drawGaps(page, r)
	var rows []output.Row
	for _, p := range r.Pools {
		rows = append(rows, output.Row{Cells: []string{p.Name, p.Size, strconv.Itoa(p.Nodes), fmt.Sprintf("%.0f", p.NodeHours), money(p.SoFar), money(p.Forecast)}})
	}
	page.Blank()
	page.Table([]string{"POOL", "SIZE", "NODES", "NODE-HOURS", "SO-FAR", "FORECAST"}, rows)
	drawDays(page, r.Days)
	drawCauses(page, r)
	if r.Moves != (history.Moves{}) {
		page.Blank()
		page.Linef(output.Heading, "Moves have saved about %s: %d finished, and moved %s.", money(r.Moves.Saved), r.Moves.Count, output.Count(r.Moves.Pods, "pod"))
	}
	if r.Spare != (history.Spare{}) {
		page.Blank()
		page.Linef(output.Heading, "Spare room has cost about %s, and has spared at least %s the wait for a new node.",
			money(r.Spare.Cost), output.Count(r.Spare.Pods, "pod"))
	}
	drawDryRun(page, r.DryRun)
	drawDecisions(page, r, allDecisions)
	drawLeftOut(page, r.LeftOut)
}

func drawGaps(page *output.Page, r report.Report) {
	const most = 5
	if !r.Recorded {
		page.Linef(output.Warning, "No daemon has kept a record, so this is an estimate from the present nodes.")
		return
	}
	for _, gap := range r.Gaps[:min(len(r.Gaps), most)] {
		page.Linef(output.Warning, "The record has a gap from %s to %s UTC, which is estimated.", minute(gap.From), minute(gap.To))
	}
	if len(r.Gaps) > most {
		page.Linef(output.Warning, "It has %d more, which -o json lists.", len(r.Gaps)-most)
	}
}

func drawDays(page *output.Page, days []float64) {
	if len(days) == 0 {
		return
	}
	levels, dearest := []rune("·▁▂▃▄▅▆▇█"), slices.Max(days)
	chart := make([]rune, len(days))
	for i, dollars := range days {
		chart[i] = levels[int(math.Ceil(float64(len(levels)-1)*dollars/max(dearest, 0.01)))]
	}
	page.Blank()
	page.Linef(output.Plain, "Days 1 to %d: %s (the dearest cost %s at hourly prices)", len(days), string(chart), money(dearest))
}

func drawCauses(page *output.Page, r report.Report) {
	const most = 15
	causes, longest := slices.Clone(r.Causes), r.Unrequested
	if len(causes) > most {
		rest := report.Cause{Name: fmt.Sprintf("(%d more)", len(causes)-most)}
		for _, cause := range causes[most:] {
			rest.SoFar += cause.SoFar
		}
		causes = append(causes[:most], rest)
	}
	for _, cause := range causes {
		longest = max(longest, cause.SoFar)
	}
	var rows []output.Row
	for _, cause := range causes {
		rows = append(rows, output.Row{Cells: []string{cause.Name, money(cause.SoFar), percent(cause.SoFar, r.SoFar), bar(cause.SoFar, cause.SoFar, longest)}})
	}
	rows = append(rows, output.Row{Cells: []string{"(unrequested)", money(r.Unrequested), percent(r.Unrequested, r.SoFar), bar(0, r.Unrequested, longest)}})
	page.Blank()
	page.Linef(output.Heading, "Who caused it, by what pods request:")
	page.Table([]string{strings.ToUpper(r.By), "SO-FAR", "SHARE", "CHART"}, rows)
}

func drawDryRun(page *output.Page, run *report.DryRun) {
	if run == nil {
		return
	}
	page.Blank()
	page.Linef(output.Heading, "Going by the dry run, a month would cost %s in place of %s.", whole(run.WouldBeMonthly), whole(run.ActualMonthly))
	page.Linef(output.Plain, "In its %.1f hours from %s to %s UTC, the nodes cost %s, and would have cost %s.", run.Hours, minute(run.From), minute(run.To), money(run.Actual), money(run.WouldBe))
	page.Linef(output.Plain, "The peak would have cost %s an hour, at %s UTC.", money(run.PeakHourly), minute(run.PeakAt))
	if run.Advised {
		page.Linef(output.Faint, "No pool was tagged, so it assumed all the steps of doks-autoscaler savings.")
	}
}

func drawDecisions(page *output.Page, r report.Report, all bool) {
	const latest = 15
	shown := r.Decisions
	if !all {
		shown = shown[max(len(shown)-latest, 0):]
	}
	if !r.Recorded && len(shown) == 0 {
		return
	}
	page.Blank()
	page.Linef(output.Heading, "%s since %s UTC.", output.Count(len(r.Decisions), "decision"), minute(r.Since))
	for _, d := range shown {
		// What a write does names its node.
		nodes := ""
		if len(d.Nodes) > 0 && !strings.Contains(d.What, d.Nodes[0]) {
			nodes = " (" + strings.Join(d.Nodes, ", ") + ")"
		}
		page.Itemf(output.Plain, "%s %s %s%s: %s", minute(d.At), d.Kind, d.Outcome, nodes, d)
	}
	if len(shown) < len(r.Decisions) {
		page.Linef(output.Faint, "Those are the latest. --since lists all.")
	}
}
