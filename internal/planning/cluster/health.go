package cluster

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// afterCrash is how long a pod that has been restarted must stay ready to count as available. A container in a
// crash loop is often ready for a few seconds in each round.
const afterCrash = time.Minute

// Readiness returns whether a pod says that it is ready, and since when it has said so, or the opposite.
func Readiness(pod *corev1.Pod) (ready bool, since time.Time) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.Status == corev1.ConditionTrue, cmp.Or(c.LastTransitionTime, pod.CreationTimestamp).Time
		}
	}
	return false, pod.CreationTimestamp.Time
}

// Restarts returns how often a pod's containers have been restarted, and when one of them last ended.
func Restarts(pod *corev1.Pod) (count int, last time.Time) {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		count += int(c.RestartCount)
		if ended := c.LastTerminationState.Terminated; ended != nil && ended.FinishedAt.After(last) {
			last = ended.FinishedAt.Time
		}
	}
	return count, last
}

// StartFailure returns the kubelet's reason for a container that it cannot start, such as ImagePullBackOff, or "".
func StartFailure(pod *corev1.Pod) string {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if w := c.State.Waiting; w != nil && w.Reason != "ContainerCreating" && w.Reason != "PodInitializing" {
			return w.Reason
		}
	}
	return ""
}

// StartAllowance returns how long a pod's probes allow its containers to take until they are ready.
func StartAllowance(pod *corev1.Pod) time.Duration {
	var longest time.Duration
	for _, c := range pod.Spec.Containers {
		var allowed time.Duration
		for _, p := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe} {
			if p != nil {
				allowed += time.Duration(int64(p.InitialDelaySeconds)+int64(p.PeriodSeconds)*int64(p.FailureThreshold)) * time.Second
			}
		}
		longest = max(longest, allowed)
	}
	return longest
}

// health says whether a pod that is not terminating serves, and whether it has done so for long enough to be available.
func health(pod *corev1.Pod, n *Node, minReady time.Duration, now time.Time) (ready, available bool) {
	ready, since := Readiness(pod)
	// A pod's own condition outlasts its node's.
	ready = ready && n != nil && n.Ready()
	if restarts, _ := Restarts(pod); restarts > 0 {
		minReady = max(minReady, afterCrash)
	}
	return ready, ready && (minReady == 0 || now.Sub(since) >= minReady)
}
