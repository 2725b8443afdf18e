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

// Set is a cluster's objects at one moment. They are shared, and must not be changed.
type Set struct {
	Nodes      []*corev1.Node
	Pods       []*corev1.Pod
	DaemonSets []*appsv1.DaemonSet
	Budgets    []*policyv1.PodDisruptionBudget

	// These refine a plan, and are empty if they could not be read.
	Namespaces   []*corev1.Namespace
	ReplicaSets  []*appsv1.ReplicaSet
	StatefulSets []*appsv1.StatefulSet
	// WorkloadsStale is set if the last two are missing only for a while. Pods then seem to belong to other workloads than before.
	WorkloadsStale bool

	// Buffers holds a pod for each replica of the CapacityBuffers, where those are read.
	Buffers []*corev1.Pod

	// Autoscalers holds the HorizontalPodAutoscalers, where those are read.
	Autoscalers []*autoscalingv2.HorizontalPodAutoscaler
	MemoryUse   MemoryUse

	// Storage is nil if it could not be read. Pods with volume claims cannot be judged then.
	Storage *Storage
}

// Storage is what decides where a pod with a volume claim can run.
type Storage struct {
	Claims      []*corev1.PersistentVolumeClaim
	Volumes     []*corev1.PersistentVolume
	Classes     []*storagev1.StorageClass
	CSINodes    []*storagev1.CSINode
	Attachments []*storagev1.VolumeAttachment
	Drivers     []*storagev1.CSIDriver
	Capacities  []*storagev1.CSIStorageCapacity
}
