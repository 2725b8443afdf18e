package sim

import (
	"cmp"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const healthCheckAnnotation = "service.beta.kubernetes.io/do-loadbalancer-healthcheck-"

// balancer is the load balancer of a Service with externalTrafficPolicy: Local.
type balancer struct {
	// admitsAt holds, for each node that passes the health checks, when it has passed enough of them.
	admitsAt map[string]time.Time
	// lostAt is when a node last stopped passing.
	lostAt time.Time
}

func (b *balancer) reaches() bool {
	for _, at := range b.admitsAt {
		if !time.Now().Before(at) {
			return true
		}
	}
	return false
}

// Reachable reports whether the load balancer of an app would send a request to a pod.
func (w *World) Reachable(app string) bool {
	defer w.lock()()
	return w.balancers[app] != nil && w.balancers[app].reaches()
}

func admissionTime(service *corev1.Service) time.Duration {
	setting := func(name string, byDefault int) int {
		value, _ := strconv.Atoi(service.Annotations[healthCheckAnnotation+name]) // a missing one is zero
		return cmp.Or(value, byDefault)
	}
	return time.Duration(setting("check-interval-seconds", 3)*setting("healthy-threshold", 5)) * time.Second
}

func isExcluded(node *corev1.Node) bool {
	_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
	return excluded
}

// judgeDeparture demands that a node has been out of each load balancer for that one's own time.
func (w *World) judgeDeparture(node *corev1.Node) {
	since := w.machines[node.Name].excludedAt
	for _, service := range w.services.all() {
		known := time.Since(service.CreationTimestamp.Time) > noticeWithin
		if known && service.Spec.Type == corev1.ServiceTypeLoadBalancer &&
			(!isExcluded(node) || time.Since(since) < admissionTime(service)) {
			w.violate("load balancer", "%s was deleted without having left that of %s", node.Name, service.Name)
		}
	}
}

func (w *World) syncBalancers() {
	for _, node := range w.nodes.all() {
		if m := w.machines[node.Name]; isExcluded(node) {
			m.excludedAt = cmp.Or(m.excludedAt, time.Now())
		} else {
			m.excludedAt = time.Time{}
		}
	}
	for _, service := range w.services.all() {
		if service.Spec.ExternalTrafficPolicy != corev1.ServiceExternalTrafficPolicyLocal {
			continue
		}
		b := cmp.Or(w.balancers[service.Name], &balancer{})
		w.balancers[service.Name] = b
		before := b.admitsAt
		b.admitsAt = map[string]time.Time{}
		for _, pod := range w.pods.all() {
			if !isActive(pod) || !isReady(pod) || pod.Namespace != service.Namespace ||
				!hasLabels(pod, service.Spec.Selector) {
				continue
			}
			if node := w.nodes.get("", pod.Spec.NodeName); node != nil && !isExcluded(node) {
				b.admitsAt[node.Name] = cmp.Or(before[node.Name], time.Now().Add(admissionTime(service)))
			}
		}
		for node := range before {
			if b.admitsAt[node].IsZero() {
				b.lostAt = time.Now()
			}
		}
	}
}

// watchBalancers comes before one of the daemon's writes. The function that it returns comes after, and demands that
// the write has cut no load balancer off from its last pod.
func (w *World) watchBalancers(req *request) (judge func()) {
	if len(w.services.objects) == 0 || req.resource != "nodes" && req.resource != "pods/eviction" {
		return func() {}
	}
	w.syncBalancers()
	// A lone replica that does not surge is down during its move.
	lone := ""
	if pod := w.pods.get(req.namespace, req.name); pod != nil {
		if of, ok := w.workloadOf(pod); ok && of.wanted == 1 && !isSurged(pod) {
			lone = of.name
		}
	}
	reached := map[string]bool{}
	lostAt := map[string]time.Time{}
	for app, b := range w.balancers {
		reached[app] = b.reaches() && app != lone && req.sent.Sub(b.lostAt) > noticeWithin
		lostAt[app] = b.lostAt
	}
	return func() {
		w.syncBalancers()
		for app, b := range w.balancers {
			// The daemon needs no time to notice what it has done itself.
			b.lostAt = lostAt[app]
			if reached[app] && !b.reaches() {
				w.violate("load balancer", "after %s %s %s, that of %s reaches no pod", req.verb, req.resource,
					req.name, app)
			}
		}
	}
}
