package sim_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

func TestASpikeThatTakesTheRoomOfADrainCallsTheMoveOff(t *testing.T) {
	sim.Run(t, sim.Options{}, func(t *testing.T, w *sim.World) {
		nodes := w.AddPool("apps", medium, 2, consolidate, "max:2").Nodes()
		w.Deploy(sim.App{
			Name:      "anchor",
			Replicas:  1,
			MilliCPU:  1500,
			MemoryMiB: 500,
			On:        nodes[:1],
			Edit:      doNotDisrupt,
		})
		w.Deploy(sim.App{
			Name:      "web",
			Replicas:  2,
			MilliCPU:  600,
			MemoryMiB: 200,
			On:        []string{nodes[1], nodes[1]},
			Behavior:  sim.Behavior{StartsIn: 20 * time.Second},
		})
		awaitEviction(w)
		w.Run(2 * time.Second)
		// One pod takes the room of the second replica, and the other fits only the node that is being drained.
		w.Deploy(sim.App{Name: "spike", Replicas: 2, MilliCPU: 1000, MemoryMiB: 200})

		assert.True(t, w.RunUntil(time.Minute, w.AllRun), "no pod waits beside the tainted node")
		awaitEndOfMove(w)
		assert.NotEmpty(t, w.Logs(moveCalledOff))
	})
}

func TestAnEvictionThatAdmissionRefusesIsFoundBeforeAnythingIsBought(t *testing.T) {
	sim.Run(t, sim.Options{}, func(t *testing.T, w *sim.World) {
		node := wasteful(w)
		w.Deploy(lone("smallest", node))
		w.Deploy(sim.App{Name: "neighbour", Replicas: 1, MilliCPU: 800, MemoryMiB: 800, On: []string{node}})
		w.RefuseEvictions(isOf("smallest"))

		w.Run(30 * time.Minute)
		assert.Zero(t, w.Cloud.Outcomes().Ordered.API, "the nodes that were ordered")
		assert.Empty(t, w.Evicted())
	})
}

func TestASurgedPodIsGivenBackAfterAKillThoughThePoolsAreSwitchedOff(t *testing.T) {
	sim.Run(t, sim.Options{Surge: true}, func(t *testing.T, w *sim.World) {
		w.Deploy(lone("web", wasteful(w)))
		w.Await("the app to run", w.AllRun)
		pod := w.Serving("web")[0]
		w.SetBehavior("web", sim.Behavior{StartsIn: 8 * time.Minute})
		w.Await("the surge", func() bool { return hasMark(w, "surged") })
		w.Leader().Kill()
		for _, pool := range w.Cloud.Pools()[1:] {
			pool.SetTags(pooltags.Prefix + "enabled:false")
		}
		w.Restart()

		w.Run(5 * time.Minute)
		require.False(t, hasMark(w, "surged"), "the pod is outside its ReplicaSet")
		require.Len(t, w.Pods("web"), 1)
		assert.Equal(t, pod.UID, w.Pods("web")[0].UID)
		assert.Equal(t, pod.OwnerReferences, w.Pods("web")[0].OwnerReferences)
	})
}

func TestANodeThatBootsAfterTheWindowWaitsForTheNext(t *testing.T) {
	sim.Run(t, sim.Options{}, func(t *testing.T, w *sim.World) {
		// Virtual time begins at midnight on a Saturday.
		nextWindow := time.Now().Add(time.Hour)
		w.Deploy(lone("web", wasteful(w, "consolidate-during:sat_0000-0006", "consolidate-during:sat_0100-0200")))
		w.Await("the order", func() bool { return w.Cloud.Outcomes().Ordered.API > 0 })
		require.Less(t, time.Now().UTC().Minute(), 6)

		began := w.RunUntil(time.Until(nextWindow)-2*time.Second, func() bool { return hasEvicted(w) })
		assert.False(t, began, "the drain has begun outside the window")
		w.AwaitLog(moveFinished)
	})
}

func TestSteeringPatchesANodeTwiceAtMost(t *testing.T) {
	for _, size := range []int{8, 40} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			sim.Run(t, sim.Options{Unsettled: true}, func(t *testing.T, w *sim.World) {
				drained := w.AddPool("old", expensive, 1, consolidate).Nodes()[0]
				others := w.AddPool("fixed", medium, size-2, fmt.Sprint("min:", size-2)).Nodes()
				w.Deploy(sim.App{Name: "unbounded", Replicas: len(others) - 1, MilliCPU: 10, On: others[1:]})
				deployLone(w, drained, drained, drained, drained, drained)

				w.AwaitLog(moveFinished)
				w.Run(time.Minute)
				require.Len(t, w.Evicted(), 5)
				began := w.Logs(moveStarted)[0].At
				writes := slices.DeleteFunc(w.Writes("nodes"), func(write sim.Write) bool {
					return write.At.Before(began)
				})
				assert.LessOrEqual(t, len(writes), 2*size, "the patches of all Nodes")
				patches := map[string]int{}
				for _, write := range writes {
					patches[write.Name]++
				}
				most := 0
				for _, node := range others {
					most = max(most, patches[node])
				}
				assert.LessOrEqual(t, most, 2, "the patches of a Node that is not drained")
			})
		})
	}
}
