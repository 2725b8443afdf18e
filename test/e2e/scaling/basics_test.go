//go:build e2e

package scaling

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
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
		first := s.pool("first", small, 1)
		other := s.pool("other", "s-8vcpu-16gb", 0)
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

func TestLostAnswersChangeNothingTwice(t *testing.T) {
	play(t, func(s *scene) {
		s.cloud.SetBehavior(dokstest.Behavior{OrdersOutliveNodes: true, RepeatDelete: dokstest.RepeatDecrements})
		s.cloud.SetTimings(dokstest.Timings{Droplet: time.Second, Running: 3 * time.Second, Gone: 15 * time.Second})
		s.cloud.Inject(dokstest.Fault{Method: http.MethodPut, Effect: dokstest.ConnectionReset, Applied: true})
		s.cloud.Inject(dokstest.Fault{Method: http.MethodDelete, Status: http.StatusBadGateway, Applied: true})
		pool, other := s.pool("web", small, 1), s.pool("other", "s-8vcpu-16gb", 0)
		s.join()
		s.demand("app", 3)
		s.start()

		s.WaitForPods("app", 3)
		s.DeletePods("app")
		s.waitForSize(pool, 1)
		assert.Equal(t, 2, ordered(pool))
		assert.Zero(t, ordered(other))
		assert.Len(t, s.cloud.Writes(), 3)
	})
}
