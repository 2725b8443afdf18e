//go:build e2e

package moves

import (
	"maps"
	"math"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// checkInvariants checks the guards against the whole history, whatever the test was about.
func (s *scene) checkInvariants() {
	if s.history == nil {
		return
	}
	moments := s.history.Moments()
	for i, m := range moments {
		if m.Evicted != nil && i > 0 {
			s.checkEviction(moments[i-1], m.Evicted)
		}
	}
	for _, deletion := range s.history.Deletions() {
		s.checkDeletion(deletion)
	}
	first := moments[0]
	last := moments[len(moments)-1]
	for _, set := range setsOf(first) {
		if set == workloads.StorageAgent {
			continue
		}
		s.checkSpread(set, first.Replicas(set), last.Replicas(set))
		s.checkMemoryLimits(set, first, last)
		assert.GreaterOrEqual(
			s.t,
			leastShare(last, set),
			leastShare(first, set),
			"%s has no memory request, and lost the memory beside it",
			set,
		)
	}
	assert.Zero(s.t, s.cloud.Outcomes().Lost.API, "running nodes were removed without being named")
}

func setsOf(m harness.Moment) []string {
	sets := map[string]bool{}
	for _, pod := range m.Pods {
		sets[pod.Labels[workloads.SetLabel]] = true
	}
	return slices.Sorted(maps.Keys(sets))
}

func isLost(node *corev1.Node) bool { return hasTaint(node, corev1.TaintNodeUnreachable) }

func (s *scene) checkEviction(before harness.Moment, pod *corev1.Pod) {
	t := s.t
	set := pod.Labels[workloads.SetLabel]
	node := before.Nodes[pod.Spec.NodeName]
	if node == nil || harness.HasEnded(pod) || harness.OwnedBy(pod, workloads.DaemonSet) ||
		set == workloads.StorageAgent {
		return
	}
	assert.False(t, harness.OwnedBy(pod, workloads.Job), "%s was evicted while its Job ran", pod.Name)
	assert.NotEqual(t, "true", pod.Annotations[doNotDisrupt], "%s was evicted despite do-not-disrupt", pod.Name)
	assert.NotEqual(t, "false", pod.Annotations[safeToEvict], "%s was evicted despite safe-to-evict", pod.Name)
	if !s.volumesMayMove {
		hasClaim := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil
		})
		assert.False(t, hasClaim, "%s was evicted although it has a volume claim", pod.Name)
	}
	if harness.IsReady(pod) {
		assert.GreaterOrEqual(
			t,
			len(before.Ready(set)),
			s.replicas(set),
			"%s was evicted while another replica was not ready",
			pod.Name,
		)
	}
	if !harness.IsReady(pod) && isRollingBack(before) {
		return
	}

	assert.True(t, inMove(node), "%s was evicted from %s, which no move named", pod.Name, node.Name)
	assert.True(
		t,
		hasTaint(node, drainingTaint),
		"%s was evicted from %s, which was open to new pods",
		pod.Name,
		node.Name,
	)
	if !s.hasLocalService() {
		assert.True(
			t,
			outOfLoadBalancers(node),
			"%s was evicted while %s was in the load balancers",
			pod.Name,
			node.Name,
		)
	}
}

// isRollingBack reports whether a move may evict a failed successor from its new node, to send it back.
func isRollingBack(m harness.Moment) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.Nodes)), func(node *corev1.Node) bool {
		record := disruption.RecordOn(node)
		return record != nil && record.Phase == disruption.RollingBack
	})
}

// replicas returns how many pods a set had at the start. No test scales a set afterwards.
func (s *scene) replicas(set string) int { return len(s.history.Moments()[0].Replicas(set)) }

// hasLocalService reports whether some node may have to stay in a load balancer for as long as it has backends.
func (s *scene) hasLocalService() bool {
	list, err := s.Client.CoreV1().Services(metav1.NamespaceDefault).List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	return slices.ContainsFunc(list.Items, func(service corev1.Service) bool {
		return service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
	})
}

func (s *scene) checkDeletion(d harness.Deletion) {
	t := s.t
	if d.Node == nil {
		return
	}
	assert.NotEqual(t, "true", d.Node.Annotations[doNotDisrupt], "%s was deleted despite do-not-disrupt", d.Name)
	assert.NotEqual(
		t,
		"true",
		d.Node.Annotations[scaleDownDisabled],
		"%s was deleted despite scale-down-disabled",
		d.Name,
	)
	assert.True(t, hasTaint(d.Node, drainingTaint), "%s was deleted while it was open to new pods", d.Name)
	assert.True(t, d.Node.Spec.Unschedulable, "%s was deleted without a cordon", d.Name)
	assert.True(t, outOfLoadBalancers(d.Node), "%s was deleted while it was in the load balancers", d.Name)
	// Without a kubelet, pods never end and their volumes never detach.
	if !isLost(d.Node) {
		assert.Empty(t, d.Pods, "%s was deleted with pods on it", d.Name)
		assert.Empty(t, d.Volumes, "%s was deleted with volumes attached", d.Name)
	}
}

func countNodes(pods []*corev1.Pod) int {
	nodes := map[string]bool{}
	for _, pod := range pods {
		nodes[pod.Spec.NodeName] = true
	}
	return len(nodes)
}

func (s *scene) checkSpread(set string, before, after []*corev1.Pod) {
	if len(before) < 2 || len(after) < len(before) {
		return
	}
	enough := 2
	spec := before[0].Spec
	if len(spec.TopologySpreadConstraints) > 0 || spec.Affinity != nil && spec.Affinity.PodAntiAffinity != nil {
		enough = 3
	}
	assert.GreaterOrEqual(
		s.t,
		countNodes(after),
		min(countNodes(before), enough),
		"the replicas of %s were stacked",
		set,
	)
}

func (s *scene) checkMemoryLimits(set string, first, last harness.Moment) {
	smallest := int64(math.MaxInt64)
	for _, pod := range first.Replicas(set) {
		if node := first.Nodes[pod.Spec.NodeName]; node != nil {
			smallest = min(smallest, node.Status.Allocatable.Memory().Value())
		}
	}
	for _, pod := range last.Replicas(set) {
		if node := last.Nodes[pod.Spec.NodeName]; node != nil {
			limit := pod.Spec.Containers[0].Resources.Limits.Memory().Value()
			assert.GreaterOrEqual(
				s.t,
				node.Status.Allocatable.Memory().Value(),
				min(limit, smallest),
				"%s went to a node that cannot hold its limit",
				pod.Name,
			)
		}
	}
}

func hasNoMemoryRequest(pod *corev1.Pod) bool {
	return pod.Spec.Containers[0].Resources.Requests.Memory().IsZero()
}

// leastShare returns the least unrequested memory that one of a set's pods without a request has to itself.
func leastShare(m harness.Moment, set string) int64 {
	least := int64(math.MaxInt64)
	for _, pod := range m.Replicas(set) {
		node := m.Nodes[pod.Spec.NodeName]
		if node == nil || !hasNoMemoryRequest(pod) {
			continue
		}
		free := node.Status.Allocatable.Memory().Value() - harness.SystemMiB<<20
		sharers := int64(0)
		for _, neighbour := range m.Pods {
			if neighbour.Spec.NodeName != node.Name || harness.HasEnded(neighbour) {
				continue
			}
			free -= neighbour.Spec.Containers[0].Resources.Requests.Memory().Value()
			if hasNoMemoryRequest(neighbour) {
				sharers++
			}
		}
		least = min(least, free/sharers)
	}
	return least
}
