package sizing

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// Workload is one with its pods.
type Workload struct {
	usage.Workload
	Pods []*cluster.Pod
}

// container is one as it is now. Its advice is blank.
type container struct {
	Advice
	limitMilliCPU, limitMiB int64
}

// containers returns those of the newest pod. One that admission has added, such as a mesh's proxy, is not the
// workload's to edit.
func (w *Workload) containers() (all []container) {
	newest := slices.MaxFunc(w.Pods, func(a, b *cluster.Pod) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	for i, c := range usage.RunningContainers(&newest.Spec) {
		if !newest.TemplateHas(c.Name) {
			continue
		}
		all = append(all, container{
			Advice: Advice{
				Key:               usage.Key{Workload: w.Workload, Container: c.Name},
				RequestedMilliCPU: c.Resources.Requests.Cpu().MilliValue(),
				RequestedMiB:      usage.MiB(c.Resources.Requests.Memory().Value()),
				Replicas:          len(w.Pods),
				Sidecar:           i >= len(newest.Spec.Containers),
			},
			limitMilliCPU: c.Resources.Limits.Cpu().MilliValue(),
			limitMiB:      usage.MiB(c.Resources.Limits.Memory().Value()),
		})
	}
	return all
}

// withKills adds to a container's use the kills that the statuses of the pods show.
func (w *Workload) withKills(used usage.Container, now time.Time) usage.Container {
	for _, pod := range w.Pods {
		if at, limit := usage.LastKill(pod.Pod, used.Container); now.Sub(at) < usage.Days*24*time.Hour {
			used.Kill = usage.Kill{OOMKilled: true, LimitMiB: max(used.LimitMiB, limit)}
		}
	}
	return used
}

// Assuming gives each of the workload's containers that has no memory request the same one.
func (w *Workload) Assuming(memoryMiB int64) (all []Advice) {
	for _, c := range w.containers() {
		if c.RequestedMiB == 0 {
			c.Finding = Missing
			c.MemoryMiB = memoryMiB
			all = append(all, c.Advice)
		}
	}
	return all
}

// Requests returns the ones that the advice sets.
func (a Advice) Requests() corev1.ResourceList {
	return cluster.ResourceList(a.MilliCPU, a.MemoryMiB<<20)
}

// Limits returns the ones that the advice sets.
func (a Advice) Limits() corev1.ResourceList {
	return cluster.ResourceList(a.LimitMilliCPU, a.LimitMiB<<20)
}
