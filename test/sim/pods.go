package sim

import (
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// expendableBelow is the autoscaler's default for the priority under which a pod does not count.
const expendableBelow = -10

// AppOf returns the name of the app that a pod belongs to.
func AppOf(pod *corev1.Pod) string { return pod.Labels[workloads.SetLabel] }

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func isActive(pod *corev1.Pod) bool { return pod.DeletionTimestamp == nil && !hasEnded(pod) }

func isPending(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" && isActive(pod) }

func isExpendable(pod *corev1.Pod) bool { return *pod.Spec.Priority < expendableBelow }

// isSurged reports whether the daemon has taken a pod out of its ReplicaSet.
func isSurged(pod *corev1.Pod) bool { return pod.Annotations[doksnode.Replaced] != "" }

func isDaemon(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == string(workloads.DaemonSet)
}

// occupies reports whether a pod would be harmed if its node went.
func occupies(pod *corev1.Pod) bool {
	return !hasEnded(pod) && !isDaemon(pod) && !isStorageAgent(pod)
}

func isStorageAgent(pod *corev1.Pod) bool { return AppOf(pod) == workloads.StorageAgent }

func isTask(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy != corev1.RestartPolicyAlways && !isStorageAgent(pod)
}

// MissingImage is one that no node can pull, even once the world is healed.
const MissingImage = "missing"

func hasMissingImage(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == MissingImage }

func controllerUID(o metav1.Object) types.UID {
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		return owner.UID
	}
	return ""
}

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == kind {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

func isReady(pod *corev1.Pod) bool {
	ready := conditionOf(pod, corev1.PodReady)
	return ready != nil && ready.Status == corev1.ConditionTrue
}

// isAvailable reports whether a pod has been ready for long enough. If it has yet to be, the controllers run again
// then.
func (w *World) isAvailable(pod *corev1.Pod, minReadySeconds int32) bool {
	if !isActive(pod) || !isReady(pod) {
		return false
	}
	return w.reached(
		conditionOf(pod, corev1.PodReady).LastTransitionTime.Add(time.Duration(minReadySeconds) * time.Second),
	)
}

func setCondition(pod *corev1.Pod, kind corev1.PodConditionType, holds bool, reason string) {
	if conditionOf(pod, kind) == nil {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind})
	}
	status := corev1.ConditionFalse
	if holds {
		status = corev1.ConditionTrue
	}
	c := conditionOf(pod, kind)
	c.Reason = reason
	if c.Status != status {
		c.Status = status
		c.LastTransitionTime = stamp()
	}
}

// toleration returns the one with which a pod tolerates a taint, or nil.
func toleration(pod *corev1.Pod, taint corev1.Taint) *corev1.Toleration {
	i := slices.IndexFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return t.ToleratesTaint(logr.Discard(), &taint, false)
	})
	if i < 0 {
		return nil
	}
	return &pod.Spec.Tolerations[i]
}

func selects(selector *metav1.LabelSelector, pod *corev1.Pod) bool {
	if selector != nil && len(selector.MatchExpressions) == 0 {
		return hasLabels(pod, selector.MatchLabels)
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(pod.Labels))
}

func hasLabels(o metav1.Object, wanted map[string]string) bool {
	return labels.ValidatedSetSelector(wanted).Matches(labels.Set(o.GetLabels()))
}

// podsByController holds the pods without a controller under the empty UID.
func (w *World) podsByController() map[types.UID][]*corev1.Pod {
	owned := map[types.UID][]*corev1.Pod{}
	for _, pod := range w.pods.all() {
		uid := controllerUID(pod)
		owned[uid] = append(owned[uid], pod)
	}
	return owned
}

func (w *World) podsOn(node string) []*corev1.Pod {
	return filter(w.pods.all(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node })
}

func controllerRef(owner object) metav1.OwnerReference {
	return *metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())
}

// podFrom returns a pod whose name is left to the API server.
func podFrom(owner object, template corev1.PodTemplateSpec) *corev1.Pod {
	pod := workloads.Set{Namespace: owner.GetNamespace(), Template: template}.Pod(0)
	pod.Name = ""
	pod.GenerateName = owner.GetName() + "-"
	return pod
}

func (w *World) createPod(owner object, pod *corev1.Pod) error {
	pod.OwnerReferences = []metav1.OwnerReference{controllerRef(owner)}
	if err := w.admitPod(pod); err != nil {
		return err
	}
	w.callWebhooks(pod)
	w.pods.put(pod)
	w.noteSuccessor(pod)
	if occupies(pod) {
		w.waits[pod.UID] = &Wait{From: time.Now()}
	}
	return nil
}

// deletePod begins a pod's grace period. One that runs nowhere goes at once.
func (w *World) deletePod(pod *corev1.Pod) {
	w.loseSuccessor(pod)
	switch {
	case pod.Spec.NodeName == "" || hasEnded(pod):
		w.removePod(pod)
	case pod.DeletionTimestamp == nil:
		w.pods.edit(pod, func(pod *corev1.Pod) {
			grace := *pod.Spec.TerminationGracePeriodSeconds
			pod.DeletionGracePeriodSeconds = &grace
			pod.DeletionTimestamp = new(metav1.NewTime(stamp().Add(time.Duration(grace) * time.Second)))
		})
	}
}

func (w *World) removePod(pod *corev1.Pod) {
	w.loseSuccessor(pod)
	w.endWait(pod)
	delete(w.containers, pod.UID)
	w.pods.remove(pod)
}

// scaleIn deletes a pod that its controller no longer wants.
func (w *World) scaleIn(pod *corev1.Pod) {
	w.forgetSuccessor(pod)
	w.deletePod(pod)
}

// collectGarbage deletes the ReplicaSets and pods whose owners have all gone.
func (w *World) collectGarbage() {
	exists := map[types.UID]bool{}
	for _, k := range []*kind{w.deployments.kind, w.replicaSets.kind, w.statefulSets.kind, w.daemonSets.kind,
		w.jobs.kind} {
		for _, o := range k.objects {
			exists[o.GetUID()] = true
		}
	}
	isOrphan := func(o metav1.Object) bool {
		owners := o.GetOwnerReferences()
		return len(owners) > 0 && !slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool {
			return exists[owner.UID] || owner.APIVersion != "apps/v1" && owner.APIVersion != "batch/v1"
		})
	}
	for _, set := range w.replicaSets.all() {
		if isOrphan(set) {
			w.replicaSets.remove(set)
		}
	}
	for _, pod := range w.pods.all() {
		if isOrphan(pod) {
			w.scaleIn(pod)
		}
	}
}
