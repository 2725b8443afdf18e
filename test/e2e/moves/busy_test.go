//go:build e2e

package moves

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

func TestFrequentJobsDoNotStopMoves(t *testing.T) {
	play(t, func(s *scene) {
		expensive := s.pool("dear", huge, 3, "consolidate-after:3s")
		s.pool("cheap", xlarge, 0)
		old := nodesOf(expensive)
		for i, node := range old {
			s.deploy(harness.Pods{Name: fmt.Sprint("app-", i), Count: 1, CPU: "5", Memory: "256Mi"}, node)
		}
		s.launch()
		var last time.Time
		runs := 0
		s.waitFor("the dear nodes to go", func() bool {
			if time.Since(last) > time.Second {
				last = time.Now()
				runs++
				s.RunJob(
					harness.Pods{Name: fmt.Sprint("tick-", runs), Count: 3, CPU: "10m", Memory: "16Mi"},
					2*time.Second,
				)
			}
			return expensive.State().Target == 0
		})
		assert.Equal(t, "3 x "+xlarge, s.cloud.Mix())
		assert.Equal(t, 3, s.cloud.Outcomes().Ordered.API)
	})
}

func TestAPodThatWaitsForItsOwnPoolCallsOffNoMove(t *testing.T) {
	play(t, func(s *scene) {
		batch := s.cloud.AddPool(dokstest.PoolSpec{
			Name:   "batch",
			Tags:   tags(),
			Taints: []dokstest.Taint{{Key: "batch", Effect: "NoSchedule"}},
		})
		batch.Stall(dokstest.All, dokstest.StuckProvisioning) // so that the pod waits under a real autoscaler too
		old, cheap := s.wasteful(harness.Pods{ReadyAfter: time.Second})
		s.launch()
		s.waitFor("the order", func() bool { return cheap.State().Target == 1 })
		s.CreatePods(harness.Pods{Name: "report", Count: 1, CPU: "1", Pool: "batch", Edit: func(spec *corev1.PodSpec) {
			spec.Tolerations = []corev1.Toleration{{Key: "batch", Operator: corev1.TolerationOpExists}}
		}})
		require.Contains(t, s.waitForEvent("MoveFinished", "MoveCalledOff", "MoveFailed"), "finished")
		assert.Equal(t, []string{old}, s.deleted())
		assert.Equal(t, 1, cheap.Outcomes().Ordered.API)
	})
}

func TestAMoveThatIsStuckHoldsUpNoOther(t *testing.T) {
	play(t, func(s *scene) {
		old := map[string]string{}
		for _, team := range []string{"slow", "quick"} {
			expensive := s.pool(team+"-dear", huge, 1)
			cheap := s.pool(team+"-cheap", small, 0)
			expensive.SetLabels(map[string]string{"team": team})
			cheap.SetLabels(map[string]string{"team": team})
			old[team] = nodesOf(expensive)[0]
		}
		for team, node := range old {
			s.deploy(
				harness.Pods{
					Name:     team,
					Count:    2,
					CPU:      "400m",
					Memory:   "256Mi",
					Selector: map[string]string{"team": team},
				},
				node,
			)
		}
		// The slow pods' successors start, but the pods themselves do not end.
		slow := s.pods("slow")
		s.setFinalizers(slow, `["example.com/slow"]`)
		s.annotate(old["quick"], doNotDisrupt, "true")
		s.launch("--scan-interval=500ms") // the slow move must not run out of patience on a loaded machine
		s.waitForEviction()

		s.EditNode(old["quick"], func(node *corev1.Node) { delete(node.Annotations, doNotDisrupt) })
		s.waitUntilGone(old["quick"])
		assert.True(t, inMove(s.node(old["slow"])), "the first move is still under way")
		s.setFinalizers(slow, "null")
		s.waitUntilGone(old["slow"])
		assert.Equal(t, "1 x "+small+", 1 x "+small, s.cloud.Mix())
	})
}

func (s *scene) setFinalizers(pods []corev1.Pod, list string) {
	patch := []byte(`{"metadata":{"finalizers":` + list + `}}`)
	for _, pod := range pods {
		_, err := s.Client.CoreV1().
			Pods(pod.Namespace).
			Patch(s.t.Context(), pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(s.t, err)
	}
}

func TestAtMostThreeNodesDrainAtOnce(t *testing.T) {
	play(t, func(s *scene) {
		s.spareNode()
		old := nodesOf(s.pool("web", large, 7))
		for i, node := range old {
			s.deploy(
				harness.Pods{
					Name:       fmt.Sprint("app-", i),
					Count:      1,
					CPU:        "200m",
					Memory:     "256Mi",
					StopsAfter: time.Second,
				},
				node,
			)
		}
		s.launch()
		s.waitUntilGone(old...)

		most := 0
		for _, m := range s.history.Moments() {
			draining := map[string]bool{}
			for _, pod := range m.Pods {
				if hasTaint(m.Nodes[pod.Spec.NodeName], drainingTaint) {
					draining[pod.Spec.NodeName] = true
				}
			}
			most = max(most, len(draining))
		}
		assert.Greater(t, most, 1)
		assert.LessOrEqual(t, most, 3)
	})
}
