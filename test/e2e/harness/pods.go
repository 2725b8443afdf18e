package harness

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Pods describes a set of like pods in the default namespace.
type Pods struct {
	Name                 string // names the set
	Count                int
	CPU, Memory, Storage string            // requests; empty for none
	GPU                  string            // a resource such as "nvidia.com/gpu": one each, with its taint tolerated
	Pool                 string            // the name of the only pool that will do
	Selector             map[string]string // or any other node selector
	Node                 string            // binds the pods without the scheduler
}

const setLabel = "app"

// CreatePods creates pods that the autoscaler may evict.
func (c *Cluster) CreatePods(set Pods) {
	c.t.Helper()
	needs := corev1.ResourceRequirements{Requests: corev1.ResourceList{}}
	for name, amount := range map[corev1.ResourceName]string{
		corev1.ResourceCPU: set.CPU, corev1.ResourceMemory: set.Memory, corev1.ResourceEphemeralStorage: set.Storage,
	} {
		if amount != "" {
			needs.Requests[name] = resource.MustParse(amount)
		}
	}
	spec := corev1.PodSpec{NodeName: set.Node, NodeSelector: set.Selector}
	if set.Pool != "" {
		spec.NodeSelector = map[string]string{PoolLabel: set.Pool}
	}
	if set.GPU != "" {
		needs.Limits = corev1.ResourceList{corev1.ResourceName(set.GPU): resource.MustParse("1")}
		spec.Tolerations = []corev1.Toleration{{Key: set.GPU, Operator: corev1.TolerationOpExists}}
	}
	spec.Containers = []corev1.Container{{Name: "main", Image: "never-pulled.invalid/app", Resources: needs}}
	for range set.Count {
		_, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).Create(c.t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				GenerateName: set.Name + "-",
				Labels:       map[string]string{setLabel: set.Name},
				Annotations:  map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"},
			},
			Spec: spec,
		}, metav1.CreateOptions{})
		require.NoError(c.t, err)
	}
}

// KeepPods creates the pods that the sets lack, as their ReplicaSets would, and reports whether all of them run.
func (c *Cluster) KeepPods(sets []Pods) bool {
	c.t.Helper()
	list, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).List(c.t.Context(), metav1.ListOptions{})
	require.NoError(c.t, err)
	allRun, existing := true, map[string]int{}
	for _, pod := range list.Items {
		existing[pod.Labels[setLabel]]++
		allRun = allRun && pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
	}
	for _, set := range sets {
		if set.Count -= existing[set.Name]; set.Count > 0 {
			c.CreatePods(set)
			allRun = false
		}
	}
	return allRun
}

// RunningPods returns the pods of a set that run on a node.
func (c *Cluster) RunningPods(name string) []corev1.Pod {
	c.t.Helper()
	list, err := c.Client.CoreV1().Pods(metav1.NamespaceDefault).List(c.t.Context(), metav1.ListOptions{LabelSelector: setLabel + "=" + name})
	require.NoError(c.t, err)
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
}

// WaitForPods waits until at least n pods of a set run.
func (c *Cluster) WaitForPods(name string, n int) {
	c.t.Helper()
	WaitFor(c.t, fmt.Sprintf("%d pods of %s to run", n, name), func() bool { return len(c.RunningPods(name)) >= n })
}

// DeletePods deletes a set.
func (c *Cluster) DeletePods(name string) {
	c.t.Helper()
	require.NoError(c.t, c.Client.CoreV1().Pods(metav1.NamespaceDefault).DeleteCollection(c.t.Context(),
		metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{LabelSelector: setLabel + "=" + name}))
}
