package operator

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/sizing"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// mostOnTerminal is how many workloads, or rows, an item has there. A document has all.
const mostOnTerminal = 20

func percent(part, all float64) string { return fmt.Sprintf("%.0f%%", 100*part/max(all, 0.01)) }

// bar draws a figure, a part of which is solid.
func bar(solid, all, longest float64) *output.Bar {
	return &output.Bar{Solid: solid / max(longest, 0.01), All: all / max(longest, 0.01)}
}

func drawSavings(page *output.Page, r savings.Report) {
	items := itemsOf(r)
	page.Titlef("Savings for cluster %s, %s", r.Cluster, r.At.Format(time.DateOnly))
	drawBills(page, r, items)
	page.Blank()
	var rows []output.Row
	for _, p := range r.Pools {
		rows = append(rows, output.Row{
			Cells: []string{
				p.Name,
				p.Size,
				string(p.CPU),
				strconv.Itoa(p.Nodes),
				output.Dollars(p.Monthly),
				percent(p.Requested, p.Monthly),
			},
			Bar: bar(p.Requested, p.Monthly, r.Pools[0].Monthly),
		})
	}
	page.Table([]string{"POOL", "SIZE", "CPU", "NODES", "MONTHLY", "REQUESTED", "CHART"}, rows)
	if page.HasPictures() {
		drawBeforeAndAfter(page, r)
	}
	for i, item := range items {
		page.Section(item.heading(i+1), func() { drawItem(page, item) })
	}
	for _, pool := range r.Terraform {
		page.Section(
			"Terraform owns this cluster, and its next apply would undo the commands for pool "+pool.Pool,
			func() {
				page.Paragraphf(
					output.Plain,
					"These lines make the safe steps there. Add the tags of any further step in the same way.",
				)
				page.Code(pool.Lines)
			},
		)
	}
	page.Section("Good to know", func() { page.Notes(output.Plain, notesOf(r, items)) })
	drawLeftOut(page, r.LeftOut)
}

func drawBills(page *output.Page, r savings.Report, items []savingsItem) {
	after := func(label string, steps int, saved float64) output.Figure {
		if steps == 1 {
			label += " (1)"
		} else if steps > 1 {
			label += fmt.Sprintf(" (1 to %d)", steps)
		}
		f := output.Figure{Label: label, Value: output.Dollars(r.Monthly - saved)}
		f.Note = fmt.Sprintf("a month, which %s (%s)", saves(saved), percent(math.Abs(saved), r.Monthly))
		f.Sentence = fmt.Sprintf("%s: %s %s.", f.Label, f.Value, f.Note)
		return f
	}
	requested := percent(r.Requested, r.Monthly)
	today := output.Figure{
		Label: "The nodes today",
		Value: output.Dollars(r.Monthly),
		Note:  "a month, of which pods request " + requested,
	}
	today.Sentence = fmt.Sprintf(
		"The nodes of %s cost %s a month. Pods request %s of that (%s).",
		r.Cluster,
		today.Value,
		output.Dollars(r.Requested),
		requested,
	)
	page.Figures([]output.Figure{
		today,
		after("After the safe steps", len(items)-len(r.Pins), r.Saves),
		after("After all steps", len(items), r.Saves+r.Pinned),
	})
}

func drawBeforeAndAfter(page *output.Page, r savings.Report) {
	fullPrice := 0.0
	for _, n := range slices.Concat(r.Before, r.After) {
		fullPrice = max(fullPrice, n.Monthly)
	}
	draw := func(when string, nodes []savings.Node) {
		var groups []output.BoxGroup
		for _, n := range nodes {
			if len(groups) == 0 || groups[len(groups)-1].Label != n.Pool {
				groups = append(groups, output.BoxGroup{Label: n.Pool})
			}
			title := fmt.Sprintf(
				"%s, %s a month: %s of its CPU and %s of its memory",
				n.Size,
				output.Dollars(n.Monthly),
				percent(n.CPU, 1),
				percent(n.Memory, 1),
			)
			last := &groups[len(groups)-1]
			last.Boxes = append(last.Boxes, output.Box{Title: title, Monthly: n.Monthly, CPU: n.CPU, Memory: n.Memory})
		}
		page.Boxes(when+": "+output.Count(len(nodes), "node"), groups, fullPrice)
	}
	page.Section("The nodes before and after", func() {
		page.Paragraphf(
			output.Faint,
			"Each box is a node, and as wide as its price. Its blue left half is the CPU that pods request, and its "+
				"orange right half the memory.",
		)
		draw("Today", r.Before)
		draw("After all steps", r.After)
	})
}

func drawItem(page *output.Page, item savingsItem) {
	most := mostOnTerminal
	if page.IsDocument() {
		most = math.MaxInt
	}
	if len(item.workloads) > 0 && len(item.requests) == 0 {
		page.Paragraphf(output.Faint, "%s", savings.Listed(item.workloads, most))
	}
	page.Paragraphf(output.Plain, "%s", item.change)
	if item.risk != "" {
		page.Paragraphf(output.Warning, "Risk: %s", item.risk)
	}
	drawRequests(page, item.requests, most)
	page.Commands(item.commands)
	drawEdits(page, item.edits)
}

func drawRequests(page *output.Page, all []sizing.Advice, most int) {
	if len(all) == 0 {
		return
	}
	change := func(requested, advised int64, unit string) string {
		if advised == 0 {
			return ""
		}
		return fmt.Sprintf("%d → %d%s", requested, advised, unit)
	}
	last := "FINDING"
	if all[0].Finding == sizing.TooHigh {
		last = "FREES"
	}
	var rows []output.Row
	for _, a := range all[:min(len(all), most)] {
		name := a.Namespace + "/" + a.Name
		if a.Container != a.Name &&
			slices.ContainsFunc(all, func(other sizing.Advice) bool {
				return other.Workload == a.Workload && other.Key != a.Key
			}) {
			name += " (" + a.Container + ")"
		}
		finding := map[sizing.Finding]string{sizing.OOMKilled: "OOM-killed", sizing.TooLow: "too low",
			sizing.Missing: "missing"}[a.Finding]
		if a.Nodes > 0 {
			finding = fmt.Sprintf("%.1f nodes", max(a.Nodes, 0.1))
		}
		rows = append(rows, output.Row{Cells: []string{
			name, change(a.RequestedMilliCPU, a.MilliCPU, "m"), change(a.RequestedMiB, a.MemoryMiB, "Mi"),
			fmt.Sprintf("%dm, %dMi", a.UsedMilliCPU, a.PeakMiB), fmt.Sprintf("%.0f", a.Days), finding,
		}})
	}
	page.Table([]string{"WORKLOAD", "CPU", "MEMORY", "USES", "DAYS", last}, rows)
	if len(all) > most {
		page.Paragraphf(output.Faint, "And %d more, which -o json lists.", len(all)-most)
	}
}

// drawEdits shows a terminal only the first, as they are all alike.
func drawEdits(page *output.Page, edits []advice.Edit) {
	var documents []string
	for _, edit := range edits {
		documents = append(documents, edit.YAML)
	}
	lines := func(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }
	switch {
	case len(edits) == 0:
	case page.IsDocument():
		page.FoldedCode(
			output.Count(len(edits), "edit")+" as YAML, for a chart or for Git",
			lines(strings.Join(documents, "---\n")),
		)
	case len(edits) == 1:
		page.Paragraphf(output.Faint, "The edit, for its chart or for Git:")
		page.Code(lines(documents[0]))
	default:
		page.Paragraphf(
			output.Faint,
			"The first of %d edits for their charts or for Git, all of which savings --edits prints:",
			len(edits),
		)
		page.Code(lines(documents[0]))
	}
}

func notesOf(r savings.Report, items []savingsItem) []string {
	first := "Each step adds to those before it, and takes effect once doks-autoscaler is installed."
	if len(items) == 0 {
		first = "No change that was tried would save anything."
	}
	u := r.Usage
	usage := cmp.Or(u.Problem, "pass --prometheus URL, or run metrics-server beside the daemon")
	switch {
	case u.Source == "":
		usage = "Requests were not compared with real usage: " + usage + "."
	case u.TooFewDays > 0:
		usage = fmt.Sprintf(
			"Real usage comes from %s. Advice to raise a request needs %d days of data, and advice to lower one "+
				"needs %d. There is less than that for %s.",
			u.Source,
			sizing.DaysToRaise,
			sizing.DaysToLower,
			output.Count(u.TooFewDays, "workload"),
		)
	default:
		usage = "Real usage comes from " + u.Source + "."
	}
	return slices.Concat([]string{first, usage}, r.Notes)
}

func drawLeftOut(page *output.Page, texts []string) {
	page.Section("Left out", func() { page.Notes(output.Faint, texts) })
}
