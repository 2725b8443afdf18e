package harness

import (
	"sync"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// faults is what a test tells the kubelets, which run on another goroutine.
type faults struct {
	lost sync.Map // by the name of a Node
	held sync.Map // by the name of a set
}

func (f *faults) isLost(node string) bool { _, lost := f.lost.Load(node); return lost }

func (f *faults) isHeld(set string) bool { _, held := f.held.Load(set); return held }

// HoldReadiness keeps the pods of a set from becoming ready until release is called. Those that are ready stay so.
func (c *Cluster) HoldReadiness(set string) (release func()) {
	c.faults.held.Store(set, true)
	return func() { c.faults.held.Delete(set) }
}

// LoseNode makes a Node unreachable for good, while DOKS still lists it as running. Its pods stop being ready, and one
// that is deleted stays until the Node goes, as no kubelet confirms its end.
func (c *Cluster) LoseNode(name string) {
	c.t.Helper()
	c.faults.lost.Store(name, true)
	require.NoError(c.t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := c.Client.CoreV1().Nodes().Get(c.t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		node.Status.Conditions = []corev1.NodeCondition{
			{
				Type:               corev1.NodeReady,
				Status:             corev1.ConditionUnknown,
				Reason:             "NodeStatusUnknown",
				LastTransitionTime: metav1.Now(),
			},
		}
		_, err = c.Client.CoreV1().Nodes().UpdateStatus(c.t.Context(), node, metav1.UpdateOptions{})
		return err
	}))
	c.EditNode(name, func(node *corev1.Node) {
		node.Spec.Taints = append(
			node.Spec.Taints,
			corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule},
			corev1.Taint{
				Key:       corev1.TaintNodeUnreachable,
				Effect:    corev1.TaintEffectNoExecute,
				TimeAdded: new(metav1.Now()),
			},
		)
	})
}

// EditNode changes a Node's metadata or spec. It calls edit again if someone else wrote the Node first.
func (c *Cluster) EditNode(name string, edit func(*corev1.Node)) {
	c.t.Helper()
	require.NoError(c.t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := c.Client.CoreV1().Nodes().Get(c.t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edit(node)
		_, err = c.Client.CoreV1().Nodes().Update(c.t.Context(), node, metav1.UpdateOptions{})
		return err
	}))
}
