//go:build e2e

package scaling

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

const (
	nvidia = "gpu-h100x1-80gb"
	amd    = "gpu-mi300x1-192gb"
)

func TestFromZeroAndBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		size  string
		pod   harness.Pods
		nodes harness.NodeOptions
	}{
		"CPU": {size: small, pod: harness.Pods{CPU: "1", Storage: "1Gi", Selector: map[string]string{
			"kubernetes.io/arch": "amd64", "node.kubernetes.io/instance-type": small,
			"topology.kubernetes.io/region": dokstest.Region,
		}}},
		"NVIDIA with slow drivers": {nvidia, harness.Pods{GPU: "nvidia.com/gpu"},
			harness.NodeOptions{NoGPUsFor: 15 * time.Second}},
		"AMD with slow drivers": {amd, harness.Pods{GPU: "amd.com/gpu"},
			harness.NodeOptions{NoGPUsFor: 15 * time.Second}},
		"AMD": {size: amd,
			pod: harness.Pods{GPU: "amd.com/gpu",
				Selector: map[string]string{"doks.digitalocean.com/gpu-model": "mi300x"}}},
	} {
		playAs(t, name, func(t *testing.T, s *scene) {
			pool := s.pool("work", c.size, 0)
			s.JoinNodes(s.cloud, c.nodes)
			c.pod.Name = "job"
			c.pod.Count = 1
			s.CreatePods(c.pod)
			s.start()

			s.WaitForPods("job", 1)
			s.WaitLoops(settle)
			assert.Len(t, s.RunningPods("job"), 1)
			s.DeletePods("job")
			s.waitForSize(pool, 0)
			assert.Equal(t, 1, ordered(pool))
		})
	}
}

func TestAPodTooBigForTheSizeBuysNothing(t *testing.T) {
	t.Parallel()
	for name, status := range map[string]int{"template from the API": 0, "derived template": http.StatusNotFound} {
		playAs(t, name, func(t *testing.T, s *scene) {
			s.cloud.SetBehavior(dokstest.Behavior{OrdersOutliveNodes: true, FixedTemplateStatus: status})
			pool := s.pool("work", small, 0)
			s.join()
			// Both are within the nominal size, and beyond what a node has left.
			s.CreatePods(harness.Pods{Name: "memory", Count: 1, Memory: "3500Mi"})
			s.CreatePods(harness.Pods{Name: "cpu", Count: 1, CPU: "2"})
			s.start()
			s.WaitLoops(settle)
			assert.Empty(t, s.cloud.Writes())

			s.CreatePods(harness.Pods{Name: "fits", Count: 1, Memory: "2Gi"})
			s.WaitForPods("fits", 1)
			assert.Equal(t, 1, ordered(pool))
		})
	}
}

func TestAnAMDNodeCountsAsReady(t *testing.T) {
	play(t, func(s *scene) {
		pool := s.pool("amd", amd, 2)
		s.join()
		s.CreatePods(harness.Pods{Name: "train", Count: 2, GPU: "amd.com/gpu"})
		s.WaitForPods("train", 2)
		s.start("--scale-down-unready-time=2s")
		s.WaitLoops(settle)

		assert.InDelta(t, 3, harness.Metric(s.MetricsAddress, `cluster_autoscaler_nodes_count{state="ready"}`), 0)
		assert.Equal(t, 2, pool.State().Target)
		assert.Empty(t, s.cloud.Writes())
	})
}

// A node with the GPU label, no GPU and no group stops all scaling.
func TestAnotherOwnersGPUNodeBlocksNothing(t *testing.T) {
	t.Parallel()
	for name, managed := range map[string]bool{"fixed pool": false, "managed pool": true} {
		playAs(t, name, func(t *testing.T, s *scene) {
			pool := s.pool("web", small, 1)
			foreign := s.cloud.AddPool(dokstest.PoolSpec{
				Name:      "foreign",
				Size:      nvidia,
				AutoScale: managed,
				MaxNodes:  3,
			})
			s.JoinNodes(s.cloud, harness.NodeOptions{NoGPUsFor: time.Hour})
			foreign.Resize(1)
			s.CreatePods(harness.Pods{Name: "driver", Count: 1, Node: s.firstNode(foreign)})
			s.WaitForPods("driver", 1)
			s.start()

			s.demand("app", 2)
			s.WaitForPods("app", 2)
			s.DeletePods("app")
			s.waitForSize(pool, 1)
			assert.Equal(
				t,
				dokstest.Outcomes{Ordered: dokstest.Tally{Outside: 1}, Bought: dokstest.Tally{Outside: 1}},
				foreign.Outcomes(),
			)
			assert.Len(t, s.RunningPods("driver"), 1)
		})
	}
}

// firstNode waits for a pool's first running node and returns its name.
func (s *scene) firstNode(pool *dokstest.Pool) string {
	harness.WaitFor(s.t, "a running node", func() bool { return len(pool.State().In(dokstest.Running)) > 0 })
	return pool.State().In(dokstest.Running)[0].Name
}
