package rules

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// NoRequest lets a pod without a memory request keep the free memory beside it, wherever it goes and whoever comes.
// It keeps no unneeded node, as the autoscaler would remove that too.
const NoRequest Cause = "no_memory_request"

func noRequest() Rule {
	return Rule{
		Cause: NoRequest, Remedy: "give it a memory request", Blocks: ForSaving | ForRepair,
		Refuses: func(p Placement) bool {
			// To another move that counts on the node, a pod without a request there would seem to keep all its memory.
			return p.MemoryOf(p.Pod) > p.SpareMemory(p.To) ||
				LacksRequest(p.Pod) &&
					slices.ContainsFunc(p.Claims[p.To], func(other *Drain) bool { return other != p.Drain })
		},
		Explain: func(p Placement) *Blocker {
			if at := slices.IndexFunc(p.To.Pods, LacksRequest); !LacksRequest(p.Pod) && at >= 0 {
				return byPod(
					p.To.Pods[at],
					"has no memory request, so it keeps the free memory on node "+p.To.Name+
						", where these pods could go",
				)
			}
			return byPod(p.Pod, "has no memory request, so it keeps the free memory beside it")
		},
	}
}

// LacksRequest reports whether a pod keeps the free memory beside it, as it has no request and its use is unknown.
// Those of kube-system do not: they are small, and DOKS lets nobody give them a request.
func LacksRequest(pod *cluster.Pod) bool {
	return pod.Memory() == 0 && pod.Movable() && pod.Namespace != metav1.NamespaceSystem
}

// memoryShares returns the mean for each workload, as replicas stand in for each other.
func memoryShares(sources []*cluster.Node) map[types.UID]int64 {
	shares := map[types.UID]int64{}
	pods := map[types.UID]int64{}
	for _, n := range sources {
		sharers := slices.DeleteFunc(slices.Clone(n.Pods), func(pod *cluster.Pod) bool { return !LacksRequest(pod) })
		for _, pod := range sharers {
			if !pod.IsTask() {
				shares[pod.Workload.UID] += max(n.UnclaimedMemory(), 0) / int64(len(sharers))
				pods[pod.Workload.UID]++
			}
		}
	}
	for uid, count := range pods {
		shares[uid] /= count
	}
	return shares
}

// MemoryOf returns what a pod requests, or else what it is taken to need or keeps. The autoscaler goes by requests
// alone.
func (d *Drain) MemoryOf(pod *cluster.Pod) int64 {
	switch {
	case d == nil:
		return pod.Requests.Memory
	case d.keepsMemory && LacksRequest(pod):
		return d.Memory[pod.Workload.UID]
	}
	return pod.Memory()
}

// SpareMemory is what no pod of a node requests or keeps. A pod without a request that was there before the move keeps
// all that is free.
func (d *Drain) SpareMemory(n *cluster.Node) int64 {
	if d == nil {
		return max(n.Free.Memory, 0)
	}
	spare := n.UnclaimedMemory()
	for _, pod := range n.Pods {
		if !d.keepsMemory || !LacksRequest(pod) {
			continue
		}
		share, moved := d.Memory[pod.Workload.UID]
		if !moved || !d.moving[pod.Pod] && pod.CreationTimestamp.Time.Before(d.began) {
			return 0
		}
		spare -= share
	}
	return max(spare, 0)
}
