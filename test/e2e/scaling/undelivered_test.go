//go:build e2e

package scaling

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

func TestThreeOrderedAndTwoArrive(t *testing.T) {
	t.Parallel()
	for name, stall := range stalls() {
		playAs(t, name, func(t *testing.T, s *scene) {
			pool := s.pool("web", small, 2)
			pool.Stall(1, stall)
			s.join()
			s.demand("app", 5)
			s.start(shortTimeout)
			s.waitForTarget(pool, 5)
			s.WaitForPods("app", 4)
			arrived := pool.State().In(dokstest.Running)

			s.waitForGivenUp(pool, 4)
			s.WaitLoops(2 * settle) // past the autoscaler's own timeout
			assert.Equal(t, arrived, pool.State().In(dokstest.Running))
			assert.Equal(t, 3, ordered(pool))
			assert.Len(t, s.RunningPods("app"), 4)
		})
	}
}

func TestANodeThatComesAfterItsOrderWasGivenUpIsDeleted(t *testing.T) {
	play(t, func(s *scene) {
		pool := s.busy(harness.NodeOptions{})
		healthy := pool.State().Nodes
		pool.Stall(dokstest.All, dokstest.NeverListed)
		s.start("--max-node-provision-time=20s", "--scale-down-unneeded-time=1h")
		s.Scale("web", 5)
		s.waitForTarget(pool, 5)
		s.Scale("web", 3)
		s.waitForGivenUp(pool, 3)

		pool.Unstall()
		s.waitForSize(pool, 3)
		assert.Equal(t, healthy, pool.State().Nodes)
		assert.Len(t, s.writes(http.MethodPut, pool), 1)
		assert.Len(t, s.writes(http.MethodDelete, pool), 2)
	})
}

func TestAPoolThatNeverDeliversIsOrderedFromOnce(t *testing.T) {
	t.Parallel()
	test := func(name string, stall dokstest.Stall, flag string, settings ...string) {
		playAs(t, name, func(t *testing.T, s *scene) {
			// The pods waste less of a small node, so that pool is tried first.
			broken := s.pool("broken", small, 0, settings...)
			fallback := s.pool("fallback", "s-8vcpu-16gb", 0)
			broken.Stall(dokstest.All, stall)
			s.join()
			s.start(flag)
			s.WaitLoops(3)

			s.demand("app", 2)
			s.WaitForPods("app", 2)
			s.waitForGivenUp(broken, 0)
			s.WaitLoops(settle)
			assert.Equal(t, 2, ordered(broken))
			assert.Equal(t, 1, ordered(fallback))
		})
	}
	for name, stall := range stalls() {
		test(name, stall, shortTimeout)
	}
	test(
		"by the pool's own timeout",
		dokstest.StuckProvisioning,
		"--max-node-provision-time=1h",
		"provision-timeout:15s",
	)
}

func TestANodeThatNeverJoinsIsDeleted(t *testing.T) {
	play(t, func(s *scene) {
		pool := s.pool("web", small, 3)
		healthy := pool.State().Nodes
		s.JoinNodes(s.cloud, harness.NodeOptions{NeverJoins: func(_ dokstest.PoolState, n dokstest.Node) bool {
			return n.DropletID > healthy[2].DropletID
		}})
		s.demand("app", 4)
		s.start(shortTimeout)
		s.waitForSize(pool, 4)

		s.waitForSize(pool, 3)
		s.WaitLoops(settle)
		assert.Equal(t, healthy, pool.State().Nodes)
		assert.Equal(t, 1, ordered(pool))
		assert.Len(t, s.writes(http.MethodDelete, pool), 1)
	})
}

// A gap between a pool's target and its Nodes can make the autoscaler skip every loop, for all pools.
func TestAStuckNodeJamsNoOtherPool(t *testing.T) {
	t.Parallel()
	for name, stall := range map[string]dokstest.Stall{"never registered": 0, "never listed": dokstest.NeverListed} {
		playAs(t, name, func(t *testing.T, s *scene) {
			stuck := s.pool("stuck", small, 3)
			other := s.pool("other", small, 0)
			healthy := stuck.State().Nodes
			s.JoinNodes(s.cloud, harness.NodeOptions{NeverJoins: func(p dokstest.PoolState, n dokstest.Node) bool {
				return p.ID == stuck.ID() && n.DropletID > healthy[2].DropletID
			}})
			stuck.Stall(1, stall)
			stuck.Resize(4)
			s.occupy(stuck, 3)
			s.start(shortTimeout)

			s.CreatePods(harness.Pods{Name: "before", Count: 1, CPU: "1", Pool: "other"})
			s.WaitForPods("before", 1)
			s.waitForGivenUp(stuck, 3)
			s.WaitLoops(2 * settle) // past the autoscaler's own timeout
			s.CreatePods(harness.Pods{Name: "after", Count: 1, CPU: "1", Pool: "other"})
			s.WaitForPods("after", 1)

			assert.Equal(t, healthy, stuck.State().In(dokstest.Running))
			assert.Equal(t, 2, ordered(other))
		})
	}
}

func TestAFailedNodeAtTheMinimumIsReplaced(t *testing.T) {
	play(t, func(s *scene) {
		pool := s.pool("web", small, 2, "min:3")
		healthy := pool.State().Nodes
		pool.Stall(1, dokstest.StuckProvisioning)
		pool.Resize(3)
		s.join()
		s.start(shortTimeout, "--enforce-node-group-min-size")

		s.waitForSize(pool, 3)
		s.WaitLoops(settle)
		require.Len(t, pool.State().Nodes, 3)
		assert.Equal(t, healthy, pool.State().Nodes[:2])
		assert.Equal(t, 1, ordered(pool))
	})
}
