package disruption

import (
	"cmp"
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
func (t turn) leaveBalancers() (handover *corev1.Service) {
	if !t.in.ServicesUnknown {
		t.noteBackends()
	}
	for _, n := range t.Sources {
		excluded := t.excluded.Has(n.Name)
		needed := t.in.ServicesUnknown && !excluded
		admitting := false
		for _, service := range t.in.Services {
			switch since, backed := t.backedSince[service.UID]; {
			case !serves(n, service):
			case !backed:
				needed = true
				if t.awaitsReadmission(service) {
					handover = service
				}
			case !excluded && t.s.Now.Sub(since) < t.s.Loops(balancerLoops):
				handover = service
				admitting = true
			}
		}
		// A DaemonSet's pod must not keep an empty node for ever.
		if admitting || needed && slices.ContainsFunc(Remaining(t.s.Rules, n), func(pod *cluster.Pod) bool { return !t.s.Expendable(pod.Pod) }) {
			t.excluded.Delete(n.Name)
			if excluded {
				t.readmittedAt = t.s.Now
			}
		} else {
			t.excluded.Insert(n.Name)
		}
	}
	return handover
}

// awaitsReadmission reports whether a Service has a pod on another node that is out of the load balancers, or that another
// drain has only just put back. That pod cannot stand in for one that the move evicts.
func (t turn) awaitsReadmission(service *corev1.Service) bool {
	return slices.ContainsFunc(t.s.Nodes, func(n *cluster.Node) bool {
		if slices.Contains(t.Sources, n) || !serves(n, service) {
			return false
		}
		_, labelled := n.Labels[corev1.LabelNodeExcludeBalancers]
		other := t.Memory.moveOf(n.Name)
		return labelled || other != nil && other.isDraining() &&
			(other.excluded.Has(n.Name) || t.s.Now.Sub(other.readmittedAt) < t.s.Loops(balancerLoops))
	})
}

// noteBackends finds the Services of a move's nodes that have a ready pod on a node that stays in the load balancers.
func (t turn) noteBackends() {
	stays := func(n *cluster.Node) bool {
		_, excluded := n.Labels[corev1.LabelNodeExcludeBalancers]
		// The view may not show yet that a drain has begun.
		mv := t.Memory.moveOf(n.Name)
		return !excluded && !n.Deleted && !n.Draining() && (mv == nil || !mv.isDraining())
	}
	before := t.backedSince
	t.backedSince = map[types.UID]time.Time{}
	for _, service := range t.in.Services {
		if slices.ContainsFunc(t.Sources, func(n *cluster.Node) bool { return serves(n, service) }) &&
			slices.ContainsFunc(t.s.Nodes, func(n *cluster.Node) bool { return serves(n, service) && stays(n) }) {
			t.backedSince[service.UID] = cmp.Or(before[service.UID], t.s.Now)
		}
	}
}

func serves(n *cluster.Node, service *corev1.Service) bool {
	isBackend := func(pod *cluster.Pod) bool {
		return pod.Ready() && pod.Namespace == service.Namespace && labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels))
	}
	return slices.ContainsFunc(n.Pods, isBackend) || slices.ContainsFunc(n.Expendable, isBackend)
}
