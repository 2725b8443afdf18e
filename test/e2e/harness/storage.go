package harness

import (
	"context"
	"errors"
	"fmt"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	listerscorev1 "k8s.io/client-go/listers/core/v1"
	listersstoragev1 "k8s.io/client-go/listers/storage/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// InstallStorage creates DOKS's CSIDriver and storage classes. [Cluster.JoinNodes] does so itself.
func (c *Cluster) InstallStorage() {
	c.t.Helper()
	_, err := c.Client.StorageV1().CSIDrivers().Create(c.t.Context(), workloads.CSIDriver(), metav1.CreateOptions{})
	require.NoError(c.t, err)
	for _, class := range workloads.StorageClasses() {
		_, err := c.Client.StorageV1().StorageClasses().Create(c.t.Context(), class, metav1.CreateOptions{})
		require.NoError(c.t, err)
	}
}

// Bind makes a volume for a stored claim and binds the two. If it fails, it can be called again with the claim as it
// is stored then. A cluster whose nodes have joined does this by itself.
func Bind(
	ctx context.Context,
	api typedcorev1.CoreV1Interface,
	claim *corev1.PersistentVolumeClaim,
	class *storagev1.StorageClass,
) error {
	volume, bound := workloads.Provision(claim, class, dokstest.Region)
	if _, err := api.PersistentVolumes().
		Create(ctx, volume, metav1.CreateOptions{}); err != nil &&
		!apierrors.IsAlreadyExists(err) {
		return err
	}
	if err := setPhase(ctx, api, volume.Name, volume.Status.Phase); err != nil {
		return err
	}
	stored, err := api.PersistentVolumeClaims(claim.Namespace).Update(ctx, bound, metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	stored.Status = bound.Status
	_, err = api.PersistentVolumeClaims(claim.Namespace).UpdateStatus(ctx, stored, metav1.UpdateOptions{})
	return err
}

func setPhase(
	ctx context.Context,
	api typedcorev1.CoreV1Interface,
	volume string,
	phase corev1.PersistentVolumePhase,
) error {
	_, err := api.PersistentVolumes().
		Patch(ctx, volume, types.MergePatchType, fmt.Appendf(nil, `{"status":{"phase":%q}}`, phase),
			metav1.PatchOptions{}, "status")
	return err
}

// provisioner stands in for the CSI driver and for the controller of volumes. The real controller is left out, because
// it would rewrite the claims and volumes that a test has bound by hand.
type provisioner struct {
	api     typedcorev1.CoreV1Interface
	claims  listerscorev1.PersistentVolumeClaimLister
	volumes listerscorev1.PersistentVolumeLister
	classes listersstoragev1.StorageClassLister
}

func newProvisioner(client kubernetes.Interface, factory informers.SharedInformerFactory) provisioner {
	return provisioner{
		api:    client.CoreV1(),
		claims: factory.Core().V1().PersistentVolumeClaims().Lister(),
		volumes: factory.Core().
			V1().
			PersistentVolumes().
			Lister(),
		classes: factory.Storage().V1().StorageClasses().Lister(),
	}
}

func (p provisioner) sync(ctx context.Context) error {
	claims, claimsErr := p.claims.List(labels.Everything())
	volumes, volumesErr := p.volumes.List(labels.Everything())
	errs := []error{claimsErr, volumesErr}
	for _, claim := range claims {
		errs = append(errs, unlessRaced(p.provision(ctx, claim)))
	}
	for _, volume := range volumes {
		errs = append(errs, unlessRaced(p.reclaim(ctx, volume)))
	}
	return errors.Join(errs...)
}

// provision binds a claim of one of the driver's classes that bind immediately, unless it names another volume.
func (p provisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if claim.Status.Phase != corev1.ClaimPending || claim.DeletionTimestamp != nil ||
		claim.Spec.StorageClassName == nil {
		return nil
	}
	class, err := p.classes.Get(*claim.Spec.StorageClassName)
	if err != nil || class.Provisioner != CSIDriver || *class.VolumeBindingMode != storagev1.VolumeBindingImmediate {
		return err
	}
	if named := claim.Spec.VolumeName; named != "" && named != workloads.VolumeName(claim) {
		return nil
	}
	return Bind(ctx, p.api, claim, class)
}

// reclaim releases a volume whose claim is gone, and then deletes it unless it is to be retained.
func (p provisioner) reclaim(ctx context.Context, volume *corev1.PersistentVolume) error {
	ref := volume.Spec.ClaimRef
	if volume.Annotations[workloads.ProvisionedBy] != CSIDriver || ref == nil || volume.DeletionTimestamp != nil {
		return nil
	}
	if claim, err := p.claims.PersistentVolumeClaims(ref.Namespace).Get(ref.Name); err == nil && claim.UID == ref.UID {
		return nil
	}
	if volume.Status.Phase != corev1.VolumeReleased {
		return setPhase(ctx, p.api, volume.Name, corev1.VolumeReleased)
	}
	if volume.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete {
		return nil
	}
	return p.api.PersistentVolumes().Delete(ctx, volume.Name, metav1.DeleteOptions{})
}
