//go:build e2e

package moves

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// What a move writes on a Node. The keys are spelt out here, so that the tests check the daemon's own.
const (
	moveAnnotation   = "doks-autoscaler/move"
	cordonAnnotation = "doks-autoscaler/cordoned"
	avoidTaint       = "status-taint.cluster-autoscaler.kubernetes.io/doks-autoscaler-avoid"
	drainingTaint    = "status-taint.cluster-autoscaler.kubernetes.io/doks-autoscaler-draining"
)

// What a user writes.
const (
	doNotDisrupt      = "karpenter.sh/do-not-disrupt"
	safeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
)

func hasTaint(node *corev1.Node, key string) bool {
	return node != nil &&
		slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

func outOfLoadBalancers(node *corev1.Node) bool {
	return node != nil && metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers)
}

// inMove reports whether a Node has the record of a move that has not ended.
func inMove(node *corev1.Node) bool {
	record := disruption.RecordOn(node)
	return record != nil && record.Failure == nil
}

func (s *scene) nodes() []corev1.Node {
	s.t.Helper()
	list, err := s.Client.CoreV1().Nodes().List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	return list.Items
}

func (s *scene) node(name string) *corev1.Node {
	s.t.Helper()
	node, err := s.Client.CoreV1().Nodes().Get(s.t.Context(), name, metav1.GetOptions{})
	require.NoError(s.t, err)
	return node
}

func (s *scene) exists(node string) bool {
	return slices.ContainsFunc(s.nodes(), func(n corev1.Node) bool { return n.Name == node })
}

func (s *scene) pods(set string) []corev1.Pod {
	s.t.Helper()
	list, err := s.Client.CoreV1().
		Pods(metav1.NamespaceDefault).
		List(s.t.Context(), metav1.ListOptions{LabelSelector: workloads.SetLabel + "=" + set})
	require.NoError(s.t, err)
	return list.Items
}

// marks lists the taints and labels by which a move keeps pods and traffic off Nodes.
func (s *scene) marks() (marks []string) {
	for _, node := range s.nodes() {
		for _, key := range []string{avoidTaint, drainingTaint} {
			if hasTaint(&node, key) {
				marks = append(marks, node.Name+" "+key)
			}
		}
		if metav1.HasAnnotation(node.ObjectMeta, cordonAnnotation) {
			marks = append(marks, node.Name+" "+cordonAnnotation)
		}
		if outOfLoadBalancers(&node) {
			marks = append(marks, node.Name+" "+corev1.LabelNodeExcludeBalancers)
		}
	}
	return marks
}

// status returns what the status ConfigMap says about consolidation.
func (s *scene) status() string {
	s.t.Helper()
	document, err := status.Find(s.t.Context(), s.Client, metav1.NamespaceDefault, dokstest.ClusterID)
	require.NoError(s.t, err)
	if document == nil {
		return ""
	}
	return document.Consolidation
}

// waitFor gives up sooner than the harness does, and then shows what the daemon says that it is doing.
func (s *scene) waitFor(what string, done func() bool) {
	s.t.Helper()
	// After a kill, the daemon may wait out the longest lag of the API before it sends a delete again.
	const timeout = doks.MaxLag + 3*patience*loop
	deadline := time.Now().Add(timeout)
	s.WaitFor(what, func() bool {
		if time.Now().After(deadline) {
			s.t.Fatalf("waited %v for %s; the status is %q, and the marks are %v", timeout, what, s.status(), s.marks())
		}
		return done()
	})
}

func (s *scene) waitForReady(set string, count int) {
	s.t.Helper()
	harness.WaitFor(s.t, fmt.Sprintf("%s to have just %d pods, all ready", set, count), func() bool {
		pods := s.pods(set)
		return len(pods) == count &&
			!slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
				return !harness.IsReady(&pod) || pod.DeletionTimestamp != nil
			})
	})
}

func (s *scene) waitUntilGone(nodes ...string) {
	s.t.Helper()
	s.waitFor(fmt.Sprint(nodes, " to go"), func() bool { return !slices.ContainsFunc(nodes, s.exists) })
}

func (s *scene) waitForDrain(node string) {
	s.t.Helper()
	s.waitFor(node+" to be tainted", func() bool { return hasTaint(s.node(node), drainingTaint) })
}

func (s *scene) waitForEviction() {
	s.t.Helper()
	s.waitFor("an eviction", func() bool { return s.Evictions() > 0 })
}

// waitForRest waits until no Node has had a move or a mark for some loops.
func (s *scene) waitForRest() {
	s.t.Helper()
	since := time.Now()
	s.waitFor("the moves to end", func() bool {
		if len(s.marks()) > 0 || slices.ContainsFunc(s.nodes(), func(node corev1.Node) bool { return inMove(&node) }) {
			since = time.Now()
		}
		return time.Since(since) > settle*loop
	})
}

// waitForEvent returns the message of an Event that has one of the reasons.
func (s *scene) waitForEvent(reasons ...string) (message string) {
	s.t.Helper()
	s.waitFor(fmt.Sprint("an Event of ", reasons), func() bool {
		events, err := s.Client.CoreV1().
			Events(metav1.NamespaceAll).
			List(s.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.kind=Node"})
		require.NoError(s.t, err)
		i := slices.IndexFunc(events.Items, func(event corev1.Event) bool {
			return slices.Contains(reasons, event.Reason)
		})
		if i >= 0 {
			message = events.Items[i].Message
		}
		return i >= 0
	})
	return message
}

// first returns the earliest moment that matches.
func (s *scene) first(what string, match func(harness.Moment) bool) harness.Moment {
	s.t.Helper()
	moments := s.history.Moments()
	i := slices.IndexFunc(moments, match)
	require.GreaterOrEqual(s.t, i, 0, "at no moment was %s", what)
	return moments[i]
}

// leastReady returns the fewest ready replicas that the set "app" has had.
func (s *scene) leastReady() int {
	least := math.MaxInt
	for _, m := range s.history.Moments() {
		least = min(least, len(m.Ready("app")))
	}
	return least
}

func (s *scene) deleted() (nodes []string) {
	for _, deletion := range s.history.Deletions() {
		nodes = append(nodes, deletion.Name)
	}
	return nodes
}

// assertUntouched demands that nothing was bought, deleted or evicted.
func (s *scene) assertUntouched() {
	s.t.Helper()
	assert.Empty(s.t, s.cloud.Writes())
	assert.Zero(s.t, s.Evictions(), "evictions")
}

// assertReplacedOnce demands that one small node was bought for the one that went, and that nothing is left of the
// move.
func (s *scene) assertReplacedOnce(old string) {
	s.t.Helper()
	s.waitUntilGone(old)
	s.waitForRest()
	assert.Equal(s.t, "1 x "+small, s.cloud.Mix())
	assert.Equal(s.t, 1, s.cloud.Outcomes().Ordered.API, "nodes ordered")
	accepted := slices.DeleteFunc(s.cloud.Writes(), func(r dokstest.Request) bool {
		return r.Method != http.MethodDelete || !r.Applied
	})
	assert.Len(s.t, accepted, 1, "deletes")
	for _, node := range s.nodes() {
		assert.NotContains(s.t, node.Annotations, moveAnnotation, node.Name)
	}
}

func (s *scene) deletedAt(node string) time.Time {
	s.t.Helper()
	i := slices.Index(s.deleted(), node)
	require.GreaterOrEqual(s.t, i, 0, "%s was not deleted", node)
	return s.history.Deletions()[i].At
}
