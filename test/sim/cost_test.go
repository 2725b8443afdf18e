package sim_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

var busyFor = flag.Duration("busy-for", 0, "runs TestTwentyNodes for this much virtual time, such as 24h")

// TestTwentyNodes shows what virtual time costs. It is no benchmark, as testing/synctest runs only in a test.
func TestTwentyNodes(t *testing.T) {
	if *busyFor == 0 {
		t.Skip("pass -busy-for")
	}
	sim.Run(t, sim.Options{Unsettled: true}, func(t *testing.T, w *sim.World) {
		pool := w.AddPool("apps", medium, 20, "consolidate-after:30m")
		w.AddPool("small", small, 0, "consolidate-after:30m")
		w.AddPool("large", expensive, 0, "consolidate-after:30m")
		for i := range 15 {
			app := sim.App{Name: fmt.Sprint("app-", i), Replicas: 8, MilliCPU: 350 + 20*i, MemoryMiB: 600, MaxUnavailable: i % 3}
			w.Deploy(app)
			if i%5 == 0 {
				w.Autoscale(app.Name, 4, 12, time.Duration(40+i)*time.Minute)
			}
		}
		w.Cron("cron", 10*time.Minute, time.Minute)
		w.Run(*busyFor)
		t.Logf("%d nodes, %d moves, %d evictions", len(w.Nodes()), len(w.Logs(moveStarted)), len(w.Evictions()))
		assert.InDelta(t, 20, pool.Target(), 5, "the cluster must stay of the size that is measured")
	})
}
