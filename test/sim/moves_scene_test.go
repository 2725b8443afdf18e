package sim_test

import (
	"slices"
	"sync/atomic"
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

// scene is a world with what the tests of moves ask of it.
type scene struct {
	*sim.World
	t *testing.T
	// costly is the pool of node, which is to go, and cheap is the pool that its pods would go to.
	costly, cheap sim.Pool
	node          string
}

// inScene runs a test in a world without pools, beside the other tests. To settle takes longer than most of them
// do, so a test that could leave something behind asks for that itself.
func inScene(t *testing.T, o sim.Options, test func(*testing.T, *scene)) {
	t.Helper()
	t.Parallel()
	o.Unsettled = true
	sim.Run(t, o, func(t *testing.T, world *sim.World) {
		w := &scene{World: world, t: t}
		w.afterEachWrite(func(sim.Write) {})
		test(t, w)
	})
}

// onCostlyNode runs a test with an app that fits a small node, on an expensive one.
func onCostlyNode(t *testing.T, o sim.Options, app sim.App, test func(*testing.T, *scene)) {
	t.Helper()
	inScene(t, o, func(t *testing.T, w *scene) {
		w.costly = w.AddPool("costly", expensive, 1, consolidate)
		w.cheap = w.AddPool("cheap", small, 0)
		w.node = w.costly.Nodes()[0]
		app.On = slices.Repeat([]string{w.node}, app.Replicas)
		w.Deploy(app)
		test(t, w)
	})
}

// withTwoReplicas is [onCostlyNode] as most tests need it.
func withTwoReplicas(t *testing.T, test func(*testing.T, *scene)) {
	t.Helper()
	onCostlyNode(t, sim.Options{}, webOf(2), test)
}

func webOf(replicas int) sim.App {
	return sim.App{Name: "web", Replicas: replicas, MilliCPU: 400, MemoryMiB: 256}
}

func tinyApp(name string, on ...string) sim.App {
	return sim.App{Name: name, Replicas: 1, MilliCPU: 10, MemoryMiB: 10, On: on}
}

func withAnnotation(key, value string) func(*corev1.PodTemplateSpec) {
	return func(t *corev1.PodTemplateSpec) { metav1.SetMetaDataAnnotation(&t.ObjectMeta, key, value) }
}

// addLane adds an app on an expensive node. Its only other place is a new node of a pool of its own.
func (w *scene) addLane(app sim.App, settings ...string) (node string) {
	add := func(suffix, size string, count int) sim.Pool {
		return sim.Pool{Pool: w.Cloud.AddPool(dokstest.PoolSpec{
			Name:   app.Name + suffix,
			Size:   size,
			Count:  count,
			Tags:   sim.Tags(settings...),
			Labels: map[string]string{"lane": app.Name},
			Taints: []dokstest.Taint{{Key: "lane", Effect: string(corev1.TaintEffectNoSchedule)}},
		})}
	}
	add("-cheap", small, 0)
	node = add("-costly", expensive, 1).Nodes()[0]
	app.Behavior.Except = []string{node}
	app.Edit = func(t *corev1.PodTemplateSpec) {
		t.Spec.NodeSelector = map[string]string{"lane": app.Name}
		t.Spec.Tolerations = []corev1.Toleration{{Key: "lane", Operator: corev1.TolerationOpExists}}
	}
	w.Deploy(app)
	return node
}

// afterEachWrite sets a hook, and also demands that a drained node has left the load balancers when it is deleted.
func (w *scene) afterEachWrite(hook func(sim.Write)) {
	w.OnWrite(func(write sim.Write) {
		node := w.Node(write.Name)
		if write.Resource == sim.CloudNodes && node != nil && doksnode.HasTaint(node, doksnode.TaintDraining) {
			assert.Contains(w.t, node.Labels, corev1.LabelNodeExcludeBalancers)
		}
		hook(write)
	})
}

// awaitWrite acts once, between the first write that meets a condition and its answer.
func (w *scene) awaitWrite(meets func(sim.Write) bool, act func()) {
	w.t.Helper()
	var done atomic.Bool
	w.afterEachWrite(func(write sim.Write) {
		if !done.Load() && meets(write) && !done.Swap(true) {
			act()
		}
	})
	w.Await("a write", done.Load)
}

// awaitPhase acts as soon as a phase is written on the node.
func (w *scene) awaitPhase(phase disruption.Phase, act func()) {
	w.t.Helper()
	w.awaitWrite(func(sim.Write) bool { return w.phase() == phase }, act)
}

func (w *scene) phase() disruption.Phase { return w.recordOn(w.node).Phase }

// recordOn returns the move that is written on a node, or the zero value.
func (w *scene) recordOn(name string) disruption.Record {
	if node := w.Node(name); node != nil && disruption.RecordOn(node) != nil {
		return *disruption.RecordOn(node)
	}
	return disruption.Record{}
}

// always returns done, with a check that something holds each time that it is asked.
func (w *scene) always(what string, holds, done func() bool) func() bool {
	return func() bool {
		require.True(w.t, holds(), what)
		return done()
	}
}

func (w *scene) isServed() bool { return len(w.Serving("web")) > 0 }

func (w *scene) isDraining() bool { return slices.Contains(w.Marks(), w.node+": draining") }

func (w *scene) hasEvicted() bool { return len(w.Evictions()) > 0 }

func (w *scene) hasOrdered() bool { return w.ordered() > 0 }

func (w *scene) isRemoved() bool { return !slices.Contains(w.costly.Nodes(), w.node) }

func (w *scene) ordered() int { return w.Cloud.Outcomes().Ordered.API }

func (w *scene) deleted() int { return w.Cloud.Outcomes().Deleted }

// minOf returns the least size that the autoscaler is told of a pool.
func (w *scene) minOf(pool sim.Pool) int {
	return w.Leader().Daemon.Provider().NodeGroup(pool.ID()).MinSize()
}

// buy orders a node as the autoscaler does.
func (w *scene) buy(pool sim.Pool) {
	require.NoError(w.t, w.Leader().Daemon.Provider().NodeGroup(pool.ID()).IncreaseSize(w.t.Context(), 1))
}

func (w *scene) annotate(name, key, value string) {
	w.EditNode(name, func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value) })
}

func (w *scene) removeAnnotation(name, key string) {
	w.EditNode(name, func(node *corev1.Node) { delete(node.Annotations, key) })
}

// assertMoved demands that the node goes for just one other, and that all is well then.
func (w *scene) assertMoved() {
	w.t.Helper()
	w.Await("the old node to go", w.isRemoved)
	w.Run(2 * time.Minute)
	assert.Equal(w.t, 1, w.ordered(), "the nodes ordered")
	assert.Equal(w.t, 1, w.deleted(), "the nodes deleted")
	assert.True(w.t, w.AllRun(), "all pods run")
	assert.Empty(w.t, w.Marks())
}

func (w *scene) assertUntouched() {
	w.t.Helper()
	assert.Empty(w.t, w.Cloud.Writes())
	assert.Empty(w.t, w.Evicted())
	assert.Empty(w.t, w.Marks())
}

// isStep reports whether a write changes a Node, a pod or a pool.
func isStep(write sim.Write) bool {
	resources := []string{"nodes", "pods", "pods/eviction", sim.CloudPools, sim.CloudNodes}
	return !write.DryRun && slices.Contains(resources, write.Resource)
}

// killAtStep kills the daemon between one of its steps and the answer, and starts another. If a condition comes
// true before that step, it kills the daemon then.
func (w *scene) killAtStep(step int, until func() bool) {
	w.t.Helper()
	var steps atomic.Int64
	w.afterEachWrite(func(write sim.Write) {
		if isStep(write) && steps.Add(1) == int64(step) {
			write.Process.Kill()
		}
	})
	w.Await("the kill", func() bool { return until() || steps.Load() >= int64(step) })
	w.afterEachWrite(func(sim.Write) {})
	w.Restart()
}

// gauge returns one of the leader's, named without our prefix.
func (w *scene) gauge(name string) float64 {
	leader := w.Leader()
	require.NotNil(w.t, leader)
	families, err := leader.Daemon.Metrics().Gather()
	require.NoError(w.t, err)
	for _, family := range families {
		if family.GetName() == "doks_autoscaler_"+name {
			return family.GetMetric()[0].GetGauge().GetValue()
		}
	}
	require.FailNow(w.t, "there is no gauge "+name)
	return 0
}
