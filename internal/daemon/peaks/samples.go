package peaks

import (
	"k8s.io/apimachinery/pkg/types"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// samplesOf sums the use of pods up by workload. It sets apart the workloads without a memory request, as moves go by
// their peaks.
func samplesOf(
	s *cluster.Snapshot,
	used map[types.NamespacedName][]metricsv1.ContainerMetrics,
) (withoutRequest, others []usage.WorkloadSample) {
	byWorkload := map[*cluster.Workload]map[string]usage.Sample{}
	for _, n := range s.Nodes {
		for _, pod := range n.Pods {
			containers := used[types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}]
			// A pod that is starting has yet to use what it needs.
			if len(containers) == 0 || pod.IsTask() || pod.Replaced || !pod.Available() {
				continue
			}
			samples := byWorkload[pod.Workload]
			if samples == nil {
				samples = map[string]usage.Sample{}
				byWorkload[pod.Workload] = samples
				w := (usage.WorkloadSample{Workload: usage.WorkloadOf(pod),
					Containers: samples})
				if pod.Requests.Memory == 0 {
					withoutRequest = append(withoutRequest, w)
				} else {
					others = append(others, w)
				}
			}
			for _, c := range containers {
				samples[c.Name] = raised(samples[c.Name], pod, c)
			}
		}
	}
	return withoutRequest, others
}

// raised returns a sample that also covers a container of one more replica.
func raised(sample usage.Sample, pod *cluster.Pod, c metricsv1.ContainerMetrics) usage.Sample {
	sample.MiB = max(sample.MiB, usage.MiB(c.Usage.Memory().Value()))
	sample.MilliCPU = max(sample.MilliCPU, c.Usage.Cpu().MilliValue())
	if at, limit := usage.LastKill(pod.Pod, c.Name); at.After(sample.KilledAt) {
		sample.KilledAt = at
		sample.KilledAtMiB = limit
	}
	return sample
}
