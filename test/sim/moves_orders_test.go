package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

func TestMovesThatBuyInOnePoolAtOnceEachGetTheirNodes(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.addLane(tinyApp("trial"), "consolidate-after:1m")
		costly := w.AddPool("costly", expensive, 3, consolidate, "scale-down-utilization:0")
		cheap := w.AddPool("cheap", small, 0)
		for i, node := range costly.Nodes() {
			app := sim.App{Name: fmt.Sprint("app-", i), Replicas: 1, MilliCPU: 1000, MemoryMiB: 256, On: []string{node}}
			// The host port keeps each from the others' nodes.
			app.Edit = func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}} }
			w.Deploy(app)
		}
		w.Await("the first order", func() bool { return cheap.Target() > 0 })
		w.Run(5 * time.Minute)
		assert.Empty(t, w.Logs(moveCalledOff))
		assert.Zero(t, costly.Target())
		assert.Equal(t, 1+3, w.ordered())
	})
}

func TestAnOrderThatFailsEndsTheMove(t *testing.T) {
	for why, cause := range map[string]func(*scene){
		"sold out":        func(w *scene) { w.Cloud.SetSoldOut(small, true) },
		"did not deliver": func(w *scene) { w.cheap.Stall(1, dokstest.NeverListed) },
	} {
		t.Run(why, func(t *testing.T) {
			onCostlyNode(t, sim.Options{}, webOf(2), func(t *testing.T, w *scene) {
				cause(w)
				w.AwaitLog(moveFailed, why)
				assert.Len(t, w.Cloud.Writes(), 1)
				w.Run(40 * time.Minute)
				assert.Len(t, w.Logs(moveStarted), 1)
				assert.LessOrEqual(t, w.ordered(), 1)
				assert.Empty(t, w.Evicted())
			})
		})
	}
}

func TestAMoveThatIsCalledOffLeavesItsNodeToTheNext(t *testing.T) {
	withTwoReplicas(t, func(_ *testing.T, w *scene) {
		w.cheap.SetTags(sim.Tags(consolidate)...)
		w.Await("the order", w.hasOrdered)
		w.annotate(w.node, doksnode.ScaleDownDisabled, "true")
		w.AwaitLog(moveCalledOff)
		w.removeAnnotation(w.node, doksnode.ScaleDownDisabled)
		w.assertMoved()
	})
}

func TestANodeThatJoinsBeforeThePoolsListItIsCountedOnce(t *testing.T) {
	// The later nodes become quiet at different steps of the first move.
	for gap := 0 * time.Second; gap < 3*time.Minute; gap += 35 * time.Second {
		t.Run(gap.String(), func(t *testing.T) {
			inScene(t, sim.Options{Surge: true, NodeReadyIn: time.Second}, func(t *testing.T, w *scene) {
				// After a trial, the moves overlap.
				w.addLane(tinyApp("trial"), "consolidate-after:10s")
				costly := w.AddPool("costly", expensive, 3, consolidate, "scale-down-unneeded-time:10m")
				w.AddPool("cheap", large, 0, "consolidate-after:10s")
				w.Cloud.SetTimings(dokstest.Timings{Droplet: time.Minute, Running: time.Minute})
				w.Cloud.SetLag(dokstest.Lag{List: 20 * time.Second})
				for i, node := range costly.Nodes() {
					name := fmt.Sprint("app-", i)
					w.Deploy(sim.App{Name: name, Replicas: 1, MilliCPU: 5000, MemoryMiB: 256, On: []string{node}})
					w.Run(gap)
				}
				w.Await("the costly nodes to go", func() bool { return costly.Target() == 0 })
				w.Run(12 * time.Minute)
				assert.Equal(t, 1+3, w.ordered())
				assert.Len(t, w.Logs(moveStarted), 1+3)
				assert.Len(t, w.Evictions(), 1+3)
			})
		})
	}
}

func TestAMoveKeepsItsNewNodeWhileAJobPassesThrough(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		// After a trial, the neighbour's move may begin beside the other.
		w.addLane(tinyApp("trial"), "consolidate-after:1m")
		costly := w.AddPool("costly", expensive, 1, consolidate)
		neighbour := w.AddPool("other", small, 1, consolidate).Nodes()[0]
		cheap := w.AddPool("cheap", "s-2vcpu-2gb", 0)
		w.Deploy(sim.App{Name: "web", Replicas: 1, MilliCPU: 1200, MemoryMiB: 64, On: costly.Nodes()})
		w.Deploy(sim.App{Name: "api", Replicas: 1, MilliCPU: 600, MemoryMiB: 64, On: []string{neighbour}})
		w.annotate(neighbour, doksnode.ScaleDownDisabled, "true")
		w.Await("the new node", func() bool { return len(cheap.Nodes()) > 0 && w.Node(cheap.Nodes()[0]) != nil })

		// The room that the Job leaves holds the neighbour's pod, and not the move's.
		job := sim.App{Name: "cron", Replicas: 1, MilliCPU: 500, MemoryMiB: 64, RunsFor: time.Minute}
		job.Edit = func(t *corev1.PodTemplateSpec) { t.Spec.NodeName = cheap.Nodes()[0] }
		w.Deploy(job)
		w.removeAnnotation(neighbour, doksnode.ScaleDownDisabled)
		w.Await("the costly node to go", func() bool { return costly.Target() == 0 })
		assert.Empty(t, w.Logs(moveCalledOff))
	})
}

func TestAMoveBuysNoNodeOnlyForPodsThatAreExpected(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		node := w.AddPool("costly", expensive, 1, consolidate).Nodes()[0]
		w.AddPool("cheap", small, 0, consolidate)
		w.Deploy(sim.App{Name: "web", MilliCPU: 900, MemoryMiB: 100})
		w.Deploy(tinyApp("anchor", node))
		w.Scale("web", 1)
		w.Run(time.Minute)
		w.Scale("web", 2)
		w.Run(time.Minute)
		w.Scale("web", 1)
		w.Await("the node to go", func() bool { return w.Node(node) == nil })
		assert.Equal(t, 1, w.ordered())
	})
}
