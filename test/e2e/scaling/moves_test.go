//go:build e2e

package scaling

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

const (
	huge        = "g-8vcpu-32gb"
	consolidate = "consolidate-after:5s"
)

// wasteful runs an app that fits a small node on a huge one, and returns the two pools.
func (s *scene) wasteful(app harness.Pods) (dear, cheap *dokstest.Pool) {
	dear, cheap = s.pool("dear", huge, 1, consolidate, "min:0", "scale-to-zero:true"), s.pool("cheap", small, 0)
	s.join()
	app.Name, app.Count, app.CPU = "app", 2, "500m"
	s.Deploy(app)
	s.WaitForPods("app", 2)
	return dear, cheap
}

func (s *scene) move() *moves.Record {
	nodes, err := s.Client.CoreV1().Nodes().List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	for _, node := range nodes.Items {
		if r := moves.RecordOn(&node); r != nil {
			return r
		}
	}
	return nil
}

func (s *scene) waitForEvent(reason string) corev1.Event {
	s.t.Helper()
	var found []corev1.Event
	s.WaitFor("the Event "+reason, func() bool {
		events, err := s.Client.CoreV1().Events("").List(s.t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason})
		require.NoError(s.t, err)
		found = events.Items
		return len(found) > 0
	})
	return found[0]
}

func TestAMoveReplacesADearNode(t *testing.T) {
	play(t, func(s *scene) {
		s.wasteful(harness.Pods{})
		s.Protect("app", 1)
		s.launch()
		assert.Contains(t, s.waitForEvent("MoveStarted").Message, "buys 1 x "+small+" and saves $0.3")
		s.waitForEvent("MoveFinished")
		s.WaitLoops(2 * settle)
		assert.Equal(t, "1 x "+small, s.cloud.Mix())
		assert.Len(t, s.RunningPods("app"), 2)
		assert.Equal(t, 1, s.cloud.Outcomes().Ordered.API)
		assert.Equal(t, 1, int(harness.Metric(s.OurMetricsAddress, `doks_autoscaler_moves_total{kind="replace",result="finished"}`)))
		assert.Nil(t, s.move())
	})
}

func TestAMoveThroughServe(t *testing.T) {
	if harness.ChosenProvider() != harness.ExternalGRPC {
		t.Skip("the compiled-in form does not consolidate")
	}
	play(t, func(s *scene) {
		s.wasteful(harness.Pods{})
		s.start("--enforce-node-group-min-size")
		s.waitForMix("1 x " + small)
		s.WaitForPods("app", 2)
	})
}

func TestAMoveSurvivesAKillAtEachStep(t *testing.T) {
	for step, reached := range map[string]func(*scene, *dokstest.Pool) bool{
		"written": func(s *scene, _ *dokstest.Pool) bool { return s.move() != nil },
		"ordered": func(_ *scene, cheap *dokstest.Pool) bool { return cheap.State().Target > 0 },
		"ready":   func(s *scene, _ *dokstest.Pool) bool { r := s.move(); return r != nil && r.Left > 0 },
		"drained": func(s *scene, _ *dokstest.Pool) bool { return s.Evictions() > 0 },
	} {
		playAs(t, step, func(t *testing.T, s *scene) {
			_, cheap := s.wasteful(harness.Pods{})
			s.launch()
			s.WaitFor("the move to be "+step, func() bool { return reached(s, cheap) })
			s.RestartWithProvider()
			s.waitForMix("1 x " + small)
			s.WaitLoops(settle)
			assert.Len(t, s.RunningPods("app"), 2)
			assert.Equal(t, 1, s.cloud.Outcomes().Ordered.API)
			assert.Equal(t, 1, s.cloud.Outcomes().Deleted)
		})
	}
}

func TestNothingIsBoughtForAMoveThatMustNotBeMade(t *testing.T) {
	for name, arrange := range map[string]func(*scene){
		"a disruption budget": func(s *scene) { s.wasteful(harness.Pods{}); s.Protect("app", 0) },
		"do-not-disrupt": func(s *scene) {
			s.wasteful(harness.Pods{Annotations: map[string]string{doksnode.DoNotDisrupt: "true"}})
		},
		"an upgrade": func(s *scene) { s.wasteful(harness.Pods{}); s.cloud.StartUpgrade(0) },
		"no tag": func(s *scene) {
			dear, _ := s.wasteful(harness.Pods{})
			dear.SetTags(harness.Tags("enabled:true", "min:0", "scale-to-zero:true")...)
		},
	} {
		playAs(t, name, func(t *testing.T, s *scene) {
			arrange(s)
			s.launch()
			s.WaitLoops(2 * settle)
			assert.Empty(t, s.cloud.Writes())
			assert.Nil(t, s.move())
		})
	}
}

func TestPodsMoveBackToThePreferredPool(t *testing.T) {
	play(t, func(s *scene) {
		s.pool("fallback", small, 1, consolidate, "priority:1", "min:0", "scale-to-zero:true")
		s.pool("preferred", large, 0, consolidate, "priority:9")
		s.join()
		s.Deploy(harness.Pods{Name: "app", Count: 1, CPU: "1"})
		s.WaitForPods("app", 1)
		s.launch()
		assert.Contains(t, s.waitForEvent("MoveFinished").Message, "more")
		s.WaitLoops(2 * settle)
		assert.Equal(t, "1 x "+large, s.cloud.Mix())
		assert.Equal(t, 1, s.cloud.Outcomes().Ordered.API)
	})
}

func TestAFailedMoveSaysWhyAndIsNotSoonTriedAgain(t *testing.T) {
	play(t, func(s *scene) {
		_, cheap := s.wasteful(harness.Pods{})
		cheap.Stall(1, dokstest.NeverListed)
		s.launch("--max-node-provision-time=20s", "--initial-node-group-backoff-duration=5s")
		assert.Contains(t, s.waitForEvent("MoveFailed").Message, "did not deliver")
		s.RestartWithProvider()
		s.WaitForLog("rests until")
		s.WaitLoops(settle)
		assert.Equal(t, 1, ordered(cheap))
		assert.Len(t, s.RunningPods("app"), 2)
	})
}

func TestRealDemandWinsOverAMove(t *testing.T) {
	play(t, func(s *scene) {
		_, cheap := s.wasteful(harness.Pods{})
		cheap.SetTimings(dokstest.Timings{Droplet: time.Second, Running: 20 * time.Second})
		s.launch()
		s.waitForTarget(cheap, 1)
		s.CreatePods(harness.Pods{Name: "urgent", Count: 1, CPU: "1", Pool: "cheap"})
		assert.Contains(t, s.waitForEvent("MoveCalledOff").Message, "pods wait")
		s.WaitForPods("urgent", 1)
		assert.Equal(t, 1, ordered(cheap), "the move's node takes the pod")
		assert.Zero(t, s.Evictions())
	})
}

// TestAMoveWithDefaultFlags reports how long a move takes.
func TestAMoveWithDefaultFlags(t *testing.T) {
	if os.Getenv("SLOW_TESTS") == "" {
		t.Skip("takes a quarter of an hour: set SLOW_TESTS")
	}
	play(t, func(s *scene) {
		s.wasteful(harness.Pods{})
		s.Autoscaler = s.StartAutoscaler(s.cloud, harness.AutoscalerOptions{Provider: harness.Launched, DefaultTimes: true})
		require.Eventually(t, func() bool { _, _, ended := s.Moves(); return ended > 0 }, 40*time.Minute, 5*time.Second)
		lines := strings.Split(s.Log(), "\n")
		at := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "Finished a move") })
		require.GreaterOrEqual(t, at, 0)
		t.Log(lines[at])
	})
}
