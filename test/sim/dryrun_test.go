package sim_test

import (
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/run"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	usage "github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// dryRun keeps what a daemon with --dry-run simulates.
type dryRun struct {
	mu     sync.Mutex
	hourly float64
	moves  []time.Time
}

func (r *dryRun) configure(o *daemon.Options) {
	step := run.DryRun()
	o.DryRun = func(ctx context.Context, w daemon.Watched) (*usage.Simulated, error) {
		f, err := step(ctx, w)
		if err != nil {
			return nil, err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		// The world's bill leaves the system pool out too.
		ours := usage.Simulated{Pools: maps.Clone(f.Pools)}
		maps.DeleteFunc(ours.Pools, func(_ string, pool usage.SimulatedPool) bool { return pool.Name == "system" })
		r.hourly = ours.Hourly()
		if slices.ContainsFunc(f.Decisions, func(d decision.Decision) bool { return d.Kind == decision.Move }) {
			r.moves = append(r.moves, time.Now())
		}
		return f, nil
	}
}

func (r *dryRun) bill() float64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.hourly
}

// playDryDay plays the day on more nodes than it needs, of which the dry run has seen none at its start.
func playDryDay(t *testing.T, load workloads.Workload, noise uint64) (d day) {
	var simulated dryRun
	o := dayOptions(noise)
	o.Configure = simulated.configure
	sim.Run(t, o, func(t *testing.T, w *sim.World) {
		addFamily(w, "consolidate-after:30m")
		plenty := w.AddPool("plenty", expensive, 0, "consolidate-after:30m")
		w.Apply(workloads.SystemDeployments(map[string]string{doksnode.LabelPool: "system"}))
		w.Run(time.Minute)
		plenty.Resize(20)
		w.Await("the nodes", func() bool { return len(w.Nodes()) == 21 })
		w.Run(time.Minute)
		for _, wave := range load.Waves {
			w.Apply(inDayTime(wave))
			// The real run waits about as long for its nodes.
			w.Run(4 * time.Minute)
		}
		d.live(w, load.All().WithoutJobs(), simulated.bill)
		assert.Empty(t, w.Evictions())
		assert.Equal(t, 20, plenty.Target())
	})
	return d
}

func TestADryRunShowsAMoveWhenTheDaemonWouldMakeIt(t *testing.T) {
	// Virtual time begins on a Saturday at midnight.
	for name, c := range map[string]struct {
		settings []string
		earliest time.Duration
	}{
		"after seconds":   {[]string{"consolidate-after:4s"}, 0},
		"after an hour":   {[]string{"consolidate-after:1h"}, time.Hour},
		"within a window": {[]string{consolidate, "consolidate-during:sat_0200-0400"}, 2 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			waste := func(w *sim.World) {
				costly := w.AddPool("costly", expensive, 1, c.settings...)
				w.AddPool("cheap", small, 0, c.settings...)
				w.Deploy(sim.App{
					Name:      "web",
					Replicas:  2,
					MilliCPU:  200,
					MemoryMiB: 256,
					On:        slices.Repeat(costly.Nodes(), 2),
				})
				w.Run(3 * time.Hour)
			}
			var began, made time.Time
			sim.Run(t, sim.Options{}, func(t *testing.T, w *sim.World) {
				began = time.Now()
				waste(w)
				require.Len(t, w.Logs(moveStarted), 1)
				made = w.Logs(moveStarted)[0].At
			})
			var simulated dryRun
			sim.Run(t, sim.Options{Configure: simulated.configure, Unsettled: true}, func(t *testing.T, w *sim.World) {
				waste(w)
				assert.Less(
					t,
					w.Cloud.RequestCount(),
					3*250,
					"three hours of a dry run must leave the token's requests to others",
				)
			})

			assert.GreaterOrEqual(t, made.Sub(began), c.earliest)
			require.Len(t, simulated.moves, 1)
			assert.WithinDuration(t, made, simulated.moves[0], 30*time.Second)
		})
	}
}
