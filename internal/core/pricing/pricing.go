// Package pricing turns the API's size list into hourly prices for nodes and pods, in USD.
package pricing

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// With no price at all to go by, only ratios matter to the expander. These make every
// node look equally expensive, and every pod cheap beside it.
const (
	blindNode = 100.0
	blindUnit = blindNode / 1e4
)

// List is an immutable price list. The zero value knows no price.
type List struct {
	bySize                  map[string]float64
	perCore, perGiB, perGPU float64
	mostExpensive           float64
}

// With returns the list brought up to date. A size that has lost its price keeps the last one.
func (l List) With(sizes []doks.Size) List {
	next := List{bySize: map[string]float64{}}
	maps.Copy(next.bySize, l.bySize)
	for _, s := range sizes {
		price := cmp.Or(s.PriceHourly, l.bySize[s.Slug])
		if price == 0 {
			continue
		}
		next.bySize[s.Slug] = price
		// A pod is worth the least that its resources can be had for, half for CPU and half for memory.
		switch {
		case s.GPU.Count > 0:
			next.perGPU = cheaper(next.perGPU, price/float64(s.GPU.Count))
		case s.VCPUs > 0 && s.MemoryMiB > 0:
			next.perCore = cheaper(next.perCore, price/2/float64(s.VCPUs))
			next.perGiB = cheaper(next.perGiB, price/2/(float64(s.MemoryMiB)/1024))
		}
	}
	for _, price := range next.bySize {
		next.mostExpensive = max(next.mostExpensive, price)
	}
	next.perCore = cmp.Or(next.perCore, l.perCore)
	next.perGiB = cmp.Or(next.perGiB, l.perGiB)
	next.perGPU = cmp.Or(next.perGPU, l.perGPU)
	return next
}

func cheaper(soFar, price float64) float64 { return min(cmp.Or(soFar, price), price) }

// Known returns a size's price, or 0 if the API never gave one.
func (l List) Known(size string) float64 { return l.bySize[size] }

// Node returns a size's price, or else an estimate so high that the size is chosen last.
func (l List) Node(size string) float64 { return cmp.Or(l.bySize[size], 2*l.mostExpensive, blindNode) }

// Pod returns what a pod's requests are worth. It is never zero, as the expander divides by it.
func (l List) Pod(pod *corev1.Pod) float64 {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	request := func(name corev1.ResourceName) float64 {
		q := requests[name]
		return max(q.AsApproximateFloat64(), 0)
	}
	price := max(request(corev1.ResourceCPU), 0.001) * cmp.Or(l.perCore, blindUnit)
	price += request(corev1.ResourceMemory) / (1 << 30) * cmp.Or(l.perGiB, blindUnit)
	for _, vendor := range [...]string{doksnode.NVIDIA, doksnode.AMD} {
		price += request(corev1.ResourceName(doksnode.GPUResource(vendor))) * cmp.Or(l.perGPU, blindUnit)
	}
	return price
}
