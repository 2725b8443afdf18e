package consolidation

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/clustertest"
)

// drawn is an app of a random cluster, with what the guards must keep of it.
type drawn struct {
	*app
	apart, guarded bool
	limitMiB       int64
	// balancer is set for every other app.
	balancer *balancer
	// nodes and memory are what it had at the start: the nodes of its replicas, and for one without requests the memory beside them.
	nodes  int
	memory int64
}

// TestGuardsHoldInRandomClusters lets moves run to their end in drawn clusters, with kills in between. It judges by the
// pods and the Nodes alone, each second. GUARD_SEEDS sets the number of clusters.
func TestGuardsHoldInRandomClusters(t *testing.T) {
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("GUARD_SEEDS"), "12"))
	require.NoError(t, err)
	clusters, evictions := 0, 0
	// The clusters of these seeds have two moves that could count on one node, or whose plans sway each other.
	all := []int{64, 106, 156, 413, 588, 942}
	known := len(all)
	for seed := range seeds {
		all = append(all, seed)
	}
	for i, seed := range all {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.random = rand.New(rand.NewPCG(uint64(seed), 2))
				if i >= known && seed%2 == 1 {
					w.listLate()
				}
				w.checkGuards(w.drawCluster())
				clusters, evictions = clusters+1, evictions+len(w.evictions)
			})
		})
	}
	t.Logf("%d evictions", evictions)
	assert.Greater(t, evictions, 3*clusters, "the guards must leave enough to move for the test to mean anything")
}

func (w *world) drawCluster() (apps []*drawn) {
	w.denied = nil
	for i, size := range []string{small, large, "s-8vcpu-16gb", huge} {
		w.pool(fmt.Sprint("pool-", i), size, w.random.IntN(2)+i/2, consolidate, fmt.Sprint("consolidate-volumes:", i == 2), "scale-down-utilization:30")
	}
	for i := range 4 + w.random.IntN(6) {
		a := &drawn{app: &app{
			name: fmt.Sprint("app-", i), replicas: 1 + w.random.IntN(5), milliCPU: 50 + w.random.IntN(600), memoryMiB: 64 + w.random.IntN(1500),
			startsIn: time.Duration(1+w.random.IntN(20)) * time.Second,
		}}
		switch w.random.IntN(14) {
		case 0, 1:
			a.apart, a.edits = true, append(a.edits, prefersApart)
		case 2:
			a.apart, a.replicas, a.edits = true, min(a.replicas, 2), append(a.edits, clustertest.Apart)
		case 3, 4:
			a.limitMiB = 4000 + w.random.Int64N(8000)
			a.edits = append(a.edits, func(pod *corev1.Pod) {
				pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: *resource.NewQuantity(a.limitMiB<<20, resource.BinarySI)}
			})
		case 5:
			a.milliCPU, a.memoryMiB = 0, 0
		case 6:
			a.stateful = true
		case 7:
			a.runsFor = time.Duration(3+w.random.IntN(20)) * time.Minute
		case 8:
			a.guarded, a.replicas, a.edits = true, 1, append(a.edits, annotated(doksnode.DoNotDisrupt, "true"))
		}
		w.deploy(a.app)
		apps = append(apps, a)
	}
	w.run(time.Minute)
	for _, a := range apps {
		a.replicas = len(w.serving(a.app))
	}
	w.run(time.Minute)
	for i, a := range apps {
		if a.nodes, a.memory = w.nodesOf(a.app), w.memoryBeside(a.app); i%2 == 0 {
			a.balancer = new(w.balance(a.app))
		}
	}
	return apps
}

func prefersApart(pod *corev1.Pod) {
	clustertest.Apart(pod)
	anti := pod.Spec.Affinity.PodAntiAffinity
	anti.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: anti.RequiredDuringSchedulingIgnoredDuringExecution[0]}}
	anti.RequiredDuringSchedulingIgnoredDuringExecution = nil
}

func (w *world) nodesOf(a *app) int {
	nodes := map[string]bool{}
	for _, pod := range w.serving(a) {
		nodes[pod.Spec.NodeName] = true
	}
	return len(nodes)
}

func memoryOf(pod *corev1.Pod) int64 {
	return pod.Spec.Containers[0].Resources.Requests.Memory().Value()
}

// freeOn returns the memory of a node that no pod requests, and how many pods without a request share it.
func (w *world) freeOn(node *corev1.Node) (free, sharers int64) {
	free = node.Status.Allocatable.Memory().Value()
	for _, pod := range w.objects.Pods {
		if pod.Spec.NodeName != node.Name {
			continue
		}
		if free -= memoryOf(pod); memoryOf(pod) == 0 {
			sharers++
		}
	}
	return free, sharers
}

// memoryBeside returns the free memory of the nodes on which an app without requests runs.
func (w *world) memoryBeside(a *app) (memory int64) {
	for _, node := range w.nodes() {
		free, sharers := w.freeOn(node)
		for _, pod := range w.podsOn(node.Name) {
			if pod.Labels["app"] == a.name && a.memoryMiB == 0 {
				memory += free / sharers
			}
		}
	}
	return memory
}

func (w *world) checkGuards(apps []*drawn) {
	nodes, seen, bill := map[string]*corev1.Node{}, map[types.UID]bool{}, w.bill()
	for _, pod := range w.objects.Pods {
		seen[pod.UID] = true
	}
	checked, lastFrom, draining := 0, map[string]string{}, map[string]float64{}
	w.eachSecond = func() {
		losing := 0
		for _, node := range w.nodes() {
			if nodes[node.Name] = node; !doksnode.IsDraining(node) {
				draining[node.Name] = w.utilization(node)
			} else if slices.ContainsFunc(w.podsOn(node.Name), isServing) {
				losing++
			}
		}
		require.LessOrEqual(w, losing, 3)
		for _, pod := range w.evictions[checked:] {
			a, node := apps[slices.IndexFunc(apps, func(a *drawn) bool { return a.name == pod.Labels["app"] })], nodes[pod.Spec.NodeName]
			require.False(w, a.guarded || a.runsFor > 0, "%s was evicted", pod.Name)
			require.True(w, !a.stateful || node.Labels[doksnode.LabelPool] == "pool-2" || draining[node.Name] < 0.3, "%s has a volume", pod.Name)
		}
		checked = len(w.evictions)
		for _, a := range apps {
			w.checkApp(a, nodes, seen, lastFrom)
		}
	}
	for quiet := 0; quiet < 2; {
		before := len(w.log.Lines("Starting a move"))
		if w.run(time.Duration(300+w.random.IntN(600)) * time.Second); len(w.active) > 0 && w.random.IntN(2) == 0 {
			w.restart()
		}
		if quiet++; len(w.active)+len(w.history.unneeded) > 0 || len(w.log.Lines("Starting a move")) > before {
			quiet = 0
		}
		require.Less(w, before, 30, "the cluster comes to rest")
	}

	assert.Empty(w, w.marked())
	assert.Empty(w, w.log.Lines("a move failed"))
	assert.Empty(w, w.log.Lines("Called off a move", "replace", "no node has room"), "a move has bought in vain")
	assert.LessOrEqual(w, w.bill(), bill)
	var had, has int64
	for _, a := range apps {
		if had, has = had+a.memory, has+w.memoryBeside(a.app); a.runsFor == 0 {
			assert.Len(w, w.serving(a.app), a.replicas, a.name)
			assert.GreaterOrEqual(w, w.nodesOf(a.app), min(a.nodes, map[bool]int{false: 2, true: 3}[a.apart]), a.name)
		}
	}
	assert.GreaterOrEqual(w, has+1024, had, "the memory beside the pods without requests")
}

// checkApp demands that all replicas but one serve, that a load balancer reaches one, and that a new pod's node is not too small for it.
func (w *world) checkApp(a *drawn, nodes map[string]*corev1.Node, seen map[types.UID]bool, lastFrom map[string]string) {
	if serving := len(w.serving(a.app)); a.runsFor == 0 && (a.replicas > 1 || !a.stateful) {
		require.GreaterOrEqual(w, serving, min(max(a.replicas-1, 1), a.replicas), a.name)
		require.True(w, a.balancer == nil || a.replicas == 0 || a.balancer.check(), "the load balancer of %s reaches no pod", a.name)
	}
	for _, pod := range w.pods(func(pod *corev1.Pod) bool { return pod.Labels["app"] == a.name && pod.Spec.NodeName != "" }) {
		if pod.DeletionTimestamp != nil && !seen["left "+pod.UID] || pod.Annotations[doksnode.Replaced] != "" {
			seen["left "+pod.UID], lastFrom[a.name] = true, pod.Spec.NodeName
		}
		if !seen[pod.UID] && a.limitMiB > 0 {
			from, to := nodes[lastFrom[a.name]].Status.Allocatable.Memory().Value(), nodes[pod.Spec.NodeName].Status.Allocatable.Memory().Value()
			require.GreaterOrEqual(w, to, min(from, a.limitMiB<<20), "the limit of %s", pod.Name)
		}
		seen[pod.UID] = true
	}
}

func (w *world) utilization(node *corev1.Node) float64 {
	free, _ := w.freeOn(node)
	var cpu int64
	for _, pod := range w.objects.Pods {
		if pod.Spec.NodeName == node.Name {
			cpu += pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
		}
	}
	all := node.Status.Allocatable
	return max(1-float64(free)/float64(all.Memory().Value()), float64(cpu)/float64(all.Cpu().MilliValue()))
}

func (w *world) bill() (bill float64) {
	for _, pool := range w.sim.Pools()[1:] {
		bill += float64(pool.State().Target) * pool.State().Size.HourlyPrice
	}
	return bill
}
