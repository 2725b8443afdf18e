package savings

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/deployments"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// install adds our own pod as the chart has it, in place of that of a dry run. Any pool that it may land on keeps a
// node, or `doctor` would object.
func (p *simulation) install() {
	for _, n := range p.Nodes {
		for _, pod := range n.Movable() {
			if p.IsOwn(pod) {
				p.Remove(pod, n)
			}
		}
	}
	own := p.Parse(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   deployments.Name,
			Name:        deployments.Name,
			Labels:      deployments.PodLabels(),
			Annotations: map[string]string{doksnode.SafeToEvict: "false"},
			OwnerReferences: []metav1.OwnerReference{
				{Kind: "ReplicaSet", Name: deployments.Name, UID: deployments.Name, Controller: new(true)},
			},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{
				corev1.ResourceCPU:    resource.MustParse(ownCPU),
				corev1.ResourceMemory: resource.MustParse(ownMemory),
			},
		}}}},
	})
	usable := slices.DeleteFunc(slices.Clone(p.Nodes), func(n *cluster.Node) bool { return !n.Usable() })
	for _, n := range usable {
		if n.Offering != cluster.NoOffering && n.CouldTake(own) {
			p.floors[p.heads[n.Offering]] = max(p.floors[p.heads[n.Offering]], 1)
		}
	}
	if p.Schedule(own, usable) == nil {
		p.unplaced = append(p.unplaced, own)
	}
}

// These are the requests in the chart's values.
const ownCPU, ownMemory = "100m", "450Mi"
