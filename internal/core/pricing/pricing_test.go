package pricing_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/pricing"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

func container(name corev1.ResourceName, amount string) corev1.Container {
	return corev1.Container{
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{name: resource.MustParse(amount)}},
	}
}

func TestPodPrice(t *testing.T) {
	list := pricing.List{}.With([]doks.Size{
		{Slug: "cheap", VCPUs: 2, MemoryMiB: 4096, PriceHourly: 0.4},
		{Slug: "dear", VCPUs: 2, MemoryMiB: 4096, PriceHourly: 0.8},
		{Slug: "unpriced", VCPUs: 64, MemoryMiB: 4096},
		{Slug: "gpu", VCPUs: 160, MemoryMiB: 1 << 20, PriceHourly: 16, GPU: doks.GPU{Count: 8}},
	})
	sidecar := container("cpu", "1")
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	for want, spec := range map[float64]corev1.PodSpec{
		0.4: {Containers: []corev1.Container{container("cpu", "2"), container("memory", "4Gi")}},
		2.1: {Containers: []corev1.Container{container("cpu", "1"), container("amd.com/gpu", "1")}},
		0.5: {InitContainers: []corev1.Container{sidecar, container("cpu", "4")},
			Containers: []corev1.Container{container("cpu", "1")}},
		0.3: {Resources: new(container("cpu", "2").Resources), Overhead: container("cpu", "1").Resources.Requests},
	} {
		assert.InDelta(t, want, list.Pod(&corev1.Pod{Spec: spec}), 1e-9)
	}
}

func TestNoPriceIsEverZero(t *testing.T) {
	var none pricing.List
	assert.Positive(t, none.Pod(&corev1.Pod{}))
	assert.Positive(t, none.Node("any"))
	assert.Zero(t, none.Known("any"))
}
