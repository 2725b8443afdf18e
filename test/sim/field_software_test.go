package sim_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// withIdleNode runs a test on two nodes of a pool that may not grow. The first is busy, and the second has no pod yet.
func withIdleNode(t *testing.T, o sim.Options, test func(*testing.T, *scene)) {
	t.Helper()
	inScene(t, o, func(t *testing.T, w *scene) {
		w.costly = w.AddPool("apps", medium, 2, consolidate, "max:2")
		w.node = w.costly.Nodes()[1]
		w.Deploy(sim.App{
			Name:      "busy",
			Replicas:  1,
			MilliCPU:  1500,
			MemoryMiB: 100,
			On:        w.costly.Nodes()[:1],
			Edit:      doNotDisrupt,
		})
		test(t, w)
	})
}

func (w *scene) deletedAt() time.Time { return w.Writes(sim.CloudNodes)[0].At }

func TestANodeWithOnlyLonghornsPodGoes(t *testing.T) {
	withIdleNode(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.Install(workloads.Longhorn{Namespace: sim.AppNamespace})
		require.True(t, w.RunUntil(15*time.Minute, w.isRemoved), w.Status())
		assert.Len(t, w.PerNodeEvictions(workloads.StorageAgent), 1)
		w.Settle()
	})
}

func TestLonghornsPodKeepsANodeThatHoldsData(t *testing.T) {
	withIdleNode(t, sim.Options{}, func(_ *testing.T, w *scene) {
		longhorn := workloads.Longhorn{Namespace: sim.AppNamespace}
		w.Install(longhorn)
		w.Apply(longhorn.Budget())
		w.Run(30 * time.Minute)
		w.assertUntouched()
	})
}

func TestThePrimaryOfADatabaseIsReplacedAfterItsOperatorHasSwitchedOver(t *testing.T) {
	inPoolAtItsMin(t, 2, nil, func(t *testing.T, w *scene) {
		db := workloads.CloudNativePG{Namespace: sim.AppNamespace, Name: "db"}
		w.Apply(db.Budget())
		w.Install(db)
		w.Run(time.Minute)
		for _, pod := range w.Pods("db") {
			if pod.Labels[workloads.RoleLabel] == "primary" {
				w.node = pod.Spec.NodeName
			}
		}
		w.annotate(w.node, doksnode.Replace, "delete-emptydir-data")
		w.assertReplaced()
		for _, e := range w.Evictions() {
			assert.NotEqual(t, "primary", e.Pod.Labels[workloads.RoleLabel])
		}
	})
}

func TestThePodsOfDaemonSetsAreEvictedLast(t *testing.T) {
	for name, c := range map[string]struct {
		asks, flag        string
		occupied, evicted bool
	}{
		"from a node that had pods":   {occupied: true, evicted: true},
		"unless the pod declines":     {occupied: true, asks: "false"},
		"or the flag does":            {occupied: true, flag: "--daemonset-eviction-for-occupied-nodes=false"},
		"not from an empty node":      {},
		"unless the pod asks for it":  {asks: "true", evicted: true},
		"or the flag asks for it too": {flag: "--daemonset-eviction-for-empty-nodes", evicted: true},
	} {
		t.Run(name, func(t *testing.T) {
			withIdleNode(t, sim.Options{Flags: strings.Fields(c.flag)}, func(t *testing.T, w *scene) {
				const flushes = 20 * time.Second
				logs := sim.App{
					Name:      "logs",
					PerNode:   true,
					MilliCPU:  10,
					MemoryMiB: 10,
					Behavior:  sim.Behavior{EndsIn: flushes},
				}
				if c.asks != "" {
					logs.Edit = withAnnotation(sim.EnableDaemonSetEviction, c.asks)
				}
				w.Deploy(logs)
				if c.occupied {
					w.Deploy(tinyApp("web", w.node))
				}
				w.Await("the node to go", w.isRemoved)
				evictions := w.PerNodeEvictions("logs")
				require.Equal(t, c.evicted, len(evictions) == 1)
				if c.evicted {
					assert.GreaterOrEqual(t, w.deletedAt().Sub(evictions[0].At), flushes-time.Second)
				}
				// The pods that give a node its network outlast the others.
				for _, e := range w.PerNodeEvictions(workloads.SystemPods) {
					assert.True(t, !c.evicted || e.At.Sub(evictions[0].At) >= flushes-time.Second)
				}
			})
		})
	}
}

func TestANodeStaysUntilItsReplacementHasTheBackendOfADaemonSet(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.costly = w.AddPool("costly", expensive, 1, consolidate)
		w.AddPool("cheap", small, 0)
		w.node = w.costly.Nodes()[0]
		w.Deploy(tinyApp("web", w.node))
		w.Deploy(sim.App{Name: "ingress", PerNode: true, LoadBalancer: true, MilliCPU: 10, MemoryMiB: 10})
		w.Run(time.Minute)
		w.SetBehavior("ingress", sim.Behavior{StartsIn: 6 * time.Minute})

		w.Await("an eviction", w.hasEvicted)
		assert.Len(t, w.Serving("ingress"), 2, "the new node has the old one's DaemonSets before it gets a pod")
		w.Await(
			"the old node to go",
			w.always("the app is reachable", func() bool { return w.Reachable("ingress") }, w.isRemoved),
		)
		w.assertMoved()
	})
}

func TestTheLastBackendOfALoadBalancerKeepsAnEmptyNode(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.AddPool("edge", small, 2, consolidate)
		w.Deploy(sim.App{Name: "ingress", PerNode: true, LoadBalancer: true, MilliCPU: 10, MemoryMiB: 10})
		w.Run(time.Hour)
		assert.Equal(t, 1, w.deleted())
		assert.True(t, w.Reachable("ingress"))
	})
}

func TestALoadBalancerGetsItsOwnTime(t *testing.T) {
	for name, c := range map[string]struct {
		scan       string
		checkEvery int
	}{
		"with short loops":        {"2s", 0},
		"with slow health checks": {"10s", 10},
		"with the slowest":        {"2s", 300},
	} {
		t.Run(name, func(t *testing.T) {
			app := webOf(2)
			app.LoadBalancer = true
			app.CheckEvery = c.checkEvery
			onCostlyNode(
				t,
				sim.Options{Flags: []string{"--scan-interval=" + c.scan}},
				app,
				func(t *testing.T, w *scene) {
					w.Run(time.Second)
					require.True(t, w.RunUntil(2*time.Hour, w.isRemoved))
					assert.Empty(t, w.Logs(moveFailed))
				},
			)
		})
	}
}

func TestWithoutALoadBalancerNoMoveWaitsForOne(t *testing.T) {
	withIdleNode(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.Await("the node to go", w.isRemoved)
		assert.Less(t, w.deletedAt().Sub(w.Logs(moveStarted)[0].At), 15*time.Second)
	})
}

func TestNoPodIsMadeWhileAWebhookIsDown(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		node := wasteful(w.World)
		w.Deploy(sim.App{
			Name:      "injector",
			Replicas:  1,
			MilliCPU:  300,
			MemoryMiB: 300,
			Webhook:   true,
			On:        []string{node},
		})
		w.Run(time.Minute)
		for i, milliCPU := range []int{500, 400, 100, 50} {
			w.Deploy(sim.App{
				Name:      fmt.Sprint("client-", i),
				Replicas:  2,
				MilliCPU:  milliCPU,
				MemoryMiB: milliCPU,
				On:        []string{node, node},
			})
		}
		w.AwaitLog(moveFinished)
		require.Len(t, w.Evicted(), 9)
		for i := range 4 {
			for _, pod := range w.Pods(fmt.Sprint("client-", i)) {
				assert.Contains(t, pod.Labels, sim.Injected, pod.Name)
			}
		}
	})
}

func TestATaskThatIsNoJobFinishes(t *testing.T) {
	for name, edit := range map[string]func(*corev1.Pod, string){
		"a CI runner":             func(*corev1.Pod, string) {},
		"one that has no owner":   func(pod *corev1.Pod, _ string) { pod.OwnerReferences = nil },
		"one that names its node": func(pod *corev1.Pod, node string) { pod.Spec.NodeName = node },
		"one that restarts itself": func(pod *corev1.Pod,
			_ string) {
			pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
		},
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
				w.costly = w.AddPool("costly", expensive, 1, consolidate)
				w.AddPool("cheap", large, 0, consolidate)
				w.node = w.costly.Nodes()[0]
				build := workloads.Runner(sim.AppNamespace, "build", 5500, 25*time.Minute)
				edit(build, w.node)
				w.CreatePod(build, w.node)

				w.Run(24 * time.Minute)
				assert.Empty(t, w.Cloud.Writes())
				assert.Empty(t, w.Evictions())
				w.Await("the node to go", w.isRemoved)
			})
		})
	}
}

func TestANodeWithOnlyTasksRunsEmpty(t *testing.T) {
	withIdleNode(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.CreatePod(workloads.Runner(sim.AppNamespace, "first", 200, 30*time.Minute), w.node)
		for i := 0; i < 8 && !w.isRemoved(); i++ {
			w.Run(12 * time.Minute)
			w.CreatePod(workloads.Runner(sim.AppNamespace, fmt.Sprint("build-", i), 200, 30*time.Minute))
		}
		require.True(t, w.isRemoved(), w.Status())
		assert.Empty(t, w.Evictions())
		assert.Less(t, w.deletedAt().Sub(w.Logs("Ready")[0].At), 32*time.Minute)
	})
}

func TestRoomUnderAnExpendablePodIsWonOrLeftAlone(t *testing.T) {
	for _, policy := range []corev1.PreemptionPolicy{corev1.PreemptLowerPriority, corev1.PreemptNever} {
		t.Run(string(policy), func(t *testing.T) {
			withIdleNode(t, sim.Options{Surge: true}, func(t *testing.T, w *scene) {
				w.Deploy(sim.App{
					Name: "filler", Replicas: 1, MilliCPU: 1500, MemoryMiB: 100, On: w.costly.Nodes()[:1],
					Behavior: sim.Behavior{EndsIn: 25 * time.Second},
					Edit:     func(t *corev1.PodTemplateSpec) { t.Spec.Priority = new(int32(-100)) },
				})
				w.Deploy(sim.App{
					Name: "web", Replicas: 1, MilliCPU: 800, MemoryMiB: 100, On: []string{w.node},
					Edit: func(t *corev1.PodTemplateSpec) { t.Spec.PreemptionPolicy = &policy },
				})
				w.Run(time.Minute)
				w.RunUntil(30*time.Minute, w.always("the app is served", w.isServed, w.isRemoved))
				assert.Empty(t, w.Logs(moveFailed))
				assert.Equal(t, policy != corev1.PreemptNever, w.isRemoved(), w.Status())
			})
		})
	}
}

func TestSurgeSatisfiesABudgetOfOneAvailableReplica(t *testing.T) {
	app := webOf(1)
	app.MinAvailable = 1
	onCostlyNode(t, sim.Options{Surge: true}, app, func(_ *testing.T, w *scene) {
		w.Run(time.Minute)
		w.Await("the old node to go", w.always("the app is served", w.isServed, w.isRemoved))
		w.assertMoved()
	})
}

func TestALoneReplicaStaysIfSurgeIsOnAndItsRightIsMissing(t *testing.T) {
	onCostlyNode(t, sim.Options{Surge: true}, webOf(1), func(t *testing.T, w *scene) {
		w.Deny("patch pods")
		w.AwaitLog(moveCalledOff, "--surge=false")
		assert.Empty(t, w.Cloud.Writes())
		assert.Empty(t, w.Evicted())
	})
}

func TestAPodThatIsDownKeepsNoNode(t *testing.T) {
	for name, c := range map[string]struct {
		surge bool
		spoil func(*scene)
	}{
		"a stuck rollout": {spoil: func(w *scene) { w.RollOut("web", withMissingImage) }},
		"a rollout whose pods are refused": {spoil: func(w *scene) {
			w.RefusePods(func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == "refused" })
			w.RollOut("web", func(t *corev1.PodTemplateSpec) { t.Spec.Containers[0].Image = "refused" })
		}},
		"a replica that is unready": {surge: true,
			spoil: func(w *scene) { w.FailProbes(24*time.Hour, w.Serving("web")[0]) }},
		"a Job that never starts": {spoil: func(w *scene) {
			w.Deploy(sim.App{Name: "job", Replicas: 6, RunsFor: time.Minute, MemoryMiB: 10, On: w.costly.Nodes(),
				Edit: withMissingImage})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inScene(t, sim.Options{Surge: c.surge}, func(t *testing.T, w *scene) {
				w.costly = w.AddPool("apps", medium, 6, "consolidate-after:24h")
				w.Deploy(sim.App{Name: "web", Replicas: 6, MilliCPU: 100, MemoryMiB: 100, On: w.costly.Nodes()})
				w.Run(time.Minute)
				c.spoil(w)
				w.Run(time.Minute)
				found := len(w.Serving("web"))

				keepsItsReplicas := func() bool { return len(w.Serving("web")) >= found-1 }
				shrunk := w.RunUntil(90*time.Minute, w.always(
					"one replica goes at a time",
					keepsItsReplicas,
					func() bool { return w.costly.Target() <= 2 },
				))
				assert.True(t, shrunk, w.Status())
				assert.Empty(t, w.Logs(moveFailed))
				assert.GreaterOrEqual(t, len(w.Serving("web")), found)
			})
		})
	}
}

func TestABrokenReplicaMovesAfterThoseThatServe(t *testing.T) {
	onCostlyNode(t, sim.Options{}, webOf(2), func(t *testing.T, w *scene) {
		w.Run(time.Minute)
		// The broken pod is the largest, and so comes first in a plan.
		w.RollOut("web", func(t *corev1.PodTemplateSpec) {
			withMissingImage(t)
			t.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = resource.MustParse("1500Mi")
		})
		w.Start("daemon")
		w.Await("the node to go", w.isRemoved)
		assert.Empty(t, w.Logs(moveFailed))
		require.Len(t, w.Evictions(), 3)
		assert.Equal(t, sim.MissingImage, w.Evictions()[2].Pod.Spec.Containers[0].Image)
	})
}

func TestAWorkloadWhoseNewPodsFailLosesNoReplica(t *testing.T) {
	for _, surge := range []bool{false, true} {
		t.Run(fmt.Sprint("surge ", surge), func(t *testing.T) {
			onCostlyNode(t, sim.Options{Surge: surge}, webOf(2), func(_ *testing.T, w *scene) {
				w.Run(time.Minute)
				w.SetBehavior("web", sim.Behavior{Trouble: sim.NeverReady})
				w.Scale("web", 3)
				w.RunUntil(
					time.Hour,
					w.always("two replicas serve", func() bool { return len(w.Serving("web")) >= 2 }, w.isRemoved),
				)
			})
		})
	}
}

func TestPodsWithoutAMemoryRequestKeepNoUnneededNode(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		pool := w.AddPool("apps", medium, 4, consolidate)
		for i, node := range pool.Nodes() {
			w.Deploy(sim.App{Name: fmt.Sprint("app-", i), Replicas: 1, MilliCPU: 100, On: []string{node}})
		}
		assert.True(t, w.RunUntil(time.Hour, func() bool { return pool.Target() == 1 }), w.Status())
	})
}

func TestAPodStaysWhereAMoveCouldNotServeIt(t *testing.T) {
	limit := func(name corev1.ResourceName, amount string) func(*corev1.PodTemplateSpec) {
		return func(t *corev1.PodTemplateSpec) {
			needs := &t.Spec.Containers[0].Resources
			needs.Limits = corev1.ResourceList{name: resource.MustParse(amount)}
			needs.Requests[name] = resource.MustParse("1m")
		}
	}
	for why, edit := range map[string]func(*corev1.PodTemplateSpec){
		"scheduler volcano":       func(t *corev1.PodTemplateSpec) { t.Spec.SchedulerName = "volcano" },
		"cpu limit":               limit(corev1.ResourceCPU, "4"),
		"ephemeral-storage limit": limit(corev1.ResourceEphemeralStorage, "85G"),
	} {
		t.Run(why, func(t *testing.T) {
			app := webOf(1)
			app.Edit = edit
			onCostlyNode(t, sim.Options{}, app, func(t *testing.T, w *scene) {
				w.Run(30 * time.Minute)
				w.assertUntouched()
				assert.Contains(t, w.Status(), why)
			})
		})
	}
}

func TestAMoveWaitsForTheGPUsOfItsNewNode(t *testing.T) {
	const gpu = "nvidia.com/gpu"
	inScene(t, sim.Options{GPUsIn: 5 * time.Minute}, func(t *testing.T, w *scene) {
		w.costly = w.AddPool("costly", "gpu-h100x1-80gb", 1, consolidate)
		w.AddPool("cheap", "gpu-4000adax1-20gb", 0)
		w.node = w.costly.Nodes()[0]
		app := tinyApp("model", w.node)
		app.Edit = func(t *corev1.PodTemplateSpec) {
			t.Spec.Containers[0].Resources.Limits = corev1.ResourceList{gpu: resource.MustParse("1")}
			t.Spec.Tolerations = []corev1.Toleration{{Key: gpu, Operator: corev1.TolerationOpExists}}
		}
		w.Deploy(app)
		awaitEndOfMove(w.World)
		assert.Len(t, w.Logs(moveFinished), 1)
		w.assertMoved()
	})
}

func TestTheRoomOfACapacityBufferCounts(t *testing.T) {
	o := sim.Options{Flags: []string{"--capacity-buffer-pod-injection-enabled"}}
	inScene(t, o, func(t *testing.T, w *scene) {
		pool := w.AddPool("apps", medium, 5, consolidate)
		w.AddBuffer(sim.App{Name: "spare", Replicas: 3, MilliCPU: 1500, MemoryMiB: 100})
		w.Run(time.Hour)
		assert.Equal(t, 2, pool.Target())
	})
}

func TestAMoveUndoesItsOwnCordonAndNoOther(t *testing.T) {
	for _, byUser := range []bool{false, true} {
		t.Run(fmt.Sprint("by the user ", byUser), func(t *testing.T) {
			inPoolAtItsMin(t, 2, nil, func(t *testing.T, w *scene) {
				w.EditNode(w.node, func(node *corev1.Node) { node.Spec.Unschedulable = byUser })
				w.SetBehavior("web", sim.Behavior{StartsIn: 5 * time.Minute})
				w.request()
				w.Await("an eviction", w.hasEvicted)
				assert.True(t, w.Node(w.node).Spec.Unschedulable)

				w.Restart()
				w.Run(time.Minute)
				w.Cloud.StartUpgrade(0)
				w.AwaitLog(moveCalledOff)
				w.Run(time.Minute)
				assert.Equal(t, byUser, w.Node(w.node).Spec.Unschedulable)
			})
		})
	}
}

// runOwnPods runs a replica for each pod of the daemon's own Deployment, as a kubelet would, until a condition holds.
func (w *scene) runOwnPods(replicas map[string]*sim.Process, done func() bool) bool {
	return w.RunUntil(time.Hour, func() bool {
		for _, pod := range w.Pods("own") {
			switch p := replicas[pod.Name]; {
			case p == nil && pod.Status.Phase == corev1.PodRunning:
				replicas[pod.Name] = w.Start(pod.Name)
			case p != nil && pod.DeletionTimestamp != nil && p.Alive():
				p.Stop()
			}
		}
		return done()
	})
}

func TestTheDaemonsOwnNodeIsMovedOnlyOnceItsSuccessorRuns(t *testing.T) {
	for name, c := range map[string]struct {
		surge, moves bool
		trouble      sim.Trouble
	}{
		"with surge":             {surge: true, moves: true},
		"without":                {},
		"if its image is absent": {surge: true, trouble: sim.NoImage},
	} {
		t.Run(name, func(t *testing.T) {
			// Its pod is the largest, and so comes first in a plan.
			web := sim.App{Name: "web", Replicas: 2, MilliCPU: 50, MemoryMiB: 64}
			onCostlyNode(t, sim.Options{Surge: c.surge}, web, func(t *testing.T, w *scene) {
				own := sim.App{
					Name:           "own",
					Chart:          "doks-autoscaler",
					Replicas:       1,
					MilliCPU:       100,
					MemoryMiB:      450,
					MaxUnavailable: 1,
					On:             []string{w.node},
				}
				own.Behavior = sim.Behavior{EndsIn: 30 * time.Second, Trouble: c.trouble, Except: own.On}
				own.Edit = withAnnotation(doksnode.SafeToEvict, "false")
				w.Deploy(own)
				first := w.Pods("own")[0].Name
				replicas := map[string]*sim.Process{first: w.Start(first)}

				require.Equal(t, c.moves, w.runOwnPods(replicas, w.isRemoved), w.Status())
				assert.NotNil(t, w.Leader())
				assert.Equal(t, c.moves, !replicas[first].Alive())
				if c.moves {
					assert.Equal(t, []string{"web", "web", "own"}, w.Evicted())
					w.assertMoved()
				}
			})
		})
	}
}

func TestAMoveCountsOnAnOperatorsAgentOnANodeOfASizeThatHasNoneYet(t *testing.T) {
	inScene(t, sim.Options{}, func(_ *testing.T, w *scene) {
		w.costly = w.AddPool("costly", expensive, 1, consolidate)
		w.AddPool("cheap", small, 0, consolidate)
		w.AddPool("roomy", medium, 0, consolidate)
		w.node = w.costly.Nodes()[0]
		w.Install(workloads.Longhorn{Namespace: sim.AppNamespace})
		// It fits a small node, but not beside the agent.
		w.Deploy(sim.App{Name: "web", Replicas: 1, MilliCPU: 1350, MemoryMiB: 256, On: []string{w.node}})
		w.assertMoved()
	})
}
