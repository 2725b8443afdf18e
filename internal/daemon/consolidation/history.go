package consolidation

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// history is what one snapshot cannot show. A restart loses it, which only makes scale-down wait anew.
type history struct {
	// pods holds when each long-lived pod was made, by node. podLeft is when one last left, while that still matters.
	pods    map[string]map[types.UID]time.Time
	podLeft map[string]time.Time

	unneeded map[string]unneeded

	// jobs holds the pods of Jobs from the moment at which they asked for most.
	jobs   []job
	jobsAt time.Time

	// replicas holds how many each workload wants, and grown is the one that has last gained any.
	replicas map[types.UID]int
	grown    types.UID
	grownAt  time.Time
}

// job is a Job's pod, with one figure for its CPU and memory.
type job struct {
	*corev1.Pod
	size int64
}

// unneeded is since when a node has been. Its time goes on through one look that missed it, which a pod on its way can cause.
type unneeded struct {
	since  time.Time
	missed bool
}

func consolidates(s *state.State, n *cluster.Node) bool {
	return n.Offering != cluster.NoOffering && s.Offerings[n.Offering].Consolidates
}

// notePods finds the pods that have left. One that came and went within a short time does not count.
func (h *history) notePods(s *state.State) {
	before, left := h.pods, h.podLeft
	h.pods, h.podLeft = map[string]map[types.UID]time.Time{}, map[string]time.Time{}
	for _, n := range s.Nodes {
		if !consolidates(s, n) {
			continue
		}
		pods, wait, last := map[types.UID]time.Time{}, *s.Status[n.Offering].Settings.ConsolidateAfter, left[n.Name]
		for _, pod := range state.LongLived(n) {
			pods[pod.UID] = pod.CreationTimestamp.Time
		}
		for uid, made := range before[n.Name] {
			if _, stays := pods[uid]; !stays && s.Now.Sub(made) >= min(wait, moves.Patience(s.Flags)) {
				last = s.Now
			}
		}
		if h.pods[n.Name] = pods; s.Now.Sub(last) < wait {
			h.podLeft[n.Name] = last
		}
	}
}

func (h *history) noteUnneeded(found []*moves.Move, now time.Time) {
	next := map[string]unneeded{}
	for name, u := range h.unneeded {
		if !u.missed {
			next[name] = unneeded{u.since, true}
		}
	}
	for _, mv := range found {
		next[mv.Nodes[0]] = unneeded{since: cmp.Or(h.unneeded[mv.Nodes[0]].since, now)}
	}
	h.unneeded = next
}

// noteJobs returns the pods of Jobs that ran not long ago, beyond those that run now. A move that left
// no room for them would have their next run wait for a node, and the move after it would remove that again.
func (h *history) noteJobs(s *state.State) (ended []*corev1.Pod) {
	var running []job
	var size, peak int64
	for _, n := range s.Nodes {
		for _, pod := range n.Pods {
			if pod.IsJob() && pod.Movable() && consolidates(s, n) {
				// A CPU weighs as much as 4 GiB.
				j := job{pod.Pod, pod.Requests.MilliCPU<<22 + pod.Requests.Memory}
				running, size = append(running, j), size+j.size
			}
		}
	}
	for _, j := range h.jobs {
		peak += j.size
	}
	if wait, _ := shortestWait(s.Status); size >= peak || s.Now.Sub(h.jobsAt) >= wait {
		h.jobs, h.jobsAt, peak = running, s.Now, size
	}
	for _, j := range h.jobs {
		if peak > size && !slices.ContainsFunc(running, func(other job) bool { return other.UID == j.UID }) {
			ended, peak = append(ended, j.Pod), peak-j.size
		}
	}
	return ended
}

// noteGrowth returns a pod of the workload that has last gained a replica, if that was within twice the tag's duration. Such
// a workload is likely to gain another, which should not have to wait for a node because a move has taken the last room.
func (h *history) noteGrowth(s *state.State) (next []*corev1.Pod) {
	before, samples := h.replicas, map[types.UID]*corev1.Pod{}
	h.replicas = map[types.UID]int{}
	for _, n := range s.Nodes {
		for _, pod := range n.Pods {
			if w := pod.Workload; w.Wanted != nil && pod.Movable() && consolidates(s, n) {
				h.replicas[w.UID], samples[w.UID] = *w.Wanted, pod.Pod
				if had, known := before[w.UID]; known && *w.Wanted > had {
					h.grown, h.grownAt = w.UID, s.Now
				}
			}
		}
	}
	if wait, _ := shortestWait(s.Status); samples[h.grown] != nil && s.Now.Sub(h.grownAt) < 2*wait {
		return []*corev1.Pod{samples[h.grown]}
	}
	return nil
}
