//go:build e2e

package moves

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

func TestBothReplicasOnAnExpensiveNodeMoveOneAtATime(t *testing.T) {
	play(t, func(s *scene) {
		const delay = time.Second
		old, _ := s.wasteful(harness.Pods{ReadyAfter: time.Second})
		s.launch("--node-delete-delay-after-taint=" + delay.String())
		assert.Contains(
			t,
			s.waitForEvent("MoveStarted"),
			"buy 1 x "+small+" and move 2 pods (replace): cheaper nodes can hold the pods; that saves $0.3",
		)
		s.waitForEvent("MoveFinished")
		s.assertReplacedOnce(old)
		s.waitForReady("app", 2)
		assert.Equal(t, 1, s.leastReady())
		assert.Equal(t, 2, s.Evictions())
		assert.Equal(
			t,
			1,
			int(harness.Metric(s.OurMetricsAddress, `doks_autoscaler_moves_total{kind="replace",result="finished"}`)),
		)

		closed := s.first("the node closed", func(m harness.Moment) bool {
			return hasTaint(m.Nodes[old], drainingTaint) && outOfLoadBalancers(m.Nodes[old])
		})
		assert.Len(t, closed.Nodes, 3, "the new node has joined before the old one is closed")
		evicted := s.first("a pod evicted", func(m harness.Moment) bool { return m.Evicted != nil })
		// The watch may have shown the taint late.
		assert.Greater(t, evicted.At.Sub(closed.At), delay/2, "the load balancers get time before the first eviction")
		assert.True(t, evicted.Nodes[old].Spec.Unschedulable, "operators act on the cordon")
	})
}

func TestANodeStaysInALoadBalancerWhileItHasTheLastLocalBackends(t *testing.T) {
	play(t, func(s *scene) {
		old, _ := s.wasteful(harness.Pods{ReadyAfter: time.Second})
		_, err := s.Client.CoreV1().Services(metav1.NamespaceDefault).Create(t.Context(), &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: "app"},
			Spec: corev1.ServiceSpec{
				Type: corev1.ServiceTypeLoadBalancer, ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal,
				Selector: map[string]string{workloads.SetLabel: "app"}, Ports: []corev1.ServicePort{{Port: 80}},
			},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		s.launch()
		s.waitUntilGone(old)

		out := s.first("the node out of the load balancers", func(m harness.Moment) bool {
			return outOfLoadBalancers(m.Nodes[old])
		})
		backed := func(m harness.Moment) bool {
			return slices.ContainsFunc(m.Ready("app"), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != old })
		}
		assert.True(t, backed(out), "another node has a ready backend")
		// By default its health check takes five rounds of three seconds, whatever the scan interval is.
		const checks = 15 * time.Second
		assert.Greater(
			t,
			out.At.Sub(s.first("a backend on another node", backed).At),
			checks,
			"the load balancer gets time to admit that node",
		)
		assert.Greater(t, s.deletedAt(old).Sub(out.At), checks)
	})
}

func TestAVolumeMovesOnlyWithTheTagAndDetachesBeforeTheDelete(t *testing.T) {
	play(t, func(s *scene) {
		const slow = 2 * time.Second
		s.nodeOptions.DetachAfter = slow
		expensive := s.pool("dear", huge, 1)
		old := nodesOf(expensive)[0]
		s.pool("cheap", xlarge, 0)
		s.deployStateful(harness.Pods{Name: "db", Count: 1, CPU: "5", Memory: "1Gi", StopsAfter: slow}, old)
		s.launch()
		s.WaitLoops(settle)
		s.assertUntouched()
		assert.Contains(t, s.status(), "consolidate-volumes")

		s.volumesMayMove = true
		expensive.SetTags(tags("consolidate-volumes:true")...)
		s.waitUntilGone(old)
		s.waitForReady("db", 1)
		assert.Equal(t, "1 x "+xlarge, s.cloud.Mix())
		evicted := s.first("a pod evicted", func(m harness.Moment) bool { return m.Evicted != nil })
		assert.Greater(t, s.deletedAt(old).Sub(evicted.At), slow, "the pod was slow to end, and its volume to detach")
	})
}

func TestPodsMoveBackToThePreferredPool(t *testing.T) {
	play(t, func(s *scene) {
		old := nodesOf(s.pool("fallback", small, 1, "priority:1"))[0]
		s.pool("preferred", large, 0, "priority:9")
		s.deploy(harness.Pods{Name: "app", Count: 1, CPU: "1", Memory: "256Mi"}, old)
		s.launch()
		assert.Contains(t, s.waitForEvent("MoveFinished"), "an hour to the bill")
		s.waitForRest()
		assert.Equal(t, "1 x "+large, s.cloud.Mix())
		assert.Equal(t, 1, s.cloud.Outcomes().Ordered.API)
	})
}

func TestASuccessorThatIsNeverReadyFailsTheMove(t *testing.T) {
	play(t, func(s *scene) {
		old, _ := s.wasteful(harness.Pods{})
		release := s.HoldReadiness("app")
		s.launch()
		assert.Contains(t, s.waitForEvent("MoveFailed"), "ready")
		s.waitFor("the node to be given back", func() bool {
			node := s.node(old)
			return !hasTaint(node, drainingTaint) && !outOfLoadBalancers(node)
		})
		s.waitFor("the successor to be sent back", func() bool {
			pods := s.pods("app")
			return len(pods) == 2 && pods[0].Spec.NodeName == old && pods[1].Spec.NodeName == old
		})
		assert.Contains(t, s.waitForEvent("CircuitBreakerOpened"), "default/app")
		assert.Equal(t, 1, s.leastReady())

		// With the cause gone, only the back-off keeps the node out of the next move, and it must outlast a restart.
		release()
		s.Restart()
		s.WaitLoops(settle)
		record := disruption.RecordOn(s.node(old))
		require.NotNil(t, record)
		assert.NotNil(t, record.Failure)
		assert.NotNil(t, record.Outage)
		assert.False(t, hasTaint(s.node(old), drainingTaint))
		assert.NotContains(t, s.deleted(), old)
		assert.Equal(t, 1, s.cloud.Outcomes().Ordered.API)
	})
}

func TestAMoveHoldsStillAndThenEndsWhenItsNewNodeIsLost(t *testing.T) {
	play(t, func(s *scene) {
		old, cheap := s.wasteful(harness.Pods{})
		s.launch("--node-delete-delay-after-taint=5s")
		s.waitFor("the drain to begin", func() bool {
			record := disruption.RecordOn(s.node(old))
			return record != nil && record.Left > 0
		})
		bought := nodesOf(cheap)[0]
		lostAt := time.Now()
		s.LoseNode(bought)

		cause := s.waitForEvent("MoveFailed", "MoveCalledOff")
		assert.Greater(t, time.Since(lostAt), patience*loop/3, "the node may come back")
		assert.Contains(t, cause, bought)
		assert.Contains(t, strings.ToLower(cause), "ready")
		s.waitFor("the node to be given back", func() bool { return !hasTaint(s.node(old), drainingTaint) })
		assert.Zero(t, s.Evictions())
	})
}
