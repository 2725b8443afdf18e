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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/deployments"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
	"github.com/doks-autoscaler/doks-autoscaler/test/bench/packing"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// TestSavings asks `savings` about each shrunk workload on a fixed pool that held its peak, and then follows the
// answer.
func TestSavings(t *testing.T) {
	harness.AutoscalerBinary(t)
	for _, w := range chosenWorkloads() {
		t.Run(w.Name, func(t *testing.T) {
			t.Parallel()
			cluster := harness.StartCluster(t, harness.ClusterOptions{})
			cloud := harness.StartCloud(t)
			cloud.AddSystemPool()
			pool := cloud.AddPool(poolForThePeak(t, w))
			shrunk := w.All().Shrunk().WithoutJobs()
			cluster.JoinNodes(cloud, harness.NodeOptions{})
			fill(t, cluster, pool, shrunk)

			laptop := cluster.Laptop(cloud, harness.Binary(t))
			start := time.Now()
			report := harness.Ask[savings.Report](laptop, "savings")
			t.Logf("after %v:\n%s", time.Since(start).Round(10*time.Millisecond), laptop.Run("doks-autoscaler savings"))
			install(t, cluster)
			followSavings(t, cluster, cloud, laptop, report, shrunk)
		})
	}
}

// followSavings takes the safe steps, and then the others, and holds each bill against its promise.
func followSavings(
	t *testing.T,
	cluster *harness.Cluster,
	cloud *harness.Cloud,
	laptop harness.Laptop,
	report savings.Report,
	objects workloads.Objects,
) {
	follow := func(commands []string, edits []advice.Edit) {
		laptop.Run(strings.ReplaceAll(strings.Join(commands, "\n"), "="+advice.ConsolidateAfter, "=5s"))
		for _, edit := range edits {
			laptop.Run(output.Command(
				"kubectl",
				"patch",
				edit.Kind,
				edit.Name,
				"--namespace="+edit.Namespace,
				"--patch-file="+harness.WriteFile(t, "edit.yaml", edit.YAML),
			))
		}
	}
	for _, step := range report.Steps {
		follow(step.Commands, step.Edits)
	}
	// `savings` plays past the hour for which a new system pod keeps its node.
	autoscaler := cluster.StartAutoscaler(cloud, harness.AutoscalerOptions{
		Provider: harness.Launched,
		Config:   []string{"refresh_interval: 1s"},
		Flags:    []string{"--blocking-system-pod-distruption-timeout=1s"},
	})
	compare := func(what string, promised float64) {
		// The nodes of a move that was called off rest for 30 loops, and a load that has changed is given time to
		// settle.
		for before := -1.0; before != settle(t, cluster, cloud, autoscaler, objects); time.Sleep(45 * time.Second) {
			before = cloud.Bill()
		}
		reached := 0.0
		for _, pool := range cloud.Pools() {
			reached += float64(pool.State().Target) * pool.State().Size.HourlyPrice * 672
		}
		t.Logf(
			"from $%.0f a month, %s promised $%.0f, and reached $%.0f\n%s",
			report.Monthly,
			what,
			promised,
			reached,
			linesAboutMoves(autoscaler),
		)
		assert.InEpsilon(t, promised, reached, 0.1)
	}
	compare("the safe steps", report.Monthly-report.Saves)
	for _, pin := range report.Pins {
		follow(pin.Commands, pin.Edits)
	}
	compare("all steps", report.Monthly-report.Saves-report.Pinned)
}

// install runs a pod like the chart's. The autoscaler itself runs beside the cluster.
func install(t *testing.T, cluster *harness.Cluster) {
	t.Helper()
	own := workloads.App{
		Namespace: metav1.NamespaceDefault,
		Name:      deployments.Name,
		Chart:     deployments.Name,
		Replicas:  1,
		MilliCPU:  100,
		MemoryMiB: 450,
	}.Objects()
	own.Deployments[0].Spec.Template.Annotations = map[string]string{doksnode.SafeToEvict: "false"}
	cluster.Apply(own)
	cluster.WaitToRun(own)
}

// poolForThePeak returns the fewest nodes of one size that hold a workload. The size has shared CPUs unless a pod is
// too large for it.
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
	for _, part := range slices.Insert(parts, 0,
		workloads.Objects{DaemonSets: objects.DaemonSets, Budgets: objects.Budgets}) {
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
