package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

// swinging runs a test with an app whose peak of 24 replicas fills four nodes. No node of it is below the scale-down
// threshold at 18.
func swinging(t *testing.T, test func(*testing.T, *scene, sim.Pool)) {
	t.Helper()
	inScene(t, sim.Options{ScoreNoise: 1}, func(t *testing.T, w *scene) {
		pool := w.AddPool("apps", medium, 4, consolidate, "scale-down-utilization:10")
		w.Deploy(sim.App{Name: "web", Replicas: 24, MilliCPU: 550, MemoryMiB: 512})
		w.Run(time.Minute)
		test(t, w, pool)
	})
}

func TestALoadThatGoesUpAndDownKeepsItsNodes(t *testing.T) {
	swinging(t, func(t *testing.T, w *scene, _ sim.Pool) {
		for _, replicas := range []int{20, 24} {
			w.Scale("web", replicas)
			w.Run(time.Minute)
		}
		for range 12 {
			for _, replicas := range []int{18, 24} {
				w.Scale("web", replicas)
				w.Run(8 * time.Minute)
			}
		}
		assert.Empty(t, w.Cloud.Writes())
		assert.Empty(t, w.Evictions())
	})
}

func TestAFallingLoadGivesItsNodesBackWhilePodsKeepLeaving(t *testing.T) {
	swinging(t, func(t *testing.T, w *scene, pool sim.Pool) {
		for replicas := 23; replicas >= 12; replicas-- {
			w.Scale("web", replicas)
			w.Run(time.Minute)
		}
		assert.Less(t, pool.Target(), 4, "a neighbour's leaving keeps no pod from moving")
		w.Run(10 * time.Minute)
		assert.Equal(t, 2, pool.Target())
	})
}

func TestALoadThatNeverSettlesStillLeavesAnExpensiveNode(t *testing.T) {
	onCostlyNode(t, sim.Options{}, webOf(2), func(t *testing.T, w *scene) {
		w.Cron("cron", 2*time.Minute, time.Minute)
		assert.True(t, w.RunUntil(20*time.Minute, w.isRemoved))
	})
}

func TestTheRestartOfAStatefulSetsPodBeginsNoMove(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		node := w.AddPool("costly", large, 1, consolidate, "consolidate-volumes:true").Nodes()[0]
		w.AddPool("cheap", small, 0, consolidate)
		slow := sim.Behavior{EndsIn: 25 * time.Second}
		w.Deploy(sim.App{
			Name:      "db",
			Replicas:  1,
			MilliCPU:  6000,
			MemoryMiB: 512,
			Stateful:  true,
			Behavior:  slow,
			On:        []string{node},
		})
		w.Deploy(lone("web", node))
		w.Run(20 * time.Minute)
		require.Empty(t, w.Cloud.Writes())
		w.RollOut("db", nil)
		w.Run(20 * time.Minute)
		assert.Empty(t, w.Logs(moveStarted))
		assert.Empty(t, w.Cloud.Writes())
	})
}

func TestOnePodGetsTheCheapestNodeUnlessTheFamilyIsNearItsMax(t *testing.T) {
	for name, c := range map[string]struct {
		nodes      int
		order, why string
	}{
		"far from it": {6, "1 x s-2vcpu-2gb", ""},
		"near it":     {10, "1 x " + large, "is near its max"},
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
				w.AddPool("apps", large, c.nodes, "max:12", "size-family:s")
				w.Cloud.SetTimings(dokstest.Timings{Running: time.Minute})
				w.Deploy(sim.App{Name: "full", Replicas: c.nodes, MilliCPU: 7000, MemoryMiB: 512})
				w.Run(5 * time.Minute)
				w.Deploy(sim.App{Name: "web", Replicas: 1, MilliCPU: 1000, MemoryMiB: 512})
				w.AwaitLog("Chose nodes")
				choice := w.Logs("Chose nodes")[0].Text
				assert.Contains(t, choice, `"order"="`+c.order+`"`)
				assert.Contains(t, choice, c.why)
			})
		})
	}
}
