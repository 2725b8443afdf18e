package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

// withoutRequests runs a test with a pod that requests no memory on each of three nodes, which are above the scale-down
// threshold.
func withoutRequests(t *testing.T, test func(*testing.T, *scene, sim.Pool)) {
	t.Helper()
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		pool := w.AddPool("apps", medium, 3, consolidate, "scale-down-utilization:5")
		for i, node := range pool.Nodes() {
			w.Deploy(sim.App{Name: fmt.Sprint("app-", i), Replicas: 1, MilliCPU: 500, On: []string{node}})
		}
		test(t, w, pool)
	})
}

func (w *scene) allUse(mebibytes int) {
	for i := range 3 {
		w.Use(fmt.Sprint("app-", i), 10, mebibytes)
	}
}

func TestAPodWithoutARequestCountsAtItsPeak(t *testing.T) {
	for name, c := range map[string]struct{ mebibytes, nodes int }{
		"no metrics-server": {0, 3},
		"little":            {300, 1},
		"a quarter of one":  {1200, 2},
		"half of one":       {2500, 3},
	} {
		t.Run(name, func(t *testing.T) {
			withoutRequests(t, func(t *testing.T, w *scene, pool sim.Pool) {
				if c.mebibytes > 0 {
					w.allUse(c.mebibytes)
				}
				w.Run(time.Hour)
				assert.Equal(t, c.nodes, pool.Target())
				assert.Empty(t, w.Logs("Warning"))
			})
		})
	}
}

func TestAPeakOutlastsARestart(t *testing.T) {
	withoutRequests(t, func(_ *testing.T, w *scene, _ sim.Pool) {
		w.allUse(2500)
		w.Run(3 * time.Minute)
		w.allUse(100)
		w.Restart()
		w.Run(time.Hour)
		w.assertUntouched()
	})
}

func TestNoPodIsMovedToANodeWhoseMemoryIsInUse(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		pool := w.AddPool("apps", medium, 2, consolidate)
		nodes := pool.Nodes()
		w.Deploy(sim.App{Name: "greedy", Replicas: 1, MilliCPU: 100, MemoryMiB: 100, Edit: doNotDisrupt, On: nodes[:1]})
		w.Deploy(sim.App{Name: "web", Replicas: 1, MilliCPU: 100, MemoryMiB: 1000, On: nodes[1:]})
		w.Use("greedy", 10, 5800)
		w.Run(time.Hour)
		w.assertUntouched()
		assert.Contains(t, w.Status(), "of memory that is not in use")

		w.Use("greedy", 10, 100)
		w.Await("the node to go", func() bool { return pool.Target() == 1 })
	})
}
