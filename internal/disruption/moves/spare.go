package moves

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

// KeepSpare sets room aside for more pods like some others, on the fullest nodes first. It returns the stand-ins that
// find none.
func (p *Planner) KeepSpare(like []*corev1.Pod) (lacking []*cluster.Pod) {
	nodes := p.fullest()
	var plain *corev1.Pod
	var left []*cluster.Node
	for i, pod := range like {
		if i == 0 || pod != like[i-1] {
			plain = roomOnly(pod)
			left = nodes
		}
		standIn := p.standInFor(plain, bufferOwner)
		if at := p.placeOnFirst(standIn, left); at >= 0 {
			left = left[at:]
			p.hasBuffers = true
		} else {
			left = nil
			lacking = append(lacking, standIn)
		}
	}
	return lacking
}

// roomOnly returns a pod with the requests of another, and its choice of nodes. It has no rules about other pods and no
// volumes, which would let a few stand-ins ask for a node each.
func roomOnly(pod *corev1.Pod) *corev1.Pod {
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	plain := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		Spec: corev1.PodSpec{
			Containers:   []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}},
			NodeSelector: pod.Spec.NodeSelector,
			Tolerations:  pod.Spec.Tolerations,
		},
	}
	if pod.Spec.Affinity != nil && pod.Spec.Affinity.NodeAffinity != nil {
		plain.Spec.Affinity = &corev1.Affinity{NodeAffinity: pod.Spec.Affinity.NodeAffinity}
	}
	return plain
}

// Order is some new nodes of one offering. For holds the pods of the plan that it begins, and is empty if nothing is to
// be bought.
type Order struct {
	Offering, Nodes int
	For             []*cluster.Pod
}

// BuyAhead returns the order for those of some stand-ins that the coming nodes have no room for, beside the pending
// pods. It buys among some offerings, and nothing while one of those is needed for a pending pod. It leaves the
// snapshot as it was.
func (p *Planner) BuyAhead(ctx context.Context, standIns []*cluster.Pod, offerings []int, growing bool) (order Order) {
	defer p.Fork()()
	placed, _ := pack.Provide(ctx, p.Snapshot, pack.Supply{Coming: p.Coming}, slices.Concat(p.Pending, standIns))
	problem := pack.Problem{
		Snapshot:   p.Snapshot,
		Allowances: p.Allowances,
		Offers:     make([]pack.Offer, len(p.Offerings)),
		Growing:    growing,
	}
	problem.Pods = slices.DeleteFunc(slices.Clone(standIns), func(pod *cluster.Pod) bool { return placed[pod] != nil })
	offerings = slices.DeleteFunc(slices.Clone(offerings), func(i int) bool { return !p.forSale(i) })
	if len(problem.Pods) == 0 || len(offerings) == 0 {
		return order
	}
	for _, i := range offerings {
		o := p.Offerings[i]
		isAwaited := func(pod *cluster.Pod) bool {
			return placed[pod] == nil && p.Now.Sub(pod.CreationTimestamp.Time) < p.Provision &&
				p.FitsNew(pod, o.Template)
		}
		if slices.ContainsFunc(p.Pending, isAwaited) {
			return order
		}
		problem.Offers[i] = pack.Offer{Template: o.Template, Price: o.Price, Max: o.Gain}
	}
	const mostSizes = 2
	for _, node := range pack.New(problem).Best(ctx, mostSizes).Nodes {
		if order.Nodes == 0 {
			order.Offering = node.Offer
		}
		if node.Offer == order.Offering {
			order.Nodes++
		}
		order.For = append(order.For, node.Pods...)
	}
	return order
}
