package sim_test

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

const week = 7 * 24 * time.Hour

// hanging returns an app whose pods take their whole grace period.
func hanging(app sim.App, grace time.Duration) sim.App {
	app.Behavior.EndsIn = grace
	app.Edit = func(t *corev1.PodTemplateSpec) { t.Spec.TerminationGracePeriodSeconds = new(int64(grace.Seconds())) }
	return app
}

func (w *scene) deployBroker() {
	broker := tinyApp("broker", w.node)
	broker.Stateful = true
	w.Deploy(hanging(broker, week))
	w.Await("the apps to run", w.AllRun)
}

// lastDelete returns the query of the last deletion of a node.
func (w *scene) lastDelete() url.Values {
	writes := slices.DeleteFunc(w.Cloud.Writes(), func(r dokstest.Request) bool {
		return r.Method != http.MethodDelete
	})
	require.NotEmpty(w.t, writes)
	return writes[len(writes)-1].Query
}

func (w *scene) assertReplacedInPlace() {
	w.t.Helper()
	nodes := w.costly.Target()
	w.Await("the node to go", w.isRemoved)
	w.Run(10 * time.Minute)
	assert.Len(w.t, w.Cloud.Writes(), 1)
	assert.Equal(w.t, "1", w.lastDelete().Get("replace"))
	assert.Len(w.t, w.costly.Nodes(), nodes)
	assert.True(w.t, w.AllRun(), "all pods run")
	assert.Empty(w.t, w.Marks())
}

func TestADeadNodeGoesUnderAPodWithAWeeksGrace(t *testing.T) {
	inPoolAtItsMin(t, 3, []string{"repair-after:5m"}, func(t *testing.T, w *scene) {
		w.deployBroker()
		w.breakDown(w.node)
		require.True(t, w.RunUntil(15*time.Minute, w.isRemoved), w.Status())
		w.assertReplaced()
	})
}

func TestADeadNodeIsDeletedWithoutAnotherDrain(t *testing.T) {
	inPoolAtItsMin(t, 3, []string{"repair-after:5m"}, func(t *testing.T, w *scene) {
		w.breakDown(w.node)
		w.assertReplaced()
		assert.Equal(t, "1", w.lastDelete().Get("skip_drain"))
	})
}

func TestARepairWaitsAnHourForAPodOnAReadyNodeToEnd(t *testing.T) {
	inPoolAtItsMin(t, 2, nil, func(t *testing.T, w *scene) {
		w.deployBroker()
		w.request()
		w.Await("the eviction", func() bool { return slices.Contains(w.Evicted(), "broker") })
		assert.False(t, w.RunUntil(time.Hour, w.isRemoved))
		require.True(t, w.RunUntil(5*time.Minute, w.isRemoved), w.Status())
		w.assertReplaced()
	})
}

func TestASavingIsCalledOffForAPodThatDoesNotEnd(t *testing.T) {
	onCostlyNode(t, sim.Options{}, hanging(webOf(1), week), func(t *testing.T, w *scene) {
		w.Await("an eviction", w.hasEvicted)
		w.Run(3 * time.Hour)
		assert.Len(t, w.Logs(moveCalledOff, "terminating"), 1)
		assert.Len(t, w.Logs(moveStarted), 1)
		assert.False(t, w.isRemoved())
		assert.Empty(t, w.Marks())
	})
}

func TestASickNodeIsReplacedThoughItsReplicaIsUnreadyUnderABudget(t *testing.T) {
	for _, together := range []bool{false, true} {
		t.Run(fmt.Sprint("both replicas on it ", together), func(t *testing.T) {
			inPoolAtItsMin(t, 2, nil, func(t *testing.T, w *scene) {
				on := w.costly.Nodes()
				if together {
					on[1] = w.node
				}
				w.Deploy(sim.App{Name: "api", Replicas: 2, MilliCPU: 100, MemoryMiB: 100, MinAvailable: 1, On: on})
				w.Await("the apps to run", w.AllRun)
				sick := slices.IndexFunc(w.Serving("api"), func(pod *corev1.Pod) bool {
					return pod.Spec.NodeName == w.node
				})
				w.FailProbes(24*time.Hour, w.Serving("api")[sick])
				w.Run(time.Minute)
				w.request()

				isServed := func() bool { return len(w.Serving("api")) > 0 }
				require.True(
					t,
					w.RunUntil(6*time.Minute, w.always("the app is served", isServed, w.isRemoved)),
					w.Status(),
				)
				w.assertReplaced()
			})
		})
	}
}

func TestADeadNodeGoesUnderAPodThatItsBudgetWouldKeepThere(t *testing.T) {
	inPoolAtItsMin(t, 3, []string{"repair-after:5m"}, func(_ *testing.T, w *scene) {
		app := tinyApp("api", w.node)
		app.MinAvailable = 1
		app.Edit = func(t *corev1.PodTemplateSpec) {
			t.Spec.Tolerations = []corev1.Toleration{
				{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
			}
		}
		w.Deploy(app)
		w.Await("the apps to run", w.AllRun)
		w.breakDown(w.node)
		w.assertReplaced()
	})
}

func TestADeadNodeOfAPoolAtItsMaxIsReplacedInPlace(t *testing.T) {
	for _, after := range []string{"2m", "15m"} {
		t.Run(after, func(t *testing.T) {
			inPoolAtItsMin(t, 3, []string{"max:3", "repair-after:" + after}, func(t *testing.T, w *scene) {
				w.fillNodes()
				w.breakDown(w.node)
				w.assertReplacedInPlace()

				w.breakDown(w.costly.Nodes()[2])
				w.Run(30 * time.Minute)
				assert.Equal(t, 1, w.deleted())
				assert.Contains(t, w.Status(), "has failed within a day")
			})
		})
	}
}

func TestARequestAtTheMaxReplacesInPlace(t *testing.T) {
	for step := range 6 {
		t.Run(fmt.Sprint("with a kill at write ", step), func(t *testing.T) {
			inPoolAtItsMin(t, 2, []string{"max:2"}, func(t *testing.T, w *scene) {
				w.fillNodes()
				w.request()
				if step > 0 {
					w.killAtStep(step, w.isRemoved)
				}
				holds := func() bool { return w.isServed() && len(w.Serving("large")) > 0 && w.costly.Target() == 2 }
				w.Await(
					"the node to go",
					w.always("the apps are served, and the pool keeps its size", holds, w.isRemoved),
				)
				w.assertReplacedInPlace()
				assert.Empty(t, w.Logs(moveFailed))
			})
		})
	}
}

func TestARepairWaitsForNoSaving(t *testing.T) {
	inPoolAtItsMin(t, 3, []string{"repair-after:2m"}, func(t *testing.T, w *scene) {
		w.addLane(tinyApp("trial"), "consolidate-after:1m")
		for i := range 3 {
			app := tinyApp(fmt.Sprint("slow-", i))
			app.Replicas = 2
			app.Behavior.EndsIn = time.Hour
			w.addLane(app, consolidate)
			w.Run(5 * time.Second)
			for _, pod := range w.Pods(app.Name) {
				w.EditPod(pod, func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = new(int64(3600)) })
			}
		}
		w.Await("three moves to wait for their pods", func() bool { return len(w.Evicted()) == 7 })
		w.breakDown(w.node)
		assert.True(t, w.RunUntil(10*time.Minute, w.isRemoved), w.Status())
	})
}

func TestARequestTakesANodeFromASavingThatWaitsForItsWindow(t *testing.T) {
	inScene(t, sim.Options{}, func(t *testing.T, w *scene) {
		w.node = wasteful(w.World, "consolidate-during:sat_0000-0006")
		w.Deploy(lone("web", w.node))
		w.Run(15 * time.Minute)
		require.Contains(t, w.Status(), "the next window")
		w.request()
		assert.True(t, w.RunUntil(10*time.Minute, func() bool { return w.Node(w.node) == nil }), w.Status())
	})
}

func TestARequestBuysNothingForANodeThatASavingHasBoughtFor(t *testing.T) {
	withTwoReplicas(t, func(t *testing.T, w *scene) {
		w.Await("the order", func() bool { return w.cheap.Target() == 1 })
		w.request()
		w.Await("the node to go", w.isRemoved)
		assert.Equal(t, 1, w.Cloud.Outcomes().Ordered.API)
	})
}

func TestARepairIsCalledOffWhenItsNodeRecovers(t *testing.T) {
	inPoolAtItsMin(t, 3, []string{"repair-after:1m"}, func(t *testing.T, w *scene) {
		w.deployBroker()
		w.breakDown(w.node)
		w.Await("the order", w.hasOrdered)
		w.Restart()
		w.ReviveNode(w.node)
		w.Run(8 * time.Minute)
		assert.Len(t, w.Logs(moveCalledOff, "has recovered"), 1)
		assert.Empty(t, w.Evictions())
		assert.False(t, w.isRemoved())
	})
}

func TestARequestMayGiveUpEmptyDirsAndPodsWithoutAController(t *testing.T) {
	for consent, deploy := range map[string]func(*scene){
		"delete-emptydir-data": func(w *scene) {
			app := tinyApp("cache", w.node)
			app.Edit = func(t *corev1.PodTemplateSpec) {
				t.Spec.Volumes = []corev1.Volume{{Name: "data",
					VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
			}
			w.Deploy(app)
		},
		"force": func(w *scene) {
			for _, policy := range []corev1.RestartPolicy{corev1.RestartPolicyAlways, corev1.RestartPolicyNever} {
				pod := workloads.Runner(sim.AppNamespace, strings.ToLower(string(policy)), 10, week)
				pod.OwnerReferences = nil
				pod.Spec.RestartPolicy = policy
				pod.Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = resource.MustParse("10Mi")
				delete(pod.Annotations, doksnode.SafeToEvict)
				w.CreatePod(pod, w.node)
			}
		},
	} {
		t.Run(consent, func(t *testing.T) {
			inPoolAtItsMin(t, 2, nil, func(t *testing.T, w *scene) {
				deploy(w)
				w.request()
				w.AwaitLog(moveCalledOff)
				assert.Empty(t, w.Cloud.Writes())

				w.Run(time.Minute)
				w.annotate(w.node, doksnode.Replace, consent)
				w.Await("the order", w.hasOrdered)
				w.Restart()
				w.assertReplaced()
			})
		})
	}
}
