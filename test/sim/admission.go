package sim

import (
	"cmp"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// RefuseEvictions makes admission refuse the eviction of some pods, in dry runs too. Nil refuses none.
// The function must not call the world.
func (w *World) RefuseEvictions(refuses func(*corev1.Pod) bool) {
	defer w.disturb("admission refuses some evictions: %t", refuses != nil)()
	w.refusesEviction = refuses
	w.refusesEvictionSince = time.Now()
}

// RefusePods makes admission refuse to create some pods, for controllers and in dry runs. Nil refuses none.
// The function must not call the world.
func (w *World) RefusePods(refuses func(*corev1.Pod) bool) {
	defer w.disturb("admission refuses some pods: %t", refuses != nil)()
	w.refusesPod = refuses
	w.refusesPodSince = time.Now()
}

// admitPod validates a new pod, and gives it the API server's defaults.
func (w *World) admitPod(pod *corev1.Pod) error {
	spec := &pod.Spec
	if err := validatePod(spec); err != nil {
		return err
	}
	if w.refusesPod != nil && w.refusesPod(pod) {
		return refusal(http.StatusForbidden, "forbidden: an admission policy denied the pod")
	}
	spec.RestartPolicy = cmp.Or(spec.RestartPolicy, corev1.RestartPolicyAlways)
	spec.SchedulerName = cmp.Or(spec.SchedulerName, corev1.DefaultSchedulerName)
	spec.TerminationGracePeriodSeconds = cmp.Or(spec.TerminationGracePeriodSeconds, new(int64(30)))
	spec.Priority = cmp.Or(spec.Priority, new(priorityOfClass(spec.PriorityClassName)))
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if toleration(pod, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoExecute}) == nil {
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
				Key:               key,
				Operator:          corev1.TolerationOpExists,
				Effect:            corev1.TaintEffectNoExecute,
				TolerationSeconds: new(int64(300)),
			})
		}
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending}
	return nil
}

// validatePod finds what a pod that is built from a template by hand is likely to lack.
func validatePod(spec *corev1.PodSpec) error {
	if len(spec.Containers) == 0 {
		return refusal(http.StatusUnprocessableEntity, "spec.containers is required")
	}
	volumes := map[string]bool{}
	for _, volume := range spec.Volumes {
		volumes[volume.Name] = true
	}
	for _, container := range spec.Containers {
		if container.Image == "" {
			return refusal(http.StatusUnprocessableEntity, "a container needs an image")
		}
		for _, mount := range container.VolumeMounts {
			if !volumes[mount.Name] {
				return refusal(http.StatusUnprocessableEntity, "there is no volume "+mount.Name)
			}
		}
	}
	return nil
}

func priorityOfClass(name string) int32 {
	switch name {
	case "system-node-critical":
		return 2_000_001_000
	case "system-cluster-critical":
		return 2_000_000_000
	}
	return 0
}
