package objects

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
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
	if owner == nil ||
		slices.Contains(
			[]string{"ReplicaSet", "StatefulSet", "Job", "ReplicationController", "DaemonSet", "Node"},
			owner.Kind,
		) {
		return nil
	}
	return owner
}

// IsBoundByOperator reports whether an operator has made a pod for one node. It has then either named that node in the
// pod's affinity, or set spec.nodeName itself. The API server records who sets a field, but not the scheduler's
// binding.
func IsBoundByOperator(pod *corev1.Pod) bool {
	return OperatorOf(pod) != nil && (requiresNodeByName(pod) || slices.ContainsFunc(pod.ManagedFields, setsNodeName))
}

func requiresNodeByName(pod *corev1.Pod) bool {
	a := pod.Spec.Affinity
	if a == nil || a.NodeAffinity == nil || a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	terms := a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	return len(terms) == 1 &&
		slices.ContainsFunc(terms[0].MatchFields, func(field corev1.NodeSelectorRequirement) bool {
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

// IsPerNode reports whether a pod comes with its node, as those of DaemonSets do. So does one that an operator has made
// for that node, unless it has a volume, which would follow it to another.
func IsPerNode(pod *corev1.Pod) bool {
	return IsDaemon(pod) || IsBoundByOperator(pod) && !HasClaims(pod)
}

// IsDaemon reports whether the autoscaler counts a pod among those of DaemonSets.
func IsDaemon(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return IsStatic(pod) || owner != nil && owner.Kind == "DaemonSet" ||
		pod.Annotations[doksnode.DaemonSetPod] == "true"
}

// IsStatic reports whether a pod is the kubelet's own.
func IsStatic(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror
}

// HasClaims reports whether a pod mounts a PersistentVolumeClaim.
func HasClaims(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil || v.Ephemeral != nil
	})
}

// IsUnschedulable reports whether the scheduler has found no node for a pod that a new node could help.
func IsUnschedulable(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil && !IsPerNode(pod) &&
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
		})
}
