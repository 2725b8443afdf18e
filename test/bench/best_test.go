//go:build e2e

package bench

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/bench/packing"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// pack leaves out the Jobs, as they have finished when a bill is read.
func pack(objects workloads.Objects, sizes []dokstest.Size) (packing.Packing, error) {
	return packing.Best(workloads.Join(workloads.SystemDaemonSet(), objects.WithoutJobs()), sizes)
}

func bestPacking(t *testing.T, objects workloads.Objects) packing.Packing {
	best, err := pack(objects, nineSizes())
	require.NoError(t, err)
	return best
}

// TestBestPacking prints the yardstick of every workload, and checks that it has a node for each pod.
func TestBestPacking(t *testing.T) {
	for _, w := range allWorkloads() {
		for _, objects := range []workloads.Objects{w.All(), w.All().Shrunk()} {
			start := time.Now()
			best := bestPacking(t, objects)
			pods := 0
			for _, node := range best.Nodes {
				for _, count := range node.Pods {
					pods += count
				}
			}
			t.Logf("%s: %d pods on %d nodes cost $%.3f, and at least $%.3f; found in %v",
				w.Name, pods, len(best.Nodes), best.Price, best.Bound, time.Since(start).Round(time.Millisecond))
			assert.Equal(t, objects.WithoutJobs().PodCount(), pods)
			assert.GreaterOrEqual(t, best.Price+1e-6, best.Bound)
		}
	}
}
