package harness

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// IsEvicted reports whether the Eviction API has accepted a pod's eviction.
func IsEvicted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue && c.Reason == "EvictionByEvictionAPI"
	})
}

// evictions remembers the evicted pods. Those of DaemonSets are left out, as they go with their node and not to another.
type evictions struct {
	mu   sync.Mutex
	pods map[types.UID]setName
}

type setName struct{ namespace, name string }

func (e *evictions) note(pod *corev1.Pod, _ bool) {
	if !IsEvicted(pod) || OwnedBy(pod, workloads.DaemonSet) {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pods == nil {
		e.pods = map[types.UID]setName{}
	}
	e.pods[pod.UID] = setName{pod.Namespace, pod.Labels[setLabel]}
}

func (e *evictions) count(matches func(setName) bool) (n int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, set := range e.pods {
		if matches(set) {
			n++
		}
	}
	return n
}

// Evictions counts the pods of the default namespace that anyone has evicted since [Cluster.JoinNodes], other than
// those of DaemonSets.
func (c *Cluster) Evictions() int {
	return c.evictions.count(func(set setName) bool { return set.namespace == metav1.NamespaceDefault })
}

// EvictionsOf is [Cluster.Evictions] for the pods of the objects.
func (c *Cluster) EvictionsOf(objects workloads.Objects) int {
	theirs := map[setName]bool{}
	for _, set := range objects.Sets() {
		theirs[setName{set.Namespace, set.Name}] = true
	}
	return c.evictions.count(func(set setName) bool { return theirs[set] })
}
