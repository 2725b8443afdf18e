package sim_test

import (
	"flag"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/recording"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

const examplePath = "../../examples/recording.json"

var recordExample = flag.Bool("record-example", false, "write "+examplePath+" anew")

// openStore deploys [workloads.OnlineStore] on fixed pools that have room to spare.
func (w *scene) openStore() (apps sim.Pool) {
	objects, uses := workloads.OnlineStore()
	apps = w.AddFixedPool(dokstest.PoolSpec{Name: "apps", Size: large, Count: 9})
	w.AddFixedPool(dokstest.PoolSpec{
		Name:   "batch",
		Size:   "c-4",
		Count:  2,
		Taints: []dokstest.Taint{{Key: "batch", Effect: "NoSchedule"}},
	})
	w.Apply(workloads.SystemDeployments(map[string]string{doksnode.LabelPool: "system"}))
	w.Apply(objects)
	w.AddHPA("storefront", 20)
	for _, name := range slices.Sorted(maps.Keys(uses)) {
		w.Use(name, uses[name].MilliCPU, uses[name].MemoryMiB)
	}
	for namespace, team := range map[string]string{"shop": "product", "data": "data", "ingress": "platform",
		"monitoring": "platform", "gitops": "platform"} {
		w.labelNamespace(namespace, "team", team)
	}
	w.Await("the store to run", w.AllRun)
	return apps
}

// TestRecordTheExample records the store just after one of its pools has been opted in.
func TestRecordTheExample(t *testing.T) {
	if !*recordExample {
		t.Skip("it rewrites a file, which -record-example asks for")
	}
	inScene(
		t,
		sim.Options{Surge: true, Begins: time.Date(2026, time.December, 1, 8, 0, 0, 0, time.UTC)},
		func(t *testing.T, w *scene) {
			apps := w.openStore()
			w.Run(2 * time.Hour)
			apps.SetTags(sim.Tags("min:3", "max:12")...)
			w.Run(4 * time.Minute)
			r, err := recording.Parse([]byte(w.command("record --file -")))
			require.NoError(t, err)
			// The use is steady here, so two weeks would show the same.
			for i := range r.Usage.Containers {
				r.Usage.Containers[i].Hours = usage.Days * 24
			}
			r.Cluster.Name = "example"
			require.NoError(t, r.Write(examplePath))
		},
	)
}
