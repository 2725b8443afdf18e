package sim

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// revision remembers the hash of a template, which is slow to work out.
type revision struct {
	of   *corev1.PodTemplateSpec
	hash string
}

func (w *World) hashOf(owner types.UID, template *corev1.PodTemplateSpec) string {
	if w.revisions[owner].of != template {
		encoded, _ := template.Marshal() // a template always encodes
		w.revisions[owner] = revision{template, fmt.Sprintf("%08x", crc32.ChecksumIEEE(encoded))}
	}
	return w.revisions[owner].hash
}

func defaultStrategy(d *appsv1.Deployment) {
	strategy := &d.Spec.Strategy
	strategy.Type = cmp.Or(strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if strategy.Type == appsv1.RollingUpdateDeploymentStrategyType && strategy.RollingUpdate == nil {
		quarter := intstr.FromString("25%")
		strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: &quarter, MaxUnavailable: &quarter}
	}
}

func (w *World) syncDeployments() {
	owned := map[types.UID][]*appsv1.ReplicaSet{}
	for _, set := range w.replicaSets.all() {
		owned[controllerUID(set)] = append(owned[controllerUID(set)], set)
	}
	for _, d := range w.deployments.all() {
		hash := w.hashOf(d.UID, &d.Spec.Template)
		var current *appsv1.ReplicaSet
		var old []*appsv1.ReplicaSet
		for _, set := range owned[d.UID] {
			if set.Labels[appsv1.DefaultDeploymentUniqueLabelKey] == hash {
				current = set
			} else {
				old = append(old, set)
			}
		}
		if current == nil {
			current = newReplicaSet(d, hash)
			w.replicaSets.put(current)
		}
		if d.Spec.Strategy.RollingUpdate == nil {
			w.recreate(d, current, old)
		} else {
			w.roll(d, current, old)
		}
		w.reportDeployment(d, current, old)
	}
}

// annotationsFor returns what the controller writes on a ReplicaSet when it scales that.
func annotationsFor(d *appsv1.Deployment) map[string]string {
	most := *d.Spec.Replicas
	if rolling := d.Spec.Strategy.RollingUpdate; rolling != nil {
		most += scaled(rolling.MaxSurge, most, true)
	}
	return map[string]string{
		"deployment.kubernetes.io/desired-replicas": fmt.Sprint(*d.Spec.Replicas),
		"deployment.kubernetes.io/max-replicas":     fmt.Sprint(most),
	}
}

func newReplicaSet(d *appsv1.Deployment, hash string) *appsv1.ReplicaSet {
	unique := map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: hash}
	template := d.Spec.Template.DeepCopy()
	template.Labels = labels.Merge(template.Labels, unique)
	selector := d.Spec.Selector.DeepCopy()
	selector.MatchLabels = labels.Merge(selector.MatchLabels, unique)
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       d.Namespace,
			Name:            d.Name + "-" + hash,
			Labels:          template.Labels,
			OwnerReferences: []metav1.OwnerReference{controllerRef(d)},
		},
		Spec: appsv1.ReplicaSetSpec{
			Replicas:        new(int32(0)),
			MinReadySeconds: d.Spec.MinReadySeconds,
			Selector:        selector,
			Template:        *template,
		},
	}
}

func (w *World) resize(d *appsv1.Deployment, set *appsv1.ReplicaSet, replicas int32) {
	if *set.Spec.Replicas != replicas {
		w.replicaSets.edit(set, func(set *appsv1.ReplicaSet) {
			set.Spec.Replicas = &replicas
			set.Annotations = annotationsFor(d)
			set.Generation++
		})
	}
}

// recreate starts the new pods only when the old ones have gone.
func (w *World) recreate(d *appsv1.Deployment, current *appsv1.ReplicaSet, old []*appsv1.ReplicaSet) {
	remain := false
	for _, set := range old {
		w.resize(d, set, 0)
		remain = remain || slices.ContainsFunc(w.pods.all(), func(pod *corev1.Pod) bool {
			return controllerUID(pod) == set.UID
		})
	}
	if !remain {
		w.resize(d, current, *d.Spec.Replicas)
	}
}

// roll grows the current ReplicaSet within maxSurge, and shrinks the old ones within maxUnavailable.
func (w *World) roll(d *appsv1.Deployment, current *appsv1.ReplicaSet, old []*appsv1.ReplicaSet) {
	wanted := *d.Spec.Replicas
	surge := scaled(d.Spec.Strategy.RollingUpdate.MaxSurge, wanted, true)
	unavailable := scaled(d.Spec.Strategy.RollingUpdate.MaxUnavailable, wanted, false)
	if surge == 0 {
		unavailable = max(unavailable, 1)
	}
	var outdated int32
	for _, set := range old {
		outdated += *set.Spec.Replicas
	}
	w.resize(d, current, min(wanted, max(*current.Spec.Replicas, wanted+surge-outdated)))

	// A ReplicaSet removes its unavailable pods first, so those of the old ones count as spare too.
	spare := outdated + min(current.Status.AvailableReplicas, *current.Spec.Replicas) - (wanted - unavailable)
	slices.SortStableFunc(old, func(a, b *appsv1.ReplicaSet) int {
		return cmp.Compare(a.Status.AvailableReplicas, b.Status.AvailableReplicas)
	})
	for _, set := range old {
		fewer := max(min(spare, *set.Spec.Replicas), 0)
		spare -= fewer
		w.resize(d, set, *set.Spec.Replicas-fewer)
	}
}

func (w *World) reportDeployment(d *appsv1.Deployment, current *appsv1.ReplicaSet, old []*appsv1.ReplicaSet) {
	status := appsv1.DeploymentStatus{ObservedGeneration: d.Generation, UpdatedReplicas: current.Status.Replicas}
	for _, set := range append(old, current) {
		status.Replicas += set.Status.Replicas
		status.ReadyReplicas += set.Status.ReadyReplicas
		status.AvailableReplicas += set.Status.AvailableReplicas
	}
	status.UnavailableReplicas = max(*d.Spec.Replicas-status.AvailableReplicas, 0)
	s := d.Status
	if s.ObservedGeneration != d.Generation || s.UpdatedReplicas != status.UpdatedReplicas ||
		s.Replicas != status.Replicas || s.ReadyReplicas != status.ReadyReplicas ||
		s.AvailableReplicas != status.AvailableReplicas {
		w.deployments.edit(d, func(d *appsv1.Deployment) { d.Status = status })
	}
}
