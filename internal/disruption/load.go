package disruption

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// load is what the pods of one family of pools request, and how that has changed. All sizes are those of [sizeOf].
type load struct {
	// workloads holds those that have pods in the family, or have had some recently.
	workloads map[types.UID]demand
	// levels leaves out the Deployments and StatefulSets that are created or deleted, as that is not going to repeat.
	levels levels
	// changedAt is when a workload last came, was scaled or was rolled out.
	changedAt time.Time
}

// demand is what one workload wants of a family.
type demand struct {
	// pod is its largest. The pod's workload is not kept, as that would keep a whole snapshot in memory.
	pod  cluster.Sample
	size float64
	// replicas counts the pods that are wanted, even those that are pending. It is a fraction if they are spread over
	// families.
	replicas float64
	// surge counts those that it has beyond them for a moment, as in a rollout.
	surge float64
	// hasReplicas is set if its controller says how many pods it wants, which a Job does not.
	hasReplicas bool
	// isRolling is set during a rollout, until that is stuck.
	isRolling bool
	// peak is the most replicas that it has had recently, and peakAt when it last had them.
	peak   float64
	peakAt time.Time
	// grewAt is when it last gained a replica, if only for a rollout.
	grewAt time.Time
}

// sizeOf is one figure for CPU and memory, in which 4 GiB weigh as much as a CPU.
func sizeOf(r cluster.Resources) float64 {
	return float64(r.MilliCPU)/1000 + float64(r.Memory)/(4<<30)
}

// negligible is below the size of any pod that has a request.
const negligible = 1e-6

// recent is for how long a change of a family's load counts: five times its consolidate-after, up to 25 minutes, and no
// less than the tag.
func recent(f state.Family) time.Duration {
	return max(min(5*f.ConsolidateAfter, 25*time.Minute), f.ConsolidateAfter)
}

// demandsOf returns what each workload wants of a family now.
func demandsOf(s *state.State, f state.Family) map[types.UID]demand {
	all := map[types.UID]demand{}
	placed := map[*cluster.Workload]int{}
	for _, n := range s.Nodes {
		if !f.Has(n) {
			continue
		}
		for _, pod := range n.Movable() {
			placed[pod.Workload]++
			if size := sizeOf(pod.Requests); placed[pod.Workload] == 1 || size > all[pod.Workload.UID].size {
				all[pod.Workload.UID] = demand{pod: pod.Sample(), size: size}
			}
		}
	}
	for w, pods := range placed {
		d := all[w.UID]
		d.replicas = float64(pods)
		if w.Wanted != nil {
			d.hasReplicas = true
			share := float64(pods) / float64(w.Placed())
			wanted := cmp.Or(w.Desired, *w.Wanted)
			d.replicas = share * float64(wanted)
			d.surge = share * float64(max(len(w.Replicas)-len(w.Broken)+w.Terminating-wanted, 0))
			d.isRolling = *w.Wanted > wanted && !w.Settled()
		}
		all[w.UID] = d
	}
	return all
}

// next returns the load with what a snapshot shows. The zero value has seen nothing yet.
func (l load) next(s *state.State, f state.Family) load {
	since := s.Now.Add(-recent(f))
	next := load{workloads: demandsOf(s, f), changedAt: l.changedAt}
	l.keepAbsent(s, next.workloads, since)
	change := 0.0
	for uid, d := range next.workloads {
		before, known := l.workloads[uid]
		if l.workloads != nil && (d.isRolling || math.Abs(d.replicas-before.replicas) > negligible) {
			next.changedAt = s.Now
			if known || !d.hasReplicas {
				change += (d.replicas - before.replicas) * d.size
			}
		}
		d.grewAt = before.grewAt
		if d.isRolling || known && d.replicas > before.replicas+negligible {
			d.grewAt = s.Now
		}
		d.peak = before.peak
		d.peakAt = before.peakAt
		if d.replicas > before.peak-negligible || !before.peakAt.After(since) {
			d.peak = d.replicas
			d.peakAt = s.Now
		}
		next.workloads[uid] = d
	}
	if f.Spare.Auto {
		since = s.Now.Add(-max(day, recent(f)))
	}
	next.levels = l.levels.with(s.Now, change).since(since)
	return next
}

// keepAbsent adds the workloads that have no pod in the family any more, and have had their peak there since a time.
func (l load) keepAbsent(s *state.State, present map[types.UID]demand, since time.Time) {
	for uid, d := range l.workloads {
		w := s.Workload(uid)
		if _, is := present[uid]; is || !d.peakAt.After(since) || w == nil && d.hasReplicas {
			continue
		}
		// Between an eviction and its successor, a workload has no pod and still wants one.
		if w == nil || w.Wanted == nil || *w.Wanted == 0 || w.Placed() > 0 {
			d.replicas = 0
		}
		d.surge = 0
		d.isRolling = false
		present[uid] = d
	}
}

func (l load) recentLevels(s *state.State, f state.Family) levels {
	return l.levels.since(s.Now.Add(-recent(f)))
}

func (l load) total() (size float64) {
	for _, d := range l.workloads {
		size += d.replicas * d.size
	}
	return size
}

// surge returns the room that pods hold only for a moment.
func (l load) surge() (size float64) {
	for _, d := range l.workloads {
		size += d.surge * d.size
	}
	return size
}

// largestFirst leaves out the workloads that request nothing.
func (l load) largestFirst() []demand {
	all := slices.SortedFunc(maps.Values(l.workloads), func(a, b demand) int {
		return cmp.Or(
			cmp.Compare(b.size, a.size),
			cmp.Compare(a.pod.Namespace, b.pod.Namespace),
			cmp.Compare(a.pod.Name, b.pod.Name),
		)
	})
	return slices.DeleteFunc(all, func(d demand) bool { return d.size < negligible })
}
