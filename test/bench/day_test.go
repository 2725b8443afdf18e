//go:build e2e

package bench

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// speed is how many times as fast as the clock the day runs.
const speed = 10

// The course of the day, in its own time. It begins when the apps have arrived and run.
const (
	dayLength   = 3 * time.Hour
	shrinkAt    = time.Hour
	driftEvery  = 10 * time.Minute
	jobEvery    = 2 * time.Minute
	jobRunsFor  = time.Minute
	sampleEvery = 5 * time.Second // must divide the other times, and half of driftEvery
)

// jobsKept is how many finished Jobs a CronJob keeps by default.
const jobsKept = 3

// day is what one run came to. Its durations are in the time of the clock.
type day struct {
	// stages holds the long-lived objects that were wanted, anew after each change.
	stages                      []workloads.Objects
	samples                     []sample
	arrivalWaits, laterWaits    []time.Duration
	pods                        int // at the peak
	evictions, evictedJobs      int
	moves, unfinished, underWay int
}

// sample is the bill at one moment, in USD an hour, and the index of the stage at that moment.
type sample struct {
	bill  float64
	stage int
}

// TestDay measures the bill over time in a cluster that never sits still, with default delays. A run takes over 20
// minutes and mostly waits, so give -parallel the number of workloads.
func TestDay(t *testing.T) {
	harness.AutoscalerBinary(t)
	var mu sync.Mutex
	days := map[string]day{}
	t.Run("runs", func(t *testing.T) {
		for _, w := range dayWorkloads() {
			t.Run(w.Name, func(t *testing.T) {
				t.Parallel()
				result := playDay(t, w)
				mu.Lock()
				defer mu.Unlock()
				days[w.Name] = result
			})
		}
	})
	// The best packings are only sought now, so that they take no CPU from the runs.
	t.Log(dayReport(t, days))
}

// dayWorkloads returns as many workloads as two cores can run side by side, or with -plain all the plain ones.
func dayWorkloads() []workloads.Workload {
	if *plainPods {
		return chosenWorkloads()
	}
	return workloads.ForDays(allWorkloads())
}

// dayFlags returns the autoscaler's default delays and request rates at the speed of the day.
func dayFlags() []string {
	flags := []string{fmt.Sprint("--kube-client-qps=", 5*speed), fmt.Sprint("--kube-client-burst=", 10*speed)}
	for name, byDefault := range map[string]time.Duration{
		"scan-interval":                           10 * time.Second,
		"scale-down-unneeded-time":                10 * time.Minute,
		"scale-down-unready-time":                 20 * time.Minute,
		"scale-down-delay-after-add":              10 * time.Minute,
		"scale-down-delay-after-failure":          3 * time.Minute,
		"unremovable-node-recheck-timeout":        5 * time.Minute,
		"node-delete-delay-after-taint":           5 * time.Second,
		"max-node-provision-time":                 15 * time.Minute,
		"initial-node-group-backoff-duration":     5 * time.Minute,
		"max-node-group-backoff-duration":         30 * time.Minute,
		"node-group-backoff-reset-timeout":        3 * time.Hour,
		"blocking-system-pod-distruption-timeout": time.Hour, // the autoscaler's own spelling
	} {
		flags = append(flags, fmt.Sprintf("--%s=%v", name, byDefault/speed))
	}
	return flags
}

// dayRun is a cluster whose time runs at the speed of the day.
type dayRun struct {
	cluster    *harness.Cluster
	cloud      *harness.Cloud
	autoscaler *harness.Autoscaler
	pods       *podWatch
	start      time.Time
}

func startDay(t *testing.T, settings ...string) (r dayRun) {
	r.cluster, r.cloud = startFamily(t, settings...)
	r.cloud.SetTimings(dokstest.Timings{
		Droplet: 40 * time.Second / speed,
		Running: 3 * time.Minute / speed,
		Gone:    30 * time.Second / speed,
	})
	r.pods = watchPods(t, r.cluster)
	r.autoscaler = r.cluster.StartAutoscaler(r.cloud, harness.AutoscalerOptions{
		Provider:     harness.Launched,
		DefaultTimes: true,
		Flags:        dayFlags(),
		Config:       []string{fmt.Sprint("refresh_interval: ", 30*time.Second/speed)},
	})
	return r
}

// reach waits for a time of the day, and runs the Job that is due then.
func (r dayRun) reach(t *testing.T, now time.Duration) {
	time.Sleep(time.Until(r.start.Add(now / speed)))
	require.False(t, r.autoscaler.Exited(), "the autoscaler ended after %v of the day", now)
	if now%jobEvery == 0 {
		runJob(t, r.cluster, int(now/jobEvery))
	}
}

// finish checks that the bill is valid, which it is not if pods are left without a node for good.
func (r dayRun) finish(t *testing.T, wanted workloads.Objects) {
	t.Logf(
		"the day began at %s and ended with %s\n%s",
		r.start.Format(time.TimeOnly),
		r.cloud.Mix(),
		linesAboutMoves(r.autoscaler),
	)
	waitToRun(r.cluster, r.autoscaler, wanted)
	require.Zero(t, r.cloud.Outcomes().Lost.API, "running nodes lost")
}

func playDay(t *testing.T, w workloads.Workload) (d day) {
	r := startDay(t, fmt.Sprintf("consolidate-after:%dm", 30/speed))
	wanted := arrive(r.cluster, r.autoscaler, w).WithoutJobs()
	d.pods = wanted.PodCount()
	d.stages = []workloads.Objects{wanted}
	scaleTo := func(objects workloads.Objects) {
		r.cluster.ScaleTo(objects)
		wanted = objects
		d.stages = append(d.stages, objects)
	}

	r.start = time.Now()
	load := workloads.NewCharts(0, *seed)
	for now := time.Duration(0); now < dayLength; now += sampleEvery {
		r.reach(t, now)
		if now == shrinkAt {
			scaleTo(wanted.Shrunk())
		}
		if now%driftEvery == driftEvery/2 {
			scaleTo(load.Drift(wanted))
		}
		d.samples = append(d.samples, sample{bill: r.cloud.Bill(), stage: len(d.stages) - 1})
	}

	started, finished, ended := r.autoscaler.Moves()
	d.moves = started
	d.unfinished = ended - finished
	d.underWay = started - ended
	d.evictions, d.evictedJobs = r.pods.evictions()
	d.arrivalWaits, d.laterWaits = r.pods.waits(r.start)
	r.finish(t, wanted)
	return d
}

// runJob stands in for a CronJob, whose schedule cannot be finer than a minute of the clock.
func runJob(t *testing.T, cluster *harness.Cluster, run int) {
	job := func(run int) workloads.Objects {
		return workloads.SmallJob(fmt.Sprint("cron-", run), jobRunsFor/speed)
	}
	cluster.Apply(job(run))
	if run > jobsKept {
		old := job(run - jobsKept - 1).Jobs[0]
		require.NoError(
			t,
			cluster.Client.BatchV1().Jobs(old.Namespace).Delete(t.Context(), old.Name, metav1.DeleteOptions{
				PropagationPolicy: new(metav1.DeletePropagationBackground),
			}),
		)
	}
}
