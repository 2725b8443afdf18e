//go:build e2e

package bench

import (
	"flag"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

var (
	billRuns   = flag.Int("bill-runs", 2, "runs of each workload with each strategy")
	strategies = flag.String("strategies", "price,cheapest,"+consolidating, "the expanders to compare")
)

const (
	// consolidating is the strategy of cheapest with the tag consolidate-after, and with consolidate-volumes for the
	// workloads that have constraints.
	consolidating = "moves"
	// quiet outlasts the time that a node must be unneeded for, the wait before a move, and an order that is put off.
	quiet = 20 * time.Second
)

// bills holds dollars an hour, at the peak and after the shrink.
type bills struct{ peak, shrunk float64 }

// outcome is what one run came to.
type outcome struct {
	bills
	pods, evictions, moves, unfinished int
}

type trial struct{ workload, strategy string }

func TestBill(t *testing.T) {
	harness.AutoscalerBinary(t)
	require.Positive(t, *billRuns, "-bill-runs")
	var mu sync.Mutex
	results := map[trial][]outcome{}
	t.Run("runs", func(t *testing.T) {
		for _, w := range chosenWorkloads() {
			for _, strategy := range slices.Repeat(strings.Split(*strategies, ","), *billRuns) {
				t.Run(w.Name+"/"+strategy, func(t *testing.T) {
					t.Parallel()
					result := play(t, w, strategy)
					key := trial{w.Name, strategy}
					mu.Lock()
					defer mu.Unlock()
					results[key] = append(results[key], result)
				})
			}
		}
	})
	t.Logf(
		"The bill over the best packing, at the peak and after the shrink; means of %d runs\n%s",
		*billRuns,
		billTable(t, results),
	)
}

// play deploys a workload wave by wave, then shrinks it.
func play(t *testing.T, w workloads.Workload, strategy string) (result outcome) {
	var settings []string
	if strategy == consolidating {
		strategy = "cheapest"
		settings = []string{"consolidate-after:5s"}
		if w.Constrained {
			settings = append(settings, "consolidate-volumes:true")
		}
	}
	cluster, cloud := startFamily(t, settings...)
	pods := watchPods(t, cluster)
	autoscaler := cluster.StartAutoscaler(cloud, harness.AutoscalerOptions{
		Provider: harness.Launched,
		Flags:    []string{"--expander=" + strategy},
	})
	peak := arrive(cluster, autoscaler, w)
	result.pods, result.peak = peak.PodCount(), settle(t, cluster, cloud, autoscaler, peak)
	cluster.ScaleTo(peak.Shrunk())
	result.shrunk = settle(t, cluster, cloud, autoscaler, peak.Shrunk())
	started, finished, _ := autoscaler.Moves()
	result.moves = started
	result.unfinished = started - finished
	result.evictions, _ = pods.evictions()
	t.Log(linesAboutMoves(autoscaler))
	require.Zero(t, cloud.Outcomes().Lost.API, "running nodes lost")
	return result
}

// arrive deploys each wave once the last one runs, and returns all of the objects.
func arrive(cluster *harness.Cluster, autoscaler *harness.Autoscaler, w workloads.Workload) (all workloads.Objects) {
	for _, wave := range w.Waves {
		cluster.Apply(wave)
		all = workloads.Join(all, wave)
		waitToRun(cluster, autoscaler, all)
	}
	return all
}

func linesAboutMoves(autoscaler *harness.Autoscaler) string {
	return strings.Join(regexp.MustCompile(`.* a move.*`).FindAllString(autoscaler.Log(), -1), "\n")
}

func waitToRun(cluster *harness.Cluster, autoscaler *harness.Autoscaler, objects workloads.Objects) {
	autoscaler.WaitFor("the pods to run", func() bool {
		time.Sleep(time.Second / 2) // listing the pods takes CPU from the other runs
		return cluster.Runs(objects)
	})
}

// settle returns the bill once all pods run and nothing changes.
func settle(
	t *testing.T,
	cluster *harness.Cluster,
	cloud *harness.Cloud,
	autoscaler *harness.Autoscaler,
	objects workloads.Objects,
) float64 {
	moving := func() bool { started, _, ended := autoscaler.Moves(); return started > ended }
	for writes := -1; writes != len(cloud.Writes()) || moving() || !cluster.Runs(objects); {
		waitToRun(cluster, autoscaler, objects)
		writes = len(cloud.Writes())
		time.Sleep(quiet)
	}
	t.Log(t.Name(), cloud.Mix())
	return cloud.Bill()
}
