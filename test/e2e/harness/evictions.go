package harness

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// IsEvicted reports whether the Eviction API has accepted a pod's eviction.
func IsEvicted(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue &&
			c.Reason == "EvictionByEvictionAPI"
	})
}

// evictions remembers the evicted pods of the default namespace. Those of DaemonSets are left out, as they go with
// their node and not to another.
type evictions struct {
	mu   sync.Mutex
	pods sets.Set[types.UID]
}

func (e *evictions) note(pod *corev1.Pod, _ bool) {
	if !IsEvicted(pod) || pod.Namespace != metav1.NamespaceDefault || OwnedBy(pod, workloads.DaemonSet) {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.pods == nil {
		e.pods = sets.New[types.UID]()
	}
	e.pods.Insert(pod.UID)
}

// Evictions counts the pods of the default namespace that anyone has evicted since [Cluster.JoinNodes], other than
// those of DaemonSets.
func (c *Cluster) Evictions() int {
	c.evictions.mu.Lock()
	defer c.evictions.mu.Unlock()
	return c.evictions.pods.Len()
}
