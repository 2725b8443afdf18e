//go:build e2e

package bench

import (
	"fmt"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// row is one line of the bill's table: a workload, or the total of several.
type row struct {
	paid        outcome
	best, bound bills
}

// billTargets holds the targets of a total. The first two are bills over the best packing.
type billTargets struct{ peak, shrunk, podMoves target }

func targetsOf(strategy string, constrained bool) billTargets {
	switch {
	case strategy == "cheapest" && constrained:
		return billTargets{peak: 1.20}
	case strategy == "cheapest":
		return billTargets{peak: 1.18, shrunk: 1.25}
	case strategy == consolidating && constrained:
		return billTargets{peak: 1.12, shrunk: 1.12, podMoves: 0.4}
	case strategy == consolidating:
		return billTargets{peak: 1.08, shrunk: 1.08, podMoves: 0.4}
	}
	return billTargets{}
}

func billTable(t *testing.T, results map[trial][]outcome) string {
	var report strings.Builder
	table := tabwriter.NewWriter(&report, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "STRATEGY\tWORKLOAD\tBEST\tITS BOUND\tPEAK\tSHRUNK\tPOD MOVES A POD\tMOVES\tUNFINISHED")
	yardsticks := map[string]row{}
	for strategy := range strings.SplitSeq(*strategies, ",") {
		for _, kind := range []struct {
			name        string
			constrained bool
		}{{"all constrained", true}, {"all plain", false}} {
			var total row
			for _, w := range chosenWorkloads() {
				runs := results[trial{w.Name, strategy}]
				if len(runs) == 0 || w.Constrained != kind.constrained {
					continue
				}
				if _, known := yardsticks[w.Name]; !known {
					yardsticks[w.Name] = yardstick(t, w)
				}
				r := yardsticks[w.Name]
				for _, run := range runs {
					r.paid.add(run, 1/float64(len(runs)))
				}
				_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", strategy, w.Name, r.cells(billTargets{}))
				total.add(r)
			}
			if total.paid.pods > 0 {
				_, _ = fmt.Fprintf(
					table,
					"%s\t%s\t%s\n",
					strategy,
					kind.name,
					total.cells(targetsOf(strategy, kind.constrained)),
				)
			}
		}
	}
	_ = table.Flush() // a strings.Builder does not fail
	return report.String()
}

// yardstick returns a row with nothing paid yet.
func yardstick(t *testing.T, w workloads.Workload) row {
	peak := bestPacking(t, w.All())
	shrunk := bestPacking(t, w.All().Shrunk())
	return row{best: bills{peak.Price, shrunk.Price}, bound: bills{peak.Bound, shrunk.Bound}}
}

func (r *row) cells(targets billTargets) string {
	return fmt.Sprintf(
		"$%.2f, $%.2f\t$%.2f, $%.2f\t%s\t%s\t%s\t%d\t%d",
		r.best.peak,
		r.best.shrunk,
		r.bound.peak,
		r.bound.shrunk,
		targets.peak.beside("%.3f", r.paid.peak/r.best.peak),
		targets.shrunk.beside("%.3f", r.paid.shrunk/r.best.shrunk),
		targets.podMoves.beside("%.2f", float64(r.paid.evictions)/float64(r.paid.pods)),
		r.paid.moves,
		r.paid.unfinished,
	)
}

func (r *row) add(other row) {
	r.paid.add(other.paid, 1)
	r.best.add(other.best, 1)
	r.bound.add(other.bound, 1)
}

func (b *bills) add(other bills, weight float64) {
	b.peak += weight * other.peak
	b.shrunk += weight * other.shrunk
}

func (o *outcome) add(other outcome, weight float64) {
	o.bills.add(other.bills, weight)
	o.pods += other.pods
	o.evictions += other.evictions
	o.moves += other.moves
	o.unfinished += other.unfinished
}
