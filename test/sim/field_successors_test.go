package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

func TestWithTheRegistryDownOneServiceIsHarmedAndNoNodeGoes(t *testing.T) {
	sim.Run(t, sim.Options{}, func(t *testing.T, w *sim.World) {
		w.AddPool("cheap", medium, 0, consolidate)
		old := w.AddPool("old", expensive, 7, consolidate)
		nodes := old.Nodes()
		apps := deployLone(w, nodes...)
		w.Await("the apps to run", w.AllRun)
		w.SetRegistryDown(true)

		assert.Equal(t, 1, mostDown(w, time.Hour, apps), "the services that are down at once")
		assert.Subset(t, old.Nodes(), nodes, "the nodes with the images stay")
	})
}

func TestAReplicaThatStartsOnlyOnItsOldNodeComesBackThere(t *testing.T) {
	sim.Run(t, sim.Options{}, func(t *testing.T, w *sim.World) {
		node := wasteful(w)
		app := lone("web", node)
		app.Behavior = sim.Behavior{Trouble: sim.NoImage, Except: []string{node}}
		w.Deploy(app)
		awaitEviction(w)

		w.Run(30 * time.Minute)
		assert.NotNil(t, w.Node(node), "the old node stays")
		require.Len(t, w.Serving("web"), 1)
		assert.Equal(t, node, w.Serving("web")[0].Spec.NodeName)
	})
}

// strandedApps deploys three lone replicas that start on no other node.
func strandedApps(w *sim.World, node string) []string {
	apps := deployLone(w, node, node, node)
	for _, app := range apps {
		w.SetBehavior(app, sim.Behavior{Trouble: sim.NeverReady, Except: []string{node}})
	}
	w.Await("the apps to run", w.AllRun)
	return apps
}

func TestARestartDoesNotForgetAnEvictionInProgress(t *testing.T) {
	sim.Run(t, sim.Options{}, func(t *testing.T, w *sim.World) {
		apps := strandedApps(w, wasteful(w))
		awaitEviction(w)
		w.Run(10 * time.Second)
		w.Restart()

		assert.Equal(t, 1, mostDown(w, 30*time.Minute, apps), "the services that are down at once")
	})
}

func TestTheSuccessorOfABrokenPodIsNoProofThatPodsStart(t *testing.T) {
	sim.Run(t, sim.Options{}, func(t *testing.T, w *sim.World) {
		node := wasteful(w)
		apps := strandedApps(w, node)
		for i := range 2 {
			// The largest pods go first.
			broken := lone(fmt.Sprint("broken-", i), node)
			broken.MilliCPU = 500
			broken.MemoryMiB = 500
			broken.Behavior.Trouble = sim.Crashes
			w.Deploy(broken)
		}

		assert.LessOrEqual(t, mostDown(w, 30*time.Minute, apps), 1, "the services that are down at once")
		assert.NotEmpty(t, w.Logs(moveStarted))
	})
}

func TestASuccessorThatCrashesWithinMinReadySecondsStopsTheMove(t *testing.T) {
	sim.Run(t, sim.Options{}, func(t *testing.T, w *sim.World) {
		node := wasteful(w)
		w.Deploy(sim.App{
			Name:            "web",
			Replicas:        3,
			MilliCPU:        200,
			MemoryMiB:       200,
			MinReadySeconds: 20,
			Behavior:        sim.Behavior{Trouble: sim.Crashes, CrashesAfter: 12 * time.Second, Except: []string{node}},
		})

		awaitEndOfMove(w)
		assert.Equal(t, []string{"web"}, w.Evicted())
		assert.Empty(t, w.Logs(moveFinished))
		assert.GreaterOrEqual(t, len(w.Serving("web")), 2)
	})
}

func TestReplicasThatFailTheirProbesForAWhileAreNotEvicted(t *testing.T) {
	const twelveLoops = 2 * time.Minute
	sim.Run(t, sim.Options{}, func(t *testing.T, w *sim.World) {
		// The replicas are too old to be taken for starting.
		confine(w, sim.App{Name: "web", Replicas: 3, MilliCPU: 200, MemoryMiB: 200}, "20m")
		w.Await("the drain to begin", func() bool { return hasMark(w, "draining") })
		w.FailProbes(twelveLoops, w.Serving("web")...)

		w.Run(twelveLoops - time.Second)
		assert.False(t, hasEvicted(w), "a replica was evicted")
	})
}
