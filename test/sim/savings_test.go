package sim_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/recording"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/savings"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

var (
	recordingPath = flag.String("from", examplePath, "the recording that TestARecordingReachesItsPromise starts from")
	promises      = flag.Uint64("promises", 0, "for how many seeds TestSavingsKeepsItsPromises plays each workload")
)

// promiseTolerance is by how much the bill may differ from what `savings` has promised, either way.
const promiseTolerance = 0.1

// rest lets time pass until the bill has stood still for an hour.
func (w *scene) rest() {
	for before := -1.0; before != w.monthly(); {
		before = w.monthly()
		w.Run(time.Hour)
	}
	require.True(w.t, w.AllRun())
}

// reachPromises follows a report, and returns the bills that are reached over those that were promised. With inStages
// it rests after the safe steps.
func (w *scene) reachPromises(r savings.Report, inStages bool) (ratios []float64) {
	compare := func(what string, promised float64) {
		w.rest()
		w.t.Logf("from $%.0f, %s promised $%.0f, and reached $%.0f", r.Monthly, what, promised, w.monthly())
		ratios = append(ratios, w.monthly()/promised)
	}
	for _, step := range r.Steps {
		w.follow(step.Commands, step.Edits)
	}
	if inStages {
		compare("the safe steps", r.Monthly-r.Saves)
	}
	for _, pin := range r.Pins {
		w.follow(pin.Commands, pin.Edits)
	}
	compare("all steps", r.Monthly-r.Saves-r.Pinned)
	return ratios
}

func TestARecordingReachesItsPromise(t *testing.T) {
	recorded, err := recording.Read(*recordingPath)
	require.NoError(t, err)
	inScene(t, sim.Options{Surge: true, From: recorded}, func(t *testing.T, w *scene) {
		r, err := savings.Make(t.Context(), recorded.Open(), savings.Options{})
		require.NoError(t, err)
		assert.InDelta(t, r.Monthly, w.monthly(), 1)
		assert.Len(t, w.Nodes(), len(recorded.Kubernetes.Nodes))
		w.Await("the workloads to run", w.AllRun)
		for _, ratio := range w.reachPromises(r, true) {
			assert.InDelta(t, 1, ratio, promiseTolerance)
		}
	})
}

// TestSavingsKeepsItsPromises asks about each workload after it has shrunk on a fixed pool. Odd seeds follow the answer
// in stages.
func TestSavingsKeepsItsPromises(t *testing.T) {
	if *promises == 0 {
		t.Skip("it is a benchmark, which -promises asks for")
	}
	for seed := range *promises {
		for _, load := range append(workloads.Realistic(seed), workloads.Plain(seed)[:3]...) {
			t.Run(fmt.Sprint(load.Name, " ", seed), func(t *testing.T) {
				inScene(t, sim.Options{Seed: seed, Surge: true}, func(t *testing.T, w *scene) {
					pool := w.AddFixedPool(dokstest.PoolSpec{Name: "apps", Size: large, Count: 8})
					w.Apply(workloads.SystemDeployments(map[string]string{doksnode.LabelPool: "system"}))
					w.Apply(load.All().Shrunk().WithoutJobs())
					for !w.RunUntil(5*time.Minute, w.AllRun) {
						require.Less(t, pool.Target(), 20)
						pool.Resize(pool.Target() + 1)
					}
					w.Run(time.Hour)
					for _, ratio := range w.reachPromises(ask[savings.Report](w, "savings"), seed%2 == 1) {
						assert.InDelta(t, 1, ratio, promiseTolerance)
					}
				})
			})
		}
	}
}
