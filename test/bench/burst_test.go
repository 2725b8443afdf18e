//go:build e2e

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// boot is how long a node takes.
const boot = 90 * time.Second

// TestBurst reports how long it takes to order nodes for a workload that arrives all at once, with the autoscaler's
// default times. The Jobs are left out, so that the bill is for the same pods as the best packing.
func TestBurst(t *testing.T) {
	harness.AutoscalerBinary(t)
	all := chosenWorkloads()
	if *plainPods {
		all = append(all, fixedBurst())
	}
	for _, w := range all {
		for _, expander := range []string{"price", "cheapest"} {
			t.Run(w.Name+"/"+expander, func(t *testing.T) {
				t.Parallel()
				burst(t, w.All().WithoutJobs(), expander)
			})
		}
	}
}

// fixedBurst is 150 mixed pods that no seed changes.
func fixedBurst() workloads.Workload {
	app := func(name string, replicas, milliCPU, memoryMiB int) workloads.Objects {
		return workloads.App{
			Namespace: metav1.NamespaceDefault,
			Name:      name,
			Replicas:  replicas,
			MilliCPU:  milliCPU,
			MemoryMiB: memoryMiB,
		}.Objects()
	}
	return workloads.Workload{Name: "150-pods", Waves: []workloads.Objects{
		app("web", 50, 250, 512), app("api", 40, 500, 900), app("worker", 25, 1500, 1024),
		app("cache", 20, 300, 6000), app("search", 10, 1000, 10000), app("batch", 5, 6000, 20000),
	}}
}

func burst(t *testing.T, objects workloads.Objects, expander string) {
	best := bestPacking(t, objects)
	cluster, cloud := startFamily(t)
	cloud.SetTimings(dokstest.Timings{Droplet: 20 * time.Second, Running: boot})
	cluster.Apply(objects)
	time.Sleep(10 * time.Second) // for the scheduler to give up on all of them
	autoscaler := cluster.StartAutoscaler(cloud, harness.AutoscalerOptions{
		Provider: harness.Launched, DefaultTimes: true, Flags: []string{"--expander=" + expander},
	})
	report := func(when string) {
		orders := cloud.Writes()
		t.Logf(
			"%s, %s: %d orders within %v; %.2f of the best packing: %s",
			t.Name(),
			when,
			len(orders),
			orders[len(orders)-1].Time.Sub(orders[0].Time).Round(10*time.Millisecond),
			cloud.Bill()/best.Price,
			cloud.Mix(),
		)
	}
	autoscaler.WaitFor("an order", func() bool { return len(cloud.Writes()) > 0 })
	first := cloud.Writes()[0].Time
	time.Sleep(time.Until(first.Add(boot - time.Second)))
	report("before the first node")
	// A StatefulSet that starts its pods in turn can need a boot for each of them.
	for !cluster.Runs(objects) {
		require.Less(t, time.Since(first), 10*boot, "the time until all pods run")
		time.Sleep(time.Second)
	}
	report(fmt.Sprint("when all pods ran, after ", time.Since(first).Round(time.Second)))
}
