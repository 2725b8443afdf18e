package sim_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/bench/packing"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

var (
	daySeed = flag.Uint64("seed", 977, "draws the workloads of TestDay, as in test/bench")
	dayRuns = flag.Int("runs", 0, "how often TestDay plays each workload, with other lots for the scheduler")
)

// The course of the day, as in test/bench. It begins when the apps have arrived and run.
const (
	dayLength   = 3 * time.Hour
	shrinkAt    = time.Hour
	driftEvery  = 10 * time.Minute
	sampleEvery = 5 * time.Second
	// benchSpeed is how many times as fast as the clock test/bench runs its day.
	benchSpeed = 10
)

// day is what one run came to.
type day struct {
	// stages holds the long-lived objects that were wanted, anew after each change, and samples how long each lasted.
	stages  []workloads.Objects
	samples []int
	// paid is the sum of the samples of the bill.
	paid                     float64
	evictions                int
	moves, finished          int
	arrivalWaits, laterWaits []time.Duration
}

// TestDay plays the day of test/bench's TestDay, so that the model can be held against a real control plane. It plays
// each day once more as a dry run. One workload's bill differs by some percent from run to run, so their sum is judged.
func TestDay(t *testing.T) {
	if *dayRuns == 0 {
		t.Skip("it takes minutes, and far longer with the race detector; run make sim, or pass -runs 1")
	}
	loads := dayLoads(*daySeed)
	paid := make([]float64, len(loads))
	simulated := make([]float64, len(loads))
	t.Cleanup(func() {
		assert.InEpsilon(t, total(paid), total(simulated), 0.05, "the dry run's bill")
	})
	for i, load := range loads {
		t.Run(load.Name, func(t *testing.T) {
			t.Parallel()
			var best, evictions float64
			runs := float64(*dayRuns)
			for run := range uint64(*dayRuns) {
				d := playDay(t, load, run)
				// The stages are the same in every run.
				if run == 0 {
					best = d.best(t)
				}
				bill := d.paid / best
				perPod := float64(d.evictions) / float64(d.stages[0].PodCount())
				t.Logf(
					"bill over best %.3f, evictions a pod %.2f, moves %d of %d finished; waits at arrival %s, later %s",
					bill,
					perPod,
					d.finished,
					d.moves,
					describeWaits(d.arrivalWaits),
					describeWaits(d.laterWaits),
				)
				assert.Less(t, bill, 1.35, "the bill over the best packing")
				assert.Less(t, perPod, 1.0, "the evictions for each pod")
				paid[i] += d.paid
				evictions += perPod
				simulated[i] += playDryDay(t, load, run).paid
			}
			t.Logf("mean of %s: bill over best %.3f, evictions a pod %.2f, dry run over real run %.3f",
				load.Name, paid[i]/best/runs, evictions/runs, simulated[i]/paid[i])
		})
	}
}

func total(figures []float64) (sum float64) {
	for _, figure := range figures {
		sum += figure
	}
	return sum
}

func dayLoads(seed uint64) []workloads.Workload {
	return workloads.ForDays(slices.Concat(workloads.Realistic(seed), workloads.Plain(seed)))
}

func nineSizes() []string {
	return []string{
		"s-1vcpu-2gb",
		"s-2vcpu-2gb",
		small,
		medium,
		large,
		"c-4",
		expensive,
		"m-2vcpu-16gb",
		"m-4vcpu-32gb",
	}
}

func addFamily(w *sim.World, settings ...string) {
	for _, size := range nineSizes() {
		settings = append(settings, "size:"+size)
	}
	w.AddPool("apps", medium, 0, settings...)
}

func dayOptions(noise uint64) sim.Options {
	// The stand-ins for the kubelets in test/bench take this long, in the time of its day. Its nodes have no images.
	const reaction = 2 * time.Second
	return sim.Options{
		Surge:       true,
		Seed:        noise,
		PodStartsIn: reaction,
		PodEndsIn:   reaction,
		NodeReadyIn: reaction,
		DetachesIn:  5 * time.Second,
		ScoreNoise:  1,
		Unsettled:   true,
	}
}

const bootsIn = 3 * time.Minute

// prepareDay gives a world the pool and the system pods of test/bench.
func prepareDay(w *sim.World, settings ...string) {
	addFamily(w, settings...)
	w.Cloud.SetTimings(dokstest.Timings{Droplet: 40 * time.Second, Running: bootsIn, Gone: 30 * time.Second})
	w.Apply(workloads.SystemDeployments(map[string]string{doksnode.LabelPool: "system"}))
	w.Await("the system pods", w.AllRun)
}

func playDay(t *testing.T, load workloads.Workload, noise uint64) (d day) {
	sim.Run(t, dayOptions(noise), func(_ *testing.T, w *sim.World) {
		prepareDay(w, "consolidate-after:30m")
		arrived := time.Now()
		for _, wave := range load.Waves {
			w.Apply(inDayTime(wave))
			w.Await("a wave to run", w.AllRun)
		}
		began := time.Now()
		d.live(w, load.All().WithoutJobs(), w.Bill)
		d.evictions = len(w.Evictions())
		d.moves = len(w.Logs(moveStarted))
		d.finished = len(w.Logs(moveFinished))
		d.arrivalWaits = waitsBetween(w, arrived, began)
		d.laterWaits = waitsBetween(w, began, time.Now())
		// A bill that leaves pods without a node for good is not valid.
		w.Await("the pods to run", w.AllRun)
	})
	return d
}

// inDayTime stretches the Jobs, whose times are those of the clock in test/bench.
func inDayTime(o workloads.Objects) workloads.Objects {
	o.Jobs = slices.Clone(o.Jobs)
	for i, job := range o.Jobs {
		o.Jobs[i] = job.DeepCopy()
		annotations := o.Jobs[i].Spec.Template.Annotations
		if runsFor, err := time.ParseDuration(annotations[workloads.RunsFor]); err == nil {
			annotations[workloads.RunsFor] = (benchSpeed * runsFor).String()
		}
	}
	return o
}

func (d *day) live(w *sim.World, wanted workloads.Objects, bill func() float64) {
	scaleTo := func(next workloads.Objects) {
		for i, deployment := range next.Deployments {
			if *deployment.Spec.Replicas != *wanted.Deployments[i].Spec.Replicas {
				w.Scale(deployment.Name, int(*deployment.Spec.Replicas))
			}
		}
		wanted = next
		d.stages = append(d.stages, next)
		d.samples = append(d.samples, 0)
	}
	scaleTo(wanted)
	w.Cron("cron", 2*time.Minute, time.Minute)
	load := workloads.NewCharts(0, *daySeed)
	for now := time.Duration(0); now < dayLength; now += sampleEvery {
		if now == shrinkAt {
			scaleTo(wanted.Shrunk())
		}
		if now%driftEvery == driftEvery/2 {
			scaleTo(load.Drift(wanted))
		}
		d.paid += bill()
		d.samples[len(d.samples)-1]++
		w.Run(sampleEvery)
	}
}

// best returns what the samples of the bill would sum to with the best packing of each stage.
func (d *day) best(t *testing.T) (sum float64) {
	for i, stage := range d.stages {
		sum += bestPrice(t, packing.Best, stage) * float64(d.samples[i])
	}
	return sum
}

// bestPrice returns what the best packing of some objects costs, in USD an hour.
func bestPrice(
	t *testing.T,
	pack func(workloads.Objects, []dokstest.Size) (packing.Packing, error),
	o workloads.Objects,
) float64 {
	sizes := slices.DeleteFunc(dokstest.New().Sizes(), func(s dokstest.Size) bool {
		return !slices.Contains(nineSizes(), s.Slug)
	})
	best, err := pack(workloads.Join(workloads.SystemDaemonSet(), o), sizes)
	require.NoError(t, err)
	return best.Price
}

// waitsBetween returns how long the pods that were made in a time have waited for a node.
func waitsBetween(w *sim.World, from, until time.Time) (waits []time.Duration) {
	for _, wait := range w.Waits() {
		if wait.Until.IsZero() {
			wait.Until = time.Now()
		}
		if !wait.From.Before(from) && wait.From.Before(until) {
			waits = append(waits, wait.Until.Sub(wait.From))
		}
	}
	return waits
}

// describeWaits gives the mean and the longest in minutes, and how many pods did not simply find room.
func describeWaits(waits []time.Duration) string {
	var sum, longest time.Duration
	long := 0
	for _, wait := range waits {
		sum += wait
		longest = max(longest, wait)
		if wait > 30*time.Second {
			long++
		}
	}
	return fmt.Sprintf("(%.2f, %.1f, %d of %d)", sum.Minutes()/float64(max(1, len(waits))), longest.Minutes(), long,
		len(waits))
}
