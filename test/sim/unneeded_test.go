package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

func TestWhenAnEmptyNodeGoes(t *testing.T) {
	for name, c := range map[string]struct {
		tags, flags []string
		swung       bool
		after       time.Duration
	}{
		"soon, where moves would take it soon":   {tags: []string{"consolidate-after:5m"}, after: time.Minute},
		"later, with a longer consolidate-after": {tags: []string{"consolidate-after:30m"}, after: 6 * time.Minute},
		"never later than an unneeded node":      {tags: []string{"consolidate-after:2h"}, after: 10 * time.Minute},
		"as usual, if its pods may well return": {tags: []string{"consolidate-after:5m"}, swung: true,
			after: 10 * time.Minute},
		"after the unneeded time of its own pool": {tags: []string{"consolidate-after:5m",
			"scale-down-unneeded-time:8m"}, after: 8 * time.Minute},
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
			w.Deploy(sim.App{
				Name:      fmt.Sprint("app-", i),
				Replicas:  1,
				MilliCPU:  500,
				MemoryMiB: 256,
				On:        []string{node},
			})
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
