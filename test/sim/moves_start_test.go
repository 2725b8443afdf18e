package sim_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

func TestAMoveWaitsUntilItsNodeIsQuiet(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.Run(4 * time.Minute)
		w.Deploy(tinyApp("late", w.node))
		w.Run(4 * time.Minute)
		assert.Empty(t, w.Cloud.Writes())
		assert.Contains(
			t,
			w.Status(),
			"once no pod has arrived on it for 5m0s (consolidate-after), which is at 2000-01-01T00:09:00Z",
		)

		w.Await("the order", w.hasOrdered)
		w.Run(20 * time.Second)
		assert.Equal(t, 1, w.minOf(w.cheap), "the autoscaler must leave the new node")
		assert.False(t, w.isDraining())
		w.assertMoved()
		assert.Zero(t, w.minOf(w.cheap))
		assert.Len(t, w.Logs(moveFinished), 1)
	})
}

func TestNoMoveStartsAndTheStatusSaysWhy(t *testing.T) {
	flag := func(flag string) sim.Options { return sim.Options{Flags: []string{flag}} }
	budget := sim.Options{Configure: func(o *daemon.Options) { o.Config.MaxHourlyCost = new(0.4) }}
	deploy := func(edit func(*sim.App)) func(*scene) {
		return func(w *scene) {
			app := tinyApp("other", w.node)
			edit(&app)
			w.Deploy(app)
		}
	}
	for want, c := range map[string]struct {
		options sim.Options
		cause   func(*scene)
	}{
		"is stale":                     {cause: func(w *scene) { w.Run(time.Minute); w.BreakWatches("pods") }},
		"of the pools is stale":        {cause: func(w *scene) { w.Run(time.Minute); w.Cloud.Inject(dokstest.Fault{}) }},
		"may not create pods/eviction": {cause: func(w *scene) { w.Deny("create pods/eviction") }},
		"may not patch nodes":          {cause: func(w *scene) { w.Deny("patch nodes") }},
		"is being upgraded":            {cause: func(w *scene) { w.Cloud.StartUpgrade(0) }},
		"raise max or max_hourly_cost": {options: budget},
		"may not grow":                 {options: flag("--max-nodes-total=2")},
		"may not shrink":               {options: flag("--cores-total=9:100")},
		"--scale-down-enabled=false":   {options: flag("--scale-down-enabled=false")},
		"Job, which is left to finish": {cause: deploy(func(a *sim.App) { a.RunsFor = time.Hour })},
		"consolidate-volumes:true":     {cause: deploy(func(a *sim.App) { a.Stateful = true })},
		"give it a memory request": {cause: deploy(func(a *sim.App) {
			a.MilliCPU = 0
			a.MemoryMiB = 0
		})},
		"narrow its tolerations": {cause: deploy(func(a *sim.App) { a.Edit = tolerateOurTaints })},
		"of its replicas ready": {cause: func(w *scene) {
			w.Await("the app to run", w.AllRun)
			w.SetBehavior("web", sim.Behavior{StartsIn: time.Hour})
			w.Scale("web", 3)
		}},
	} {
		t.Run(want, func(t *testing.T) {
			onCostlyNode(t, c.options, webOf(2), func(t *testing.T, w *scene) {
				if c.cause != nil {
					c.cause(w)
				}
				w.Run(20 * time.Minute)
				w.assertUntouched()
				assert.Contains(t, w.Status(), want)
			})
		})
	}
}

func tolerateOurTaints(t *corev1.PodTemplateSpec) {
	for _, key := range []string{doksnode.TaintDraining, doksnode.TaintAvoid, doksnode.TaintToBeDeleted} {
		t.Spec.Tolerations = append(t.Spec.Tolerations, corev1.Toleration{
			Key:      key,
			Operator: corev1.TolerationOpExists,
		})
	}
}

func TestWithoutARightTheAutoscalerScalesDown(t *testing.T) {
	for _, rights := range [][]string{{"create pods/eviction"}, {"list pods", "watch pods"}} {
		t.Run(rights[0], func(t *testing.T) {
			withTwoReplicas(t, func(t *testing.T, w *scene) {
				w.Run(time.Minute)
				assert.Equal(t, 1, w.minOf(w.costly))
				w.Deny(rights...)
				w.Run(3 * time.Minute)
				assert.Zero(t, w.minOf(w.costly))
				assert.Contains(t, w.Status(), "scale-down is left to the autoscaler")
				assert.Len(t, w.Logs("Warning: scale-down is left to the autoscaler"), 1)

				w.Allow(rights...)
				w.assertMoved()
			})
		})
	}
}

func TestDemandElsewhereEndsNoMove(t *testing.T) {
	onCostlyNode(t, sim.Options{}, webOf(2), func(t *testing.T, w *scene) {
		batch := sim.Pool{Pool: w.Cloud.AddPool(dokstest.PoolSpec{
			Name:   "batch",
			Tags:   sim.Tags(),
			Labels: map[string]string{"batch": "true"},
			Taints: []dokstest.Taint{{Key: "batch", Effect: "NoSchedule"}},
		})}
		batch.Stall(1, dokstest.NeverListed)
		app := tinyApp("batch")
		app.Edit = func(t *corev1.PodTemplateSpec) {
			t.Spec.NodeSelector = map[string]string{"batch": "true"}
			t.Spec.Tolerations = []corev1.Toleration{{Key: "batch", Operator: corev1.TolerationOpExists}}
		}
		w.Deploy(app)

		require.True(t, w.RunUntil(9*time.Minute, w.isRemoved))
		w.Run(time.Minute)
		assert.Len(t, w.PodsOn(""), 1, "the demand has lasted")
		assert.Equal(t, 1, w.cheap.Target())
		assert.Equal(t, 1, w.deleted())
		assert.Len(t, w.Serving("web"), 2)
		assert.Empty(t, w.Marks())
	})
}

func TestShortJobsNeitherStopAMoveNorAreEvicted(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.Cron("cron", time.Minute, 90*time.Second)
		w.AwaitLog(moveFinished)
		w.Heal()
		w.assertMoved()
		assert.Len(t, w.Evictions(), 2)
	})
}

func TestAMoveLeavesRoomForAJobThatComesBack(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		for run := range 8 {
			name := fmt.Sprint("cron-", run)
			w.Deploy(sim.App{Name: name, Replicas: 1, MilliCPU: 3000, MemoryMiB: 10, RunsFor: 30 * time.Second})
			w.Run(4 * time.Minute)
		}
		assert.Empty(t, w.Cloud.Writes())
	})
}

func TestAMoveLeavesRoomForAWorkloadThatHasJustGrown(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.cheap.SetTags(sim.Tags("max:1")...)
		w.Run(time.Minute)
		w.Scale("web", 3)
		w.Run(9 * time.Minute)
		assert.Empty(t, w.Cloud.Writes(), "the cheap node holds three of its pods, and not four")
		assert.Contains(t, w.Status(), "leave room for one more pod like shop/web")
		w.assertMoved()
	})
}

func TestASmallWorkloadThatGrowsLaterDoesNotTakeTheRoomOfALargeOne(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.Deploy(tinyApp("small", w.node))
		w.cheap.SetTags(sim.Tags("max:1")...)
		w.Run(time.Minute)
		w.Scale("web", 3)
		w.Run(30 * time.Second)
		w.Scale("small", 2)
		w.Run(8 * time.Minute)
		assert.Empty(t, w.Cloud.Writes())
		assert.Contains(t, w.Status(), "leave room for one more pod like shop/web")
	})
}

// Virtual time begins on a Saturday, at midnight.
func TestMovesThatDisturbAPodBeginOnlyInAWindow(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		tags := sim.Tags(consolidate, "consolidate-during:sat_0100-0101", "consolidate-during:sat_0130-0131")
		w.costly.SetTags(tags...)
		w.cheap.SetTags(sim.Tags("priority:1")...)
		idle := w.Cloud.AddPool(dokstest.PoolSpec{
			Name:   "idle",
			Size:   small,
			Count:  1,
			Tags:   tags,
			Taints: []dokstest.Taint{{Key: "idle", Effect: "NoSchedule"}},
		})
		w.Run(59 * time.Minute)
		assert.Empty(t, idle.State().Nodes, "an empty node goes at any time")
		assert.Zero(t, w.ordered())
		assert.Contains(
			t,
			w.Status(),
			"only in a window of the tag consolidate-during, and the next one opens on Sat 2000-01-01 01:00 UTC",
		)

		w.Run(30 * time.Minute)
		assert.Equal(t, 1, w.ordered())
		require.Empty(t, w.Evicted(), "the window has closed before the new node has come")
		assert.True(t, w.RunUntil(5*time.Minute, w.isRemoved), "a drain that has begun outlasts its window")
	})
}

func TestNoMoveTakesAScheduledNode(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		web := w.AddPool("web", small, 0, consolidate, "family-min:0", "min-during:sat_0010-0100:3")
		w.Run(10 * time.Minute)
		assert.Len(t, web.Nodes(), 3)
		w.Run(49 * time.Minute)
		assert.Empty(t, w.Logs(moveStarted))
		w.Run(15 * time.Minute)
		assert.Zero(t, web.Target())
		assert.Equal(t, 3, w.ordered())
	})
}

func TestASuccessorThatAdmissionWouldRefuseIsFoundBeforeAnythingIsBought(t *testing.T) {
	for _, stateful := range []bool{false, true} {
		t.Run(fmt.Sprint("stateful ", stateful), func(t *testing.T) {
			app := webOf(2)
			app.Stateful = stateful
			onCostlyNode(t, sim.Options{}, app, func(_ *testing.T, w *scene) {
				w.costly.SetTags(sim.Tags(consolidate, "consolidate-volumes:true")...)
				w.Await("the app to run", w.AllRun)
				w.RefusePods(func(pod *corev1.Pod) bool { return sim.AppOf(pod) == "web" })
				w.AwaitLog(moveCalledOff, "its replacement pod could not be made", "an admission policy denied the pod")
				w.Run(time.Minute)
				w.assertUntouched()

				w.RefusePods(nil)
				w.assertMoved()
			})
		})
	}
}

func TestOnlyTheNodeWhoseDryRunFailsBacksOff(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.costly = w.AddPool("costly", "c-4", 2, consolidate, "scale-down-utilization:0")
		// It costs less than the two nodes together, and more than one. Neither of those holds both pods.
		w.AddPool("merged", large, 0)
		nodes := w.costly.Nodes()
		for i, name := range []string{"sound", "refused"} {
			w.Deploy(sim.App{Name: name, Replicas: 1, MilliCPU: 2500, MemoryMiB: 100, On: nodes[i : i+1]})
		}
		w.Await("the apps to run", w.AllRun)
		w.RefusePods(func(pod *corev1.Pod) bool { return sim.AppOf(pod) == "refused" })

		w.AwaitLog(moveCalledOff, "its replacement pod could not be made")
		require.NotEmpty(t, w.Logs(moveStarted, nodes[0], nodes[1]), "a move of both nodes")
		assert.Empty(t, w.Cloud.Writes())
		w.Run(5 * time.Second)
		assert.Nil(t, w.recordOn(nodes[0]).Failure)
		assert.NotNil(t, w.recordOn(nodes[1]).Failure)

		w.AddPool("cheap", medium, 0)
		w.AwaitLog(moveFinished)
		assert.Equal(t, nodes[1:], w.costly.Nodes())
		assert.NotContains(t, w.Evicted(), "refused")
	})
}

func TestMovesWorkWithoutTheRightToCreatePods(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.Deny("create pods")
		w.assertMoved()
		assert.Empty(t, w.Writes("pods"))
	})
}
