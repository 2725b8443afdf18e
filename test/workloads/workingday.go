package workloads

import (
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WarmUp is the time in which the apps of a [Day] arrive on an empty cluster. No figure counts it.
const WarmUp = 15 * time.Minute

// ForDays returns the four workloads over which days are measured: shop, web, memory and mixed.
func ForDays(all []Workload) []Workload {
	return slices.DeleteFunc(all, func(w Workload) bool {
		return !slices.Contains([]string{"shop", "web", "memory", Mixed}, w.Name)
	})
}

// Day is what is wanted of a cluster while its load follows a curve.
type Day struct {
	Workload
	Seed   uint64
	Stages []Stage
}

// DrawDay takes the workloads of [ForDays] in turn, by the seed.
func DrawDay(seed uint64, curve Curve) Day {
	loads := ForDays(slices.Concat(Realistic(seed), Plain(seed)))
	load := loads[seed%uint64(len(loads))]
	return Day{Workload: load, Seed: seed, Stages: NewCharts(0, seed).Follow(load.All().WithoutJobs(), curve)}
}

// PeakPods returns the most pods that any stage has.
func (d Day) PeakPods() (peak int) {
	for _, stage := range d.Stages {
		peak = max(peak, stage.PodCount())
	}
	return peak
}

// HPAs returns a HorizontalPodAutoscaler for each Deployment, with room for twice its peak. The stages do their work.
func (d Day) HPAs() (all []*autoscalingv2.HorizontalPodAutoscaler) {
	for _, app := range d.All().Deployments {
		all = append(all, &autoscalingv2.HorizontalPodAutoscaler{
			ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name},
			Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
				ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{
					APIVersion: "apps/v1",
					Kind:       "Deployment",
					Name:       app.Name,
				},
				MaxReplicas: 2 * *app.Spec.Replicas,
			},
		})
	}
	return all
}

// AfterWarmUp takes a figure for each stage, and returns the sum of those that count.
func AfterWarmUp(figures []float64) (sum float64) {
	for _, figure := range figures[WarmUp/RescaleEvery:] {
		sum += figure
	}
	return sum
}
