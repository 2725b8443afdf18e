package workloads

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// SmallJob renders one run of a typical CronJob: a single small pod, which is tried again if it is evicted.
func SmallJob(name string, runsFor time.Duration) Objects {
	job := newComponent(appsNamespace, "cron", name, container("job", 100, 128))
	job.spec.RestartPolicy = corev1.RestartPolicyNever
	template := job.template()
	template.Annotations = map[string]string{RunsFor: runsFor.String()}
	return Objects{
		Jobs: []*batchv1.Job{
			{ObjectMeta: job.meta(), Spec: batchv1.JobSpec{Parallelism: new(int32(1)), Template: template}},
		},
	}
}

// Drift returns the objects after one Deployment, drawn at random, has gained or lost a pod. One that is at its
// minimum gains. The monitoring stack is left alone, because its parts do not scale with the load.
func (c Charts) Drift(o Objects) Objects {
	var apps []int
	for i, deployment := range o.Deployments {
		if deployment.Namespace != monitoringNamespace {
			apps = append(apps, i)
		}
	}
	if len(apps) == 0 {
		return o
	}
	i := apps[c.random.IntN(len(apps))]
	loses := c.random.IntN(2) == 0
	app := o.Deployments[i].DeepCopy()
	if loses && *app.Spec.Replicas > minimumOf(app) {
		*app.Spec.Replicas--
	} else {
		*app.Spec.Replicas++
	}
	o.Deployments = slices.Clone(o.Deployments)
	o.Deployments[i] = app
	return o
}
