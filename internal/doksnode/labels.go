// Package doksnode knows what a DOKS Node looks like: its provider ID, labels, taints and GPUs.
package doksnode

import (
	"slices"
	"strings"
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

// IsStartupTaint also covers the readiness gates of GPU drivers and other add-ons.
func IsStartupTaint(key string) bool {
	return strings.HasPrefix(key, "readiness.k8s.io/") || slices.Contains(StartupTaints(), key)
}

// The autoscaler's marks on a node that it can do without, and on one that it is removing.
const (
	TaintCandidate   = "DeletionCandidateOfClusterAutoscaler"
	TaintToBeDeleted = "ToBeDeletedByClusterAutoscaler"
)

// TaintHeld is ours, on a new node that waits for the smaller ones of its mix. The autoscaler knows its domain for that of start-up taints.
const TaintHeld = "startup-taint.cluster-autoscaler.kubernetes.io/doks-autoscaler"

// Annotations that decide whether a node may go.
const (
	ScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	SafeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	DaemonSetPod      = "cluster-autoscaler.kubernetes.io/daemonset-pod"
	DoNotDisrupt      = "karpenter.sh/do-not-disrupt"
	// Move is ours, on the nodes that consolidation replaces.
	Move = "doks-autoscaler/move"
)

// IsSpot reports whether a size is a spot size, whose pools cannot grow after their creation.
func IsSpot(slug string) bool { return strings.HasSuffix(slug, "-spot") }
