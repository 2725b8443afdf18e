//go:build e2e

package scaling

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// From 1.36, a restarted autoscaler expects no node that it has not asked for itself.

func TestRestartWithNodesOnOrder(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]func(*harness.Autoscaler){
		"both halves":          (*harness.Autoscaler).RestartWithProvider,
		"the autoscaler alone": (*harness.Autoscaler).Restart,
	} {
		playAs(t, name, func(t *testing.T, s *scene) {
			pool := s.pool("web", small, 1)
			pool.Stall(dokstest.All, dokstest.StuckProvisioning)
			s.join()
			s.demand("app", 4)
			s.start()
			s.waitForTarget(pool, 4)
			s.WaitLoops(2)

			restart(s.Autoscaler)
			s.WaitLoops(settle)
			assert.Equal(t, 3, ordered(pool), "while the order is open")
			pool.Unstall()
			s.WaitForPods("app", 4)

			// The open order was counted once, and does not swallow the next.
			s.demand("more", 2)
			s.WaitForPods("more", 2)
			s.WaitLoops(settle)
			assert.Equal(t, 5, ordered(pool))
		})
	}
}

// The API calls a node running well before pods can run on it.
func TestRestartWithNodesStillStarting(t *testing.T) {
	t.Parallel()
	cpu := harness.Pods{CPU: "1"}
	unregistered := func(pool dokstest.PoolState, _ dokstest.Node) bool { return pool.Name == "work" }
	both := (*harness.Autoscaler).RestartWithProvider
	alone := (*harness.Autoscaler).Restart
	for name, c := range map[string]struct {
		size    string
		pod     harness.Pods
		nodes   harness.NodeOptions
		restart func(*harness.Autoscaler)
	}{
		"not registered": {small, cpu, harness.NodeOptions{NeverJoins: unregistered}, both},
		"not ready":      {small, cpu, harness.NodeOptions{NotReadyFor: time.Hour}, both},
		"start-up taint": {small, cpu, harness.NodeOptions{StartupTaintFor: time.Hour}, alone},
		"no GPUs yet": {nvidia, harness.Pods{GPU: "nvidia.com/gpu"}, harness.NodeOptions{NoGPUsFor: time.Hour},
			both},
	} {
		playAs(t, name, func(t *testing.T, s *scene) {
			pool := s.pool("work", c.size, 0)
			s.JoinNodes(s.cloud, c.nodes)
			c.pod.Name = "app"
			c.pod.Count = 3
			s.CreatePods(c.pod)
			s.start()
			s.waitForSize(pool, 3)
			s.WaitLoops(2)

			c.restart(s.Autoscaler)
			s.WaitLoops(settle)
			require.Equal(t, 3, ordered(pool), "while the nodes start")

			c.pod.Name = "more"
			c.pod.Count = 2
			s.CreatePods(c.pod)
			s.waitForTarget(pool, 5)
			s.WaitLoops(settle)
			assert.Equal(t, 5, ordered(pool))
		})
	}
}

// An autoscaler does not ask a pool that is at its max, so it would take the same pods to another.
func TestRestartWithAnOrderThatFillsThePool(t *testing.T) {
	play(t, func(s *scene) {
		full := s.pool("full", small, 1)
		other := s.pool("other", "s-8vcpu-16gb", 0)
		full.SetTags(harness.Tags("enabled:true", "max:4")...)
		full.Stall(dokstest.All, dokstest.StuckProvisioning)
		s.join()
		s.demand("app", 4)
		s.start()
		s.waitForTarget(full, 4)

		s.RestartWithProvider()
		s.WaitLoops(settle)
		assert.Equal(t, 3, ordered(full))
		assert.Zero(t, ordered(other))
	})
}
