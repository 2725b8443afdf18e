//go:build e2e

package bench

import (
	"cmp"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

var (
	runCount      = flag.Int("runs", 3, "runs of each provider at each latency")
	loopCount     = flag.Int("loops", 5, "loops measured in a run")
	latenciesOnly = flag.Bool(
		"latencies-only",
		false,
		"ends TestLoopTime after the comparison with upstream at each latency",
	)
)

const warmUpLoops = 2

func TestLoopTime(t *testing.T) {
	harness.AutoscalerBinary(t)
	require.Positive(t, min(*runCount, *loopCount), "-runs and -loops")
	cluster := harness.StartCluster(t, harness.ClusterOptions{})
	cloud := startCloud(t)
	cluster.JoinNodes(cloud, harness.NodeOptions{})
	for _, pool := range cloud.Pools() {
		for _, node := range pool.State().Nodes {
			cluster.CreatePods(harness.Pods{Name: "busy", Count: 1, CPU: "3", Node: node.Name})
		}
	}
	cluster.WaitForPods("busy", *nodeCount)

	oneThread := setUp{name: "run, one thread", provider: harness.Launched, env: []string{"GOMAXPROCS=1"}}
	for _, api := range []struct {
		latency time.Duration
		ratio   target
	}{{0, 0.4}, {100 * time.Millisecond, 0.2}} {
		cloud.SetLatency(api.latency)
		setUps := []setUp{
			{
				name:     "upstream",
				provider: harness.Upstream,
			},
			{name: "run", provider: harness.Launched, ratio: api.ratio},
			oneThread,
			{name: "consolidating", provider: harness.Launched, consolidates: true},
			{name: "consolidating, one thread", provider: harness.Launched, consolidates: true, env: oneThread.env},
		}
		if harness.ChosenProvider() == harness.CompiledIn {
			setUps = append(setUps, setUp{name: "compiled in", provider: harness.CompiledIn})
		}
		t.Logf(
			"%d busy nodes in %d pools, at a latency of %v\n%s",
			*nodeCount,
			*poolCount,
			api.latency,
			compare(t, cluster, cloud, setUps),
		)
	}
	if *latenciesOnly {
		return
	}

	cloud.SetLatency(0)
	setUps := []setUp{{name: "run", provider: harness.Launched}, oneThread}
	for i := range 30 {
		size := cloud.Sizes()[0]
		size.Slug = fmt.Sprint("x-", i)
		cloud.AddSize(size)
	}
	cloud.Pools()[0].SetTags(harness.Tags("enabled:true", "max:1000", "size-family:x")...)
	t.Logf("With 30 more groups that have no pool\n%s", compare(t, cluster, cloud, setUps[:1]))
	cloud.Pools()[0].SetTags(harness.Tags("enabled:true", "max:1000")...)

	// The autoscaler tries each of these on every node, in parallel from 1.35.
	for i := range 200 {
		cluster.CreatePods(harness.Pods{Name: "waiting", Count: 1, CPU: fmt.Sprint(5000+i, "m")})
	}
	t.Logf("With 200 pods that fit nowhere\n%s", compare(t, cluster, cloud, setUps))
}

type setUp struct {
	name     string
	provider harness.CloudProvider
	env      []string
	ratio    target // for its loop time over that of the first set-up
	// consolidates tags every pool with consolidate-after. Nothing moves, because the nodes are full and their pods are
	// new.
	consolidates bool
}

// compare runs the set-ups in turn, and gives each run's ratio to that of the first.
func compare(t *testing.T, cluster *harness.Cluster, cloud *harness.Cloud, setUps []setUp) string {
	loops := make([][]string, len(setUps))
	for range *runCount {
		var first time.Duration
		for i, s := range setUps {
			loop := meanLoop(t, cluster, cloud, s)
			first = cmp.Or(first, loop)
			loops[i] = append(
				loops[i],
				fmt.Sprintf("%v, ratio %s", loop, s.ratio.beside("%.2f", loop.Seconds()/first.Seconds())),
			)
		}
	}
	var report strings.Builder
	for i, s := range setUps {
		fmt.Fprintf(&report, "%-26s %s\n", s.name, strings.Join(loops[i], "; "))
	}
	return report.String()
}

// meanLoop runs a fresh autoscaler and returns the mean time of its loops, by its own metric.
func meanLoop(t *testing.T, cluster *harness.Cluster, cloud *harness.Cloud, s setUp) time.Duration {
	provider := s.provider
	for _, pool := range cloud.Pools() {
		pool.SetAutoScale(provider == harness.Upstream, 1, 1000)
		if s.consolidates {
			tags := pool.State().Tags
			pool.SetTags(slices.Concat(tags, harness.Tags("consolidate-after:30m"))...)
			defer pool.SetTags(tags...)
		}
	}
	// Loops start ten times as often as by default, so the list must age ten times as fast.
	autoscaler := cluster.StartAutoscaler(cloud, harness.AutoscalerOptions{
		Provider:    provider,
		Config:      []string{"refresh_interval: 3s"},
		Flags:       []string{"-v=0"},
		PromptReads: true,
		Env:         s.env,
	})
	defer autoscaler.Shutdown()

	var page string
	after := func(atLeast float64) (loops, seconds float64) {
		autoscaler.WaitFor("more loops", func() bool {
			time.Sleep(time.Second) // a scrape takes CPU from the loop
			page, _ = harness.Get(autoscaler.MetricsAddress, "/metrics")
			loops = harness.Sample(page, `cluster_autoscaler_function_duration_seconds_count{function="main"}`)
			return loops >= atLeast
		})
		return loops, harness.Sample(page, `cluster_autoscaler_function_duration_seconds_sum{function="main"}`)
	}
	loopsBefore, secondsBefore := after(warmUpLoops)
	loops, seconds := after(loopsBefore + float64(*loopCount))

	// A loop that fails, or that sees no groups, is quick.
	require.Empty(
		t,
		regexp.MustCompile(`cluster_autoscaler_errors_total\S* [1-9].*`).FindString(page),
		"failed loops of %s",
		provider,
	)
	require.LessOrEqual(
		t,
		*poolCount,
		int(harness.Sample(page, `cluster_autoscaler_node_groups_count{node_group_type="autoscaled"}`)),
		"groups of %s",
		provider,
	)
	require.Equal(
		t,
		*nodeCount,
		int(harness.Sample(page, `cluster_autoscaler_nodes_count{state="ready"}`)),
		"ready nodes of %s",
		provider,
	)
	require.Empty(t, cloud.Writes())
	return time.Duration((seconds - secondsBefore) / (loops - loopsBefore) * float64(time.Second)).
		Round(time.Millisecond)
}
