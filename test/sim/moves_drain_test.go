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
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
)

func TestAMoveEndsWhenItBecomesUnsafe(t *testing.T) {
	annotatePod := func(key, value string) func(*scene) {
		return func(w *scene) {
			w.EditPod(w.Serving("web")[0], func(pod *corev1.Pod) {
				metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
			})
		}
	}
	for why, cause := range map[string]func(*scene){
		doksnode.DoNotDisrupt: annotatePod(doksnode.DoNotDisrupt, "true"),
		doksnode.SafeToEvict:  annotatePod(doksnode.SafeToEvict, "false"),
		"upgraded":            func(w *scene) { w.Cloud.StartUpgrade(0) },
		"tags":                func(w *scene) { w.costly.SetTags(sim.Tags()...) },
		"no longer opted in":  func(w *scene) { w.costly.SetTags() },
		"is stale":            func(w *scene) { w.BreakWatches("pods") },
		"is not ready": func(w *scene) {
			w.Run(5 * time.Second)
			w.KillNode(w.cheap.Nodes()[0])
		},
	} {
		t.Run(why, func(t *testing.T) {
			app := webOf(2)
			app.Behavior.StartsIn = 2 * time.Minute
			// Kubernetes would delete the pods of a dead node just when the move gives up.
			app.Edit = func(t *corev1.PodTemplateSpec) {
				t.Spec.Tolerations = []corev1.Toleration{{
					Key:               corev1.TaintNodeUnreachable,
					Operator:          corev1.TolerationOpExists,
					Effect:            corev1.TaintEffectNoExecute,
					TolerationSeconds: new(int64(600)),
				}}
			}
			onCostlyNode(t, sim.Options{}, app, func(t *testing.T, w *scene) {
				w.Await("an eviction", w.hasEvicted)
				cause(w)
				w.Await("the move to end", func() bool {
					return len(w.Logs(moveCalledOff, why))+len(w.Logs(moveFailed, why)) > 0
				})
				w.Run(time.Second)
				assert.Len(t, w.Evictions(), 1)
				for _, mark := range []string{"draining", "avoid", "excluded"} {
					assert.NotContains(t, w.Marks(), w.node+": "+mark)
				}
				assert.Zero(t, w.deleted())
			})
		})
	}
}

func TestADrainThatLosesItsRoomBeforeItsFirstEvictionIsCalledOff(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.awaitPhase(disruption.Draining, func() {
			w.EditNode(w.cheap.Nodes()[0], func(node *corev1.Node) { node.Spec.Unschedulable = true })
		})
		w.Run(3 * time.Minute)
		assert.Empty(t, w.Evicted())
		assert.Len(t, w.Logs(moveCalledOff), 1)
		assert.Empty(t, w.Marks())
	})
}

func TestTagsThatFlickerEndNoMove(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.Await("the order", w.hasOrdered)
		w.costly.SetTags(sim.Tags()...)
		w.Run(time.Minute)
		w.costly.SetTags(sim.Tags(consolidate)...)
		w.assertMoved()
		assert.Empty(t, w.Logs(moveCalledOff))
	})
}

func TestAPodMayTakeItsWholeGracePeriod(t *testing.T) {
	app := webOf(2)
	app.Behavior.EndsIn = 40 * time.Minute
	app.Edit = func(t *corev1.PodTemplateSpec) { t.Spec.TerminationGracePeriodSeconds = new(int64(40 * 60)) }
	onCostlyNode(t, sim.Options{}, app, func(t *testing.T, w *scene) {
		w.assertMoved()
		assert.Greater(t, time.Since(w.Evictions()[0].At), 40*time.Minute)
		assert.Empty(t, w.Logs(moveFailed))
	})
}

func TestALoneReplicaGetsItsSuccessorFirstOnlyIfItsStrategyAllowsThat(t *testing.T) {
	for _, recreates := range []bool{false, true} {
		t.Run(fmt.Sprint("recreates ", recreates), func(t *testing.T) {
			app := webOf(1)
			app.Recreate = recreates
			onCostlyNode(t, sim.Options{Surge: true}, app, func(t *testing.T, w *scene) {
				w.Await("the drain", w.isDraining)
				counts := map[int]bool{}
				for end := time.Now().Add(2 * time.Minute); time.Now().Before(end); w.Run(50 * time.Millisecond) {
					counts[len(w.Serving("web"))] = true
				}
				w.assertMoved()
				assert.Equal(t, recreates, counts[0])
				assert.Equal(t, !recreates, counts[2])
			})
		})
	}
}

func TestAPodThatTheViewLacksKeepsItsNode(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.Await("the node to be empty", func() bool { return w.isDraining() && len(w.PodsOn(w.node)) == 0 })
		w.Run(15 * time.Second)
		w.SetWatchLag(time.Hour, "pods")
		late := tinyApp("late")
		late.Edit = func(t *corev1.PodTemplateSpec) { t.Spec.NodeName = w.node }
		w.Deploy(late)

		w.AwaitLog(moveFailed, "pod shop/late", "is still on it")
		assert.Zero(t, w.deleted())
	})
}

func TestANodeStaysWhileItsVolumesCannotBeSeen(t *testing.T) {
	onCostlyNode(t, sim.Options{DetachesIn: 3 * time.Minute}, webOf(2), func(t *testing.T, w *scene) {
		w.costly.SetTags(sim.Tags(consolidate, "consolidate-volumes:true")...)
		db := tinyApp("db", w.node)
		db.Stateful = true
		w.Deploy(db)
		w.Await("the node to be empty", func() bool { return w.isDraining() && len(w.PodsOn(w.node)) == 0 })
		mend := w.BreakWatches("volumeattachments")
		w.Run(5 * time.Minute)
		assert.Zero(t, w.deleted())
		mend()
		w.assertMoved()
	})
}

func TestALoadBalancerAlwaysReachesABackend(t *testing.T) {
	for _, replicas := range []int{1, 2} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			app := webOf(replicas)
			app.LoadBalancer = true
			onCostlyNode(t, sim.Options{Surge: true}, app, func(_ *testing.T, w *scene) {
				w.Run(time.Minute)
				isReachable := func() bool { return w.Reachable("web") }
				w.Await("the old node to go", w.always("the app is reachable", isReachable, w.isRemoved))
				w.assertMoved()
			})
		})
	}
}

func TestANodeReturnsToTheLoadBalancersWhenTheOtherBackendsFail(t *testing.T) {
	// DigitalOcean's default health checks admit a node after five of them, 3 s apart.
	const admittedAfter = 15 * time.Second
	app := webOf(2)
	app.LoadBalancer = true
	onCostlyNode(t, sim.Options{}, app, func(t *testing.T, w *scene) {
		w.Await("the node to leave the load balancers", func() bool {
			return slices.Contains(w.Marks(), w.node+": excluded")
		})
		moved := slices.DeleteFunc(w.Serving("web"), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == w.node })
		w.FailProbes(time.Minute, moved...)
		w.Run(time.Second)
		require.False(t, w.Reachable("web"))

		assert.True(t, w.RunUntil(admittedAfter+4*time.Second, func() bool { return w.Reachable("web") }))
		assert.Len(t, w.Evictions(), 1)
	})
}

func TestAWorkersPanicFailsItsMoveAlone(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.addLane(tinyApp("trial"), "consolidate-after:1m")
		doomed := w.addLane(tinyApp("doomed"), consolidate)
		other := w.addLane(tinyApp("other"), consolidate)
		w.Await("two moves to buy", func() bool { return w.ordered() == 3 })
		w.Inject(sim.Fault{Resource: "pods/eviction", Name: w.Serving("doomed")[0].Name, Panic: true})

		w.Await("the other node to go", func() bool { return w.Node(other) == nil })
		assert.Len(t, w.Logs(moveFailed), 1)
		assert.Len(t, w.Logs(moveFailed, doomed, "injected panic"), 1)
		assert.Equal(t, []string{"trial", "other"}, w.Evicted())
		assert.NotContains(t, w.Marks(), doomed+": draining")
		assert.False(t, w.isBreakerOpen())
	})
}

func TestAMoveHoldsStillWhileOneOfItsNodesIsUnreadyForAMinute(t *testing.T) {
	for which, nodeOf := range map[string]func(*scene) string{
		"the old node": func(w *scene) string { return w.node },
		"the new node": func(w *scene) string { return w.cheap.Nodes()[0] },
	} {
		t.Run(which, func(t *testing.T) {
			app := webOf(3)
			app.Behavior.StartsIn = 40 * time.Second
			onCostlyNode(t, sim.Options{}, app, func(t *testing.T, w *scene) {
				w.Await("an eviction", w.hasEvicted)
				w.Run(10 * time.Second)
				node := nodeOf(w)
				w.KillNode(node)
				w.Await("the node to be unready", func() bool { return !doksnode.IsReady(w.Node(node)) })
				before := len(w.Evictions())
				require.Less(t, before, 3)
				w.Run(time.Minute)
				assert.Len(t, w.Evictions(), before)
				assert.Contains(t, w.Status(), node+" is not ready")

				w.ReviveNode(node)
				w.assertMoved()
				assert.Len(t, w.Logs(moveStarted), 1)
				assert.Len(t, w.Logs(moveFinished), 1)
			})
		})
	}
}

func TestALaggingWatchHidesNoUnreadyReplicaFromAnEviction(t *testing.T) {
	for _, lag := range []time.Duration{time.Minute, 3 * time.Minute} {
		t.Run(lag.String(), func(t *testing.T) {
			onCostlyNode(t, sim.Options{}, webOf(3), func(t *testing.T, w *scene) {
				w.awaitPhase(disruption.Draining, func() {
					w.SetWatchLag(lag, "pods", "replicasets")
					w.FailProbes(100*time.Second, w.Serving("web")[1])
				})
				w.Run(95 * time.Second)
				assert.Empty(t, w.Evicted())

				w.Heal()
				w.assertMoved()
			})
		})
	}
}

func TestASlowStarterIsGivenTheTimeOfItsStartupProbe(t *testing.T) {
	app := webOf(1)
	app.Edit = func(t *corev1.PodTemplateSpec) {
		t.Spec.Containers[0].StartupProbe = &corev1.Probe{PeriodSeconds: 10, FailureThreshold: 180}
	}
	onCostlyNode(t, sim.Options{}, app, func(t *testing.T, w *scene) {
		w.Await("the app to run", w.AllRun)
		w.SetBehavior("web", sim.Behavior{StartsIn: 25 * time.Minute})
		w.assertMoved()
		assert.Len(t, w.Evictions(), 1)
		assert.Empty(t, w.Logs(moveFailed))
	})
}

func TestALoadBalancerGetsItsTimeFromWhenTheNodeLeftItWhileTheMoveHeldStill(t *testing.T) {
	app := webOf(2)
	app.LoadBalancer = true
	app.CheckEvery = 20
	onCostlyNode(t, sim.Options{}, app, func(t *testing.T, w *scene) {
		w.Await("the first eviction", w.hasEvicted)
		w.Run(time.Minute)
		w.annotate(w.node, doksnode.DoNotDisrupt, "true")
		w.Await("the node to leave the load balancer", func() bool {
			return slices.Contains(w.Marks(), w.node+": excluded")
		})
		w.Run(10 * time.Second)
		w.removeAnnotation(w.node, doksnode.DoNotDisrupt)
		assert.False(t, w.RunUntil(90*time.Second, w.isRemoved))
		w.assertMoved()
	})
}

func TestALoadBalancerGetsItsTimeAnewWhenARolloutTakesTheSuccessorToAnotherNode(t *testing.T) {
	app := webOf(1)
	app.LoadBalancer = true
	app.CheckEvery = 20
	onCostlyNode(t, sim.Options{Surge: true}, app, func(_ *testing.T, w *scene) {
		w.Await("the successor", func() bool { return len(w.Serving("web")) == 2 })
		w.Run(50 * time.Second)
		w.AddFixedPool(dokstest.PoolSpec{Name: "elsewhere", Size: expensive, Count: 1})
		w.EditNode(w.cheap.Nodes()[0], func(node *corev1.Node) { node.Spec.Unschedulable = true })
		w.RollOut("web", withAnnotation("release", "2"))
		isReachable := func() bool { return w.Reachable("web") }
		w.Await("the old node to go", w.always("the app is reachable", isReachable, w.isRemoved))
	})
}
