//go:build e2e

package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"
)

// The targets of a total over the day.
const dayBillTarget, dayPodMovesTarget target = 1.22, 0.48

// In the time of the day, a pod that waits longer than longWait did not simply find room, and each figure of a time
// line covers timeLineStep.
const (
	longWait     = 30 * time.Second
	timeLineStep = 10 * time.Minute
)

// dayRow is one line of the day's table: a workload, or the total of several.
type dayRow struct {
	day
	// paid and best are means over the day, in USD an hour.
	paid, best float64
}

// dayReport returns the table, and then the time line of each workload.
func dayReport(t *testing.T, days map[string]day) string {
	var report, timeLines strings.Builder
	fmt.Fprintf(
		&report,
		"The day. Waits for a node are in its minutes: the mean, the longest, and how many were over %v\n",
		longWait,
	)
	table := tabwriter.NewWriter(&report, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(
		table,
		"WORKLOAD\tPODS\tBEST\tBILL OVER BEST\tPOD MOVES A POD\tWAITS AT ARRIVAL\tLATER "+
			"WAITS\tMOVES\tUNFINISHED\tUNDER WAY\tJOBS EVICTED",
	)
	var all, constrained, plain dayRow
	for _, w := range dayWorkloads() {
		d, ran := days[w.Name]
		if !ran {
			continue
		}
		prices := d.bestPrices(t)
		r := dayRow{day: d}
		r.paid, r.best = means(d.samples, prices)
		_, _ = fmt.Fprintf(table, "%s\t%s\n", w.Name, r.cells(0, 0))
		fmt.Fprintf(&timeLines, "%-8s %s\n", w.Name, timeLine(d.samples, prices))
		all.add(r)
		if w.Constrained {
			constrained.add(r)
		} else {
			plain.add(r)
		}
	}
	for _, total := range []struct {
		name string
		dayRow
	}{{"all constrained", constrained}, {"all plain", plain}, {"all", all}} {
		if total.pods > 0 {
			_, _ = fmt.Fprintf(table, "%s\t%s\n", total.name, total.cells(dayBillTarget, dayPodMovesTarget))
		}
	}
	_ = table.Flush() // a strings.Builder does not fail
	fmt.Fprintf(
		&report,
		"\nThe bill over the best packing in each %v. The apps shrink at the bar\n%s",
		timeLineStep,
		&timeLines,
	)
	return report.String()
}

// bestPrices returns the price of the best packing of each stage.
func (d *day) bestPrices(t *testing.T) (prices []float64) {
	for _, objects := range d.stages {
		prices = append(prices, bestPacking(t, objects).Price)
	}
	return prices
}

// means returns the mean bill and the mean price of the best packing. The samples are evenly spaced, so the ratio of
// the two is that of the integrals.
func means(samples []sample, prices []float64) (paid, best float64) {
	for _, s := range samples {
		paid += s.bill
		best += prices[s.stage]
	}
	return paid / float64(len(samples)), best / float64(len(samples))
}

func timeLine(samples []sample, prices []float64) string {
	var figures []string
	for step := range slices.Chunk(samples, int(timeLineStep/sampleEvery)) {
		paid, best := means(step, prices)
		figures = append(figures, fmt.Sprintf("%.2f", paid/best))
	}
	return strings.Join(slices.Insert(figures, int(shrinkAt/timeLineStep), "|"), " ")
}

func (r *dayRow) cells(bill, podMoves target) string {
	return fmt.Sprintf("%d\t$%.2f\t%s\t%s\t%s\t%s\t%d\t%d\t%d\t%d", r.pods, r.best,
		bill.beside("%.3f", r.paid/r.best), podMoves.beside("%.2f", float64(r.evictions)/float64(r.pods)),
		describeWaits(r.arrivalWaits), describeWaits(r.laterWaits), r.moves, r.unfinished, r.underWay, r.evictedJobs)
}

// describeWaits takes waits in the time of the clock, and gives them in minutes of the day.
func describeWaits(waits []time.Duration) string {
	var sum, longest time.Duration
	long := 0
	for _, wait := range waits {
		wait *= speed
		sum += wait
		longest = max(longest, wait)
		if wait > longWait {
			long++
		}
	}
	return fmt.Sprintf(
		"%.2f, %.1f, %d of %d",
		sum.Minutes()/float64(max(1, len(waits))),
		longest.Minutes(),
		long,
		len(waits),
	)
}

func (r *dayRow) add(other dayRow) {
	r.paid += other.paid
	r.best += other.best
	r.pods += other.pods
	r.evictions += other.evictions
	r.evictedJobs += other.evictedJobs
	r.moves += other.moves
	r.unfinished += other.unfinished
	r.underWay += other.underWay
	r.arrivalWaits = append(r.arrivalWaits, other.arrivalWaits...)
	r.laterWaits = append(r.laterWaits, other.laterWaits...)
}
