package sim

import (
	"cmp"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

func (w *World) syncJobs() {
	if len(w.jobs.objects) == 0 {
		return
	}
	owned := w.podsByController()
	for _, job := range w.jobs.all() {
		if job.Status.CompletionTime != nil {
			continue
		}
		pods := owned[job.UID]
		succeeded := count(pods, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
		succeeded = max(succeeded, int(job.Status.Succeeded))
		left := int(*cmp.Or(job.Spec.Completions, job.Spec.Parallelism)) - succeeded
		for range min(left, int(*job.Spec.Parallelism)) - count(pods, isActive) {
			_ = w.createPod(job, podFrom(job, job.Spec.Template)) // it is tried again
		}
		if succeeded == int(job.Status.Succeeded) {
			continue
		}
		w.jobs.edit(job, func(job *batchv1.Job) {
			job.Status.Succeeded = int32(succeeded)
			if left <= 0 {
				job.Status.CompletionTime = new(stamp())
				job.Status.Conditions = []batchv1.JobCondition{
					{Type: batchv1.JobComplete, Status: corev1.ConditionTrue},
				}
			}
		})
	}
}
