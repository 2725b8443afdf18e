package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

// BenchmarkDay times 24 virtual hours of twenty busy nodes.
func BenchmarkDay(b *testing.B) {
	// testing/synctest runs only in a test, so the benchmark starts one.
	day := testing.InternalTest{Name: "Day", F: func(t *testing.T) {
		began := time.Now()
		runTwentyNodes(t)
		b.ReportMetric(time.Since(began).Seconds(), "s/day")
	}}
	matchAll := func(_, _ string) (bool, error) { return true, nil }
	for b.Loop() {
		assert.True(b, testing.RunTests(matchAll, []testing.InternalTest{day}))
	}
}

func runTwentyNodes(t *testing.T) {
	sim.Run(t, sim.Options{Unsettled: true}, func(t *testing.T, w *sim.World) {
		pool := w.AddPool("apps", medium, 20, "consolidate-after:30m")
		w.AddPool("small", small, 0, "consolidate-after:30m")
		w.AddPool("large", expensive, 0, "consolidate-after:30m")
		for i := range 15 {
			app := sim.App{
				Name:           fmt.Sprint("app-", i),
				Replicas:       8,
				MilliCPU:       350 + 20*i,
				MemoryMiB:      600,
				MaxUnavailable: i % 3,
			}
			w.Deploy(app)
			if i%5 == 0 {
				w.Autoscale(app.Name, 4, 12, time.Duration(40+i)*time.Minute)
			}
		}
		w.Cron("cron", 10*time.Minute, time.Minute)
		w.Run(24 * time.Hour)
		t.Logf("%d nodes, %d moves, %d evictions", len(w.Nodes()), len(w.Logs(moveStarted)), len(w.Evictions()))
		assert.InDelta(t, 20, pool.Target(), 5, "the cluster must stay of the size that is measured")
	})
}
