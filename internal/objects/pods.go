package objects

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The label by which our chart and our manifests name their pods.
const (
	NameLabel = "app.kubernetes.io/name"
	OurName   = "doks-autoscaler"
)

// IsOurPod reports whether a pod has that label.
func IsOurPod(pod *corev1.Pod) bool { return pod.Labels[NameLabel] == OurName }

// OperatorOf returns a pod's controller unless that is one of Kubernetes' own, or else nil.
func OperatorOf(pod *corev1.Pod) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || slices.Contains([]string{"ReplicaSet", "StatefulSet", "Job", "ReplicationController", "DaemonSet", "Node"}, owner.Kind) {
		return nil
	}
	return owner
}

// IsBoundByOperator reports whether an operator has made a pod for one node. It has then either named that node in the pod's
// affinity, or set spec.nodeName itself. The API server records who sets a field, but not the scheduler's binding.
func IsBoundByOperator(pod *corev1.Pod) bool {
	return OperatorOf(pod) != nil && (requiresNodeByName(pod) || slices.ContainsFunc(pod.ManagedFields, setsNodeName))
}

func requiresNodeByName(pod *corev1.Pod) bool {
	a := pod.Spec.Affinity
	if a == nil || a.NodeAffinity == nil || a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	terms := a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	return len(terms) == 1 && slices.ContainsFunc(terms[0].MatchFields, func(field corev1.NodeSelectorRequirement) bool {
		return field.Operator == corev1.NodeSelectorOpIn
	})
}

func setsNodeName(entry metav1.ManagedFieldsEntry) bool {
	var fields struct {
		Spec struct {
			NodeName *struct{} `json:"f:nodeName"`
		} `json:"f:spec"`
	}
	return json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && fields.Spec.NodeName != nil
}

// NodeNameWasSet returns the least of a pod's managed fields that [IsBoundByOperator] needs.
func NodeNameWasSet() []metav1.ManagedFieldsEntry {
	return []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:nodeName":{}}}`)}}
}

// The annotations in which a Deployment shows on its ReplicaSet how far it may surge.
const (
	DesiredReplicas = "deployment.kubernetes.io/desired-replicas"
	MaxReplicas     = "deployment.kubernetes.io/max-replicas"
)
