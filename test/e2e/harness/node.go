package harness

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// Keys that DOKS puts on nodes. They are spelt out here, so that the tests check the provider's own.
const (
	PoolLabel    = workloads.PoolLabel
	StartupTaint = "readiness.k8s.io/DOKSCriticalComponentsReady"
	GPUTaint     = "readiness.k8s.io/nvidia-gpu-not-ready"
)

// NewNode returns the Node that DOKS registers for a running node, once it has finished starting.
func NewNode(pool dokstest.PoolState, n dokstest.Node) *corev1.Node {
	node := workloads.Node(pool, n)
	node.Status.Conditions = []corev1.NodeCondition{ready(time.Now())}
	return node
}

func offerGPUs(node *corev1.Node, gpu dokstest.GPU) { Offer(node, gpu.Resource(), gpu.Count) }

// Offer adds an extended resource to a Node, as a device plugin does.
func Offer(node *corev1.Node, name string, count int) { workloads.Offer(node, name, count) }

func ready(since time.Time) corev1.NodeCondition {
	return corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
		LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.NewTime(since),
	}
}
