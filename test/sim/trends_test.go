package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

// swinging runs a test with an app whose peak of 24 replicas fills four nodes. No node of it is below the scale-down threshold at 18.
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

func TestWhenAnEmptyNodeGoes(t *testing.T) {
	for name, c := range map[string]struct {
		tags, flags []string
		swung       bool
		after       time.Duration
	}{
		"soon, where moves would take it soon":    {tags: []string{"consolidate-after:5m"}, after: time.Minute},
		"later, with a longer consolidate-after":  {tags: []string{"consolidate-after:30m"}, after: 6 * time.Minute},
		"never later than an unneeded node":       {tags: []string{"consolidate-after:2h"}, after: 10 * time.Minute},
		"as usual, if its pods may well return":   {tags: []string{"consolidate-after:5m"}, swung: true, after: 10 * time.Minute},
		"after the unneeded time of its own pool": {tags: []string{"consolidate-after:5m", "scale-down-unneeded-time:8m"}, after: 8 * time.Minute},
		"after a flag that was raised": {
			tags:  []string{"consolidate-after:5m"},
			flags: []string{"--scale-down-unneeded-time=20m"},
			after: 20 * time.Minute,
		},
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, sim.Options{Flags: c.flags}, func(t *testing.T, w *scene) {
				pool := w.AddPool("apps", medium, 2, c.tags...)
				w.Deploy(sim.App{Name: "web", Replicas: 2, MilliCPU: 3000, MemoryMiB: 512})
				w.Run(15 * time.Minute)
				if c.swung {
					for _, replicas := range []int{1, 2} {
						w.Scale("web", replicas)
						w.Run(30 * time.Second)
					}
				}
				w.Scale("web", 1)
				w.Run(c.after - 10*time.Second)
				assert.Equal(t, 2, pool.Target())
				w.Run(90 * time.Second)
				assert.Equal(t, 1, pool.Target())
			})
		})
	}
}

func TestAnUnneededNodeGoesOnceItsPodsAreQuiet(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		pool := w.AddPool("apps", medium, 2, consolidate)
		for i, node := range pool.Nodes() {
			w.Deploy(sim.App{Name: fmt.Sprint("app-", i), Replicas: 1, MilliCPU: 500, MemoryMiB: 256, On: []string{node}})
		}
		w.Run(290 * time.Second)
		assert.Empty(t, w.Logs(moveStarted), "no pod is as old as consolidate-after")
		w.Run(2 * time.Minute)
		assert.Equal(t, 1, pool.Target())
	})
}

func TestAMoveThatIsCalledOffLateLeavesItsNodeToTheNext(t *testing.T) {
	inScene(t, sim.Options{Flags: []string{"--scale-down-delay-after-add=0s"}}, func(t *testing.T, w *scene) {
		costly := w.AddPool("costly", expensive, 1, consolidate)
		w.AddPool("cheap", small, 0, "consolidate-after:10s")
		node := costly.Nodes()[0]
		w.Deploy(webOf(2))
		w.Await("the order", w.hasOrdered)
		w.annotate(node, doksnode.ScaleDownDisabled, "true")
		w.AwaitLog(moveCalledOff)
		w.removeAnnotation(node, doksnode.ScaleDownDisabled)
		w.Await("the costly node to go", func() bool { return costly.Target() == 0 })
		assert.Equal(t, 1, w.ordered())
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
		w.Deploy(sim.App{Name: "db", Replicas: 1, MilliCPU: 6000, MemoryMiB: 512, Stateful: true, Behavior: slow, On: []string{node}})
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
