package harness

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	typedstoragev1 "k8s.io/client-go/kubernetes/typed/storage/v1"
	listerscorev1 "k8s.io/client-go/listers/core/v1"
)

const defaultDetachAfter = 500 * time.Millisecond

// attacher stands in for the controller that attaches volumes, and for the driver's part in that.
type attacher struct {
	api         typedstoragev1.VolumeAttachmentInterface
	pods        listerscorev1.PodLister
	claims      listerscorev1.PersistentVolumeClaimLister
	detachAfter time.Duration
	lastUsed    map[attachment]time.Time // has an entry for each VolumeAttachment
}

type attachment struct{ volume, node string }

func (a attachment) name() string { return a.volume + "." + a.node }

func newAttacher(
	client kubernetes.Interface,
	factory informers.SharedInformerFactory,
	detachAfter time.Duration,
) attacher {
	return attacher{
		api:  client.StorageV1().VolumeAttachments(),
		pods: factory.Core().V1().Pods().Lister(),
		claims: factory.Core().
			V1().
			PersistentVolumeClaims().
			Lister(),
		detachAfter: detachAfter,
		lastUsed:    map[attachment]time.Time{},
	}
}

func (a attacher) sync(ctx context.Context) error {
	pods, err := a.pods.List(labels.Everything())
	errs := []error{err}
	now := time.Now()
	for _, pod := range pods {
		for _, used := range a.usedBy(pod) {
			if _, attached := a.lastUsed[used]; !attached {
				if err := a.attach(ctx, used); err != nil {
					errs = append(errs, err)
					continue
				}
			}
			a.lastUsed[used] = now
		}
	}
	for unused, at := range a.lastUsed {
		if now.Sub(at) <= a.detachAfter {
			continue
		}
		err := unlessRaced(a.api.Delete(ctx, unused.name(), metav1.DeleteOptions{}))
		errs = append(errs, err)
		if err == nil {
			delete(a.lastUsed, unused)
		}
	}
	return errors.Join(errs...)
}

func (a attacher) usedBy(pod *corev1.Pod) (used []attachment) {
	if pod.Spec.NodeName == "" || HasEnded(pod) {
		return nil
	}
	for _, volume := range pod.Spec.Volumes {
		var name string
		switch {
		case volume.PersistentVolumeClaim != nil:
			name = volume.PersistentVolumeClaim.ClaimName
		case volume.Ephemeral != nil:
			name = pod.Name + "-" + volume.Name
		default:
			continue
		}
		claim, err := a.claims.PersistentVolumeClaims(pod.Namespace).
			Get(name)
		if err == nil && claim.Spec.VolumeName != "" {
			used = append(used, attachment{volume: claim.Spec.VolumeName, node: pod.Spec.NodeName})
		}
	}
	return used
}

func (a attacher) attach(ctx context.Context, what attachment) error {
	created, err := a.api.Create(ctx, &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: what.name()},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: CSIDriver,
			NodeName: what.node,
			Source:   storagev1.VolumeAttachmentSource{PersistentVolumeName: &what.volume},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	// The object exists now, and must be deleted one day even if its status cannot be written.
	a.lastUsed[what] = time.Now()
	created.Status.Attached = true
	_, err = a.api.UpdateStatus(ctx, created, metav1.UpdateOptions{})
	return err
}
