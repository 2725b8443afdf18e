//go:build e2e

package scaling

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

func TestPoolsShrinkOnTheirOwnClocks(t *testing.T) {
	play(t, func(s *scene) {
		quick := s.pool("quick", small, 2, "scale-down-unneeded-time:3s")
		slow := s.pool("slow", small, 2, "scale-down-unneeded-time:45s")
		plain := s.pool("plain", small, 2)
		s.join()
		began := time.Now()
		s.start("--scale-down-unneeded-time=1h")

		s.waitForSize(quick, 1)
		s.waitForSize(slow, 1)
		quickAt := s.writes(http.MethodDelete, quick)[0].Time
		slowAt := s.writes(http.MethodDelete, slow)[0].Time
		assert.GreaterOrEqual(t, slowAt.Sub(began), 45*time.Second)
		assert.Greater(t, slowAt.Sub(quickAt), 10*time.Second)
		assert.Equal(t, 2, plain.State().Target, "a pool without overrides follows the flag")
	})
}

// From 1.35, per-pool options make the autoscaler take a booting node for a broken one.
func TestASlowNodeInAPoolWithOverridesIsBoughtOnce(t *testing.T) {
	t.Parallel()
	for name, nodes := range map[string]harness.NodeOptions{
		"not ready":      {NotReadyFor: 20 * time.Second},
		"start-up taint": {StartupTaintFor: 20 * time.Second},
	} {
		playAs(t, name, func(t *testing.T, s *scene) {
			pool := s.pool("web", small, 1, "scale-down-unneeded-time:1h")
			s.JoinNodes(s.cloud, nodes)
			s.demand("app", 2)
			s.start()
			s.WaitForPods("app", 2)
			assert.Equal(t, 1, ordered(pool))

			// The flag would remove a node in 4 s, and applies while the options are withheld.
			s.DeletePods("app")
			s.WaitLoops(2 * settle)
			assert.Len(t, s.cloud.Writes(), 1)
		})
	}
}
