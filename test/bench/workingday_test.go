//go:build e2e

package bench

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/test/bench/packing"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

var (
	firstDay = flag.Uint64(
		"first-day",
		200,
		"the seed of the first of the four days of TestWorkingDays, as in test/sim",
	)
	spare = flag.String("spare", "", "the value of the tag spare in TestWorkingDays")
)

// workingDay is what one run came to.
type workingDay struct {
	workloads.Day
	// paid holds the mean bill of each stage, in USD an hour.
	paid      []float64
	evictions int
	// waited is in pod-minutes of the day.
	waited float64
}

// TestWorkingDays plays four days of test/sim's TestWorkingDays on a real control plane, one for each workload. A run
// takes 21 minutes and mostly waits, so pass -parallel 4.
func TestWorkingDays(t *testing.T) {
	harness.AutoscalerBinary(t)
	days := make([]workingDay, 4)
	played := t.Run("days", func(t *testing.T) {
		for i := range days {
			days[i].Day = workloads.DrawDay(*firstDay+uint64(i), workloads.WorkingDay())
			t.Run(days[i].Name, func(t *testing.T) {
				t.Parallel()
				days[i].play(t)
			})
		}
	})
	if played {
		t.Log(workingDayTable(t, days))
	}
}

func (d *workingDay) play(t *testing.T) {
	suggested, err := time.ParseDuration(advice.ConsolidateAfter)
	require.NoError(t, err)
	settings := []string{fmt.Sprint("consolidate-after:", suggested/speed)}
	if *spare != "" {
		settings = append(settings, "spare:"+*spare)
	}
	r := startDay(t, settings...)
	r.start = time.Now()
	r.cluster.Apply(d.Stages[0].Objects)
	r.cluster.AddHPAs(d.HPAs())
	d.paid = make([]float64, len(d.Stages))
	for i, stage := range d.Stages {
		for into := time.Duration(0); into < workloads.RescaleEvery; into += sampleEvery {
			r.reach(t, time.Duration(i)*workloads.RescaleEvery+into)
			if into == 0 {
				r.cluster.ScaleTo(stage.Objects)
			}
			if into == workloads.RescaleEvery/2 && stage.RollOut != nil {
				r.cluster.RollOut(stage.RollOut)
			}
			d.paid[i] += r.cloud.Bill() / float64(workloads.RescaleEvery/sampleEvery)
		}
	}
	d.evictions, _ = r.pods.evictions()
	_, waits := r.pods.waits(r.start.Add(workloads.WarmUp / speed))
	for _, wait := range waits {
		d.waited += (wait * speed).Minutes()
	}
	r.finish(t, d.Stages[len(d.Stages)-1].Objects)
}

// workingDayTable seeks the best packings only after the runs, so that those take no CPU from them.
func workingDayTable(t *testing.T, days []workingDay) string {
	var report strings.Builder
	table := tabwriter.NewWriter(&report, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, "\nSEED\tWORKLOAD\tBILL OVER BEST\tEVICTIONS A POD\tPOD-MINUTES WAITED")
	var bills, evictions, waited float64
	for _, d := range days {
		var best []float64
		for _, stage := range d.Stages {
			packed, err := packing.Quick(workloads.Join(workloads.SystemDaemonSet(), stage.Objects), nineSizes())
			require.NoError(t, err)
			best = append(best, packed.Price)
		}
		bill := workloads.AfterWarmUp(d.paid) / workloads.AfterWarmUp(best)
		perPod := float64(d.evictions) / float64(d.PeakPods())
		_, _ = fmt.Fprintf(table, "%d\t%s\t%.3f\t%.2f\t%.0f\n", d.Seed, d.Name, bill, perPod, d.waited)
		bills += bill
		evictions += perPod
		waited += d.waited
	}
	count := float64(len(days))
	_, _ = fmt.Fprintf(table, "\tmean\t%.3f\t%.2f\t%.0f\n", bills/count, evictions/count, waited/count)
	_ = table.Flush() // a strings.Builder does not fail
	return report.String()
}
