package doksnode

import corev1 "k8s.io/api/core/v1"

// Cordoned is our annotation on a Node that a move has cordoned. A cordon without it is someone else's, and is never
// undone.
const Cordoned = "doks-autoscaler/cordoned"

// IsCordonedByMove reports whether a Node has that annotation.
func IsCordonedByMove(node *corev1.Node) bool { return node.Annotations[Cordoned] != "" }

// IsCordonedByOthers reports whether a Node is cordoned, and no move has done that.
func IsCordonedByOthers(node *corev1.Node) bool {
	return node.Spec.Unschedulable && !IsCordonedByMove(node)
}

// Reopened returns a Node as it will be once no move keeps pods off it. A cordon's taint outlasts the cordon for a
// moment.
func Reopened(node *corev1.Node) *corev1.Node {
	if IsCordonedByOthers(node) {
		return WithoutTaints(node, TaintDraining)
	}
	open := *WithoutTaints(node, TaintDraining, corev1.TaintNodeUnschedulable)
	open.Spec.Unschedulable = false
	return &open
}
