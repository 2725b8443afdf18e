package sim_test

import (
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/test/bench/packing"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

var (
	workingDays = flag.Int(
		"days",
		0,
		"how many days TestWorkingDays plays for each set of tags, each with a seed of its own",
	)
	firstDay = flag.Uint64("first-day", 200, "the seed of the first of those days; the policy was tuned on lower ones")
	dayTags  = flag.String("pool-tags", "", "tags to play in place of those that have targets, with commas between "+
		"them")
	curveFile = flag.String(
		"curve",
		"",
		"a CSV file with a load for each minute, whose first week takes the place of the working day",
	)
)

// daysForTargets is how many days it takes for the means to be held against the targets.
const daysForTargets = 20

// dayTargets returns the most that the mean of each figure may be, by the pool's tags.
func dayTargets() map[string]dayFigures {
	const suggested = "consolidate-after:" + advice.ConsolidateAfter
	return map[string]dayFigures{
		suggested:                 {bill: 1.24, evictions: 0.55, waited: 170},
		suggested + ",spare:auto": {bill: 1.33, evictions: 0.55, waited: 65},
	}
}

// dayFigures is what one working day came to.
type dayFigures struct {
	// bill is over that of the best packing. bound is the least that it could be, if no pod were to wait and evictions
	// were free.
	bill, bound float64
	// evictions is for each pod at the peak, and waited in pod-minutes.
	evictions, waited float64
}

// TestWorkingDays measures the bill, the evictions and the waits together, under HorizontalPodAutoscalers and deploys.
// The seeds take the four workloads of the benchmark in turn.
func TestWorkingDays(t *testing.T) {
	if *workingDays == 0 {
		t.Skip("it takes minutes, and far longer with the race detector; pass -days 20")
	}
	curve := chosenCurve(t)
	days := make([]workingDay, *workingDays)
	for i := range days {
		days[i] = drawWorkingDay(t, *firstDay+uint64(i), curve)
	}
	if *dayTags != "" {
		playWorkingDays(t, *dayTags, days)
		return
	}
	for tags, target := range dayTargets() {
		t.Run(tags, func(t *testing.T) {
			mean := playWorkingDays(t, tags, days)
			if *workingDays >= daysForTargets && *curveFile == "" {
				assert.LessOrEqual(t, mean.bill, target.bill, "the bill over the best packing")
				assert.LessOrEqual(t, mean.evictions, target.evictions, "the evictions for each pod at the peak")
				assert.LessOrEqual(t, mean.waited, target.waited, "the pod-minutes waited")
			}
		})
	}
}

func playWorkingDays(t *testing.T, tags string, all []workingDay) (mean dayFigures) {
	days := make([]dayFigures, len(all))
	t.Run("days", func(t *testing.T) {
		for i, day := range all {
			t.Run(fmt.Sprint("seed ", day.Seed), func(t *testing.T) {
				t.Parallel()
				days[i] = day.play(t, tags)
			})
		}
	})
	bill := spreadOf(days, func(d dayFigures) float64 { return d.bill })
	bound := spreadOf(days, func(d dayFigures) float64 { return d.bound })
	evictions := spreadOf(days, func(d dayFigures) float64 { return d.evictions })
	waited := spreadOf(days, func(d dayFigures) float64 { return d.waited })
	t.Logf(
		"%d days with %s: bill %v, evictions %v, pod-minutes waited %v; bound on the bill %v",
		len(days),
		tags,
		bill,
		evictions,
		waited,
		bound,
	)
	return dayFigures{bill.mean, bound.mean, evictions.mean, waited.mean}
}

func chosenCurve(t *testing.T) workloads.Curve {
	if *curveFile == "" {
		return workloads.WorkingDay()
	}
	file, err := os.Open(*curveFile)
	require.NoError(t, err)
	defer file.Close()
	curve, err := workloads.ReadCurve(file)
	require.NoError(t, err, *curveFile)
	return curve
}

// workingDay is what is wanted of a cluster over a day.
type workingDay struct {
	workloads.Day
	// best returns the price of the best packing of each stage, which takes seconds the first time.
	best func() []float64
}

func drawWorkingDay(t *testing.T, seed uint64, curve workloads.Curve) workingDay {
	day := workingDay{Day: workloads.DrawDay(seed, curve)}
	day.best = sync.OnceValue(func() (prices []float64) {
		for _, stage := range day.Stages {
			prices = append(prices, bestPrice(t, packing.Quick, stage.Objects))
		}
		return prices
	})
	return day
}

func (day workingDay) play(t *testing.T, tags string) (d dayFigures) {
	stages := day.Stages
	paid := make([]float64, len(stages))
	evicted := 0
	o := dayOptions(day.Seed)
	o.PodStartsIn = 10 * time.Second
	sim.Run(t, o, func(_ *testing.T, w *sim.World) {
		prepareDay(w, strings.Split(tags, ",")...)
		began := time.Now()
		w.Apply(stages[0].Objects)
		for _, hpa := range day.HPAs() {
			w.AddHPA(hpa.Name, int(hpa.Spec.MaxReplicas))
		}
		w.Cron("cron", 2*time.Minute, time.Minute)
		for i, stage := range stages {
			paid[i] = playStage(w, stage)
		}
		evicted = len(w.Evictions())
		for _, wait := range waitsBetween(w, began.Add(workloads.WarmUp), time.Now()) {
			d.waited += wait.Minutes()
		}
		// A bill that leaves pods without a node for good is not valid.
		w.Await("the pods to run", w.AllRun)
	})

	best := day.best()
	var least []float64
	// The nodes of the next stage must be ordered a boot before it.
	for i, price := range best {
		next := best[min(i+1, len(best)-1)]
		least = append(least, price+max(next-price, 0)*bootsIn.Minutes()/workloads.RescaleEvery.Minutes())
	}
	d.bill = workloads.AfterWarmUp(paid) / workloads.AfterWarmUp(best)
	d.bound = workloads.AfterWarmUp(least) / workloads.AfterWarmUp(best)
	d.evictions = float64(evicted) / float64(day.PeakPods())
	t.Logf("%s: bill %.3f, evictions %.2f, pod-minutes waited %.0f", day.Name, d.bill, d.evictions, d.waited)
	return d
}

// playStage returns the mean of the bill meanwhile.
func playStage(w *sim.World, stage workloads.Stage) (bill float64) {
	for _, deployment := range stage.Deployments {
		w.Scale(deployment.Name, int(*deployment.Spec.Replicas))
	}
	const samples = int(workloads.RescaleEvery / sampleEvery)
	for sample := range samples {
		if sample == samples/2 && stage.RollOut != nil {
			w.RollOut(stage.RollOut.Name, nil)
		}
		bill += w.Bill() / float64(samples)
		w.Run(sampleEvery)
	}
	return bill
}

// spread describes one figure over some days.
type spread struct{ mean, deviation, least, most float64 }

func spreadOf(days []dayFigures, figure func(dayFigures) float64) (s spread) {
	var all []float64
	for _, d := range days {
		all = append(all, figure(d))
	}
	s.mean = total(all) / float64(len(all))
	s.least = slices.Min(all)
	s.most = slices.Max(all)
	for _, value := range all {
		s.deviation += (value - s.mean) * (value - s.mean)
	}
	s.deviation = math.Sqrt(s.deviation / float64(max(len(all)-1, 1)))
	return s
}

func (s spread) String() string {
	return fmt.Sprintf("%.3f ± %.2f (%.2f to %.2f)", s.mean, s.deviation, s.least, s.most)
}
