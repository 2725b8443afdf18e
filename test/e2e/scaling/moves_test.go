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
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

const (
	huge        = "g-8vcpu-32gb"
	consolidate = "consolidate-after:5s"
)

// wasteful runs an app that fits a small node on a huge one, and returns the two pools.
func (s *scene) wasteful() (expensive, cheap *dokstest.Pool) {
	expensive = s.pool("dear", huge, 1, consolidate, "min:0", "scale-to-zero:true")
	cheap = s.pool("cheap", small, 0)
	s.join()
	s.Deploy(harness.Pods{Name: "app", Count: 2, CPU: "500m", Memory: "256Mi"})
	s.WaitForPods("app", 2)
	return expensive, cheap
}

func (s *scene) move() *disruption.Record {
	nodes, err := s.Client.CoreV1().Nodes().List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	for _, node := range nodes.Items {
		if r := disruption.RecordOn(&node); r != nil {
			return r
		}
	}
	return nil
}

func (s *scene) waitForEvent(reason string) corev1.Event {
	s.t.Helper()
	var found []corev1.Event
	s.WaitFor("the Event "+reason, func() bool {
		events, err := s.Client.CoreV1().
			Events("").
			List(s.t.Context(), metav1.ListOptions{FieldSelector: "reason=" + reason})
		require.NoError(s.t, err)
		found = events.Items
		return len(found) > 0
	})
	return found[0]
}

// The tests of this file need a real autoscaler beside the moves. The package moves has those that do not.

func TestAMoveReplacesADearNode(t *testing.T) {
	play(t, func(s *scene) {
		s.wasteful()
		s.Protect("app", 1)
		s.launch()
		s.waitForEvent("MoveFinished")
		s.WaitLoops(2 * settle)
		assert.Equal(t, "1 x "+small, s.cloud.Mix())
		assert.Len(t, s.RunningPods("app"), 2)
		assert.Equal(t, 1, s.cloud.Outcomes().Ordered.API, "the autoscaler buys nothing back")
		assert.Equal(t, 2, s.Evictions())
		assert.Nil(t, s.move())
	})
}

// The daemon does not see the flags of an autoscaler that it did not start, so it counts its waits in loops of 10 s.
func TestAMoveThroughServe(t *testing.T) {
	if harness.ChosenProvider() != harness.ExternalGRPC {
		t.Skip("the compiled-in form does not consolidate")
	}
	play(t, func(s *scene) {
		s.wasteful()
		s.start("--enforce-node-group-min-size")
		s.waitForMix("1 x " + small)
		s.WaitLoops(settle)
		assert.Len(t, s.RunningPods("app"), 2)
		assert.Equal(t, 1, s.cloud.Outcomes().Ordered.API)
	})
}

func TestTheAutoscalerOnlyBuysForAPoolThatConsolidates(t *testing.T) {
	play(t, func(s *scene) {
		web := s.pool("web", small, 3, consolidate)
		other := s.pool("other", small, 3)
		s.join()
		// The autoscaler ignores this annotation, so it would remove these empty nodes if it could.
		kept := web.State().Nodes[:2]
		for _, node := range kept {
			s.EditNode(node.Name, func(n *corev1.Node) {
				metav1.SetMetaDataAnnotation(&n.ObjectMeta, doksnode.DoNotDisrupt, "true")
			})
		}
		s.launch()
		s.waitForSize(other, 1)
		s.waitForSize(web, 2)
		s.WaitLoops(2 * settle)
		assert.Equal(t, kept, web.State().Nodes)
		assert.Zero(t, ordered(web), "the node that a move deleted is not bought back")

		s.occupy(web, 3)
		s.WaitLoops(settle)
		assert.Equal(t, 1, ordered(web))
	})
}

func TestAPodThatComesWhileAMovesNodeBootsGetsOneNode(t *testing.T) {
	play(t, func(s *scene) {
		_, cheap := s.wasteful()
		cheap.SetTimings(dokstest.Timings{Droplet: time.Second, Running: 15 * time.Second})
		s.launch()
		s.waitForTarget(cheap, 1)
		s.CreatePods(harness.Pods{Name: "urgent", Count: 1, CPU: "1", Pool: "cheap"})
		s.WaitForPods("urgent", 1)
		s.waitForMix("2 x " + small)
		s.WaitLoops(settle)
		assert.Equal(t, 2, s.cloud.Outcomes().Ordered.API, "one node for the move, and one for the pod")
		assert.Len(t, s.RunningPods("app"), 2)
	})
}

func TestAPodThatComesWhileAMovesNodeIsDeletedGetsOneNode(t *testing.T) {
	play(t, func(s *scene) {
		expensive, _ := s.wasteful()
		expensive.SetTimings(dokstest.Timings{Droplet: time.Second, Running: 3 * time.Second, Gone: 15 * time.Second})
		s.launch()
		s.waitForTarget(expensive, 0)
		s.CreatePods(harness.Pods{Name: "urgent", Count: 1, CPU: "6"})
		s.WaitForPods("urgent", 1)
		s.waitForSize(expensive, 1)
		s.WaitLoops(settle)
		assert.Equal(t, 1, ordered(expensive))
		assert.Equal(t, 2, s.cloud.Outcomes().Ordered.API, "one node for the move, and one for the pod")
	})
}

// The autoscaler removes such a Droplet only from a group that is above its min, which this one never seems to be.
func TestADropletThatNeverJoinsAPoolThatConsolidatesIsDeleted(t *testing.T) {
	play(t, func(s *scene) {
		pool := s.pool("web", small, 3, consolidate)
		healthy := pool.State().Nodes
		s.JoinNodes(s.cloud, harness.NodeOptions{NeverJoins: func(_ dokstest.PoolState, n dokstest.Node) bool {
			return n.DropletID > healthy[2].DropletID
		}})
		s.demand("app", 4)
		s.launch("--max-node-provision-time=20s")
		s.waitForSize(pool, 4)

		s.waitForSize(pool, 3)
		s.WaitLoops(settle)
		assert.Equal(t, healthy, pool.State().Nodes)
		assert.Equal(t, 1, ordered(pool))
	})
}

func TestAnOrderThatIsNeverDeliveredFailsTheMove(t *testing.T) {
	play(t, func(s *scene) {
		_, cheap := s.wasteful()
		cheap.Stall(1, dokstest.NeverListed)
		s.launch("--max-node-provision-time=20s", "--initial-node-group-backoff-duration=5s")
		assert.Contains(t, s.waitForEvent("MoveFailed").Message, "did not deliver")
		s.RestartWithProvider()
		s.WaitLoops(2 * settle)
		record := s.move()
		require.NotNil(t, record)
		assert.NotNil(t, record.Failure, "the node rests, even after a restart")
		assert.Equal(t, 1, ordered(cheap))
		assert.Zero(t, s.Evictions())
	})
}

// TestAMoveWithDefaultFlags reports how long a move takes.
func TestAMoveWithDefaultFlags(t *testing.T) {
	if os.Getenv("SLOW_TESTS") == "" {
		t.Skip("takes minutes: set SLOW_TESTS")
	}
	play(t, func(s *scene) {
		s.wasteful()
		s.Autoscaler = s.StartAutoscaler(s.cloud, harness.AutoscalerOptions{
			Provider:     harness.Launched,
			DefaultTimes: true,
		})
		require.Eventually(t, func() bool { _, _, ended := s.Moves(); return ended > 0 }, 40*time.Minute, 5*time.Second)
		lines := strings.Split(s.Log(), "\n")
		at := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "Finished a move") })
		require.GreaterOrEqual(t, at, 0)
		t.Log(lines[at])
	})
}
