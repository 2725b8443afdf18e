package disruption

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// balancerTime is how long a Service's load balancer takes to admit a node, or to drop one: the health checks that it
// needs, and a margin for Kubernetes to tell it. By default that is 30 s.
func balancerTime(service *corev1.Service) time.Duration {
	const margin = 15 * time.Second
	setting := func(key string, byDefault, most int) int {
		value, _ := strconv.Atoi(
			service.Annotations[key],
		) // the cloud controller refuses a wrong value, and keeps the last one
		return min(cmp.Or(max(value, 0), byDefault), most)
	}
	checks := max(setting(objects.HealthyThreshold, 5, 10), setting(objects.UnhealthyThreshold, 3, 10))
	return time.Duration(checks*setting(objects.CheckInterval, 3, 300))*time.Second + margin
}

// handover is a load balancer that has yet to admit another node. until is zero if it is not known when it will.
type handover struct {
	service *corev1.Service
	until   time.Time
}

// leaveBalancers takes a move's nodes out of the load balancers. One that would have no other node to send to keeps
// a node, or gets it back, until it has had the time to admit another. It returns one for which that time is running.
func (t turn) leaveBalancers() (waits handover) {
	t.noteBackends()
	for _, n := range t.Sources {
		excluded := t.excluded.Has(n.Name)
		hasPods := slices.ContainsFunc(Remaining(t.s.Rules, n), func(pod *cluster.Pod) bool {
			return !t.s.Expendable(pod.Pod)
		})
		needed := t.in.Routes.Unknown && !excluded && hasPods
		for _, service := range t.in.Routes.Balancers {
			switch since, backed := t.backedSince(service); {
			case !takesTraffic(n, service):
			case !backed:
				needed = needed || hasPods || hasBackend(n, service, isPerNode)
				if until, awaits := t.awaitsReadmission(service); awaits {
					waits = handover{service, until}
				}
			case !excluded && t.s.Now.Sub(since) < balancerTime(service):
				needed = true
				waits = handover{service, since.Add(balancerTime(service))}
			}
		}
		if !needed && !excluded {
			t.excluded.Insert(n.Name)
			t.closedAt = time.Time{}
		} else if needed && excluded {
			t.excluded.Delete(n.Name)
			t.readmittedAt = t.s.Now
		}
	}
	return waits
}

// awaitsReadmission reports whether a Service has a pod on another node that is out of the load balancers, or that
// another drain has only just put back. That pod cannot stand in for one that the move evicts.
func (t turn) awaitsReadmission(service *corev1.Service) (until time.Time, awaits bool) {
	for _, n := range t.s.Nodes {
		if slices.Contains(t.Sources, n) || !takesTraffic(n, service) {
			continue
		}
		other := t.Memory.moveOf(n.Name)
		switch drains := other != nil && other.isDraining(); {
		case isExcluded(n), drains && other.excluded.Has(n.Name):
			return time.Time{}, true
		case drains && t.s.Now.Sub(other.readmittedAt) < balancerTime(service):
			return other.readmittedAt.Add(balancerTime(service)), true
		}
	}
	return time.Time{}, false
}

func isExcluded(n *cluster.Node) bool {
	_, labelled := n.Labels[corev1.LabelNodeExcludeBalancers]
	return labelled
}

// backend is a node of a Service's load balancer.
type backend struct {
	service types.UID
	node    string
}

// backedSince returns the longest that a node which stays has passed a load balancer's health checks. A rollout can
// take the pods from one such node to another, which the load balancer must first admit.
func (t turn) backedSince(service *corev1.Service) (earliest time.Time, backed bool) {
	for b, since := range t.backends {
		if b.service == service.UID && (!backed || since.Before(earliest)) {
			earliest = since
			backed = true
		}
	}
	return earliest, backed
}

// noteBackends finds the load balancers of a move's nodes that also send to a node which stays in them.
func (t turn) noteBackends() {
	before := t.backends
	t.backends = map[backend]time.Time{}
	for _, service := range t.in.Routes.Balancers {
		if !slices.ContainsFunc(t.Sources, func(n *cluster.Node) bool { return takesTraffic(n, service) }) {
			continue
		}
		for _, n := range t.s.Nodes {
			// The view may not show yet that a drain has begun.
			mv := t.Memory.moveOf(n.Name)
			if !takesTraffic(n, service) || isExcluded(n) || n.Deleted || n.Draining() || mv != nil && mv.isDraining() {
				continue
			}
			b := backend{service: service.UID, node: n.Name}
			since := cmp.Or(before[b], t.s.Now)
			if !isLocal(service) && n.ReadinessChanged().Before(since) {
				since = n.ReadinessChanged()
			}
			t.backends[b] = since
		}
	}
}

// awaitsDeparture reports whether any of some load balancers may still send to a node that has been taken out of them.
func (t turn) awaitsDeparture(n *cluster.Node, from []*corev1.Service) bool {
	var longest time.Duration
	for _, service := range from {
		longest = max(longest, balancerTime(service))
	}
	if t.s.Now.Sub(t.closedAt) >= longest {
		return false
	}
	t.waitsFor = "the load balancers to drop node " + n.Name
	t.extend(t.move, t.closedAt.Add(longest))
	return true
}

// allBalancers assumes one with the default times if the Services cannot be read.
func (t turn) allBalancers() []*corev1.Service {
	if t.in.Routes.Unknown {
		return []*corev1.Service{{}}
	}
	return t.in.Routes.Balancers
}

// sendsToPodsThatMove reports whether a load balancer may still send to a node that it has been told to drop, and that
// would have no pod to answer once the next one is evicted.
func (t turn) sendsToPodsThatMove() bool {
	return slices.ContainsFunc(t.Sources, func(n *cluster.Node) bool {
		local := slices.DeleteFunc(slices.Clone(t.in.Routes.Balancers), func(service *corev1.Service) bool {
			return !isLocal(service) || !hasBackend(n, service, func(pod *cluster.Pod) bool { return !pod.PerNode })
		})
		return t.excluded.Has(n.Name) && t.awaitsDeparture(n, local)
	})
}

// strandedBalancer returns a Service whose only backends come with the move's nodes, and with none that stays or is
// bought. Of two moves, the older may count on the nodes of the other, which then stay.
func (t turn) strandedBalancer() *corev1.Service {
	for _, service := range t.in.Routes.Balancers {
		backs := func(n *cluster.Node) bool {
			mv := t.Memory.moveOf(n.Name)
			goes := mv != nil && !mv.isStopped() && (mv.id <= t.id || mv.isDraining())
			return !goes && !n.Deleted && hasBackend(n, service, func(*cluster.Pod) bool { return true })
		}
		comes := func(o cluster.Offering) bool {
			return t.gainsIn(o.ID) && o.Template != nil &&
				slices.ContainsFunc(o.Template.Pods, func(pod *cluster.Pod) bool { return selects(service, pod.Pod) })
		}
		if slices.ContainsFunc(t.Sources, func(n *cluster.Node) bool { return hasBackend(n, service, isPerNode) }) &&
			!slices.ContainsFunc(t.s.Nodes, backs) && !slices.ContainsFunc(t.s.Offerings, comes) {
			return service
		}
	}
	return nil
}

func isLocal(service *corev1.Service) bool {
	return service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal &&
		len(service.Spec.Selector) > 0
}

// takesTraffic reports whether a node passes a load balancer's health checks.
func takesTraffic(n *cluster.Node, service *corev1.Service) bool {
	return n.Ready() && (!isLocal(service) || hasBackend(n, service, func(*cluster.Pod) bool { return true }))
}

func isPerNode(pod *cluster.Pod) bool { return pod.PerNode }

func hasBackend(n *cluster.Node, service *corev1.Service, meets func(*cluster.Pod) bool) bool {
	isBackend := func(pod *cluster.Pod) bool { return pod.Ready() && meets(pod) && selects(service, pod.Pod) }
	return slices.ContainsFunc(n.Pods, isBackend) || slices.ContainsFunc(n.Expendable, isBackend)
}

func selects(service *corev1.Service, pod *corev1.Pod) bool {
	selector := service.Spec.Selector
	return len(selector) > 0 && pod.Namespace == service.Namespace &&
		labels.ValidatedSetSelector(selector).Matches(labels.Set(pod.Labels))
}
