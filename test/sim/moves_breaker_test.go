package sim_test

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
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

func (w *scene) isBreakerOpen() bool { return w.gauge("circuit_breaker_open") == 1 }

const breakerOpened = "the circuit breaker has opened"

// addDoomedLane adds an app whose pods start on no other node. Its move comes before those of other lanes.
func (w *scene) addDoomedLane(trouble sim.Trouble) {
	app := tinyApp("web")
	app.Behavior.Trouble = trouble
	w.node = w.addLane(app, "consolidate-after:1m")
}

func (w *scene) addLanes(names ...string) (nodes []string) {
	for _, name := range names {
		nodes = append(nodes, w.addLane(tinyApp(name), consolidate))
	}
	return nodes
}

func (w *scene) isBackHome() bool {
	return slices.ContainsFunc(w.Serving("web"), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == w.node })
}

func (w *scene) awaitLines(count int, text string) []sim.LogLine {
	w.t.Helper()
	require.True(
		w.t,
		w.RunUntil(3*time.Hour, func() bool { return len(w.Logs(text)) >= count }),
		"%d times: %s",
		count,
		text,
	)
	return w.Logs(text)
}

// assertTrialAndThenSideBySide takes the log lines of three moves that were due at once.
func (w *scene) assertTrialAndThenSideBySide(started, finished []sim.LogLine) {
	w.t.Helper()
	evictions := slices.DeleteFunc(w.Evictions(), func(e sim.Eviction) bool { return e.At.Before(started[0].At) })
	assert.True(
		w.t,
		started[1].At.After(evictions[0].At.Add(5*time.Second)),
		"the second move waits for the trial's successor",
	)
	assert.True(w.t, started[2].At.Before(evictions[1].At), "the third move does not wait for the second")
	assert.Less(w.t, finished[2].At.Sub(finished[1].At), time.Minute)
}

func TestAfterAStartOneMoveIsTriedFirst(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.addLanes("a", "b", "c")
		finished := w.awaitLines(3, moveFinished)
		w.assertTrialAndThenSideBySide(w.Logs(moveStarted), finished)
		assert.Empty(t, w.Events("CircuitBreakerClosed"), "it has never been open")
	})
}

func TestTheCircuitBreakerOpensAndClosesAfterATrialThoughOneWorkloadCanNeverMove(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.addDoomedLane(sim.NoImage)
		w.addLanes("a", "b", "c")
		w.Run(time.Minute)
		assert.False(t, w.isBreakerOpen())

		w.AwaitLog(breakerOpened)
		w.Run(25 * time.Minute)
		assert.True(t, w.isBreakerOpen())
		assert.True(t, w.isBackHome())
		assert.Equal(t, []string{"web"}, w.Evicted())
		assert.Empty(t, w.Events("CircuitBreakerClosed"))

		before := len(w.Logs(moveStarted))
		w.Await("the others to move", func() bool { return len(w.Logs(moveFinished, "-costly")) == 3 })
		w.assertTrialAndThenSideBySide(w.Logs(moveStarted)[before:], w.Logs(moveFinished, "-costly"))
		assert.False(t, w.isBreakerOpen())
		assert.Len(t, w.Events("CircuitBreakerClosed"), 1)
		w.Settle()
	})
}

// Two Events of one Node and one instant have the same name, so the move must end before the breaker opens.
func TestASuccessorThatFailsAfterItsMoveWasCalledOffOpensTheCircuitBreakerWithAnEvent(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.addDoomedLane(sim.NoImage)
		w.Await("an eviction", w.hasEvicted)
		w.pause()
		w.AwaitLog(moveCalledOff)
		w.resume()
		assert.Empty(t, w.Events("CircuitBreakerOpened"))

		w.Run(5 * time.Minute)
		assert.True(t, w.isBreakerOpen())
		assert.True(t, w.isBackHome())
		require.Len(t, w.Events("CircuitBreakerOpened"), 1)
		assert.Equal(t, w.node, w.Events("CircuitBreakerOpened")[0].InvolvedObject.Name)
	})
}

func TestTheCircuitBreakerOutlastsAKillAtEachStepOfARollback(t *testing.T) {
	const mostSteps = 6
	for step := range mostSteps + 1 {
		t.Run(fmt.Sprint("write ", step), func(t *testing.T) {
			inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
				w.addDoomedLane(sim.NoImage)
				w.addLanes("other")
				w.Await("an eviction", w.hasEvicted)
				w.Run(time.Minute)
				w.killAtStep(step, func() bool { return w.phase() == disruption.BackOff })

				w.Run(20 * time.Minute)
				assert.True(t, w.isBreakerOpen())
				assert.True(t, w.isBackHome())
				assert.Equal(t, []string{"web"}, w.Evicted())
			})
		})
	}
}

func TestEmptyNodesGoAndDeadOnesAreRepairedWhileTheCircuitBreakerIsOpen(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.addDoomedLane(sim.NoImage)
		ailing := w.AddPool("ailing", small, 3, "min:3", "repair-after:5m")
		dead := ailing.Nodes()[0]
		w.Deploy(tinyApp("api", dead))
		w.AwaitLog(breakerOpened)
		empty := w.AddPool("empty", small, 1, consolidate)
		w.KillNode(dead)

		w.Run(20 * time.Minute)
		assert.True(t, w.isBreakerOpen())
		assert.Zero(t, empty.Target())
		assert.Nil(t, w.Node(dead))
		assert.Len(t, ailing.Nodes(), 3)
		assert.True(t, w.AllRun())
	})
}

func TestAFailedTrialDoublesTheWait(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.addDoomedLane(sim.NoImage)
		nodes := w.addLanes("a", "b")
		w.Await("the apps to run", w.AllRun)
		w.SetBehavior("a", sim.Behavior{Trouble: sim.NoImage, Except: nodes})
		w.SetBehavior("b", sim.Behavior{Trouble: sim.NoImage, Except: nodes})

		for i, wait := range []time.Duration{30 * time.Minute, time.Hour} {
			w.awaitLines(i+1, breakerOpened)
			w.Run(wait - time.Minute)
			assert.True(t, w.isBreakerOpen())
			assert.Len(t, w.Evicted(), i+1)
			w.Run(2 * time.Minute)
			assert.False(t, w.isBreakerOpen())
		}
	})
}

func TestRemovingTheMovesAnnotationEndsTheOutage(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.addDoomedLane(sim.NoImage)
		w.Await("the back-off", func() bool { return w.phase() == disruption.BackOff })
		w.Run(time.Minute)
		require.True(t, w.isBreakerOpen())

		w.SetBehavior("web", sim.Behavior{})
		w.removeAnnotation(w.node, doksnode.Move)
		w.Run(20 * time.Second)
		assert.False(t, w.isBreakerOpen())
		assert.True(t, w.RunUntil(10*time.Minute, func() bool { return w.Node(w.node) == nil }))
	})
}

func TestASuccessorThatDoesNotStartEndsTheMoveForLongerEachTime(t *testing.T) {
	onCostlyNode(t, sim.Options{}, webOf(2), func(t *testing.T, w *scene) {
		w.Deploy(tinyApp("other", w.node))
		w.SetBehavior("web", sim.Behavior{Trouble: sim.NeverReady, Except: []string{w.node}})
		w.AwaitLog(moveFailed, "the replacement of pod shop/web")
		w.Run(time.Minute)
		assert.Equal(t, []string{"web"}, w.Evicted(), "no other workload is tried on that node")
		assert.True(t, w.AllRun())
		assert.Empty(t, w.Marks())

		w.Restart()
		w.Run(55 * time.Minute)
		assert.Contains(t, w.Status(), "the next attempt is not before")
		assert.Len(t, w.Logs(moveStarted), 1)
		w.awaitLines(2, moveFailed)
		w.Run(110 * time.Minute)
		assert.Len(t, w.Logs(moveStarted), 2)

		w.removeAnnotation(w.node, doksnode.Move)
		w.Run(time.Minute)
		assert.Len(t, w.Logs(moveStarted), 3, "removing the annotation ends the back-off")
	})
}

func TestTheAutoscalerLeavesTheOldNodeOfAFailedReplace(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.costly = w.AddPool("apps", small, 1)
		w.node = w.costly.Nodes()[0]
		w.Deploy(tinyApp("web", w.node))
		w.Await("the app to run", w.AllRun)
		w.SetBehavior("web", sim.Behavior{Trouble: sim.NoImage, Except: []string{w.node}})
		w.request()

		w.AwaitLog(breakerOpened)
		w.Run(25 * time.Minute)
		assert.False(t, w.isRemoved())
		assert.True(t, w.isBackHome())
		assert.Equal(t, []string{"web"}, w.Evicted())
		w.Settle()
	})
}

func TestASurgedPodWhoseSuccessorFailsIsNeverDown(t *testing.T) {
	for _, trouble := range []sim.Trouble{sim.NoImage, sim.NeverReady, sim.Crashes} {
		t.Run(string(trouble), func(t *testing.T) {
			inScene(t, sim.Options{Surge: true}, func(t *testing.T, w *scene) {
				w.addDoomedLane(trouble)
				w.Await("the app to run", w.AllRun)
				w.RunUntil(25*time.Minute, w.always("the app is served", w.isBackHome, func() bool { return false }))
				assert.Len(t, w.Logs(moveFailed), 1)
				assert.True(t, w.isBreakerOpen())
				assert.Empty(t, w.Evicted())
				require.Len(t, w.Pods("web"), 1)
				assert.NotNil(t, metav1.GetControllerOf(w.Pods("web")[0]))
			})
		})
	}
}

func TestASecondRequestDoesNotTakeTheNodeThatAPodMayNeedAgain(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.node = w.AddPool("apps", small, 1).Nodes()[0]
		w.Deploy(tinyApp("web", w.node))
		w.Await("the app to run", w.AllRun)
		w.SetBehavior("web", sim.Behavior{Trouble: sim.NoImage, Except: []string{w.node}})
		w.request()
		w.Await("an eviction", w.hasEvicted)
		w.request()

		w.Run(20 * time.Minute)
		assert.True(t, w.isBackHome())
		assert.Len(t, w.Logs(moveStarted), 1)
	})
}

func TestASuccessorIsStillAwaitedWhileTheReplicaSetsCannotBeWatched(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.addDoomedLane(sim.NoImage)
		w.Await("an eviction", w.hasEvicted)
		mend := w.BreakWatches("replicasets")
		w.Run(4 * time.Minute)
		mend()
		w.Run(10 * time.Minute)
		assert.True(t, w.isBackHome())
	})
}

func TestAReplicaThatAScaleOutAddsIsNotTakenForTheSuccessor(t *testing.T) {
	for _, stateful := range []bool{false, true} {
		t.Run(fmt.Sprint("stateful ", stateful), func(t *testing.T) {
			inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
				w.node = w.AddPool("apps", small, 1).Nodes()[0]
				app := tinyApp("web", w.node)
				app.Stateful = stateful
				w.Deploy(app)
				w.Await("the app to run", w.AllRun)
				w.SetBehavior("web", sim.Behavior{Trouble: sim.NoImage, Except: []string{w.node}})
				w.request()
				w.Await("an eviction", w.hasEvicted)
				w.Run(time.Minute)

				// The next replica can go only to a node on which it starts.
				w.EditNode(w.Pods("web")[0].Spec.NodeName, func(node *corev1.Node) { node.Spec.Unschedulable = true })
				good := w.AddPool("good", small, 1, "min:1").Nodes()[0]
				w.SetBehavior("web", sim.Behavior{Trouble: sim.NoImage, Except: []string{w.node, good}})
				w.Scale("web", 2)
				w.Run(10 * time.Minute)
				assert.Len(t, w.Logs(breakerOpened), 1)
				assert.NotNil(t, w.Node(w.node))
			})
		})
	}
}

func TestTheCircuitBreakerWaitsForEveryWorkloadThatAMoveHasHarmed(t *testing.T) {
	for _, mended := range []string{"a", "b"} {
		t.Run("only "+mended+" is mended", func(t *testing.T) {
			inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
				w.node = w.AddPool("apps", medium, 1).Nodes()[0]
				// The largest pod goes first, and its successor lets the next two go side by side.
				w.Deploy(sim.App{Name: "first", Replicas: 1, MilliCPU: 1000, MemoryMiB: 1000, On: []string{w.node}})
				other := w.AddPool("other", small, 1, "min:1").Nodes()[0]
				for _, name := range []string{"a", "b"} {
					w.Deploy(sim.App{
						Name:      name,
						Replicas:  2,
						MilliCPU:  100,
						MemoryMiB: 100,
						On:        []string{w.node, other},
					})
				}
				w.Await("the apps to run", w.AllRun)
				w.SetBehavior("a", sim.Behavior{Trouble: sim.NeverReady})
				w.SetBehavior("b", sim.Behavior{Trouble: sim.NeverReady})
				w.request()
				w.AwaitLog(breakerOpened)
				require.ElementsMatch(t, []string{"first", "a", "b"}, w.Evicted())

				w.Run(5 * time.Minute)
				w.SetBehavior(mended, sim.Behavior{})
				w.Run(time.Hour)
				assert.True(t, w.isBreakerOpen())
			})
		})
	}
}

func TestAnOutageOutlastsItsNodeAndARestart(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		app := tinyApp("web")
		app.Behavior.Trouble = sim.NoImage
		w.node = w.addLane(app, "consolidate-after:1m", "repair-after:5m")
		w.AddPool("others", small, 4, "min:4")
		w.Await("the back-off", func() bool { return w.phase() == disruption.BackOff })
		w.KillNode(w.node)
		w.Await("the node to go", func() bool { return w.Node(w.node) == nil })
		w.Restart()
		w.Run(40 * time.Minute)
		require.False(t, w.isServed())
		assert.True(t, w.isBreakerOpen())

		w.SetBehavior("web", sim.Behavior{})
		w.Await("the outage to end", func() bool { return !w.isBreakerOpen() })
		w.Settle()
	})
}

func TestARolloutThatGetsStuckAfterAFailedMoveDoesNotKeepTheBreakerOpen(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.Run(time.Minute)
		w.SetRegistryDown(true)
		w.AwaitLog("the circuit breaker has opened")
		w.Await("the rollback", w.AllRun)
		w.SetRegistryDown(false)
		w.RollOut("web", withMissingImage)
		w.Run(40 * time.Minute)
		assert.Len(t, w.Serving("web"), 2)
		assert.NotContains(t, w.ConfigMap("doks-autoscaler-status").Data["v1.json"], `"circuitBreaker"`)
	})
}

func TestAPodOfAScaleOutDoesNotPassForASuccessorThatWasRemovedWhileItFailed(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.Await("the order", w.hasOrdered)
		w.SetBehavior("web", sim.Behavior{Trouble: sim.NoImage})
		w.Await("the eviction", func() bool { return len(w.Evictions()) > 0 })
		w.Run(20 * time.Second)
		elsewhere := w.AddFixedPool(dokstest.PoolSpec{Name: "elsewhere", Size: expensive, Count: 1}).Nodes()
		w.EditNode(w.cheap.Nodes()[0], func(node *corev1.Node) { node.Spec.Unschedulable = true })
		w.SetBehavior("web", sim.Behavior{Trouble: sim.NoImage, Except: elsewhere})
		w.Scale("web", 3)
		w.Await("the third pod", func() bool { return len(w.Serving("web")) == 2 })
		w.Scale("web", 2)
		w.Run(time.Minute)
		assert.True(t, w.isBreakerOpen())
		assert.Len(t, w.Evicted(), 1)
	})
}

func TestAnOutageOutlastsARestartWhenARepairTakesItsNodeDuringTheRollback(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.addDoomedLane(sim.NoImage)
		w.AddPool("others", small, 4, "min:4")
		w.AwaitLog(breakerOpened)
		w.KillNode(w.node)
		w.Await("the pod to be sent back", func() bool { return len(w.Evictions()) == 2 })
		w.annotate(w.node, doksnode.Replace, "true")
		w.Await("the repair", func() bool { return w.recordOn(w.node).Kind == moves.Repair })
		w.Run(5 * time.Second)
		w.Restart()
		w.Run(time.Minute)
		assert.True(t, w.isBreakerOpen())
	})
}
