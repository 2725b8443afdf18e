package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/pause"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

func (w *scene) writePause(p *pause.Pause) {
	w.Note("%s", p)
	assert.NoError(w.t, pause.Write(w.t.Context(), w.Admin().Client.CoreV1().ConfigMaps(sim.Namespace), p))
}

func (w *scene) pause() { w.writePause(&pause.Pause{Since: time.Now()}) }

func (w *scene) resume() { w.writePause(nil) }

func TestAPauseCallsAMoveOffInEachPhase(t *testing.T) {
	for _, phase := range []disruption.Phase{disruption.Planned, disruption.Buying, disruption.Draining,
		disruption.Deleting} {
		t.Run(string(phase), func(t *testing.T) {
			withTwoReplicas(t, func(t *testing.T, w *scene) {
				var evictions, writes int
				w.awaitPhase(phase, func() {
					w.pause()
					evictions = len(w.Evictions())
					writes = len(w.Cloud.Writes())
				})
				w.Run(30 * time.Second)
				assert.Len(t, w.Logs(moveCalledOff, "paused"), 1)
				w.Run(12 * time.Minute)
				assert.Len(t, w.Evictions(), evictions)
				assert.Len(t, w.Cloud.Writes(), writes)
				assert.Empty(t, w.Marks())

				w.resume()
				w.Await("the old node to go", w.isRemoved)
			})
		})
	}
}

func TestAPauseGivesASurgedPodBack(t *testing.T) {
	app := webOf(1)
	app.Behavior.StartsIn = 2 * time.Minute
	onCostlyNode(t, sim.Options{Surge: true}, app, func(t *testing.T, w *scene) {
		w.Await("the successor", func() bool { return len(w.Pods("web")) == 2 })
		w.pause()
		w.RunUntil(5*time.Minute, w.always("the app is served", w.isServed, func() bool { return false }))
		assert.Len(t, w.PodsOn(w.node), 1)
		assert.Len(t, w.Pods("web"), 1)
		assert.Empty(t, w.Evicted())
		assert.Empty(t, w.Marks())
	})
}

func TestAPauseThatIsGivenWhileTheDaemonIsDownHoldsAndOutlastsARestart(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.Await("an eviction", w.hasEvicted)
		w.Leader().Kill()
		w.pause()
		for range 2 {
			w.Restart()
			w.Run(20 * time.Minute)
			assert.Len(t, w.Evictions(), 1)
			assert.Zero(t, w.deleted())
			assert.Empty(t, w.Marks())
			assert.Contains(t, w.Status(), "paused")
		}

		w.resume()
		assert.True(t, w.RunUntil(5*time.Minute, w.isRemoved))
	})
}

func TestAPauseWithAnEndEndsByItself(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.writePause(&pause.Pause{Since: time.Now(), Until: time.Now().Add(20 * time.Minute)})
		w.Run(20*time.Minute - time.Second)
		w.assertUntouched()
		assert.Contains(t, w.Status(), "paused until 2000-01-01T00:20:00Z")
		assert.True(t, w.RunUntil(time.Minute, w.hasOrdered))
		w.assertMoved()
	})
}

func TestAPauseStopsTheAutoscalersScaleDownAndNotItsBuying(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		pool := w.AddPool("apps", medium, 2)
		w.Run(9 * time.Minute)
		w.pause()
		w.Run(20 * time.Minute)
		assert.Empty(t, w.Cloud.Writes())

		w.Deploy(sim.App{Name: "web", Replicas: 3, MilliCPU: 2500, MemoryMiB: 300})
		assert.True(t, w.RunUntil(5*time.Minute, w.AllRun))
		assert.Equal(t, 3, pool.Target())

		w.Scale("web", 1)
		w.resume()
		w.Run(25 * time.Minute)
		assert.Equal(t, 1, pool.Target())
	})
}
