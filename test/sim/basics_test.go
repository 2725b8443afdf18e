package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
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
