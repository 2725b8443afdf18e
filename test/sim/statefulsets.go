package sim

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

func (w *World) syncStatefulSets() {
	if len(w.statefulSets.objects) == 0 {
		return
	}
	owned := w.podsByController()
	for _, set := range w.statefulSets.all() {
		revision := set.Name + "-" + w.hashOf(set.UID, &set.Spec.Template)
		replicas := make([]*corev1.Pod, *set.Spec.Replicas)
		for _, pod := range owned[set.UID] {
			if ordinal, _ := strconv.Atoi(pod.Labels[appsv1.PodIndexLabel]); ordinal < len(replicas) {
				replicas[ordinal] = pod
			} else {
				w.scaleIn(pod)
			}
		}
		if w.fillOrdinals(set, replicas, revision) {
			w.noteComplete(set.UID)
			w.updateOneReplica(replicas, revision)
		}
		w.reportStatefulSet(set, owned[set.UID], revision)
	}
}

// fillOrdinals creates the missing pods, each only when the last of its name has gone. It reports whether all are
// available.
func (w *World) fillOrdinals(set *appsv1.StatefulSet, replicas []*corev1.Pod, revision string) (whole bool) {
	whole = true
	for ordinal, pod := range replicas {
		if pod != nil && w.isAvailable(pod, set.Spec.MinReadySeconds) {
			continue
		}
		if pod == nil {
			w.createReplica(set, ordinal, revision)
		}
		if set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement {
			return false
		}
		whole = false
	}
	return whole
}

func (w *World) createReplica(set *appsv1.StatefulSet, ordinal int, revision string) {
	pods := workloads.Objects{StatefulSets: []*appsv1.StatefulSet{set}}.Sets()[0]
	for _, claim := range pods.Claims(ordinal) {
		w.provision(claim)
	}
	pod := pods.Pod(ordinal)
	pod.Labels[appsv1.StatefulSetRevisionLabel] = revision
	_ = w.createPod(set, pod) // a StatefulSet has no condition for a refusal, and tries again
}

func (w *World) updateOneReplica(replicas []*corev1.Pod, revision string) {
	for _, pod := range slices.Backward(replicas) {
		if pod.Labels[appsv1.StatefulSetRevisionLabel] != revision {
			w.followWorkloads() // the set is whole for this moment, which a watch shows
			w.scaleIn(pod)
			return
		}
	}
}

func (w *World) reportStatefulSet(set *appsv1.StatefulSet, pods []*corev1.Pod, revision string) {
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: set.Generation,
		Replicas:           int32(len(pods)),
		ReadyReplicas:      w.countAvailable(pods, 0),
		AvailableReplicas:  w.countAvailable(pods, set.Spec.MinReadySeconds),
		CurrentRevision:    set.Status.CurrentRevision,
		UpdateRevision:     revision,
	}
	for _, pod := range pods {
		if pod.Labels[appsv1.StatefulSetRevisionLabel] == revision {
			status.UpdatedReplicas++
		}
	}
	if status.UpdatedReplicas == status.Replicas {
		status.CurrentRevision = revision
	}
	s := set.Status
	if s.ObservedGeneration != set.Generation || s.UpdatedReplicas != status.UpdatedReplicas ||
		s.Replicas != status.Replicas || s.ReadyReplicas != status.ReadyReplicas ||
		s.AvailableReplicas != status.AvailableReplicas {
		w.statefulSets.edit(set, func(set *appsv1.StatefulSet) { set.Status = status })
	}
}
