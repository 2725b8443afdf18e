package workloads

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DOKS's CSI driver, its default storage class, and how many volumes a node takes.
const (
	CSIDriverName       = "dobs.csi.digitalocean.com"
	DefaultStorageClass = "do-block-storage"
	VolumesPerNode      = 15
)

// ProvisionedBy is the annotation of a volume that names the driver which made it.
const ProvisionedBy = "pv.kubernetes.io/provisioned-by"

// regionLabel is the driver's only topology key.
const regionLabel = "region"

// CSIDriver renders DOKS's driver.
func CSIDriver() *storagev1.CSIDriver {
	return &storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{
			Name: CSIDriverName,
		},
		Spec: storagev1.CSIDriverSpec{AttachRequired: new(true), PodInfoOnMount: new(true)},
	}
}

// CSINode renders what the driver registers for a node.
func CSINode(node string) *storagev1.CSINode {
	return &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{
			{
				Name:         CSIDriverName,
				NodeID:       node,
				TopologyKeys: []string{regionLabel},
				Allocatable:  &storagev1.VolumeNodeResources{Count: new(int32(VolumesPerNode))},
			},
		}},
	}
}

// StorageClasses renders DOKS's four classes, with the default one first. All of them bind immediately.
func StorageClasses() []*storagev1.StorageClass {
	class := func(suffix string, policy corev1.PersistentVolumeReclaimPolicy,
		parameters map[string]string) *storagev1.StorageClass {
		return &storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{
				Name: DefaultStorageClass + suffix,
			},
			Provisioner:          CSIDriverName,
			Parameters:           parameters,
			ReclaimPolicy:        &policy,
			VolumeBindingMode:    new(storagev1.VolumeBindingImmediate),
			AllowVolumeExpansion: new(true),
		}
	}
	classes := []*storagev1.StorageClass{
		class("", corev1.PersistentVolumeReclaimDelete, nil),
		class("-retain", corev1.PersistentVolumeReclaimRetain, nil),
		class("-xfs", corev1.PersistentVolumeReclaimDelete, map[string]string{"fstype": "xfs"}),
		class("-xfs-retain", corev1.PersistentVolumeReclaimRetain, map[string]string{"fstype": "xfs"}),
	}
	classes[0].Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
	return classes
}

// ClaimTemplate renders a claim of the default class.
func ClaimTemplate(name string, gibibytes int) corev1.PersistentVolumeClaim {
	return corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{
				corev1.ReadWriteOnce,
			},
			StorageClassName: new(DefaultStorageClass),
			Resources: corev1.VolumeResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(fmt.Sprint(gibibytes, "Gi"))},
			},
		},
	}
}

// VolumeName returns the name of the volume that the driver makes for a claim, which must have a UID.
func VolumeName(claim *corev1.PersistentVolumeClaim) string { return "pvc-" + string(claim.UID) }

// Provision returns that volume, and a copy of the claim that is bound to it.
func Provision(
	claim *corev1.PersistentVolumeClaim,
	class *storagev1.StorageClass,
	region string,
) (*corev1.PersistentVolume, *corev1.PersistentVolumeClaim) {
	name := VolumeName(claim)
	bound := claim.DeepCopy()
	metav1.SetMetaDataAnnotation(&bound.ObjectMeta, "pv.kubernetes.io/bind-completed", "yes")
	bound.Spec.VolumeName = name
	bound.Status = corev1.PersistentVolumeClaimStatus{
		Phase:       corev1.ClaimBound,
		AccessModes: bound.Spec.AccessModes,
		Capacity:    bound.Spec.Resources.Requests,
	}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{ProvisionedBy: CSIDriverName}},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes:                   bound.Spec.AccessModes,
			Capacity:                      bound.Spec.Resources.Requests,
			VolumeMode:                    bound.Spec.VolumeMode,
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: *class.ReclaimPolicy,
			ClaimRef: &corev1.ObjectReference{
				APIVersion: "v1",
				Kind:       "PersistentVolumeClaim",
				Namespace:  claim.Namespace,
				Name:       claim.Name,
				UID:        claim.UID,
			},
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				CSI: &corev1.CSIPersistentVolumeSource{Driver: CSIDriverName, VolumeHandle: name},
			},
			NodeAffinity: &corev1.VolumeNodeAffinity{
				Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
					{
						MatchExpressions: []corev1.NodeSelectorRequirement{
							{Key: regionLabel, Operator: corev1.NodeSelectorOpIn, Values: []string{region}},
						},
					},
				}},
			},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	}, bound
}
