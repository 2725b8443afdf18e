package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

func TestAnExpensiveNodeIsReplaced(t *testing.T) {
	sim.Run(t, sim.Options{}, func(t *testing.T, w *sim.World) {
		old := w.AddPool("old", expensive, 1, consolidate)
		cheap := w.AddPool("cheap", small, 0, consolidate)
		w.Deploy(sim.App{Name: "web", Replicas: 2, MilliCPU: 300, MemoryMiB: 300, LoadBalancer: true})

		w.AwaitLog(moveFinished)
		assert.Zero(t, old.Target())
		assert.Equal(t, 1, cheap.Target())
		assert.Equal(t, []string{"web", "web"}, w.Evicted())
		assert.Len(t, w.Serving("web"), 2)
		assert.True(t, w.Reachable("web"))
	})
}

func TestTheAutoscalerBuysForPendingPodsAndScalesItsOwnPoolsDown(t *testing.T) {
	sim.Run(t, sim.Options{}, func(t *testing.T, w *sim.World) {
		pool := w.AddPool("apps", medium, 0)
		w.Deploy(sim.App{Name: "web", Replicas: 3, MilliCPU: 2500, MemoryMiB: 300})
		w.Await("the pods to run", w.AllRun)
		assert.Equal(t, 3, w.Cloud.Outcomes().Ordered.API)

		w.Scale("web", 1)
		w.Run(15 * time.Minute)
		assert.Equal(t, 1, pool.Target())
		assert.Empty(t, w.Logs(moveStarted))
	})
}

func TestWithoutTheRightToEvictTheAutoscalerScalesDown(t *testing.T) {
	sim.Run(t, sim.Options{}, func(t *testing.T, w *sim.World) {
		pool := w.AddPool("apps", medium, 2, consolidate)
		w.Deploy(sim.App{Name: "web", Replicas: 2, MilliCPU: 100, MemoryMiB: 100, On: pool.Nodes()})
		w.Deny("create pods/eviction")

		w.Await("a node to go", func() bool { return pool.Target() == 1 })
		assert.Equal(t, []string{"web"}, w.Evicted())
		assert.Empty(t, w.Logs(moveStarted))
	})
}

func TestADaemonSetThatComesLateDisplacesOtherPods(t *testing.T) {
	sim.Run(t, sim.Options{Unsettled: true}, func(t *testing.T, w *sim.World) {
		pool := w.AddPool("apps", medium, 1)
		w.Deploy(sim.App{Name: "web", Replicas: 2, MilliCPU: 1600, MemoryMiB: 100})
		w.Await("the app to run", w.AllRun)
		agent := workloads.SystemDaemonSet()
		agent.DaemonSets[0].Name = "agent"
		agent.DaemonSets[0].Spec.Template.Labels = map[string]string{workloads.SetLabel: "agent"}
		agent.DaemonSets[0].Spec.Template.Spec.Affinity = nil
		w.Apply(agent)

		w.Run(5 * time.Minute)
		assert.True(t, w.AllRun())
		assert.Equal(t, 2, pool.Target())
	})
}

func TestEveryRealisticWorkloadGetsItsNodes(t *testing.T) {
	for _, load := range workloads.Realistic(0) {
		t.Run(load.Name, func(t *testing.T) {
			sim.Run(t, sim.Options{Unsettled: true}, func(t *testing.T, w *sim.World) {
				addFamily(w)
				for i, wave := range load.Waves {
					w.Apply(wave)
					assert.True(t, w.RunUntil(20*time.Minute, w.AllRun), "wave %d runs", i)
				}
			})
		})
	}
}
