package moves

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// The guards, which keep a pod off a node where the scheduler would let it run.
const (
	Apart       drain.Cause = "replicas_apart"
	MemoryLimit drain.Cause = "memory_limit"
	NoRequest   drain.Cause = "no_memory_request"
	// Unsteerable is for a pod that the scheduler would put elsewhere, whatever taints we set.
	Unsteerable drain.Cause = "unsteerable"
)

// Baseline is what the workloads had when a move began, by their UID. The guards keep that, and the half-made move no longer shows it.
type Baseline struct {
	// Nodes is on how many nodes the replicas were, where that is fewer than a guard would keep.
	Nodes map[types.UID]int `json:"nodes,omitempty"`
	// Memory is the bytes that each pod without a memory request had beside it.
	Memory map[types.UID]int64 `json:"memory,omitempty"`
}

// LeastNodes is on how many nodes a workload's replicas stay, if they are on that many.
func LeastNodes(pod *cluster.Pod) int {
	if pod.AsksToBeApart() {
		return 3
	}
	return 2
}

// LacksRequest reports whether a pod keeps the free memory beside it. Those of kube-system do not: they are small, and DOKS lets nobody give them a request.
func LacksRequest(pod *cluster.Pod) bool {
	return pod.Requests.Memory == 0 && pod.Movable() && pod.Namespace != metav1.NamespaceSystem
}

func baselineOf(sources []*candidate) Baseline {
	b, pods := Baseline{Nodes: map[types.UID]int{}, Memory: map[types.UID]int64{}}, map[types.UID]int64{}
	for _, c := range sources {
		sharers := slices.DeleteFunc(slices.Clone(c.Pods), func(pod *cluster.Pod) bool { return !LacksRequest(pod) })
		for _, pod := range c.movable {
			w := pod.Workload
			if nodes := w.NodesBeside(nil); len(w.Replicas) > 1 && nodes < LeastNodes(pod) {
				b.Nodes[w.UID] = nodes
			}
			if LacksRequest(pod) {
				b.Memory[w.UID] += max(c.Free.Memory, 0) / int64(len(sharers))
				pods[w.UID]++
			}
		}
	}
	// Replicas stand in for each other, so each keeps the mean.
	for uid, count := range pods {
		b.Memory[uid] /= count
	}
	return b
}

// guards judges the placements of one move.
type guards struct {
	Baseline
	sources []*cluster.Node
	// moving holds the pods of the sources. Those that were made since the move began may be successors.
	moving map[*corev1.Pod]bool
	began  time.Time
	waived []drain.Cause
	claims map[*cluster.Node][]*guards
	limits map[*corev1.Pod]int64
}

// refuses returns the guard that keeps a pod, which has left one node, off another. It is empty if none does.
func (g *guards) refuses(pod *cluster.Pod, from, to *cluster.Node) drain.Cause {
	switch {
	case g == nil || pod.IsJob():
	case g.stacks(pod, to) && !slices.Contains(g.waived, Apart):
		return Apart
	case to.Allocatable.Memory < from.Allocatable.Memory && g.limitOf(pod) > memoryForPods(to) && !slices.Contains(g.waived, MemoryLimit):
		return MemoryLimit
	case (g.memoryOf(pod) > max(g.spareMemory(to), 0) || LacksRequest(pod) && g.shares(to)) && !slices.Contains(g.waived, NoRequest):
		return NoRequest
	}
	return ""
}

// stacks reports whether a node has a replica already, while too few of the nodes that stay have one.
func (g *guards) stacks(pod *cluster.Pod, to *cluster.Node) bool {
	return pod.Workload.IsOn(to) && pod.Workload.NodesBeside(g.sources) < g.nodesFor(pod)
}

func (g *guards) nodesFor(pod *cluster.Pod) int {
	if had, fewer := g.Nodes[pod.Workload.UID]; fewer {
		return had
	}
	return LeastNodes(pod)
}

// shares reports whether another move counts on a node. To that one, a pod without a request there would seem to keep all its memory.
func (g *guards) shares(n *cluster.Node) bool {
	return slices.ContainsFunc(g.claims[n], func(other *guards) bool { return other != g })
}

func (g *guards) limitOf(pod *cluster.Pod) int64 {
	limit, known := g.limits[pod.Pod]
	if !known {
		limit = pod.MemoryLimit()
		g.limits[pod.Pod] = limit
	}
	return limit
}

// memoryForPods is what a node has beside the pods that come with it.
func memoryForPods(n *cluster.Node) int64 {
	memory := n.Allocatable.Memory
	for _, pod := range n.Pods {
		if pod.PerNode {
			memory -= pod.Requests.Memory
		}
	}
	return memory
}

// memoryOf returns what a pod requests, or else what it keeps.
func (g *guards) memoryOf(pod *cluster.Pod) int64 {
	if LacksRequest(pod) && !slices.Contains(g.waived, NoRequest) {
		return g.Memory[pod.Workload.UID]
	}
	return pod.Requests.Memory
}

// spareMemory is what no pod of a node requests or keeps. A pod without a request that was there before the move keeps all that is free.
func (g *guards) spareMemory(n *cluster.Node) int64 {
	spare := n.Free.Memory
	for _, pod := range n.Pods {
		if !LacksRequest(pod) || slices.Contains(g.waived, NoRequest) {
			continue
		}
		share, moved := g.Memory[pod.Workload.UID]
		if !moved || !g.moving[pod.Pod] && pod.CreationTimestamp.Time.Before(g.began) {
			return 0
		}
		spare -= share
	}
	return spare
}

// explain names what a guard protects when it refuses a placement.
func (g *guards) explain(cause drain.Cause, pod *cluster.Pod, to *cluster.Node) drain.Blocker {
	switch w := pod.Workload; {
	case cause == Apart:
		return drain.Blocker{Cause: cause, Kind: w.Kind, Namespace: w.Namespace, Name: w.Name, Detail: fmt.Sprintf("keeps its replicas on %d nodes", g.nodesFor(pod))}
	case cause == MemoryLimit:
		return drain.ByPod(pod, cause, fmt.Sprintf("has a memory limit of %d MiB, which no cheaper node holds", g.limitOf(pod)>>20))
	case !LacksRequest(pod):
		pod = to.Pods[slices.IndexFunc(to.Pods, LacksRequest)]
	}
	return drain.ByPod(pod, cause, "has no memory request, so it keeps the free memory beside it")
}
