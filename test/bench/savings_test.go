//go:build e2e

package bench

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/bench/packing"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// TestSavings asks `savings` about each shrunk workload on a fixed pool that held its peak, and then runs its commands.
func TestSavings(t *testing.T) {
	harness.AutoscalerBinary(t)
	for _, w := range chosenWorkloads() {
		t.Run(w.Name, func(t *testing.T) {
			t.Parallel()
			cluster, cloud := harness.StartCluster(t, harness.ClusterOptions{}), harness.StartCloud(t)
			cloud.AddSystemPool()
			pool, shrunk := cloud.AddPool(poolForThePeak(t, w)), w.All().Shrunk().WithoutJobs()
			cluster.JoinNodes(cloud, harness.NodeOptions{})
			fill(t, cluster, pool, shrunk)

			laptop := cluster.Laptop(cloud, harness.Binary(t))
			start := time.Now()
			report := harness.Ask[savings.Report](laptop, "savings")
			t.Logf("after %v:\n%s", time.Since(start).Round(10*time.Millisecond), laptop.Run("doks-autoscaler savings"))
			var commands []string
			for _, step := range report.Steps {
				commands = append(commands, step.Commands...)
			}
			install(t, cluster)
			var autoscaler *harness.Autoscaler
			reach := func(what string, promised float64, commands []string) {
				laptop.Run(strings.ReplaceAll(strings.Join(commands, "\n"), "="+advice.ConsolidateAfter, "=5s"))
				if autoscaler == nil {
					// `savings` plays past the hour for which a new system pod keeps its node.
					autoscaler = cluster.StartAutoscaler(cloud, harness.AutoscalerOptions{
						Provider: harness.Launched, Config: []string{"refresh_interval: 1s"}, Flags: []string{"--blocking-system-pod-distruption-timeout=1s"},
					})
				}
				settle(t, cluster, cloud, autoscaler, shrunk)
				if _, finished, ended := autoscaler.Moves(); ended > finished {
					time.Sleep(30 * time.Second) // the nodes of a move that was called off rest for 30 loops
					settle(t, cluster, cloud, autoscaler, shrunk)
				}
				reached := 0.0
				for _, pool := range cloud.Pools() {
					reached += float64(pool.State().Target) * pool.State().Size.HourlyPrice * 672
				}
				t.Logf("%s: from $%.0f a month, %s promised $%.0f, and reached $%.0f\n%s", w.Name, report.Monthly, what, promised, reached, linesAboutMoves(autoscaler))
				assert.InEpsilon(t, reached, promised, 0.1)
			}
			reach("the steps", report.Monthly-report.Saves, commands)
			if i := slices.IndexFunc(report.Pins, func(pin savings.Pin) bool { return pin.Alone && strings.Contains(pin.What, "volume claims") }); i >= 0 {
				reach("letting volumes move", report.Monthly-report.Saves-report.Pins[i].Monthly, slices.Concat(report.PinsNeed, report.Pins[i].Commands))
			}
		})
	}
}

// install runs a pod like the chart's. The autoscaler itself runs beside the cluster.
func install(t *testing.T, cluster *harness.Cluster) {
	t.Helper()
	own := harness.Pods{Name: "doks-autoscaler", Count: 1, CPU: "100m", Memory: "450Mi", Annotations: map[string]string{doksnode.SafeToEvict: "false"}}
	cluster.Deploy(own)
	cluster.WaitForPods(own.Name, 1)
	t.Log("our own pod runs on", cluster.RunningPods(own.Name)[0].Spec.NodeName)
}

// poolForThePeak returns the fewest nodes of one size that hold a workload. The size has shared CPUs unless a pod is too large for it.
func poolForThePeak(t *testing.T, w workloads.Workload) dokstest.PoolSpec {
	on := func(slug string) (packing.Packing, error) {
		return pack(w.All(), slices.DeleteFunc(nineSizes(), func(s dokstest.Size) bool { return s.Slug != slug }))
	}
	peak, err := on("s-8vcpu-16gb")
	if errors.Is(err, packing.ErrNoFit) {
		peak, err = on("g-8vcpu-32gb")
	}
	require.NoError(t, err)
	return dokstest.PoolSpec{Name: "apps", Size: peak.Nodes[0].Size.Slug, Count: len(peak.Nodes)}
}

// fill deploys the largest pods first, as the scheduler would otherwise leave no node free for them. It may still fail
// to find the packing that the pool was sized by, and the pool then gets another node, as it would from its owner.
func fill(t *testing.T, cluster *harness.Cluster, pool *dokstest.Pool, objects workloads.Objects) {
	const patience = 45 * time.Second
	var parts []workloads.Objects
	for i := range objects.StatefulSets {
		parts = append(parts, workloads.Objects{StatefulSets: objects.StatefulSets[i : i+1]})
	}
	for i := range objects.Deployments {
		parts = append(parts, workloads.Objects{Deployments: objects.Deployments[i : i+1]})
	}
	memory := func(part workloads.Objects) int64 {
		return part.Sets()[0].Pod(0).Spec.Containers[0].Resources.Requests.Memory().Value()
	}
	slices.SortStableFunc(parts, func(a, b workloads.Objects) int { return cmp.Compare(memory(b), memory(a)) })
	for _, part := range slices.Insert(parts, 0, workloads.Objects{DaemonSets: objects.DaemonSets, Budgets: objects.Budgets}) {
		cluster.Apply(part)
		since := time.Now()
		harness.WaitFor(t, "the fixed pool to take the pods", func() bool {
			if time.Since(since) > patience {
				pool.Resize(pool.State().Target + 1)
				since = time.Now()
			}
			return cluster.Runs(part)
		})
	}
}
