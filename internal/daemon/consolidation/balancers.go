package consolidation

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// balancerLoops is how long a load balancer gets to admit a node, or to drop one. By default
// that is 30 s, which is twice what DigitalOcean's default health checks take to admit one.
const balancerLoops = 3

// leaveBalancers takes a move's nodes out of the load balancers. One that sends only to the nodes of a Service's pods keeps
// a node, or gets it back, until it has had the time to admit another. It returns a Service for which that time is running.
func (m *Mover) leaveBalancers(ctx context.Context, st stage) (handover *corev1.Service) {
	services, err := m.View.LocalServices(ctx)
	if err == nil {
		m.noteBackends(st, services)
	}
	for _, n := range st.Sources {
		_, excluded := st.excludedAt[n.Name]
		needed, admitting := err != nil && !excluded, false
		for _, service := range services {
			switch since, backed := st.backedSince[service.UID]; {
			case !serves(n, service):
			case !backed:
				needed = true
			case !excluded && st.s.Now.Sub(since) < st.s.Loops(balancerLoops):
				handover, admitting = service, true
			}
		}
		// A DaemonSet's pod must not keep an empty node for ever.
		if admitting || needed && len(st.remains(n, slices.Clone(n.Pods))) > 0 {
			delete(st.excludedAt, n.Name)
		} else if !excluded {
			st.excludedAt[n.Name], st.closedAt = st.s.Now, st.s.Now
		}
	}
	return handover
}

// noteBackends finds the Services of a move's nodes that have a ready pod on a node that stays in the load balancers.
func (m *Mover) noteBackends(st stage, services []*corev1.Service) {
	before := st.backedSince
	st.backedSince = map[types.UID]time.Time{}
	for _, service := range services {
		if slices.ContainsFunc(st.Sources, func(n *cluster.Node) bool { return serves(n, service) }) && slices.ContainsFunc(st.s.Nodes, func(n *cluster.Node) bool {
			_, excluded := n.Labels[corev1.LabelNodeExcludeBalancers]
			return !excluded && !n.Deleted && !n.Draining() && !m.drains(n.Name) && serves(n, service)
		}) {
			st.backedSince[service.UID] = cmp.Or(before[service.UID], st.s.Now)
		}
	}
}

func serves(n *cluster.Node, service *corev1.Service) bool {
	isBackend := func(pod *cluster.Pod) bool {
		return pod.Ready() && pod.Namespace == service.Namespace && labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels))
	}
	return slices.ContainsFunc(n.Pods, isBackend) || slices.ContainsFunc(n.Expendable, isBackend)
}
