package workloads

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// The requests that [Workload.WithRequests] gives.
const smallMilliCPU, smallMiB = 10, 64

// WithRequests returns a copy in which each pod that had no memory request has a small one, and a small request for
// CPU if it lacked that too. Comparing the two shows what it costs to keep memory free for such pods.
func (w Workload) WithRequests() Workload {
	w.Waves = slices.Clone(w.Waves)
	for i := range w.Waves {
		wave := &w.Waves[i]
		wave.DaemonSets, wave.StatefulSets = deepCopies(wave.DaemonSets), deepCopies(wave.StatefulSets)
		wave.Deployments, wave.Jobs = deepCopies(wave.Deployments), deepCopies(wave.Jobs)
		for _, d := range wave.DaemonSets {
			supplyRequests(&d.Spec.Template.Spec)
		}
		for _, s := range wave.StatefulSets {
			supplyRequests(&s.Spec.Template.Spec)
		}
		for _, d := range wave.Deployments {
			supplyRequests(&d.Spec.Template.Spec)
		}
		for _, j := range wave.Jobs {
			supplyRequests(&j.Spec.Template.Spec)
		}
	}
	return w
}

func deepCopies[T interface{ DeepCopy() T }](objects []T) (copies []T) {
	for _, object := range objects {
		copies = append(copies, object.DeepCopy())
	}
	return copies
}

func supplyRequests(spec *corev1.PodSpec) {
	if requests(spec, corev1.ResourceMemory) {
		return
	}
	first := &spec.Containers[0].Resources
	if first.Requests == nil {
		first.Requests = corev1.ResourceList{}
	}
	for name, amount := range quantities(smallMilliCPU, smallMiB) {
		if !requests(spec, name) {
			first.Requests[name] = amount
		}
	}
}

// requests counts a limit too, because the API server copies it to a request that is missing.
func requests(spec *corev1.PodSpec, name corev1.ResourceName) bool {
	return slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool {
		_, requested := c.Resources.Requests[name]
		_, hasLimit := c.Resources.Limits[name]
		return requested || hasLimit
	})
}
