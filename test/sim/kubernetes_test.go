package sim_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

// inFixedCluster tests the model itself, on two nodes that nothing scales.
func inFixedCluster(t *testing.T, app sim.App, test func(t *testing.T, w *sim.World, nodes []string)) {
	sim.Run(t, sim.Options{Unsettled: true}, func(t *testing.T, w *sim.World) {
		nodes := w.AddPool("apps", large, 2, "min:2", "max:2").Nodes()
		w.Deploy(app)
		w.Await("the app to run", w.AllRun)
		w.Run(time.Second)
		test(t, w, nodes)
	})
}

func evict(t *testing.T, w *sim.World, pod *corev1.Pod, options metav1.DeleteOptions) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &options,
	}
	return w.Admin().Client.CoreV1().Pods(pod.Namespace).EvictV1(t.Context(), eviction)
}

func TestTheEvictionAPIKeepsABudget(t *testing.T) {
	inFixedCluster(
		t,
		sim.App{Name: "web", Replicas: 3, MaxUnavailable: 1},
		func(t *testing.T, w *sim.World, _ []string) {
			pods := w.Serving("web")
			dryRun := metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}
			require.NoError(t, evict(t, w, pods[0], dryRun))
			assert.Len(t, w.Serving("web"), 3, "a dry run evicts nothing")
			assert.True(t, apierrors.IsConflict(evict(t, w, pods[0], *metav1.NewPreconditionDeleteOptions("another"))))

			w.FailProbes(time.Minute, pods[0])
			w.Run(time.Second)
			assert.True(t, apierrors.IsTooManyRequests(evict(t, w, pods[1], dryRun)), "the budget has no room")
			require.NoError(t, evict(t, w, pods[0], metav1.DeleteOptions{}), "an unready pod needs none")

			w.Await("the successor", w.AllRun)
			w.RefuseEvictions(isOf("web"))
			assert.True(t, apierrors.IsForbidden(evict(t, w, pods[1], dryRun)))
			w.RefuseEvictions(nil)
			second := workloads.App{Namespace: sim.AppNamespace, Name: "web", MaxUnavailable: 1}.Objects().Budgets[0]
			second.Name = "second"
			w.Apply(workloads.Objects{Budgets: []*policyv1.PodDisruptionBudget{second}})
			assert.True(t, apierrors.IsInternalError(evict(t, w, pods[1], dryRun)), "two budgets")
		},
	)
}

func TestARefusedPodShowsInADryRunAndOnItsReplicaSet(t *testing.T) {
	inFixedCluster(t, sim.App{Name: "web", Replicas: 1}, func(t *testing.T, w *sim.World, _ []string) {
		client := w.Admin().Client
		replicaSet := func() appsv1.ReplicaSet {
			name := metav1.GetControllerOf(w.Pods("web")[0]).Name
			list, err := client.AppsV1().ReplicaSets(sim.AppNamespace).List(t.Context(), metav1.ListOptions{
				FieldSelector: "metadata.name=" + name,
			})
			require.NoError(t, err)
			require.Len(t, list.Items, 1)
			return list.Items[0]
		}
		dryRun := func() error {
			template := replicaSet().Spec.Template
			pod := &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{GenerateName: "web-", Labels: template.Labels},
				Spec:       template.Spec,
			}
			_, err := client.CoreV1().Pods(sim.AppNamespace).Create(t.Context(), pod,
				metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return err
		}
		require.NoError(t, dryRun())
		assert.Len(t, w.Pods("web"), 1)

		w.RefusePods(isOf("web"))
		w.Scale("web", 2)
		w.Run(time.Second)
		assert.True(t, apierrors.IsForbidden(dryRun()))
		require.Len(t, replicaSet().Status.Conditions, 1)
		assert.Equal(t, appsv1.ReplicaSetReplicaFailure, replicaSet().Status.Conditions[0].Type)
	})
}

func TestARolloutKeepsItsBounds(t *testing.T) {
	for name, c := range map[string]struct {
		app                   sim.App
		leastServing, mostRun int
	}{
		"rolling":  {sim.App{MinReadySeconds: 10}, 3, 5},
		"recreate": {sim.App{Recreate: true}, 0, 4},
		"stateful": {sim.App{Stateful: true}, 3, 4},
	} {
		t.Run(name, func(t *testing.T) {
			c.app.Name = "web"
			c.app.Replicas = 4
			inFixedCluster(t, c.app, func(t *testing.T, w *sim.World, _ []string) {
				w.RollOut("web", doNotDisrupt)
				least := 4
				most := 4
				w.RunUntil(5*time.Minute, func() bool {
					running := 0
					for _, pod := range w.Pods("web") {
						if pod.DeletionTimestamp == nil {
							running++
						}
					}
					least = min(least, len(w.Serving("web")))
					most = max(most, running)
					return false
				})
				assert.Equal(t, c.leastServing, least)
				assert.Equal(t, c.mostRun, most)
				assert.True(t, w.AllRun())
				for _, pod := range w.Pods("web") {
					assert.Contains(t, pod.Annotations, doksnode.DoNotDisrupt)
				}
			})
		})
	}
}

func TestThePodOfADeadNodeEndsOnlyWhenThatComesBack(t *testing.T) {
	inFixedCluster(t, sim.App{Name: "db", Replicas: 1, Stateful: true}, func(t *testing.T, w *sim.World, _ []string) {
		node := w.Pods("db")[0].Spec.NodeName
		w.KillNode(node)
		w.Run(time.Minute)
		assert.True(t, doksnode.HasTaint(w.Node(node), corev1.TaintNodeUnreachable))
		assert.Empty(t, w.Serving("db"))
		assert.Nil(t, w.Pods("db")[0].DeletionTimestamp)

		w.Run(10 * time.Minute)
		assert.NotNil(t, w.Pods("db")[0].DeletionTimestamp)
		w.ReviveNode(node)
		assert.True(t, w.RunUntil(time.Minute, w.AllRun))
	})
}

func TestACrashLoopShowsInAPodsStatus(t *testing.T) {
	inFixedCluster(t, sim.App{Name: "web"}, func(t *testing.T, w *sim.World, _ []string) {
		w.SetBehavior("web", sim.Behavior{Trouble: sim.Crashes, CrashesAfter: 10 * time.Second})
		w.Scale("web", 1)
		w.Run(10 * time.Second)
		assert.Len(t, w.Serving("web"), 1)

		w.Run(40 * time.Second)
		status := w.Pods("web")[0].Status.ContainerStatuses[0]
		assert.Equal(t, "CrashLoopBackOff", status.State.Waiting.Reason)
		assert.EqualValues(t, 1, status.RestartCount)
		assert.WithinDuration(t, time.Now(), status.LastTerminationState.Terminated.FinishedAt.Time, 15*time.Second)
	})
}

func TestAWatchLagsAndAStaleUpdateConflicts(t *testing.T) {
	inFixedCluster(t, sim.App{Name: "web"}, func(t *testing.T, w *sim.World, nodes []string) {
		api := w.Admin().Client.CoreV1().Nodes()
		stale, err := api.Get(t.Context(), nodes[0], metav1.GetOptions{})
		require.NoError(t, err)
		events, err := api.Watch(t.Context(), metav1.ListOptions{
			FieldSelector:   "metadata.name=" + stale.Name,
			ResourceVersion: stale.ResourceVersion,
		})
		require.NoError(t, err)
		defer events.Stop()

		w.SetWatchLag(10*time.Second, "nodes")
		edited := time.Now()
		w.EditNode(stale.Name, func(node *corev1.Node) { node.Labels["edited"] = "true" })
		_, err = api.Update(t.Context(), stale, metav1.UpdateOptions{})
		assert.True(t, apierrors.IsConflict(err))
		assert.Equal(t, watch.Modified, (<-events.ResultChan()).Type)
		assert.GreaterOrEqual(t, time.Since(edited), 5*time.Second)
	})
}

func TestAStandbyTakesOverOnceTheLeaseHasExpired(t *testing.T) {
	inFixedCluster(t, sim.App{Name: "web"}, func(t *testing.T, w *sim.World, _ []string) {
		standby := w.Start("standby")
		w.Run(time.Minute)
		first := w.Leader()
		require.NotSame(t, standby, first)

		first.Isolate()
		w.Run(12 * time.Second)
		assert.Nil(t, w.Leader())
		w.Run(30 * time.Second)
		assert.Same(t, standby, w.Leader())
		assert.False(t, first.Alive())
	})
}
