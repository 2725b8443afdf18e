package adapter

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// NodePrice returns what a node, real or template, costs in USD from start to end. A size
// without a known price gets a high estimate, so that scale-up never stops for want of one.
func (p *Provider) NodePrice(node Node, start, end time.Time) float64 {
	size := cmp.Or(node.Labels[corev1.LabelInstanceTypeStable], node.Labels[corev1.LabelInstanceType])
	if g := p.NodeGroupForNode(node.ProviderID); size == "" && g != nil {
		size = g.Size()
	}
	return p.Prices().Node(size) * hours(start, end)
}

// PodPrice returns the least that a pod's requests could cost in USD from start to end.
func (p *Provider) PodPrice(pod *corev1.Pod, start, end time.Time) float64 {
	return p.Prices().Pod(pod) * hours(start, end)
}

func hours(start, end time.Time) float64 { return max(end.Sub(start).Hours(), 0) }
