package consolidation

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// ailing is a pool at its min that the autoscaler scales down, with a replica of an app on each node.
type ailing struct {
	*world
	web  *dokstest.Pool
	app  *app
	sick string
}

func inAiling(t *testing.T, nodes int, settings []string, test func(ailing)) {
	inWorld(t, func(world *world) {
		var tags, names []string
		for _, setting := range append(settings, "enabled:true", fmt.Sprint("min:", nodes)) {
			tags = append(tags, pooltags.Prefix+setting)
		}
		w := ailing{world: world, web: world.sim.AddPool(dokstest.PoolSpec{Name: "web", Size: small, Count: nodes, Tags: tags})}
		w.joinNodes()
		for _, n := range w.web.State().Nodes {
			names = append(names, n.Name)
		}
		w.sick, w.app = names[0], w.deploy(&app{name: "web", replicas: nodes, milliCPU: 300, memoryMiB: 256, on: names})
		w.run(time.Minute)
		test(w)
	})
}

func (w ailing) request() {
	w.editNode(w.sick, func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, doksnode.Replace, "true") })
}

func (w ailing) isGone(name string) bool {
	return !slices.ContainsFunc(w.web.State().Nodes, func(n dokstest.Node) bool { return n.Name == name })
}

func (w ailing) assertReplaced() {
	w.Helper()
	w.await("the node to go", func() bool { return w.isGone(w.sick) })
	w.run(30 * time.Minute)
	assert.Equal(w, 1, w.sim.Outcomes().Ordered.API)
	assert.Equal(w, 1, w.sim.Outcomes().Deleted)
	assert.Len(w, w.serving(w.app), w.app.replicas)
	assert.Empty(w, w.marked())
}

func TestARequestReplacesANodeOfAnyPoolAtItsMin(t *testing.T) {
	for _, settings := range [][]string{nil, {consolidate, "consolidate-during:mon_0100-0200"}} {
		inAiling(t, 2, settings, func(w ailing) {
			w.editNode(w.sick, func(node *corev1.Node) { node.Spec.Unschedulable = true })
			w.eachSecond = func() {
				require.NotEmpty(w, w.serving(w.app))
				if len(w.evictions) > 0 {
					require.GreaterOrEqual(w, len(w.web.State().In(dokstest.Running)), 2)
				}
			}
			w.request()
			w.assertReplaced()
		})
	}
}

func TestAKillAtAnyMomentOfARepairBuysNothingTwice(t *testing.T) {
	for after := time.Duration(0); after < 3*time.Minute; after += 7 * time.Second {
		inAiling(t, 2, nil, func(w ailing) {
			w.request()
			w.run(after)
			w.restart()
			w.run(20 * time.Minute)
			if w.sim.Outcomes().Ordered.API == 0 {
				// The kill came before the order, which a move that is read back never places.
				assert.Empty(w, w.sim.Writes(), after)
				assert.Empty(w, w.marked(), after)
				return
			}
			w.assertReplaced()
		})
	}
}

func TestARequestThatCannotBeMetSaysWhatItNeedsAndIsDropped(t *testing.T) {
	inAiling(t, 2, []string{"max:2"}, func(w ailing) {
		w.request()
		w.awaitLog("Called off a move", "at its max of 2 and needs 3")
		w.web.SetTags(pooltags.Prefix+"enabled:true", pooltags.Prefix+"min:2")
		w.run(time.Minute)
		assert.Empty(w, w.sim.Writes())

		w.request()
		w.assertReplaced()
	})
	inAiling(t, 2, nil, func(w ailing) {
		w.deploy(&app{name: "batch", replicas: 1, milliCPU: 10, memoryMiB: 10, on: []string{w.sick}, edits: []func(*corev1.Pod){annotated(doksnode.DoNotDisrupt, "true")}})
		w.request()
		w.awaitLog("Called off a move", doksnode.DoNotDisrupt)
		assert.Empty(w, w.sim.Writes())
	})
}

func TestANodeThatStaysUnreadyIsRepairedThoughItsPodsNeverEnd(t *testing.T) {
	inAiling(t, 3, []string{"repair-after:15m"}, func(w ailing) {
		db := w.deploy(&app{name: "db", replicas: 1, stateful: true, milliCPU: 100, memoryMiB: 100, on: []string{w.sick}})
		w.breakDown(w.sick)
		w.run(14 * time.Minute)
		assert.Empty(w, w.sim.Writes())
		w.assertReplaced()
		assert.Len(w, w.serving(db), 1)
	})
}

func TestARepairBuysNothingIfTheAutoscalerHasAlready(t *testing.T) {
	inAiling(t, 3, []string{"repair-after:15m"}, func(w ailing) {
		w.breakDown(w.sick)
		w.run(6 * time.Minute)
		require.NoError(w, w.Provider.NodeGroup(w.web.ID()).IncreaseSize(w.Context(), 1))
		w.assertReplaced()
	})
}

func TestARepairBuysNothingIfThePodsHaveGotANodeOfAnotherPool(t *testing.T) {
	inAiling(t, 3, []string{"repair-after:15m"}, func(w ailing) {
		w.web.SetTags(pooltags.Prefix+"enabled:true", pooltags.Prefix+"min:2", pooltags.Prefix+"repair-after:15m")
		other := w.pool("other", small, 0)
		w.breakDown(w.sick)
		w.run(6 * time.Minute)
		require.NoError(w, w.Provider.NodeGroup(other.ID()).IncreaseSize(w.Context(), 1))
		w.assertReplaced()
	})
}

func TestARepairAndTheAutoscalerBuyOneNodeWhicheverIsFirst(t *testing.T) {
	for after := 4 * time.Minute; after < 6*time.Minute; after += 3 * time.Second {
		inAiling(t, 3, []string{"repair-after:5m"}, func(w ailing) {
			w.breakDown(w.sick)
			if w.run(after); len(w.web.State().In(dokstest.Running)) == 3 && !w.isGone(w.sick) {
				require.NoError(w, w.Provider.NodeGroup(w.web.ID()).IncreaseSize(w.Context(), 1))
			}
			w.assertReplaced()
		})
	}
}

func TestRepairsStopWhereNewNodesWillNotHelp(t *testing.T) {
	inAiling(t, 5, []string{"repair-after:5m"}, func(w ailing) {
		w.breakDown(w.sick)
		w.breakDown(w.web.State().Nodes[1].Name)
		w.run(time.Hour)
		assert.Empty(w, w.sim.Writes())
		assert.Contains(w, w.Status().Summary, "2 of 6 nodes are unready")
		assert.Len(w, w.log.Lines("Warning: a node is not replaced"), 2)
	})
	inAiling(t, 3, []string{"repair-after:5m"}, func(w ailing) {
		w.sim.StartUpgrade(0)
		w.breakDown(w.sick)
		w.run(time.Hour)
		assert.Empty(w, w.sim.Writes())
		assert.Contains(w, w.Status().Summary, "upgraded")
	})
}

func TestRepairsNeverLoop(t *testing.T) {
	for _, lasts := range []time.Duration{2 * time.Second, time.Hour} {
		inAiling(t, 12, []string{"repair-after:5m"}, func(w ailing) {
			began := time.Now()
			w.eachSecond = func() {
				for _, node := range w.nodes() {
					if isReady(node) && node.CreationTimestamp.After(began) && time.Since(node.CreationTimestamp.Time) >= lasts {
						w.breakDown(node.Name)
					}
				}
			}
			w.breakDown(w.sick)
			for range 3 {
				w.run(time.Hour)
				w.restart()
			}
			w.run(time.Minute)
			assert.Equal(w, 1, w.sim.Outcomes().Ordered.API, lasts)
			assert.Contains(w, w.Status().Summary, "has failed within a day")
		})
	}
}

// Virtual time begins on a Saturday, at midnight.
func TestMovesThatDisturbAPodBeginOnlyInAWindow(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		w.dear.SetTags(tags(consolidate, "consolidate-during:sat_0100-0101")...)
		idle := w.pool("idle", small, 1, consolidate, "consolidate-during:sat_0100-0101")
		w.cheap.SetTags(tags("priority:1")...)
		idle.SetTaints(dokstest.Taint{Key: "idle", Effect: "NoSchedule"})
		w.editNode(idle.State().Nodes[0].Name, func(node *corev1.Node) {
			node.Spec.Taints = []corev1.Taint{{Key: "idle", Effect: corev1.TaintEffectNoSchedule}}
		})
		w.run(59 * time.Minute)
		assert.Empty(w, idle.State().Nodes, "an empty node goes at any time")
		assert.Zero(w, w.sim.Outcomes().Ordered.API)
		assert.Contains(w, w.Status().Summary, "once a window of consolidate-during opens, from Sat 2000-01-01 01:00 UTC")

		w.run(2 * time.Minute)
		require.Empty(w, w.evictions, "the window has closed before the new node has come")
		w.await("the move to be finished all the same", func() bool { return len(w.dear.State().Nodes) == 0 })
	})
}

func TestNoMoveTakesAScheduledNode(t *testing.T) {
	inWorld(t, func(w *world) {
		web := w.pool("web", small, 0, consolidate, "family-min:0", "min-during:sat_0010-0100:3")
		w.run(10 * time.Minute)
		assert.Len(w, web.State().In(dokstest.Running), 3)
		w.run(49 * time.Minute)
		assert.Empty(w, w.log.Lines("Starting a move"))
		w.run(15 * time.Minute)
		assert.Zero(w, web.State().Target)
		assert.Equal(w, 3, w.sim.Outcomes().Ordered.API)
	})
}
