package consolidation

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// balancer stands in for the load balancer of an app whose Service has externalTrafficPolicy: Local.
type balancer struct {
	w   *world
	app *app
	// passingSince holds since when each node has passed the health checks.
	passingSince map[string]time.Time
}

// healthyAfter is how long DigitalOcean's default health checks take to admit a node: five of them, 3 s apart.
const healthyAfter = 15 * time.Second

// balance gives an app a load balancer that has admitted the nodes of its pods already.
func (w *world) balance(a *app) balancer {
	b := balancer{w, a, map[string]time.Time{}}
	for _, pod := range w.serving(a) {
		b.passingSince[pod.Spec.NodeName] = time.Now().Add(-healthyAfter)
	}
	a.localBalancer = true
	return b
}

// check runs the health checks, and reports whether a request would reach a pod.
func (b balancer) check() (reaches bool) {
	serving := b.w.serving(b.app)
	for _, node := range b.w.nodes() {
		since, passed := b.passingSince[node.Name]
		switch {
		case marksOn(node).excluded || !slices.ContainsFunc(serving, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node.Name }):
			delete(b.passingSince, node.Name)
		case !passed:
			b.passingSince[node.Name] = time.Now()
		case time.Since(since) >= healthyAfter:
			reaches = true
		}
	}
	return reaches
}

func TestALoadBalancerAlwaysReachesABackend(t *testing.T) {
	for _, replicas := range []int{1, 2} {
		inWasteful(t, func(w wasteful) {
			w.denied, w.web.replicas = nil, replicas
			b := w.balance(w.web)
			w.eachSecond = func() { require.True(w, b.check(), "with %d replicas", replicas) }
			w.assertMoved()
		})
	}
}

func TestANodeReturnsToTheLoadBalancersWhenTheOtherBackendsFail(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		b := w.balance(w.web)
		w.await("the node to leave the load balancers", func() bool {
			return slices.ContainsFunc(w.nodes(), func(node *corev1.Node) bool { return marksOn(node).excluded })
		})
		for _, pod := range w.serving(w.web) {
			if pod.Spec.NodeName != w.node {
				w.editPod(pod, func(pod *corev1.Pod) { pod.Status.Conditions, pod.Status.StartTime = nil, nil })
			}
		}
		assert.True(w, w.runUntil(healthyAfter+5*time.Second, b.check))
		assert.Len(w, w.evictions, 1)
	})
}
