package usage

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// WorkloadOf names the workload of a pod.
func WorkloadOf(pod *cluster.Pod) Workload {
	return Workload{Namespace: pod.Workload.Namespace, Kind: pod.Workload.Kind, Name: pod.Workload.Name}
}

// RunningContainers returns the containers that run for as long as their pod does, which includes its sidecars.
func RunningContainers(spec *corev1.PodSpec) []corev1.Container {
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c corev1.Container) bool {
		return c.RestartPolicy == nil || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways
	})
	return slices.Concat(spec.Containers, sidecars)
}

// LastKill returns when a container of a pod was last killed for its memory, and its limit. Both are zero if its status
// shows no such kill.
func LastKill(pod *corev1.Pod, container string) (at time.Time, limitMiB int64) {
	for _, status := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
		ended := status.LastTerminationState.Terminated
		if status.Name == container && ended != nil && ended.Reason == "OOMKilled" {
			at = ended.FinishedAt.Time
		}
	}
	if at.IsZero() {
		return at, 0
	}
	for _, c := range RunningContainers(&pod.Spec) {
		if c.Name == container {
			limitMiB = MiB(c.Resources.Limits.Memory().Value())
		}
	}
	return at, limitMiB
}
