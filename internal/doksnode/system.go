package doksnode

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// SystemPods returns what DOKS's own DaemonSets were seen to request on a node.
func SystemPods() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("522m"),
		corev1.ResourceMemory: resource.MustParse("694Mi"),
	}
}

// SystemShare returns the largest part of a resource that those take of a node, or 0 for an unknown node.
func SystemShare(allocatable corev1.ResourceList) (share float64) {
	for name, amount := range SystemPods() {
		if all := allocatable[name]; !all.IsZero() {
			share = max(share, amount.AsApproximateFloat64()/all.AsApproximateFloat64())
		}
	}
	return min(share, 1)
}
