package expander

import (
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// rolloutLoops is how long a pod waits for the room of the pods that it replaces, before a node is bought for it after
// all.
const rolloutLoops = 12

// footprint is the room that a workload's pods hold on the nodes that take pods.
type footprint struct {
	pods []*cluster.Pod
	// isFreeing is set if one of them is terminating, or is starting and will let an old one go.
	isFreeing bool
}

// withoutSurge leaves out the pending pods that will get the room of their own workload's pods, as in a rollout that is
// under way. A node for those would come when it is over, and stay empty.
func (r *request) withoutSurge(pending []*cluster.Pod) []*cluster.Pod {
	footprints := map[*cluster.Workload]*footprint{}
	for _, pod := range pending {
		if pod.Workload.Desired > 0 {
			footprints[pod.Workload] = &footprint{}
		}
	}
	for _, n := range r.Nodes {
		for _, pod := range n.Pods {
			if f := footprints[pod.Workload]; f != nil && n.Usable() && r.Counts(pod.Pod) {
				f.pods = append(f.pods, pod)
				f.isFreeing = f.isFreeing || !pod.Available() && !pod.Broken() && cluster.StartFailure(pod.Pod) == ""
			}
		}
	}
	boughtFor := map[*cluster.Workload]int{}
	return slices.DeleteFunc(pending, func(pod *cluster.Pod) bool {
		f := footprints[pod.Workload]
		if f == nil || !f.isFreeing || r.Now.Sub(pod.CreationTimestamp.Time) >= r.Loops(rolloutLoops) {
			return false
		}
		if f.roomFor(pod)+boughtFor[pod.Workload] >= pod.Workload.Desired {
			return true
		}
		boughtFor[pod.Workload]++
		return false
	})
}

// roomFor counts the pods that are at least as large as one.
func (f *footprint) roomFor(pod *cluster.Pod) (pods int) {
	for _, other := range f.pods {
		if other.Requests.Holds(&pod.Requests) {
			pods++
		}
	}
	return pods
}
