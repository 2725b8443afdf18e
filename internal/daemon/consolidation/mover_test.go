package consolidation

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	k8stesting "k8s.io/client-go/testing"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

const consolidate = "consolidate-after:5m"

// wasteful is an app that fits a small node, on a huge one.
type wasteful struct {
	*world
	dear, cheap *dokstest.Pool
	node        string
	web         *app
}

func inWasteful(t *testing.T, test func(wasteful)) {
	inWorld(t, func(world *world) {
		w := wasteful{world: world, dear: world.pool("dear", huge, 1, consolidate), cheap: world.pool("cheap", small, 0)}
		w.node = w.dear.State().Nodes[0].Name
		w.web = w.deploy(&app{name: "web", replicas: 2, milliCPU: 400, memoryMiB: 256, on: []string{w.node, w.node}})
		test(w)
	})
}

func (w wasteful) isDraining() bool {
	return slices.ContainsFunc(w.nodes(), func(node *corev1.Node) bool { return node.Name == w.node && doksnode.IsDraining(node) })
}

func (w wasteful) assertMoved() {
	w.Helper()
	w.await("the old node to go", func() bool { return len(w.dear.State().Nodes) == 0 })
	w.run(time.Minute)
	assert.Equal(w, 1, w.sim.Outcomes().Ordered.API)
	assert.Equal(w, 1, w.sim.Outcomes().Deleted)
	assert.Len(w, w.serving(w.web), w.web.replicas)
	assert.Empty(w, w.marked())
}

func annotated(key, value string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Annotations = map[string]string{key: value} }
}

func TestAMoveWaitsUntilItsNodeIsQuiet(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		w.run(4 * time.Minute)
		w.deploy(&app{name: "late", replicas: 1, milliCPU: 10, memoryMiB: 10})
		w.run(4 * time.Minute)
		assert.Empty(w, w.sim.Writes())
		assert.Contains(w, w.Status().Summary, "once its pods have been left alone, from 2000-01-01T00:09:00Z")

		w.await("the order", func() bool { return w.cheap.State().Target == 1 })
		w.run(20 * time.Second)
		assert.Equal(w, 1, w.Provider.NodeGroup(w.cheap.ID()).MinSize(), "the autoscaler must leave the new node")
		assert.False(w, w.isDraining())
		w.assertMoved()
		assert.Zero(w, w.Provider.NodeGroup(w.cheap.ID()).MinSize())
		assert.Len(w, w.log.Lines("Finished a move"), 1)
	})
}

func TestAMoveSurvivesAKillAtEverySecond(t *testing.T) {
	for _, replicas := range []int{1, 2} {
		for second := 295; second < 450; second += 1 + second%3 {
			inWasteful(t, func(w wasteful) {
				w.denied, w.web.replicas = nil, replicas
				w.eachSecond = func() { require.NotEmpty(w, w.serving(w.web), "a kill at second %d", second) }
				w.run(time.Duration(second) * time.Second)
				w.restart()
				w.assertMoved()
				assert.Len(w, w.evictions, replicas, "a kill at second %d", second)
			})
		}
	}
}

func TestNoMoveStarts(t *testing.T) {
	for want, cause := range map[string]func(wasteful){
		"":                             func(w wasteful) { w.role = Standby },
		"is stale":                     func(w wasteful) { w.viewErr = errStale },
		"may not create pods/eviction": func(w wasteful) { w.denied = []string{"create pods"} },
		"may not patch nodes":          func(w wasteful) { w.denied = []string{"patch nodes"} },
		"is being upgraded":            func(w wasteful) { w.sim.StartUpgrade(0) },
		"of the pools is stale":        func(w wasteful) { w.restart(); w.sim.Inject(dokstest.Fault{}) },
		"raise max or max_hourly_cost": func(w wasteful) { w.budget = new(0.4) },
		"may not grow":                 func(w wasteful) { w.flags = []string{"--max-nodes-total=2"} },
		"may not shrink":               func(w wasteful) { w.flags = []string{"--cores-total=9:100"} },
		"--scale-down-enabled=false":   func(w wasteful) { w.flags = []string{"--scale-down-enabled=false"} },
		"Job, which is left to finish": func(w wasteful) {
			w.deploy(&app{name: "job", replicas: 1, milliCPU: 10, memoryMiB: 10, runsFor: time.Hour})
		},
		"ready of the replicas":    func(w wasteful) { w.web.replicas, w.web.startsIn = 3, time.Hour },
		"consolidate-volumes:true": func(w wasteful) { w.deploy(&app{name: "db", replicas: 1, milliCPU: 10, memoryMiB: 10, stateful: true}) },
		"give it a memory request": func(w wasteful) { w.deploy(&app{name: "tool", replicas: 1}) },
		"narrow its tolerations": func(w wasteful) {
			w.deploy(&app{name: "agent", replicas: 1, milliCPU: 10, memoryMiB: 10, edits: []func(*corev1.Pod){toleratesOurs}})
		},
	} {
		t.Run(want, func(t *testing.T) {
			inWasteful(t, func(w wasteful) {
				cause(w)
				w.run(20 * time.Minute)
				assert.Empty(w, w.sim.Writes())
				assert.Empty(w, w.evictions)
				assert.Empty(w, w.marked())
				assert.Contains(w, w.Status().Summary, want)
			})
		})
	}
}

func toleratesOurs(pod *corev1.Pod) {
	for _, key := range []string{doksnode.TaintDraining, doksnode.TaintAvoid, doksnode.TaintToBeDeleted} {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

func TestWithoutARightTheAutoscalerScalesDown(t *testing.T) {
	for _, lose := range []func(wasteful){
		func(w wasteful) { w.denied = []string{"create pods"} },
		func(w wasteful) { w.viewErr = apierrors.NewForbidden(corev1.Resource("pods"), "", errStale) },
	} {
		inWasteful(t, func(w wasteful) {
			w.run(time.Minute)
			assert.Equal(w, 1, w.Provider.NodeGroup(w.dear.ID()).MinSize())
			lose(w)
			w.run(2 * time.Minute)
			assert.Zero(w, w.Provider.NodeGroup(w.dear.ID()).MinSize())
			assert.True(w, w.Status().AutoscalerDrains)
			assert.Len(w, w.log.Lines("scale-down is left to the autoscaler"), 1)

			w.denied, w.viewErr = nil, nil
			w.assertMoved()
		})
	}
}

func TestAMoveEndsWhenItBecomesUnsafe(t *testing.T) {
	for why, cause := range map[string]func(wasteful){
		doksnode.DoNotDisrupt: func(w wasteful) { w.editPod(w.serving(w.web)[0], annotated(doksnode.DoNotDisrupt, "true")) },
		doksnode.SafeToEvict:  func(w wasteful) { w.editPod(w.serving(w.web)[0], annotated(doksnode.SafeToEvict, "false")) },
		"upgraded":            func(w wasteful) { w.sim.StartUpgrade(0) },
		"tags":                func(w wasteful) { w.dear.SetTags(tags()...) },
		"no longer ours":      func(w wasteful) { w.dear.SetTags() },
		"is not ready":        func(w wasteful) { w.breakDown(w.cheap.State().Nodes[0].Name) },
		"is stale":            func(w wasteful) { w.viewErr = errStale },
	} {
		inWasteful(t, func(w wasteful) {
			w.web.startsIn = 2 * time.Minute
			w.await("an eviction", func() bool { return len(w.evictions) > 0 })
			cause(w)
			w.awaitLog("a move", why)
			assert.Len(w, w.evictions, 1, why)
			assert.NotContains(w, w.marked(), w.node, why)
			assert.Zero(w, w.sim.Outcomes().Deleted, why)
		})
	}
}

func (w *world) breakDown(node string) {
	w.editNode(node, func(node *corev1.Node) {
		node.Status.Conditions[0].Status, node.Status.Conditions[0].LastTransitionTime = corev1.ConditionUnknown, metav1.Now()
	})
}

func TestDemandElsewhereEndsNoMove(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		w.sim.AddPool(dokstest.PoolSpec{Name: "batch", Tags: tags(), Labels: map[string]string{"batch": "true"}, Taints: []dokstest.Taint{{Key: "batch", Effect: "NoSchedule"}}})
		w.deploy(&app{name: "batch", replicas: 1, milliCPU: 10, memoryMiB: 10, edits: []func(*corev1.Pod){func(pod *corev1.Pod) {
			pod.Spec.NodeSelector, pod.Spec.Tolerations = map[string]string{"batch": "true"}, []corev1.Toleration{{Key: "batch", Operator: corev1.TolerationOpExists}}
		}}})
		w.assertMoved()
		assert.Less(w, time.Since(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)), 10*time.Minute)
	})
}

func TestShortJobsNeitherStopAMoveNorAreEvicted(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		cron := w.deploy(&app{name: "cron", milliCPU: 10, memoryMiB: 10, runsFor: 90 * time.Second})
		w.eachSecond = func() {
			if time.Now().Second() == 0 {
				cron.replicas++
			}
		}
		w.assertMoved()
		assert.Len(w, w.evictions, 2)
	})
}

func TestAMoveLeavesRoomForAJobThatComesBack(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		cron := w.deploy(&app{name: "cron", milliCPU: 3000, memoryMiB: 10, runsFor: 30 * time.Second})
		w.eachSecond = func() {
			if time.Now().Unix()%240 == 0 {
				cron.replicas++
			}
		}
		w.run(30 * time.Minute)
		assert.Empty(w, w.sim.Writes())
	})
}

func TestAMoveLeavesRoomForAWorkloadThatHasJustGrown(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		w.cheap.SetTags(tags("max:1")...)
		w.run(time.Minute)
		w.web.replicas++
		w.run(9 * time.Minute)
		assert.Empty(w, w.sim.Writes(), "the cheap node holds three of its pods, and not four")
		assert.Contains(w, w.Status().Summary, "leave room for one more pod like shop/web")
		w.assertMoved()
	})
}

func TestASmallWorkloadThatGrowsLaterDoesNotTakeTheRoomOfALargeOne(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		small := w.deploy(&app{name: "small", replicas: 1, milliCPU: 5, memoryMiB: 5, on: []string{w.node}})
		w.cheap.SetTags(tags("max:1")...)
		w.run(time.Minute)
		w.web.replicas++
		w.run(30 * time.Second)
		small.replicas++
		w.run(8 * time.Minute)
		assert.Empty(w, w.sim.Writes())
		assert.Contains(w, w.Status().Summary, "leave room for one more pod like shop/web")
	})
}

func TestTagsThatFlickerEndNoMove(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		w.await("the order", func() bool { return w.cheap.State().Target == 1 })
		w.dear.SetTags(tags()...)
		w.run(time.Minute)
		w.dear.SetTags(tags(consolidate)...)
		w.assertMoved()
		assert.Empty(w, w.log.Lines("Called off"))
	})
}

func TestASuccessorThatDoesNotStartEndsTheMoveForLongerEachTime(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		other := w.deploy(&app{name: "other", replicas: 1, milliCPU: 10, memoryMiB: 10, on: []string{w.node}})
		w.web.startsIn = 20 * time.Minute
		w.deploy(&app{name: "third", replicas: 1, milliCPU: 5, memoryMiB: 5, startsIn: 20 * time.Minute, on: []string{w.node}})
		w.awaitLog("a move failed", "the successor of pod shop/web")
		assert.Len(w, w.evictions, 1, "no other workload is tried on that node")
		assert.Len(w, w.serving(other), 1)
		assert.Empty(w, w.marked())

		w.restart()
		w.run(55 * time.Minute)
		assert.Contains(w, w.Status().Summary, "rests until")
		assert.Len(w, w.log.Lines("Starting a move"), 1)
		w.await("a second failure", func() bool { return len(w.log.Lines("a move failed")) == 2 })
		w.run(110 * time.Minute)
		assert.Len(w, w.log.Lines("Starting a move"), 2)

		w.editNode(w.node, func(node *corev1.Node) { delete(node.Annotations, doksnode.Move) })
		w.run(time.Minute)
		assert.Contains(w, w.Status().Summary, "is unneeded", "removing the annotation ends the rest")
	})
}

func TestAPodMayTakeItsWholeGracePeriod(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		w.web.endsIn = 40 * time.Minute
		w.assertMoved()
		assert.Empty(w, w.log.Lines("a move failed"))
	})
}

func TestAStopGivesTheNodesBack(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		w.denied, w.web.replicas, w.web.startsIn = nil, 1, time.Minute
		w.await("the successor", func() bool {
			return len(w.podsOn(w.node)) == 1 && len(w.pods(func(*corev1.Pod) bool { return true })) == 2
		})
		w.Stop(w.Context())
		w.role = Standby
		w.run(5 * time.Minute)
		assert.Empty(w, w.marked())
		require.Len(w, w.serving(w.web), 1)
		assert.NotNil(w, metav1.GetControllerOf(w.serving(w.web)[0]))

		w.role = Leader
		w.restart()
		w.assertMoved()
	})
}

func TestAFormerLeaderLeavesTheMarksOfTheNext(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		w.web.startsIn = time.Minute
		w.await("the drain", w.isDraining)
		former := w.Mover
		w.restart()
		w.run(2 * time.Second)
		former.Step(w.Context(), Standby)
		assert.True(w, w.isDraining())
	})
}

func TestALoneReplicaGetsItsSuccessorFirstOnlyIfItsStrategyAllowsThat(t *testing.T) {
	for _, recreates := range []bool{false, true} {
		inWasteful(t, func(w wasteful) {
			w.denied, w.web.replicas, w.web.recreates = nil, 1, recreates
			w.run(time.Minute)
			counts := map[int]bool{}
			w.eachSecond = func() { counts[len(w.serving(w.web))] = true }
			w.assertMoved()
			assert.Equal(w, recreates, counts[0])
			assert.Equal(w, !recreates, counts[2])
		})
	}
}

func TestAPodThatTheViewLacksKeepsItsNode(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		w.kube.PrependReactor("list", "pods", func(k8stesting.Action) (bool, runtime.Object, error) {
			return true, &corev1.PodList{Items: []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "late"}, Spec: corev1.PodSpec{NodeName: w.node}}}}, nil
		})
		w.awaitLog("a move failed", "pod shop/late is still on it")
		assert.Zero(w, w.sim.Outcomes().Deleted)
	})
}

func TestANodeStaysWhileItsVolumesCannotBeSeen(t *testing.T) {
	inWasteful(t, func(w wasteful) {
		w.dear.SetTags(tags(consolidate, "consolidate-volumes:true")...)
		w.deploy(&app{name: "db", replicas: 1, milliCPU: 10, memoryMiB: 10, stateful: true})
		w.await("the node to be empty", func() bool { return w.isDraining() && len(w.podsOn(w.node)) == 0 })
		w.storageIsStale = true
		w.run(5 * time.Minute)
		assert.Zero(w, w.sim.Outcomes().Deleted)
		w.storageIsStale = false
		w.assertMoved()
	})
}
