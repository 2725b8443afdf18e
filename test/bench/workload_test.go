//go:build e2e

package bench

import (
	"flag"
	"slices"
	"testing"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

var (
	seed      = flag.Uint64("seed", 0, "draws other sizes and replica counts for each workload")
	plainPods = flag.Bool("plain", false, "runs the six plain workloads, and not the realistic ones")
	requests  = flag.Bool("requests", false, "gives a small request to each pod that has none for memory")
)

func allWorkloads() []workloads.Workload {
	all := slices.Concat(workloads.Realistic(*seed), workloads.Plain(*seed))
	if *requests {
		for i, w := range all {
			all[i] = w.WithRequests()
		}
	}
	return all
}

// chosenWorkloads returns the realistic workloads and one plain one, or with -plain all the plain ones.
func chosenWorkloads() []workloads.Workload {
	return slices.DeleteFunc(allWorkloads(), func(w workloads.Workload) bool {
		if *plainPods {
			return w.Constrained
		}
		return !w.Constrained && w.Name != workloads.Mixed
	})
}

func nineSizes() []dokstest.Size {
	return slices.DeleteFunc(dokstest.New().Sizes(), func(s dokstest.Size) bool {
		return !slices.Contains([]string{
			"s-1vcpu-2gb",
			"s-2vcpu-2gb",
			"s-2vcpu-4gb",
			"s-4vcpu-8gb",
			"s-8vcpu-16gb",
			"c-4",
			"g-8vcpu-32gb",
			"m-2vcpu-16gb",
			"m-4vcpu-32gb",
		}, s.Slug)
	})
}

// startFamily returns a cluster with one empty pool, whose tags name the nine sizes.
func startFamily(t *testing.T, settings ...string) (*harness.Cluster, *harness.Cloud) {
	cluster := harness.StartCluster(t, harness.ClusterOptions{})
	cloud := harness.StartCloud(t)
	cloud.AddSystemPool()
	settings = append(settings, "enabled:true", "min:0", "scale-to-zero:true")
	for _, size := range nineSizes() {
		settings = append(settings, "size:"+size.Slug)
	}
	cloud.AddPool(dokstest.PoolSpec{Name: "apps", Size: "s-4vcpu-8gb", Tags: harness.Tags(settings...)})
	cluster.JoinNodes(cloud, harness.NodeOptions{})
	return cluster, cloud
}
