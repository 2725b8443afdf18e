package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

// inPoolAtItsMin runs a test on a pool that the autoscaler scales down, with a replica of an app on each node.
func inPoolAtItsMin(t *testing.T, nodes int, settings []string, test func(*testing.T, *scene)) {
	t.Helper()
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.costly = w.AddPool("web", small, nodes, append([]string{fmt.Sprint("min:", nodes)}, settings...)...)
		w.node = w.costly.Nodes()[0]
		w.Deploy(sim.App{Name: "web", Replicas: nodes, MilliCPU: 300, MemoryMiB: 256, On: w.costly.Nodes()})
		w.Run(time.Minute)
		test(t, w)
	})
}

func (w *scene) request() { w.annotate(w.node, doksnode.Replace, "true") }

// breakDown kills nodes, and waits until their Nodes show it.
func (w *scene) breakDown(nodes ...string) {
	for _, name := range nodes {
		w.KillNode(name)
	}
	w.Await("the nodes to be unready", func() bool { return !doksnode.IsReady(w.Node(nodes[0])) })
}

func (w *scene) assertReplaced() {
	w.t.Helper()
	w.Await("the node to go", w.isRemoved)
	w.Run(10 * time.Minute)
	w.assertMoved()
}

func TestARequestReplacesANodeOfAnyPoolAtItsMin(t *testing.T) {
	for _, settings := range [][]string{nil, {consolidate, "consolidate-during:mon_0100-0200"}} {
		t.Run(fmt.Sprint(settings), func(t *testing.T) {
			inPoolAtItsMin(t, 2, settings, func(_ *testing.T, w *scene) {
				w.EditNode(w.node, func(node *corev1.Node) { node.Spec.Unschedulable = true })
				w.request()
				isWhole := func() bool { return w.isServed() && len(w.costly.Nodes()) >= 2 }
				w.Await("the node to go", w.always("the app is served, and the pool has its min", isWhole, w.isRemoved))
				w.assertReplaced()
			})
		})
	}
}

func TestAKillAtAnyWriteOfARepairBuysNothingTwice(t *testing.T) {
	const mostSteps = 10
	for step := 1; step <= mostSteps; step++ {
		t.Run(fmt.Sprint("write ", step), func(t *testing.T) {
			inPoolAtItsMin(t, 2, nil, func(_ *testing.T, w *scene) {
				w.request()
				w.killAtStep(step, w.isRemoved)
				if w.hasOrdered() {
					w.assertReplaced()
					return
				}
				// The kill came before the order, which a move that is read back never places.
				w.Run(20 * time.Minute)
				w.assertUntouched()
			})
		})
	}
}

func TestARequestAtTheMaxThatWouldTakeAServiceDownSaysWhatItNeedsAndIsDropped(t *testing.T) {
	inPoolAtItsMin(t, 2, []string{"max:2"}, func(t *testing.T, w *scene) {
		for i, node := range w.costly.Nodes() {
			w.Deploy(sim.App{
				Name:      fmt.Sprint("lone-", i),
				Replicas:  1,
				MilliCPU:  900,
				MemoryMiB: 100,
				On:        []string{node},
			})
		}
		w.Await("the apps to run", w.AllRun)
		w.request()
		w.AwaitLog(moveCalledOff, "at its max of 2 and needs 3")
		w.costly.SetTags(sim.Tags("min:2")...)
		w.Run(time.Minute)
		assert.Empty(t, w.Cloud.Writes())

		w.request()
		w.assertReplaced()
	})
}

func TestARequestIsRefusedForAPodThatMustNotBeDisrupted(t *testing.T) {
	inPoolAtItsMin(t, 2, nil, func(t *testing.T, w *scene) {
		app := tinyApp("batch", w.node)
		app.Edit = withAnnotation(doksnode.DoNotDisrupt, "true")
		w.Deploy(app)
		w.request()
		w.AwaitLog(moveCalledOff, doksnode.DoNotDisrupt)
		assert.Empty(t, w.Cloud.Writes())
	})
}

func TestANodeThatStaysUnreadyIsRepairedThoughItsPodsNeverEnd(t *testing.T) {
	inPoolAtItsMin(t, 3, []string{"repair-after:15m"}, func(t *testing.T, w *scene) {
		w.Deploy(sim.App{Name: "db", Replicas: 1, Stateful: true, MilliCPU: 100, MemoryMiB: 100, On: []string{w.node}})
		w.Await("the apps to run", w.AllRun)
		w.breakDown(w.node)
		w.Run(14 * time.Minute)
		assert.Empty(t, w.Cloud.Writes())
		w.assertReplaced()
		assert.Len(t, w.Serving("db"), 1)
	})
}

// fillNodes adds an app that needs a new node for the replica of a node that dies.
func (w *scene) fillNodes() {
	nodes := w.costly.Nodes()
	w.Deploy(sim.App{Name: "large", Replicas: len(nodes), MilliCPU: 900, MemoryMiB: 100, On: nodes})
	w.Await("the apps to run", w.AllRun)
}

func TestARepairBuysNothingIfThePodsHaveGotANodeOfAnotherPool(t *testing.T) {
	inPoolAtItsMin(t, 3, []string{"repair-after:15m"}, func(t *testing.T, w *scene) {
		w.costly.SetTags(sim.Tags("min:2", "repair-after:15m")...)
		other := w.AddPool("other", "s-2vcpu-2gb", 0)
		w.fillNodes()
		w.breakDown(w.node)
		w.assertReplaced()
		assert.Equal(t, 1, other.Target())
	})
}

// The autoscaler buys once the pods have been deleted, which is five minutes after their node has become unready.
func TestARepairAndTheAutoscalerBuyOneNodeWhicheverIsFirst(t *testing.T) {
	for _, after := range []string{"5m", "301s", "305s", "310s", "320s", "6m", "15m"} {
		t.Run(after, func(t *testing.T) {
			inPoolAtItsMin(t, 3, []string{"repair-after:" + after}, func(_ *testing.T, w *scene) {
				w.fillNodes()
				w.breakDown(w.node)
				w.assertReplaced()
			})
		})
	}
}

func TestAnOrderOfTheAutoscalerJustAroundARepairsBuysNoSecondNode(t *testing.T) {
	for after := 280 * time.Second; after < 350*time.Second; after += 9 * time.Second {
		t.Run(after.String(), func(t *testing.T) {
			inPoolAtItsMin(t, 3, []string{"repair-after:5m"}, func(_ *testing.T, w *scene) {
				w.breakDown(w.node)
				w.Run(after)
				if len(w.costly.Nodes()) == 3 && !w.isRemoved() {
					w.buy(w.costly)
				}
				w.assertReplaced()
			})
		})
	}
}

func TestRepairsStopWhileManyNodesAreUnready(t *testing.T) {
	inPoolAtItsMin(t, 5, []string{"repair-after:5m"}, func(t *testing.T, w *scene) {
		w.breakDown(w.costly.Nodes()[:2]...)
		w.Run(30 * time.Minute)
		assert.Empty(t, w.Cloud.Writes())
		assert.Contains(t, w.Status(), "2 of 6 nodes are unready")
		assert.Len(t, w.Logs("Warning: a node is not replaced"), 2)
	})
}

func TestRepairsStopDuringAnUpgrade(t *testing.T) {
	inPoolAtItsMin(t, 3, []string{"repair-after:5m"}, func(t *testing.T, w *scene) {
		w.Cloud.StartUpgrade(0)
		w.breakDown(w.node)
		w.Run(30 * time.Minute)
		assert.Empty(t, w.Cloud.Writes())
		assert.Contains(t, w.Status(), "upgraded")
	})
}

func TestRepairsNeverLoop(t *testing.T) {
	for _, lasts := range []time.Duration{15 * time.Second, time.Hour} {
		t.Run(lasts.String(), func(t *testing.T) {
			inPoolAtItsMin(t, 12, []string{"repair-after:5m"}, func(t *testing.T, w *scene) {
				began := time.Now()
				killNewNodes := func() bool {
					for _, node := range w.Nodes() {
						born := node.CreationTimestamp.Time
						if doksnode.IsReady(node) && born.After(began) && time.Since(born) >= lasts {
							w.KillNode(node.Name)
						}
					}
					return false
				}
				w.breakDown(w.node)
				for range 3 {
					w.RunUntil(lasts/3+15*time.Minute, killNewNodes)
					w.Restart()
				}
				w.Run(2 * time.Minute)
				assert.Equal(t, 1, w.ordered())
				assert.Contains(t, w.Status(), "has failed within a day")
			})
		})
	}
}
