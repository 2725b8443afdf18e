package harness

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// These annotations slow a pod down. Each holds a duration, such as "2s".
const (
	ReadyAfter = "harness.test/ready-after"
	StopsAfter = "harness.test/stops-after"
)

// podPhase names a wait of one pod. The kubelets time these themselves, as the API's times are rounded to seconds.
type podPhase struct {
	pod        types.UID
	annotation string
}

// waited reports whether the time in a pod's annotation has passed since this was first asked.
func (k *kubelets) waited(pod *corev1.Pod, annotation string) bool {
	delay, err := time.ParseDuration(pod.Annotations[annotation])
	if err != nil {
		return true
	}
	phase := podPhase{pod.UID, annotation}
	if k.since[phase].IsZero() {
		k.since[phase] = time.Now()
	}
	return time.Since(k.since[phase]) >= delay
}

func (k *kubelets) syncPods(ctx context.Context) error {
	pods, err := k.pods.List(labels.Everything())
	errs := []error{err}
	for _, pod := range pods {
		errs = append(errs, unlessRaced(k.syncPod(ctx, pod)))
	}
	return errors.Join(errs...)
}

func (k *kubelets) syncPod(ctx context.Context, pod *corev1.Pod) error {
	node := pod.Spec.NodeName
	switch {
	case k.gone[node]:
		return k.remove(ctx, pod)
	case k.faults.isLost(node):
		if IsReady(pod) {
			return k.setStatus(ctx, pod, pod.Status.Phase, false)
		}
	case pod.DeletionTimestamp != nil:
		if k.waited(pod, StopsAfter) || time.Now().After(pod.DeletionTimestamp.Time) {
			return k.remove(ctx, pod)
		}
	case k.joined[node] != nil:
		return k.run(ctx, pod)
	}
	return nil
}

func (k *kubelets) run(ctx context.Context, pod *corev1.Pod) error {
	mayBeReady := func() bool { return k.waited(pod, ReadyAfter) && !k.faults.isHeld(pod.Labels[setLabel]) }
	switch {
	case pod.Status.Phase == corev1.PodPending:
		return k.setStatus(ctx, pod, corev1.PodRunning, mayBeReady())
	case pod.Status.Phase != corev1.PodRunning:
	case !IsReady(pod) && mayBeReady():
		return k.setStatus(ctx, pod, corev1.PodRunning, true)
	case pod.Labels[setLabel] == workloads.SystemPods:
		k.joined[pod.Spec.NodeName].systemPodRuns = true
	case pod.Status.StartTime != nil && pod.Annotations[workloads.RunsFor] != "":
		runsFor, err := time.ParseDuration(pod.Annotations[workloads.RunsFor])
		if err != nil || time.Since(pod.Status.StartTime.Time) < runsFor {
			return err
		}
		return k.setStatus(ctx, pod, corev1.PodSucceeded, false)
	}
	return nil
}

func (k *kubelets) setStatus(ctx context.Context, pod *corev1.Pod, phase corev1.PodPhase, isReady bool) error {
	pod = pod.DeepCopy()
	pod.Status.Phase = phase
	if pod.Status.StartTime == nil {
		pod.Status.StartTime = new(metav1.Now())
	}
	condition := corev1.PodCondition{
		Type:               corev1.PodReady,
		Status:             corev1.ConditionFalse,
		LastTransitionTime: metav1.Now(),
	}
	if isReady {
		condition.Status = corev1.ConditionTrue
	} else if phase == corev1.PodSucceeded {
		condition.Reason = "PodCompleted"
	}
	others := slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady
	})
	pod.Status.Conditions = slices.Concat(others, []corev1.PodCondition{condition})
	_, err := k.api.Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

func (k *kubelets) remove(ctx context.Context, pod *corev1.Pod) error {
	return k.api.Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
	})
}

// IsReady reports whether a pod has the condition Ready.
func IsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// HasEnded reports whether a pod has succeeded or failed.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// OwnedBy reports whether a pod's controller is of a kind.
func OwnedBy(pod *corev1.Pod, kind workloads.Kind) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind == string(kind)
}
