// Package objects names the Kubernetes objects that planning reads. It stands alone so that the library, which
// imports no client, and the view, which imports no planner, can share it.
package objects

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// Set is a cluster's objects at one moment. They are shared, and must not be changed. Recordings store them under the
// JSON names.
type Set struct {
	Nodes      []*corev1.Node                  `json:"nodes"`
	Pods       []*corev1.Pod                   `json:"pods"`
	DaemonSets []*appsv1.DaemonSet             `json:"daemonSets,omitempty"`
	Budgets    []*policyv1.PodDisruptionBudget `json:"podDisruptionBudgets,omitempty"`

	// These refine a plan, and are empty if they could not be read.
	Namespaces   []*corev1.Namespace   `json:"namespaces,omitempty"`
	ReplicaSets  []*appsv1.ReplicaSet  `json:"replicaSets,omitempty"`
	StatefulSets []*appsv1.StatefulSet `json:"statefulSets,omitempty"`
	// WorkloadsStale is set if the last two are missing only for a while. Pods then seem to belong to other workloads
	// than before.
	WorkloadsStale bool `json:"workloadsStale,omitempty"`

	// Buffers holds a pod for each replica of the CapacityBuffers, where those are read.
	Buffers []*corev1.Pod `json:"capacityBufferPods,omitempty"`

	// Autoscalers holds the HorizontalPodAutoscalers, where those are read.
	Autoscalers []*autoscalingv2.HorizontalPodAutoscaler `json:"horizontalPodAutoscalers,omitempty"`
	Use         Use                                      `json:"use,omitzero"`

	// Storage is nil if it could not be read. Pods with volume claims cannot be judged then.
	Storage *Storage `json:"storage,omitempty"`
}

// Storage is what decides where a pod with a volume claim can run.
type Storage struct {
	Claims      []*corev1.PersistentVolumeClaim `json:"persistentVolumeClaims,omitempty"`
	Volumes     []*corev1.PersistentVolume      `json:"persistentVolumes,omitempty"`
	Classes     []*storagev1.StorageClass       `json:"storageClasses,omitempty"`
	CSINodes    []*storagev1.CSINode            `json:"csiNodes,omitempty"`
	Attachments []*storagev1.VolumeAttachment   `json:"volumeAttachments,omitempty"`
	Drivers     []*storagev1.CSIDriver          `json:"csiDrivers,omitempty"`
	Capacities  []*storagev1.CSIStorageCapacity `json:"csiStorageCapacities,omitempty"`
}
