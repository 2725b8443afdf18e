// Package doksnode knows what a DOKS Node looks like: its provider ID, labels, taints and GPUs.
package doksnode

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Labels that DOKS puts on its nodes.
const (
	LabelNodeID       = "doks.digitalocean.com/node-id"
	LabelPool         = "doks.digitalocean.com/node-pool"
	LabelPoolID       = "doks.digitalocean.com/node-pool-id"
	LabelVersion      = "doks.digitalocean.com/version"
	LabelGPUBrand     = "doks.digitalocean.com/gpu-brand"
	LabelGPUModel     = "doks.digitalocean.com/gpu-model"
	LabelFabric       = "doks.digitalocean.com/is-gpu-fabric-connected"
	LabelCapacityType = "doks.digitalocean.com/capacity-type"
)

// StartupTaints lists the keys of the taints that a new DOKS node carries until it can take pods.
func StartupTaints() []string {
	return []string{"readiness.k8s.io/DOKSCriticalComponentsReady", "node.cilium.io/agent-not-ready"}
}

// ReadinessTaintPrefix begins the key of each taint that a readiness gate puts on a new node.
const ReadinessTaintPrefix = "readiness.k8s.io/"

// IsStartupTaint also covers the readiness gates of GPU drivers and other add-ons.
func IsStartupTaint(key string) bool {
	return strings.HasPrefix(key, ReadinessTaintPrefix) || slices.Contains(StartupTaints(), key)
}

// The autoscaler's marks on a node that it can do without, and on one that it is removing.
const (
	TaintCandidate   = "DeletionCandidateOfClusterAutoscaler"
	TaintToBeDeleted = "ToBeDeletedByClusterAutoscaler"
)

// TaintHeld is ours, on a new node that waits for the smaller ones of its mix. The autoscaler knows its domain for that
// of start-up taints.
const TaintHeld = "startup-taint.cluster-autoscaler.kubernetes.io/doks-autoscaler"

// The taints of consolidation. The autoscaler leaves those of this domain out of its templates.
const (
	// TaintDraining keeps pods off a node that a move is emptying.
	TaintDraining = "status-taint.cluster-autoscaler.kubernetes.io/doks-autoscaler-draining"
	// TaintAvoid makes the scheduler prefer other nodes: to one that will soon go, or to one that a moved pod must not
	// land on.
	TaintAvoid = "status-taint.cluster-autoscaler.kubernetes.io/doks-autoscaler-avoid"
)

// ExcludedByMove is the value of the label with which a move takes a node out of the load balancers.
const ExcludedByMove = "doks-autoscaler"

// HasTaint reports whether a Node has a taint with one of some keys.
func HasTaint(node *corev1.Node, keys ...string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return slices.Contains(keys, t.Key) })
}

// IsReady reports whether a Node's kubelet answers and is ready.
func IsReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// IsDraining reports whether the autoscaler or a move is emptying a Node.
func IsDraining(node *corev1.Node) bool { return HasTaint(node, TaintToBeDeleted, TaintDraining) }

// WithoutTaints returns a Node without the taints that have some keys. It is a shallow copy if it had any.
func WithoutTaints(node *corev1.Node, keys ...string) *corev1.Node {
	if !HasTaint(node, keys...) {
		return node
	}
	without := *node
	without.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
		return slices.Contains(keys, t.Key)
	})
	return &without
}

// Annotations that decide whether a node may go.
const (
	ScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	SafeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	SafeLocalVolumes  = SafeToEvict + "-local-volumes"
	DaemonSetPod      = "cluster-autoscaler.kubernetes.io/daemonset-pod"
	EvictDaemonSetPod = "cluster-autoscaler.kubernetes.io/enable-ds-eviction"
	DoNotDisrupt      = "karpenter.sh/do-not-disrupt"
	// Move is ours, on the nodes that consolidation replaces.
	Move = "doks-autoscaler/move"
	// Replace asks the daemon to replace a node, whatever its value, which may also allow some losses. The daemon
	// removes it when it begins or refuses.
	Replace = "doks-autoscaler/replace"
	// Replacement is ours, on a node that came while another of its pool was broken. It holds that one's name.
	Replacement = "doks-autoscaler/replacement"
	// Replaced is ours, on a pod that runs on outside its ReplicaSet until its successor is ready. It holds the pod's
	// template hash.
	Replaced = "doks-autoscaler/replaced"
)

// IsSpot reports whether a size is a spot size, whose pools cannot grow after their creation.
func IsSpot(slug string) bool { return strings.HasSuffix(slug, "-spot") }
