package workloads

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// minReplicas is the annotation of a Deployment that stands for the minimum of its HorizontalPodAutoscaler.
const minReplicas = "workloads.test/min-replicas"

// Objects is what one or more charts render.
type Objects struct {
	DaemonSets   []*appsv1.DaemonSet
	StatefulSets []*appsv1.StatefulSet
	Deployments  []*appsv1.Deployment
	Jobs         []*batchv1.Job
	Budgets      []*policyv1.PodDisruptionBudget
}

// Join returns the objects of all parts. It does not copy them.
func Join(parts ...Objects) (all Objects) {
	for _, part := range parts {
		all.DaemonSets = append(all.DaemonSets, part.DaemonSets...)
		all.StatefulSets = append(all.StatefulSets, part.StatefulSets...)
		all.Deployments = append(all.Deployments, part.Deployments...)
		all.Jobs = append(all.Jobs, part.Jobs...)
		all.Budgets = append(all.Budgets, part.Budgets...)
	}
	return all
}

// WithoutJobs returns the objects whose pods are still there when the Jobs have finished.
func (o Objects) WithoutJobs() Objects {
	o.Jobs = nil
	return o
}

// Shrunk returns the objects after the load has fallen. Each Deployment keeps two fifths of its replicas, rounded up,
// or its minimum if that is more. StatefulSets keep all of theirs, because they hold data.
func (o Objects) Shrunk() Objects {
	o.Deployments = slices.Clone(o.Deployments)
	for i, deployment := range o.Deployments {
		replicas := max((2**deployment.Spec.Replicas+4)/5, minimumOf(deployment))
		o.Deployments[i] = deployment.DeepCopy()
		o.Deployments[i].Spec.Replicas = &replicas
	}
	return o
}

// minimumOf returns the fewest replicas that a Deployment may have, or zero if it has no minimum.
func minimumOf(deployment *appsv1.Deployment) int32 {
	least, err := strconv.ParseInt(deployment.Annotations[minReplicas], 10, 32)
	if err != nil {
		return 0
	}
	return int32(least)
}

// Sets returns the pods of each controller, in the order of the fields of [Objects].
func (o Objects) Sets() (sets []Set) {
	for _, d := range o.DaemonSets {
		sets = append(sets, Set{Kind: DaemonSet, Namespace: d.Namespace, Name: d.Name, Template: d.Spec.Template})
	}
	for _, s := range o.StatefulSets {
		sets = append(sets, Set{
			Kind: StatefulSet, Namespace: s.Namespace, Name: s.Name, Replicas: int(*s.Spec.Replicas),
			Template: s.Spec.Template, ClaimTemplates: s.Spec.VolumeClaimTemplates,
		})
	}
	for _, d := range o.Deployments {
		sets = append(sets, Set{
			Kind:      Deployment,
			Namespace: d.Namespace,
			Name:      d.Name,
			Replicas:  int(*d.Spec.Replicas),
			Template:  d.Spec.Template,
		})
	}
	for _, j := range o.Jobs {
		sets = append(sets, Set{
			Kind:      Job,
			Namespace: j.Namespace,
			Name:      j.Name,
			Replicas:  int(*j.Spec.Parallelism),
			Template:  j.Spec.Template,
		})
	}
	return sets
}

// PodCount returns the number of pods, without those of DaemonSets.
func (o Objects) PodCount() (pods int) {
	for _, set := range o.Sets() {
		pods += set.Replicas
	}
	return pods
}
