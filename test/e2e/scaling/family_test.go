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

// launch starts the autoscaler as the image does, with no flag but those for speed.
func (s *scene) launch(flags ...string) {
	s.Autoscaler = s.StartAutoscaler(s.cloud, harness.AutoscalerOptions{
		Provider: harness.Launched,
		Config:   []string{quickRefresh},
		Flags:    flags,
	})
}

func (s *scene) waitForMix(mix string) {
	s.t.Helper()
	s.WaitFor("the nodes to be "+mix, func() bool { return s.cloud.Mix() == mix })
}

func TestOneTaggedPoolBuysAMixAndCleansUp(t *testing.T) {
	play(t, func(s *scene) {
		web := s.pool("web", large, 0, "size-family:s", "size:m-2vcpu-16gb")
		web.SetLabels(map[string]string{"team": "shop"})
		s.join()
		shop := map[string]string{"team": "shop"}
		apps := []harness.Pods{
			{Name: "cache", Count: 1, CPU: "1", Memory: "12Gi", Selector: shop},
			{Name: "api", Count: 1, CPU: "1", Memory: "2Gi", Selector: shop},
		}
		for _, app := range apps {
			s.Deploy(app)
		}
		s.launch()
		s.WaitFor("the pods to run", func() bool { return s.AllRun(apps) })
		s.WaitLoops(settle)
		require.Equal(t, "1 x m-2vcpu-16gb, 1 x s-2vcpu-4gb", s.cloud.Mix())

		s.waitForEvent("SiblingCreated")

		s.RestartWithProvider()
		s.CreatePods(harness.Pods{Name: "pinned", Count: 1, CPU: "100m", Pool: "web"})
		s.WaitForPods("pinned", 1)
		assert.Equal(t, 1, web.State().Target, "a pod that selects the parent stays with it")

		// Without the tag, the siblings' nodes stay for as long as their pods need them.
		web.SetTags(harness.Tags("enabled:true", "max:10", "min:0", "scale-to-zero:true")...)
		s.WaitLoops(settle)
		assert.Contains(t, s.cloud.Mix(), "1 x m-2vcpu-16gb")
		s.Scale("cache", 0)
		s.Scale("api", 0)
		s.DeletePods("pinned")
		s.waitForMix("")
		assert.Equal(t, 3, s.cloud.Outcomes().Ordered.API)
	})
}

func TestAMixIsNotOrderedAgainWhileItBoots(t *testing.T) {
	play(t, func(s *scene) {
		s.pool("web", large, 0, "size-family:s", "size:m-2vcpu-16gb")
		s.join()
		s.cloud.SetTimings(dokstest.Timings{Droplet: time.Second, Running: time.Hour})
		s.Deploy(harness.Pods{Name: "cache", Count: 1, CPU: "1", Memory: "12Gi"})
		s.Deploy(harness.Pods{Name: "api", Count: 1, CPU: "1", Memory: "2Gi"})
		s.launch()
		s.WaitLoops(3 * settle)
		assert.Equal(t, "1 x m-2vcpu-16gb, 1 x s-2vcpu-4gb", s.cloud.Mix())
	})
}

func TestASoldOutSizeGivesWayToTheNextCheapest(t *testing.T) {
	play(t, func(s *scene) {
		s.pool("web", "s-8vcpu-16gb", 0, "size-family:s")
		s.cloud.SetSoldOut(small, true)
		s.join()
		s.launch()
		s.CreatePods(harness.Pods{Name: "app", Count: 1, CPU: "1", Memory: "2Gi"})
		s.WaitForPods("app", 1)
		assert.Equal(t, "1 x "+large, s.cloud.Mix())
	})
}

func TestAParentsPriorityCoversItsSiblings(t *testing.T) {
	play(t, func(s *scene) {
		s.pool("cheap", small, 0, "priority:1")
		s.pool("preferred", "g-8vcpu-32gb", 0, "priority:5", "size:c-4")
		s.join()
		s.launch()
		s.demand("app", 1)
		s.WaitForPods("app", 1)
		assert.Equal(t, "1 x c-4", s.cloud.Mix())
	})
}

func TestAFamilyGrowsAndShrinks(t *testing.T) {
	play(t, func(s *scene) {
		s.pool("web", small, 0, "size:"+large)
		s.join()
		s.start()
		s.CreatePods(harness.Pods{Name: "wide", Count: 2, CPU: "3"})
		s.WaitForPods("wide", 2)
		s.WaitLoops(settle)
		require.Equal(t, "2 x "+large, s.cloud.Mix())

		s.DeletePods("wide")
		s.waitForMix("")
		assert.Equal(t, 2, s.cloud.Outcomes().Ordered.API)
	})
}

func TestPodsThatComeOneByOneAllRunWithASizeTag(t *testing.T) {
	play(t, func(s *scene) {
		web := s.pool("web", "s-8vcpu-16gb", 0)
		web.SetTags(harness.Tags("enabled:true", "min:0", "scale-to-zero:true", "max:4", "size-family:s")...)
		s.join()
		s.launch()
		for pods := 1; pods <= 12; pods++ {
			s.demand("app", 1)
			s.WaitForPods("app", pods)
		}
		assert.LessOrEqual(t, s.cloud.Bill(), 4*web.State().Size.HourlyPrice+0.0001)
	})
}

func TestFamilyMinKeepsNodesOfAnySize(t *testing.T) {
	play(t, func(s *scene) {
		s.pool("web", "s-8vcpu-16gb", 0, "family-min:2", "size:"+small)
		s.join()
		s.start("--enforce-node-group-min-size")
		s.waitForMix("2 x " + small)
		s.WaitLoops(2 * settle)
		assert.Equal(t, "2 x "+small, s.cloud.Mix())
		assert.Equal(t, 2, s.cloud.Outcomes().Ordered.API)
	})
}
