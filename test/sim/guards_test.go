package sim_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/test/sim"
	"github.com/doks-autoscaler/doks-autoscaler/test/workloads"
)

var guardClusters = flag.Uint64("clusters", 8, "how many clusters TestGuardsHoldInRandomClusters draws")

// volumePool is the one pool with consolidate-volumes. Elsewhere a pod with a volume moves only below volumeThreshold.
const volumePool, volumeThreshold = "pool-2", 0.3

// guarded is an app of a random cluster, with what the guards must keep of it.
type guarded struct {
	sim.App
	limitMiB int64
	// nodes and memory are what it had at the start: the nodes of its replicas, and without requests the memory beside
	// them.
	nodes  int
	memory int64
	// leftMiB is the memory of the node that one of its pods has last left.
	leftMiB int64
}

// guardCheck follows a cluster in which nothing goes wrong but kills.
type guardCheck struct {
	*history
	t    *testing.T
	apps []*guarded
	// utilization is that of each node before its drain.
	utilization map[string]float64
	seen, left  map[types.UID]bool
	evictions   int
	// scaledDown is set once a pod without a request has left an unneeded node, which it does not keep.
	scaledDown bool
}

// TestGuardsHoldInRandomClusters lets moves run to their end. As no pod fails, it can demand more than the invariants.
func TestGuardsHoldInRandomClusters(t *testing.T) {
	evictions := 0
	for seed := range *guardClusters {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			sim.Run(t, sim.Options{Seed: seed, Surge: true, Unsettled: true}, func(t *testing.T, w *sim.World) {
				g := &guardCheck{
					history:     &history{World: w, random: rand.New(rand.NewPCG(seed, 0))},
					t:           t,
					utilization: map[string]float64{},
					seen:        map[types.UID]bool{},
					left:        map[types.UID]bool{},
				}
				g.drawCluster()
				bill := w.Bill()
				g.runToRest()
				g.checkEnd()
				assert.LessOrEqual(t, w.Bill(), bill)
				evictions += g.evictions
			})
		})
	}
	assert.Greater(
		t,
		evictions,
		3*int(*guardClusters),
		"the guards must leave enough to move for the test to mean anything",
	)
}

func (g *guardCheck) drawCluster() {
	for i, size := range []string{small, medium, large, expensive} {
		name := fmt.Sprint("pool-", i)
		volumes := fmt.Sprint("consolidate-volumes:", name == volumePool)
		g.AddPool(name, size, g.number(0, 1)+i/2, consolidate, volumes,
			fmt.Sprint("scale-down-utilization:", 100*volumeThreshold))
	}
	for i := range g.number(4, 9) {
		a := g.drawApp(fmt.Sprint("app-", i))
		a.LoadBalancer = i%2 == 0 && a.RunsFor == 0
		g.Deploy(a.App)
		g.apps = append(g.apps, a)
	}
	// The autoscaler has bought for any pod that had no room before the first move begins.
	g.Run(4 * time.Minute)
	for _, a := range g.apps {
		a.nodes = g.nodesOf(a)
		a.memory = g.memoryBeside(a)
	}
	if g.oneIn(2) {
		g.SetWatchLag(3 * time.Second)
	}
}

func (g *guardCheck) drawApp(name string) *guarded {
	a := &guarded{App: sim.App{
		Name:      name,
		Replicas:  g.number(1, 5),
		MilliCPU:  g.number(50, 650),
		MemoryMiB: g.number(64, 1564),
		Behavior:  sim.Behavior{StartsIn: g.duration(time.Second, 20*time.Second)},
	}}
	switch g.random.IntN(14) {
	case 0, 1:
		a.Placement = workloads.SoftAntiAffinity
	case 2:
		a.Placement = workloads.HardAntiAffinity
		a.Replicas = min(a.Replicas, 2)
	case 3, 4:
		a.limitMiB = int64(g.number(4000, 12000))
		a.Edit = func(t *corev1.PodTemplateSpec) {
			limit := resource.NewQuantity(a.limitMiB<<20, resource.BinarySI)
			t.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: *limit}
		}
	case 5:
		a.MilliCPU = 0
		a.MemoryMiB = 0
	case 6:
		a.Stateful = true
	case 7:
		a.RunsFor = g.duration(3*time.Minute, 23*time.Minute)
	case 8:
		a.Replicas = 1
		a.Edit = doNotDisrupt
	}
	return a
}

func (g *guardCheck) runToRest() {
	for quiet := 0; quiet < 2; quiet++ {
		before := len(g.Logs(moveStarted))
		require.Less(g.t, before, 30, "the cluster comes to rest")
		require.Less(g.t, len(g.Processes()), 30, "the marks go")
		g.RunUntil(g.duration(6*time.Minute, 15*time.Minute), func() bool {
			g.checkMoment()
			return false
		})
		marked := len(g.Marks()) > 0
		if marked && g.oneIn(2) {
			g.Restart()
		}
		if marked || len(g.Logs(moveStarted)) > before {
			quiet = -1
		}
	}
}

func (g *guardCheck) checkMoment() {
	losing := 0
	for _, node := range g.Nodes() {
		if !doksnode.IsDraining(node) {
			g.utilization[node.Name] = g.utilizationOf(node)
		} else if slices.ContainsFunc(g.PodsOn(node.Name), func(pod *corev1.Pod) bool {
			return pod.DeletionTimestamp == nil
		}) {
			losing++
		}
	}
	require.LessOrEqual(g.t, losing, 3, "the nodes that are drained at once")
	for _, e := range g.Evictions()[g.evictions:] {
		g.evictions++
		node := g.Node(e.Pod.Spec.NodeName)
		if e.Pod.Spec.Containers[0].Resources.Requests.Memory().IsZero() &&
			disruption.RecordOn(node).Kind == moves.ScaleDown {
			g.scaledDown = true
		}
		if len(e.Pod.Spec.Volumes) > 0 && node.Labels[doksnode.LabelPool] != volumePool {
			require.Less(g.t, g.utilization[node.Name], volumeThreshold, "%s has a volume", e.Pod.Name)
		}
	}
	for _, a := range g.apps {
		if a.RunsFor == 0 && (a.Replicas > 1 || !a.Stateful) {
			require.GreaterOrEqual(g.t, len(g.Serving(a.Name)), max(a.Replicas-1, 1), a.Name)
			require.True(g.t, !a.LoadBalancer || g.Reachable(a.Name), "the load balancer of %s reaches no pod", a.Name)
		}
		if a.limitMiB > 0 {
			g.checkLimit(a)
		}
	}
}

// checkLimit demands that a successor's node holds its memory limit, or is no smaller than the last.
func (g *guardCheck) checkLimit(a *guarded) {
	pods := slices.DeleteFunc(g.Pods(a.Name), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
	memoryAt := func(pod *corev1.Pod) int64 {
		return g.Node(pod.Spec.NodeName).Status.Allocatable.Memory().Value() >> 20
	}
	for _, pod := range pods {
		leaves := pod.DeletionTimestamp != nil || pod.Annotations[doksnode.Replaced] != ""
		if leaves && !g.left[pod.UID] {
			g.left[pod.UID] = true
			a.leftMiB = memoryAt(pod)
		}
	}
	for _, pod := range pods {
		if !g.seen[pod.UID] {
			g.seen[pod.UID] = true
			require.GreaterOrEqual(g.t, memoryAt(pod), min(a.leftMiB, a.limitMiB), "the limit of %s", pod.Name)
		}
	}
}

func (g *guardCheck) checkEnd() {
	assert.Empty(g.t, g.Logs(moveFailed))
	var had, has int64
	for _, a := range g.apps {
		had += a.memory
		has += g.memoryBeside(a)
		least := 2
		if a.Placement != workloads.Anywhere {
			least = 3
		}
		if a.RunsFor == 0 {
			assert.Len(g.t, g.Serving(a.Name), a.Replicas, a.Name)
			assert.GreaterOrEqual(g.t, g.nodesOf(a), min(a.nodes, least), "the nodes of %s", a.Name)
		}
	}
	// The shares are rounded down.
	if !g.scaledDown {
		assert.GreaterOrEqual(g.t, has+1024, had, "the memory beside the pods without requests")
	}
}

func (g *guardCheck) nodesOf(a *guarded) int {
	nodes := map[string]bool{}
	for _, pod := range g.Serving(a.Name) {
		nodes[pod.Spec.NodeName] = true
	}
	return len(nodes)
}

// requestedOn returns what a node's pods request, and how many of them request no memory.
func (g *guardCheck) requestedOn(node string) (milliCPU, memory, sharers int64) {
	milliCPU = workloads.SystemMilliCPU
	memory = workloads.SystemMiB << 20
	for _, pod := range g.PodsOn(node) {
		requests := pod.Spec.Containers[0].Resources.Requests
		milliCPU += requests.Cpu().MilliValue()
		memory += requests.Memory().Value()
		if requests.Memory().IsZero() {
			sharers++
		}
	}
	return milliCPU, memory, sharers
}

func (g *guardCheck) utilizationOf(node *corev1.Node) float64 {
	milliCPU, memory, _ := g.requestedOn(node.Name)
	all := node.Status.Allocatable
	return max(float64(memory)/float64(all.Memory().Value()), float64(milliCPU)/float64(all.Cpu().MilliValue()))
}

// memoryBeside returns an app's share of the free memory of its nodes, if it has no requests.
func (g *guardCheck) memoryBeside(a *guarded) (share int64) {
	if a.MemoryMiB > 0 {
		return 0
	}
	for _, pod := range g.Serving(a.Name) {
		_, memory, sharers := g.requestedOn(pod.Spec.NodeName)
		share += (g.Node(pod.Spec.NodeName).Status.Allocatable.Memory().Value() - memory) / sharers
	}
	return share
}
