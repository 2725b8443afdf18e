//go:build e2e

package moves

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// atItsMin runs two replicas in a pool that does not consolidate and may not shrink, and returns the first node.
func (s *scene) atItsMin(settings ...string) (web *dokstest.Pool, old string) {
	web = s.cloud.AddPool(dokstest.PoolSpec{
		Name:  "web",
		Size:  small,
		Count: 2,
		Tags:  harness.Tags(append(settings, "enabled:true", "min:2", "max:3")...),
	})
	s.deploy(harness.Pods{Name: "app", Count: 2, CPU: "1", Memory: "256Mi", Edit: withBriefGrace}, nodesOf(web)...)
	return web, nodesOf(web)[0]
}

func (s *scene) assertRepairedOnce(web *dokstest.Pool, old string) {
	s.t.Helper()
	s.waitUntilGone(old)
	s.waitForRest()
	s.waitForReady("app", 2)
	assert.Len(s.t, nodesOf(web), 2)
	assert.Equal(s.t, []string{old}, s.deleted())
	assert.Equal(s.t, 1, s.cloud.Outcomes().Ordered.API, "nodes ordered")
	assert.Positive(s.t, s.leastReady())
}

func TestReplace(t *testing.T) {
	t.Parallel()
	playAs(t, "by the command", func(t *testing.T, s *scene) {
		web, old := s.atItsMin()
		s.launch()
		s.WaitLoops(settle)
		assert.Contains(
			t,
			s.Laptop(s.cloud, harness.Binary(t)).Run("echo y | doks-autoscaler replace "+old),
			"has been replaced",
		)
		s.assertRepairedOnce(web, old)
	})
	playAs(t, "in place at max", func(t *testing.T, s *scene) {
		web, old := s.atItsMin()
		web.SetTags(harness.Tags("enabled:true", "min:2", "max:2")...)
		s.annotate(old, doksnode.Replace, "true")
		s.launch()
		s.waitUntilGone(old)
		s.waitForReady("app", 2)
		s.waitForRest()
		assert.Len(t, nodesOf(web), 2)
		assert.Equal(t, dokstest.Tally{Replacement: 1}, s.cloud.Outcomes().Ordered)
		assert.Equal(t, 1, s.leastReady())
	})
	playAs(t, "across a kill", func(_ *testing.T, s *scene) {
		web, old := s.atItsMin()
		s.annotate(old, doksnode.Replace, "true")
		s.cloud.Inject(dokstest.Fault{Method: http.MethodPut, Applied: true, Effect: dokstest.Hang})
		s.launch()
		s.waitFor("the order", func() bool { return len(s.cloud.Writes()) > 0 })
		s.Kill()
		s.cloud.ClearFaults()
		s.Restart()
		s.assertRepairedOnce(web, old)
	})
}

func TestRepairAfterReplacesALostNodeOnce(t *testing.T) {
	play(t, func(s *scene) {
		web, old := s.atItsMin("repair-after:2s")
		s.launch()
		s.WaitLoops(settle)
		s.LoseNode(old)
		s.assertRepairedOnce(web, old)

		successor := nodesOf(web)[1]
		require.Equal(t, old, s.node(successor).Annotations[doksnode.Replacement])
		s.LoseNode(successor)
		s.waitFor("the daemon to refuse", func() bool {
			return strings.Contains(s.Log(), "another node is unlikely to help")
		})
		s.WaitLoops(settle)
		assert.Equal(t, []string{old}, s.deleted())
	})
}
