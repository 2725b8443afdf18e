package sim

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (w *World) syncReplicaSets() {
	owned := w.podsByController()
	for _, set := range w.replicaSets.all() {
		pods := w.claimPods(set, owned[set.UID], owned[""])
		wanted := int(*set.Spec.Replicas)
		var refused error
		for range wanted - len(pods) {
			refused = w.createPod(set, podFrom(set, set.Spec.Template))
		}
		if len(pods) > wanted {
			sortForScaleIn(pods)
			for _, pod := range pods[:len(pods)-wanted] {
				w.scaleIn(pod)
			}
		}
		if refused == nil {
			w.noteComplete(set.UID)
		}
		w.reportReplicaSet(set, pods, refused)
	}
}

// claimPods releases the pods that no longer have the ReplicaSet's labels, adopts the orphans that do, and returns its
// own.
func (w *World) claimPods(set *appsv1.ReplicaSet, owned, orphans []*corev1.Pod) (pods []*corev1.Pod) {
	for _, pod := range owned {
		switch {
		case !isActive(pod):
		case selects(set.Spec.Selector, pod):
			pods = append(pods, pod)
		default:
			w.pods.edit(pod, func(pod *corev1.Pod) {
				pod.OwnerReferences = filter(pod.OwnerReferences, func(o metav1.OwnerReference) bool {
					return o.UID != set.UID
				})
			})
		}
	}
	for _, pod := range orphans {
		if isActive(pod) && pod.Namespace == set.Namespace && selects(set.Spec.Selector, pod) {
			pods = append(pods, w.pods.edit(pod, func(pod *corev1.Pod) {
				pod.OwnerReferences = append(pod.OwnerReferences, controllerRef(set))
			}))
		}
	}
	return pods
}

// sortForScaleIn puts the least ready first, then those that share a node, and then the much younger.
func sortForScaleIn(pods []*corev1.Pod) {
	onNode := map[string]int{}
	for _, pod := range pods {
		onNode[pod.Spec.NodeName]++
	}
	progress := func(pod *corev1.Pod) int {
		switch {
		case pod.Spec.NodeName == "":
			return 0
		case pod.Status.Phase == corev1.PodPending:
			return 1
		case !isReady(pod):
			return 2
		}
		return 3
	}
	age := func(pod *corev1.Pod) int {
		since := pod.CreationTimestamp
		if isReady(pod) {
			since = conditionOf(pod, corev1.PodReady).LastTransitionTime
		}
		return bits.Len64(uint64(time.Since(since.Time)))
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(
			cmp.Compare(progress(a), progress(b)),
			cmp.Compare(onNode[b.Spec.NodeName], onNode[a.Spec.NodeName]),
			cmp.Compare(age(a), age(b)),
			cmp.Compare(a.UID, b.UID),
		)
	})
}

func (w *World) countAvailable(pods []*corev1.Pod, minReadySeconds int32) int32 {
	return int32(count(pods, func(pod *corev1.Pod) bool { return w.isAvailable(pod, minReadySeconds) }))
}

func (w *World) reportReplicaSet(set *appsv1.ReplicaSet, pods []*corev1.Pod, refused error) {
	status := appsv1.ReplicaSetStatus{
		ObservedGeneration: set.Generation,
		Replicas:           int32(len(pods)),
		ReadyReplicas:      w.countAvailable(pods, 0),
		AvailableReplicas:  w.countAvailable(pods, set.Spec.MinReadySeconds),
	}
	if refused != nil {
		status.Conditions = []appsv1.ReplicaSetCondition{{
			Type:               appsv1.ReplicaSetReplicaFailure,
			Status:             corev1.ConditionTrue,
			Reason:             "FailedCreate",
			Message:            refused.Error(),
			LastTransitionTime: stamp(),
		}}
	}
	s := set.Status
	if s.ObservedGeneration != set.Generation || len(s.Conditions) != len(status.Conditions) ||
		s.Replicas != status.Replicas || s.ReadyReplicas != status.ReadyReplicas ||
		s.AvailableReplicas != status.AvailableReplicas {
		w.replicaSets.edit(set, func(set *appsv1.ReplicaSet) { set.Status = status })
	}
}
