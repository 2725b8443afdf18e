package view

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

// A driver's parameters and attributes may hold credentials, so none is kept.

func trimClaim(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	spec := &claim.Spec
	trimmed := &corev1.PersistentVolumeClaim{
		ObjectMeta: trimMeta(
			claim.ObjectMeta,
			volumehelper.AnnBindCompleted,
			volumehelper.AnnSelectedNode,
			corev1.BetaStorageClassAnnotation,
		),
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      spec.AccessModes,
			VolumeName:       spec.VolumeName,
			StorageClassName: spec.StorageClassName,
		},
		Status: corev1.PersistentVolumeClaimStatus{Phase: claim.Status.Phase},
	}
	// The rest matters for a claim that needs a volume, as the successor of an ephemeral one does.
	trimmed.Labels = nil
	if spec.VolumeName == "" || len(claim.OwnerReferences) > 0 {
		trimmed.Spec.Selector = spec.Selector
		trimmed.Spec.VolumeMode = spec.VolumeMode
		trimmed.Spec.Resources.Requests = spec.Resources.Requests
	}
	return trimmed
}

func trimVolume(v *corev1.PersistentVolume) *corev1.PersistentVolume {
	spec := &v.Spec
	trimmed := &corev1.PersistentVolume{
		ObjectMeta: identity(v.ObjectMeta),
		Spec: corev1.PersistentVolumeSpec{NodeAffinity: spec.NodeAffinity,
			StorageClassName: spec.StorageClassName},
		Status: corev1.PersistentVolumeStatus{Phase: v.Status.Phase},
	}
	trimmed.Labels = v.Labels
	if spec.CSI != nil {
		trimmed.Spec.CSI = &corev1.CSIPersistentVolumeSource{
			Driver:       spec.CSI.Driver,
			VolumeHandle: spec.CSI.VolumeHandle,
		}
	}
	if v.Status.Phase == corev1.VolumeAvailable {
		trimmed.Spec.Capacity = spec.Capacity
		trimmed.Spec.AccessModes = spec.AccessModes
		trimmed.Spec.VolumeMode = spec.VolumeMode
		trimmed.Spec.ClaimRef = spec.ClaimRef
	}
	return trimmed
}

func trimClass(class *storagev1.StorageClass) *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta:        identity(class.ObjectMeta),
		Provisioner:       class.Provisioner,
		VolumeBindingMode: class.VolumeBindingMode,
		AllowedTopologies: class.AllowedTopologies,
	}
}

func trimCSINode(node *storagev1.CSINode) *storagev1.CSINode {
	trimmed := &storagev1.CSINode{ObjectMeta: identity(node.ObjectMeta)}
	for _, driver := range node.Spec.Drivers {
		trimmed.Spec.Drivers = append(trimmed.Spec.Drivers, storagev1.CSINodeDriver{
			Name:        driver.Name,
			Allocatable: driver.Allocatable,
		})
	}
	return trimmed
}

func trimAttachment(a *storagev1.VolumeAttachment) *storagev1.VolumeAttachment {
	return &storagev1.VolumeAttachment{ObjectMeta: identity(a.ObjectMeta), Spec: storagev1.VolumeAttachmentSpec{
		Attacher: a.Spec.Attacher,
		NodeName: a.Spec.NodeName,
		Source:   storagev1.VolumeAttachmentSource{PersistentVolumeName: a.Spec.Source.PersistentVolumeName},
	}}
}

func trimDriver(driver *storagev1.CSIDriver) *storagev1.CSIDriver {
	return &storagev1.CSIDriver{
		ObjectMeta: identity(driver.ObjectMeta),
		Spec:       storagev1.CSIDriverSpec{StorageCapacity: driver.Spec.StorageCapacity},
	}
}

func trimCapacity(c *storagev1.CSIStorageCapacity) *storagev1.CSIStorageCapacity {
	return &storagev1.CSIStorageCapacity{
		ObjectMeta:        identity(c.ObjectMeta),
		NodeTopology:      c.NodeTopology,
		StorageClassName:  c.StorageClassName,
		Capacity:          c.Capacity,
		MaximumVolumeSize: c.MaximumVolumeSize,
	}
}
