package sim_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

func TestAMoveLooksAgainAfterAnotherHasWaitedForASlowWrite(t *testing.T) {
	const replicas = 80
	// The seeds vary where the long drain stands when the write is sent.
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			sim.Run(t, sim.Options{Seed: seed, Unsettled: true}, func(t *testing.T, w *sim.World) {
				// Moves run side by side only once one has worked.
				confine(w, sim.App{Name: "first", Replicas: 1, MilliCPU: 200, MemoryMiB: 200}, "1m")
				slow := sim.Behavior{StartsIn: 80 * time.Second}
				confine(w, sim.App{Name: "short", Replicas: 1, MilliCPU: 200, MemoryMiB: 200, Behavior: slow}, "7m")
				quick := sim.Behavior{StartsIn: 500 * time.Millisecond}
				confine(
					w,
					sim.App{Name: "long", Replicas: replicas, MilliCPU: 20, MemoryMiB: 20, Behavior: quick},
					"8m",
				)
				w.AwaitLog(moveFinished)

				sent := make(chan struct{})
				failProbe := sync.OnceFunc(func() {
					w.FailProbes(time.Minute, w.Serving("long")[0])
					close(sent)
				})
				w.Cloud.Inject(dokstest.Fault{Method: http.MethodDelete, Effect: dokstest.Hang, Times: 3})
				w.Cloud.SetHooks(dokstest.Hooks{Before: func(r dokstest.Request) {
					if r.Method == http.MethodDelete {
						failProbe()
					}
				}})
				w.Await("the slow delete", func() bool { return isClosed(sent) })
				w.Run(2 * time.Second)
				before := len(w.Evicted())
				require.Contains(t, w.Evicted(), "long", "the long drain has begun")
				require.Less(t, before, replicas, "the long drain is under way")

				w.Run(50 * time.Second)
				assert.Len(t, w.Evicted(), before, "the evictions while a replica is unready")
			})
		})
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestACallToAStandbyMakesNoSecondDrainer(t *testing.T) {
	sim.Run(t, sim.Options{}, func(t *testing.T, w *sim.World) {
		wasteful(w)
		w.Deploy(sim.App{Name: "web", Replicas: 10, MilliCPU: 100, MemoryMiB: 100})
		leader := w.Start("leader")
		w.Run(time.Minute)
		standby := w.Start("standby")
		awaitEviction(w)
		_, err := standby.Provider().Refresh(t.Context(), &protos.RefreshRequest{})
		require.NoError(t, err)

		awaitEndOfMove(w)
		require.Same(t, leader, w.Leader())
		for _, resource := range []string{"nodes", "pods/eviction", sim.CloudNodes, sim.CloudPools} {
			byStandby := slices.DeleteFunc(w.Writes(resource), func(write sim.Write) bool {
				return write.Process != standby
			})
			assert.Empty(t, byStandby, "the standby's writes to %s", resource)
		}
		assert.Len(t, w.Logs(moveFinished), 1)
	})
}

func TestALeaderWorksBetweenTheLoopsOfASlowAutoscaler(t *testing.T) {
	sim.Run(t, sim.Options{Flags: []string{"--scan-interval=1m"}}, func(t *testing.T, w *sim.World) {
		wasteful(w)
		w.Deploy(sim.App{Name: "web", Replicas: 15, MilliCPU: 100, MemoryMiB: 100})

		w.AwaitLog(moveFinished)
		evictions := w.Evictions()
		require.Len(t, evictions, 15)
		var longest time.Duration
		for i, e := range evictions[1:] {
			longest = max(longest, e.At.Sub(evictions[i].At))
		}
		assert.Less(t, longest, 30*time.Second, "the longest pause between two evictions, though a pod starts in 5 s")
	})
}

func TestANodeThatCannotBePatchedHoldsUpNoOtherMove(t *testing.T) {
	sim.Run(t, sim.Options{}, func(t *testing.T, w *sim.World) {
		stuck := confine(w, sim.App{Name: "stuck", Replicas: 1, MilliCPU: 200, MemoryMiB: 200}, "2m")
		other := confine(w, sim.App{Name: "other", Replicas: 1, MilliCPU: 200, MemoryMiB: 200}, "3m")
		w.Inject(sim.Fault{Resource: "nodes", Name: stuck, Status: http.StatusInternalServerError})

		assert.True(
			t,
			w.RunUntil(20*time.Minute, func() bool { return w.Node(other) == nil }),
			"the other node has gone",
		)
		assert.Equal(t, []string{"other"}, w.Evicted())
	})
}
