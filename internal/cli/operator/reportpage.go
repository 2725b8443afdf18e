package operator

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/report"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

func money(dollars float64) string { return fmt.Sprintf("$%.2f", dollars) }

func minute(t time.Time) string { return t.UTC().Format("2006-01-02 15:04") }

func drawInvoice(page *output.Page, r report.Report, allDecisions bool) {
	page.Titlef("Report for cluster %s, %s UTC", r.Cluster, minute(r.At))
	page.Figures(figuresOf(r))
	drawGaps(page, r)
	var rows []output.Row
	for _, p := range r.Pools {
		rows = append(
			rows,
			output.Row{
				Cells: []string{
					p.Name,
					p.Size,
					strconv.Itoa(p.Nodes),
					fmt.Sprintf("%.0f", p.NodeHours),
					money(p.SoFar),
					money(p.Forecast),
				},
			},
		)
	}
	page.Blank()
	page.Table([]string{"POOL", "SIZE", "NODES", "NODE-HOURS", "SO-FAR", "FORECAST"}, rows)
	if len(r.Days) > 0 {
		page.Section("The bill by day, at hourly prices", func() { page.Days(r.Days, money) })
	}
	if page.IsDocument() && r.Teams != nil {
		drawCauses(page, r, report.TeamLabel, r.Teams)
	}
	drawCauses(page, r, r.By, r.Causes)
	drawCauses(page, r, "workload", r.Workloads)
	drawWaits(page, r)
	drawDryRun(page, r.DryRun)
	drawDecisions(page, r, allDecisions)
	drawLeftOut(page, r.LeftOut)
}

func figuresOf(r report.Report) []output.Figure {
	figures := []output.Figure{{
		Label: "The nodes in " + r.Month, Value: money(r.SoFar), Note: "in all",
		Sentence: fmt.Sprintf("The nodes of %s cost %s in %s.", r.Cluster, money(r.SoFar), r.Month),
	}}
	if r.Month == history.MonthKey(r.At) {
		figures[0].Note = "so far"
		figures[0].Sentence = fmt.Sprintf(
			"The nodes of %s have cost %s so far in %s.",
			r.Cluster,
			money(r.SoFar),
			r.Month,
		)
		figures = append(figures, output.Figure{
			Label: "The forecast", Value: money(r.Forecast), Note: "and " + money(r.Hourly) + " an hour now",
			Sentence: fmt.Sprintf("The forecast is %s. They cost %s an hour now.", money(r.Forecast), money(r.Hourly)),
		})
	}
	if r.LastMonth != nil {
		figures = append(figures, output.Figure{
			Label: "The month before", Value: money(*r.LastMonth), Note: "in all",
			Sentence: "The month before came to " + money(*r.LastMonth) + ".",
		})
	}
	return figures
}

func drawGaps(page *output.Page, r report.Report) {
	const most = 5
	if !r.Recorded {
		page.Linef(output.Warning, "No daemon has kept a record, so this is an estimate from the present nodes.")
		return
	}
	for _, gap := range r.Gaps[:min(len(r.Gaps), most)] {
		page.Linef(
			output.Warning,
			"The record has a gap from %s to %s UTC, which is estimated.",
			minute(gap.From),
			minute(gap.To),
		)
	}
	if len(r.Gaps) > most {
		page.Linef(output.Warning, "The record has %d more gaps, which -o json lists.", len(r.Gaps)-most)
	}
}

// mostRows is how many a table of the report has, before the rest is summed up.
const mostRows = 15

func drawCauses(page *output.Page, r report.Report, by string, causes []report.Cause) {
	if len(causes) > mostRows {
		rest := report.Cause{Name: history.Others}
		for _, cause := range causes[mostRows:] {
			rest.SoFar += cause.SoFar
		}
		causes = append(slices.Clone(causes[:mostRows]), rest)
	}
	longest := r.Unrequested
	for _, cause := range causes {
		longest = max(longest, cause.SoFar)
	}
	var rows []output.Row
	for _, cause := range causes {
		rows = append(rows, output.Row{
			Cells: []string{cause.Name, money(cause.SoFar), percent(cause.SoFar, r.SoFar)},
			Bar:   bar(cause.SoFar, cause.SoFar, longest),
		})
	}
	rows = append(rows, output.Row{
		Cells: []string{"(unrequested)", money(r.Unrequested), percent(r.Unrequested, r.SoFar)},
		Bar:   bar(0, r.Unrequested, longest),
	})
	page.Section("The cost by "+by+", split by what pods request", func() {
		page.Table([]string{strings.ToUpper(by), "SO-FAR", "SHARE", "CHART"}, rows)
	})
}

func drawWaits(page *output.Page, r report.Report) {
	if !r.Recorded {
		return
	}
	minutes := func(m float64) string { return fmt.Sprintf("%.0f min", m) }
	page.Section("Pods that waited for a node", func() {
		w := r.Waits
		if len(w.Workloads) == 0 {
			page.Paragraphf(output.Plain, "None has been seen to wait.")
			return
		}
		page.Paragraphf(output.Plain, "%s waited, for %s together.", output.Count(w.Pods, "pod"), minutes(w.Minutes))
		page.Days(w.Days, minutes)
		var rows []output.Row
		for _, wait := range w.Workloads[:min(len(w.Workloads), mostRows)] {
			rows = append(rows, output.Row{
				Cells: []string{wait.Name, minutes(wait.Minutes)},
				Bar:   bar(wait.Minutes, wait.Minutes, w.Workloads[0].Minutes),
			})
		}
		page.Table([]string{"WORKLOAD", "WAITED", "CHART"}, rows)
	})
}

func drawDryRun(page *output.Page, run *report.DryRun) {
	if run == nil {
		return
	}
	heading := fmt.Sprintf(
		"According to the dry run, a month would cost %s instead of %s",
		output.Dollars(run.WouldBeMonthly),
		output.Dollars(run.ActualMonthly),
	)
	page.Section(heading, func() {
		page.Paragraphf(output.Plain, "In its %.1f hours from %s to %s UTC, the nodes cost %s, and would have cost %s.",
			run.Hours, minute(run.From), minute(run.To), money(run.Actual), money(run.WouldBe))
		page.Paragraphf(
			output.Plain,
			"The peak would have cost %s an hour, at %s UTC.",
			money(run.PeakHourly),
			minute(run.PeakAt),
		)
		if run.Advised {
			page.Paragraphf(
				output.Faint,
				"No pool was tagged, so it assumed the safe steps of doks-autoscaler savings.",
			)
		}
	})
}

func drawDecisions(page *output.Page, r report.Report, all bool) {
	shown := r.Decisions
	if !all {
		shown = shown[max(len(shown)-mostRows, 0):]
	}
	if !r.Recorded && len(shown) == 0 {
		return
	}
	page.Section(
		fmt.Sprintf(
			"What the daemon did: %s since %s UTC",
			output.Count(len(r.Decisions), "decision"),
			minute(r.Since),
		),
		func() {
			if r.Moves != (history.Moves{}) {
				page.Paragraphf(
					output.Good,
					"Moves have saved about %s: %d finished, and moved %s.",
					money(r.Moves.Saved),
					r.Moves.Count,
					output.Count(r.Moves.Pods, "pod"),
				)
			}
			if r.Spare != (history.Spare{}) {
				page.Paragraphf(
					output.Plain,
					"Spare capacity has cost about %s, and let at least %s start without waiting for a new node.",
					money(r.Spare.Cost),
					output.Count(r.Spare.Pods, "pod"),
				)
			}
			for _, d := range shown {
				// What a write does names its node.
				nodes := ""
				if len(d.Nodes) > 0 && !strings.Contains(d.What, d.Nodes[0]) {
					nodes = " (" + strings.Join(d.Nodes, ", ") + ")"
				}
				page.Itemf(output.Plain, "%s %s%s: %s", minute(d.At), headingOf(d), nodes, d)
			}
			if len(shown) < len(r.Decisions) {
				page.Paragraphf(output.Faint, "These are the latest decisions. Pass --since to list more.")
			}
		},
	)
}

// headingOf leaves out the outcome of a choice, which says how the expander came to it and not how it went.
func headingOf(d decision.Decision) string {
	heading := string(d.Kind)
	if d.Kind != decision.Choice {
		heading += " " + string(d.Outcome)
	}
	return strings.ReplaceAll(heading, "_", " ")
}
