package savings

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/deployments"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// install adds our own pod as the chart has it, in place of that of a dry run. Any pool that it may land on keeps a node, or `doctor` would object.
func (p *simulation) install(ctx context.Context) {
	for _, n := range p.Nodes {
		for _, pod := range n.Movable() {
			if p.IsOwn(pod) {
				p.Remove(pod, n)
			}
		}
	}
	own := p.Parse(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: deployments.Name, Name: deployments.Name, Labels: deployments.PodLabels(), Annotations: map[string]string{doksnode.SafeToEvict: "false"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "ReplicaSet", Name: deployments.Name, UID: deployments.Name, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(ownCPU), corev1.ResourceMemory: resource.MustParse(ownMemory)},
		}}}},
	})
	usable := slices.DeleteFunc(slices.Clone(p.Nodes), func(n *cluster.Node) bool { return !n.Usable() })
	for _, n := range usable {
		if n.Offering != cluster.NoOffering && n.CouldTake(own) {
			p.floors[p.heads[n.Offering]] = max(p.floors[p.heads[n.Offering]], 1)
		}
	}
	if home := p.likelyHome(ctx, own, usable); home != nil {
		p.Place(own, home)
	} else {
		p.unplaced = append(p.unplaced, own)
	}
}

// likelyHome returns the node that the scheduler would give our pod, or nil. It picks by lot among those with the best
// score. Of those, this takes one that could otherwise go, so that no saving is promised which rests on luck.
func (p *simulation) likelyHome(ctx context.Context, own *cluster.Pod, nodes []*cluster.Node) *cluster.Node {
	judge := p.Judge(own)
	if nodes = slices.DeleteFunc(nodes, func(n *cluster.Node) bool { return !judge.Fits(n) }); len(nodes) == 0 {
		return nil
	}
	var best []*cluster.Node
	scores := judge.Scores(nodes)
	for i, highest := 0, slices.Max(scores); i < len(nodes); i++ {
		if scores[i] == highest {
			best = append(best, nodes[i])
		}
	}
	// One node makes little difference to a large cluster.
	if len(best) == 1 || len(p.Nodes) > disruption.Large {
		return best[0]
	}
	defer p.Fork()()
	p.run(ctx, scenario{edits: p.addSizes(p.consolidate(p.optIn(nil)))}, 0.2)
	return best[max(slices.IndexFunc(best, func(n *cluster.Node) bool { return !slices.Contains(p.Nodes, n) }), 0)]
}

// These are the requests in the chart's values.
const ownCPU, ownMemory = "100m", "450Mi"
