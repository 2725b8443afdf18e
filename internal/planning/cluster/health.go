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

// StartAllowance returns how long a pod's probes allow its containers to take until they are ready, within the longest
// wait.
func (s *Snapshot) StartAllowance(pod *corev1.Pod) time.Duration {
	return s.options.startAllowance(pod)
}

func (o Options) startAllowance(pod *corev1.Pod) time.Duration {
	var longest time.Duration
	for _, c := range pod.Spec.Containers {
		var allowed time.Duration
		for _, p := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe} {
			if p != nil {
				allowed += time.Duration(
					int64(p.InitialDelaySeconds)+int64(p.PeriodSeconds)*int64(p.FailureThreshold),
				) * time.Second
			}
		}
		longest = max(longest, allowed)
	}
	return o.bounded(longest)
}

func (o Options) bounded(wait time.Duration) time.Duration {
	return min(wait, cmp.Or(o.LongestWait, wait))
}

// health is how a pod that is not terminating does.
type health struct {
	// ready is set if it serves, and available if it has done so for long enough.
	ready, available bool
	// broken is set if it is past hope, so that nothing is lost with it.
	broken bool
}

func (o Options) healthOf(pod *corev1.Pod, n *Node, minReady time.Duration) (h health) {
	ready, since := Readiness(pod)
	// A pod's own condition outlasts its node's.
	h.ready = ready && n != nil && n.Ready()
	if restarts, _ := Restarts(pod); restarts > 0 {
		minReady = max(minReady, afterCrash)
	}
	h.available = h.ready && (minReady == 0 || o.Now.Sub(since) >= minReady)
	h.broken = !ready && o.Patience > 0 && o.isBroken(pod, since)
	return h
}

// isBroken reports whether a pod is down in a crash loop, or has long been unready. A task works without being ready,
// and while its init containers run, so it is broken only if none of its containers has started.
func (o Options) isBroken(pod *corev1.Pod, unreadySince time.Time) bool {
	const loopingFrom = 5
	restarts, crashedAt := Restarts(pod)
	looping := restarts >= loopingFrom && o.Now.Sub(crashedAt) < o.Patience
	overdue := o.Now.Sub(unreadySince) >= o.Patience+o.startAllowance(pod)
	if runsOnce(pod) {
		return looping && StartFailure(pod) != "" || overdue && HasNotStarted(pod)
	}
	return looping || overdue
}

// HasNotStarted reports whether a pod is pending, and none of its init containers runs.
func HasNotStarted(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodPending &&
		!slices.ContainsFunc(pod.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool {
			return c.State.Running != nil
		})
}
