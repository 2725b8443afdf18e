//go:build e2e

package scaling

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

func TestPodsGetExactlyTheNodesTheyNeed(t *testing.T) {
	play(t, func(s *scene) {
		pool := s.pool("web", large, 2, "min:2")
		s.join()
		s.start()

		s.demand("app", 15)
		s.WaitForPods("app", 15)
		s.WaitLoops(settle)
		assert.Equal(t, 3, ordered(pool))
		assert.Len(t, s.RunningPods("app"), 15)

		s.DeletePods("app")
		s.waitForSize(pool, 2)
		s.WaitLoops(settle)
		three := dokstest.Tally{API: 3}
		assert.Equal(t, dokstest.Outcomes{Ordered: three, Bought: three, Deleted: 3}, s.cloud.Outcomes())
	})
}

func TestTagRemovedDuringAScaleUp(t *testing.T) {
	play(t, func(s *scene) {
		first, other := s.pool("first", small, 1), s.pool("other", "s-8vcpu-16gb", 0)
		first.Stall(dokstest.All, dokstest.StuckProvisioning)
		s.join()
		s.demand("app", 3)
		s.startWith([]string{quickRefresh})
		s.waitForTarget(first, 3)

		first.SetTags()
		s.WaitLoops(settle)
		first.Unstall()
		s.WaitForPods("app", 3)
		s.DeletePods("app")
		s.WaitLoops(settle)

		assert.Equal(t, 2, ordered(first))
		assert.Zero(t, ordered(other))
		assert.Len(t, s.cloud.Writes(), 1, "a pool without its tag is left alone")
	})
}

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
