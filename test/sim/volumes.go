package sim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

func (w *World) installStorage() {
	w.drivers.put(workloads.CSIDriver())
	for _, class := range workloads.StorageClasses() {
		w.classes.put(class)
	}
}

// provision creates a claim with its volume, unless it exists.
func (w *World) provision(claim *corev1.PersistentVolumeClaim) {
	if w.claims.get(claim.Namespace, claim.Name) != nil {
		return
	}
	w.claims.initialize(claim)
	volume, bound := workloads.Provision(claim, w.classes.get("", *claim.Spec.StorageClassName), dokstest.Region)
	w.volumes.put(volume)
	w.claims.put(bound)
}

func (w *World) volumesOf(pod *corev1.Pod) (names []string) {
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			names = append(names, w.claims.get(pod.Namespace, source.ClaimName).Spec.VolumeName)
		}
	}
	return names
}

func attachmentName(volume, node string) string { return volume + "-" + node }

func (w *World) hasVolumes(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(w.volumesOf(pod), func(volume string) bool {
		return w.attachments.get("", attachmentName(volume, pod.Spec.NodeName)) == nil
	})
}

// syncAttachments attaches a volume to one node at a time, and detaches it a while after its pod has gone.
func (w *World) syncAttachments() {
	var volumes []string
	wantedOn := map[string]string{}
	for _, pod := range w.pods.all() {
		if pod.Spec.NodeName == "" || hasEnded(pod) {
			continue
		}
		for _, volume := range w.volumesOf(pod) {
			volumes = append(volumes, volume)
			wantedOn[volume] = pod.Spec.NodeName
		}
	}
	attached := map[string]bool{}
	for _, a := range w.attachments.all() {
		volume := *a.Spec.Source.PersistentVolumeName
		attached[volume] = true
		switch at := w.detachAt[a.Name]; {
		case wantedOn[volume] == a.Spec.NodeName:
			delete(w.detachAt, a.Name)
		case at.IsZero():
			w.detachAt[a.Name] = time.Now().Add(w.options.DetachesIn)
			w.reached(w.detachAt[a.Name])
		case w.reached(at):
			delete(w.detachAt, a.Name)
			w.attachments.remove(a)
		}
	}
	for _, volume := range filter(volumes, func(volume string) bool { return !attached[volume] }) {
		w.attachments.put(&storagev1.VolumeAttachment{
			ObjectMeta: metav1.ObjectMeta{Name: attachmentName(volume, wantedOn[volume])},
			Spec: storagev1.VolumeAttachmentSpec{
				Attacher: workloads.CSIDriverName,
				NodeName: wantedOn[volume],
				Source:   storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume},
			},
			Status: storagev1.VolumeAttachmentStatus{Attached: true},
		})
	}
}
