package consolidation

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

func TestMovesThatBuyInOnePoolAtOnceEachGetTheirNodes(t *testing.T) {
	inWorld(t, func(w *world) {
		dear, cheap := w.pool("dear", huge, 3, consolidate, "scale-down-utilization:0"), w.pool("cheap", small, 0)
		for _, n := range dear.State().Nodes {
			// The host port keeps each from the others' nodes.
			w.deploy(&app{name: "on-" + n.Name, replicas: 1, milliCPU: 1000, memoryMiB: 256, on: []string{n.Name}, edits: []func(*corev1.Pod){func(pod *corev1.Pod) {
				pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
			}}})
		}
		w.await("the first order", func() bool { return cheap.State().Target > 0 })
		w.run(5 * time.Minute)
		assert.Empty(w, w.log.Lines("Called off a move"))
		assert.Zero(w, dear.State().Target)
		assert.Equal(w, 3, w.sim.Outcomes().Ordered.API)
	})
}

func TestAnOrderThatFailsEndsTheMove(t *testing.T) {
	for why, cause := range map[string]func(wasteful){
		"sold out":        func(w wasteful) { w.sim.SetSoldOut(small, true) },
		"did not deliver": func(w wasteful) { w.cheap.Stall(1, dokstest.NeverListed) },
	} {
		inWasteful(t, func(w wasteful) {
			cause(w)
			w.run(time.Hour)
			assert.Len(w, w.log.Lines("a move failed", why), 1, why)
			assert.Len(w, w.sim.Writes(), 1, why)
			assert.Empty(w, w.evictions, why)
		})
	}
}

func TestAMoveThatIsCalledOffLeavesItsNodeToTheNext(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		w.cheap.SetTags(tags(consolidate)...)
		w.await("the order", func() bool { return w.cheap.State().Target == 1 })
		w.editNode(w.node, func(node *corev1.Node) { node.Annotations[doksnode.ScaleDownDisabled] = "true" })
		w.awaitLog("Called off")
		w.editNode(w.node, func(node *corev1.Node) { delete(node.Annotations, doksnode.ScaleDownDisabled) })
		w.assertMoved()
	})
}

// listLate lets each new Node be ready before a listing of the pools shows its Droplet.
func (w *world) listLate() {
	w.sim.SetTimings(dokstest.Timings{Droplet: time.Minute, Running: time.Minute})
	w.sim.SetLag(dokstest.Lag{List: 20 * time.Second})
}

func TestANodeThatJoinsBeforeThePoolsListItIsCountedOnce(t *testing.T) {
	// The later nodes become quiet at different steps of the first move.
	for gap := 0 * time.Second; gap < 3*time.Minute; gap += 10 * time.Second {
		inWorld(t, func(w *world) {
			dear := w.pool("dear", huge, 3, consolidate)
			w.pool("cheap", "s-8vcpu-16gb", 0, "consolidate-after:10s")
			w.denied = nil
			w.listLate()
			for i, n := range dear.State().Nodes {
				w.deploy(&app{name: fmt.Sprint("app-", i), replicas: 1, milliCPU: 5000, memoryMiB: 256, on: []string{n.Name}})
				w.run(gap)
			}
			w.await("the dear nodes to go", func() bool { return dear.State().Target == 0 })
			w.run(time.Hour)
			assert.Equal(w, 3, w.sim.Outcomes().Ordered.API, gap)
			assert.Len(w, w.log.Lines("Starting a move"), 3, gap)
			assert.Len(w, w.evictions, 3, gap)
		})
	}
}

func TestAMoveKeepsItsNewNodeWhileAJobPassesThrough(t *testing.T) {
	inWorld(t, func(w *world) {
		dear, other, cheap := w.pool("dear", huge, 1, consolidate), w.pool("other", small, 1, consolidate), w.pool("cheap", "s-2vcpu-2gb", 0)
		neighbour := other.State().Nodes[0].Name
		w.deploy(&app{name: "web", replicas: 1, milliCPU: 1200, memoryMiB: 64, on: []string{dear.State().Nodes[0].Name}})
		w.deploy(&app{name: "api", replicas: 1, milliCPU: 600, memoryMiB: 64, on: []string{neighbour}})
		w.editNode(neighbour, func(node *corev1.Node) { node.Annotations = map[string]string{doksnode.ScaleDownDisabled: "true"} })
		w.eachSecond = func() {
			if nodes := cheap.State().In(dokstest.Running); len(nodes) > 0 && len(w.apps) == 2 {
				// The room that the Job leaves holds the neighbour's pod, and not the move's.
				w.deploy(&app{name: "cron", replicas: 1, milliCPU: 500, memoryMiB: 64, runsFor: time.Minute, on: []string{nodes[0].Name}})
				w.editNode(neighbour, func(node *corev1.Node) { node.Annotations = nil })
			}
		}
		w.await("the dear node to go", func() bool { return dear.State().Target == 0 })
		assert.Empty(w, w.log.Lines("Called off a move"))
	})
}
