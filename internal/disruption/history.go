package disruption

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// history is how the cluster has changed, as far as that decides which moves begin.
type history struct {
	// pods holds when each long-lived pod was made, by node. podLeft is when one last left, while that still matters.
	pods    map[string]map[types.UID]time.Time
	podLeft map[string]time.Time

	unneeded map[string]unneeded

	// tasks holds the tasks from the moment at which they asked for most.
	tasks   []sizedPod
	tasksAt time.Time

	workloads map[types.UID]growth
	// roomFor holds the pods like which moves leave room for one more, and recalled those that a daemon has published.
	roomFor, recalled []*corev1.Pod

	// repairs says why each node that is to be replaced has to wait.
	repairs map[string]string
}

// growth is how many replicas a workload wants, and when it last gained any.
type growth struct {
	replicas int
	at       time.Time
}

// sizedPod is a pod with one figure for its CPU and memory.
type sizedPod struct {
	*corev1.Pod
	size int64
}

// sized weighs a CPU as much as 4 GiB.
func sized(pod *cluster.Pod) sizedPod {
	return sizedPod{pod.Pod, pod.Requests.MilliCPU<<22 + pod.Requests.Memory}
}

// unneeded holds since when scale-down could have removed a node. That time goes on through one search that missed it, which a pod on its way can cause.
type unneeded struct {
	since  time.Time
	missed bool
}

// notePods finds the pods that have left. One that came and went within a short time does not count.
func (h *history) notePods(s *state.State) {
	before := h.pods
	left := h.podLeft
	h.pods = map[string]map[types.UID]time.Time{}
	h.podLeft = map[string]time.Time{}
	for _, n := range s.Nodes {
		if !s.Consolidates(n) {
			continue
		}
		pods := map[types.UID]time.Time{}
		wait := *s.Status[n.Offering].Settings.ConsolidateAfter
		last := left[n.Name]
		for _, pod := range n.LongLived() {
			pods[pod.UID] = pod.CreationTimestamp.Time
		}
		for uid, made := range before[n.Name] {
			if _, stays := pods[uid]; !stays && s.Now.Sub(made) >= min(wait, s.Patience()) {
				last = s.Now
			}
		}
		h.pods[n.Name] = pods
		if s.Now.Sub(last) < wait {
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

// noteTasks returns the tasks that ran not long ago, beyond those that run now. A move that left
// no room for them would have their next run wait for a node, and the move after it would remove that again.
func (h *history) noteTasks(s *state.State) (ended []*corev1.Pod) {
	var running []sizedPod
	var size, peak int64
	for _, n := range s.Nodes {
		for _, pod := range n.Pods {
			if pod.IsTask() && pod.Movable() && s.Consolidates(n) {
				running = append(running, sized(pod))
				size += sized(pod).size
			}
		}
	}
	for _, j := range h.tasks {
		peak += j.size
	}
	if wait, _ := shortestWait(s.Status); size >= peak || s.Now.Sub(h.tasksAt) >= wait {
		h.tasks = running
		h.tasksAt = s.Now
		peak = size
	}
	for _, j := range h.tasks {
		if peak > size && !slices.ContainsFunc(running, func(other sizedPod) bool { return other.UID == j.UID }) {
			ended = append(ended, j.Pod)
			peak -= j.size
		}
	}
	return ended
}

// noteGrowth returns a pod each of the two largest workloads that have gained a replica within twice the tag's duration. Those
// are likely to gain another, which should not have to wait for a node because a move has taken the last room.
func (h *history) noteGrowth(s *state.State) (next []*corev1.Pod) {
	const most = 2
	var grown []sizedPod
	wait, _ := shortestWait(s.Status)
	before := h.workloads
	h.workloads = map[types.UID]growth{}
	for _, n := range s.Nodes {
		for _, pod := range n.Pods {
			w := pod.Workload
			if _, noted := h.workloads[w.UID]; noted || w.Wanted == nil || !pod.Movable() || !s.Consolidates(n) {
				continue
			}
			g, known := before[w.UID]
			if known && *w.Wanted > g.replicas {
				g.at = s.Now
			}
			h.workloads[w.UID] = growth{*w.Wanted, g.at}
			if s.Now.Sub(g.at) < 2*wait {
				grown = append(grown, sized(pod))
			}
		}
	}
	slices.SortStableFunc(grown, func(a, b sizedPod) int { return cmp.Compare(b.size, a.size) })
	for _, pod := range grown[:min(len(grown), most)] {
		next = append(next, pod.Pod)
	}
	return next
}

// shortestWait returns the lowest consolidate-after of our pools, and whether any has that tag.
func shortestWait(pools []digitalocean.PoolStatus) (wait time.Duration, found bool) {
	for _, pool := range pools {
		if after := pool.Settings.ConsolidateAfter; after != nil && pool.Owner == digitalocean.OwnerThis && (!found || *after < wait) {
			wait = *after
			found = true
		}
	}
	return wait, found
}

// quietAt returns when a node of a consolidating pool has been left alone for long enough. Its pods' ages show when the last one came.
func (h *history) quietAt(s *state.State, n *cluster.Node) time.Time {
	changes := []time.Time{n.CreationTimestamp.Time, h.podLeft[n.Name]}
	for _, pod := range n.LongLived() {
		changes = append(changes, pod.CreationTimestamp.Time)
	}
	return slices.MaxFunc(changes, time.Time.Compare).Add(*s.Status[n.Offering].Settings.ConsolidateAfter)
}

// removableAt returns when an unneeded node may be removed. The delay after a scale-up holds for the new node alone, so that
// growth elsewhere stops nothing. One that has become unready waits anew, as its pods may be back in a moment.
func (h *history) removableAt(s *state.State, n *cluster.Node) time.Time {
	since := cmp.Or(h.unneeded[n.Name].since, s.Now)
	wait := s.UnneededFor(n)
	return slices.MaxFunc([]time.Time{since.Add(wait), s.UnreadySince(n).Add(wait), n.CreationTimestamp.Add(s.AfterAdd)}, time.Time.Compare)
}
