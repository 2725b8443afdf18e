package disruption

import (
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

const day = 24 * time.Hour

const (
	// growthLoops is the time over which the growth of a load is measured. growthAhead is the part of that growth for
	// which room is kept, which is what comes while a node is ordered and boots.
	growthLoops, growthAhead = 90, 0.25
	// hpaStep is the part of its replicas that a HorizontalPodAutoscaler adds at least, by its default tolerance.
	// Room is kept for hpasAtOnce of them to do so.
	hpaStep, hpasAtOnce = 0.1, 0.5
	// mostAuto is the part of the load that spare:auto keeps at most, so that one burst does not double a cluster.
	mostAuto = 0.5
)

// spareSize returns how much room the tag spare keeps.
func (l load) spareSize(s *state.State, f state.Family) float64 {
	needed := l.neededSpare(s, f)
	if f.Spare.Auto {
		return max(needed, l.nextStep(s))
	}
	return needed
}

// neededSpare returns the part of that room for which nodes are bought. A load that changes leaves room of its own, as
// moves wait for it to settle, so only its growth counts. That is today's, or that of the next minutes yesterday.
func (l load) neededSpare(s *state.State, f state.Family) float64 {
	if !f.Spare.Auto {
		return l.total() * float64(f.Spare.Percent) / 100
	}
	span := s.Loops(growthLoops)
	yesterday := s.Now.Add(-day)
	growth := max(
		l.levels.since(s.Now.Add(-span)).growth(),
		l.levels.since(yesterday).before(yesterday.Add(span)).growth(),
	)
	size := min(growthAhead*growth, mostAuto*l.total())
	if l.trend(l.recentLevels(s, f)) == "" {
		return max(size, l.nextStep(s))
	}
	return size
}

// nextStep returns the room that a rollout or the HorizontalPodAutoscalers may need at any time.
func (l load) nextStep(s *state.State) float64 {
	surge, pods := l.largestSurge(s)
	return max(float64(pods)*surge.size, l.nextScaleOut(s))
}

// largestSurge returns the Deployment whose rollout needs the most room, and how many pods it adds meanwhile.
func (l load) largestSurge(s *state.State) (largest demand, pods int) {
	for _, d := range l.largestFirst() {
		w := s.Workload(d.pod.Workload)
		if w != nil && d.replicas > 0 && float64(w.MaxSurge)*d.size > float64(pods)*largest.size {
			largest = d
			pods = w.MaxSurge
		}
	}
	return largest, pods
}

// nextScaleOut returns what the smallest steps of the HorizontalPodAutoscalers add, and at least one pod of any that
// can still grow.
func (l load) nextScaleOut(s *state.State) float64 {
	var all, largest float64
	for uid, d := range l.workloads {
		if w := s.Workload(uid); w != nil && w.MaxReplicas > len(w.Replicas) {
			all += min(hpaStep*d.replicas, float64(w.MaxReplicas-len(w.Replicas))) * d.size
			largest = max(largest, d.size)
		}
	}
	return max(hpasAtOnce*all, largest)
}

// sparePods returns the pods that a family keeps room for, the largest first, and their size. Each is a sample of a
// workload, and may repeat.
func (l load) sparePods(s *state.State, f state.Family) (pods []*corev1.Pod, total float64) {
	size := l.spareSize(s, f)
	if size < negligible {
		return nil, 0
	}
	counts := map[*corev1.Pod]int{}
	if surge, surged := l.largestSurge(s); f.Spare.Auto && surged > 0 && size >= float64(surged)*surge.size {
		counts[surge.pod.Pod] = surged
		size -= float64(surged) * surge.size
	}
	l.addSample(counts, size)
	for _, d := range l.largestFirst() {
		pods = append(pods, slices.Repeat([]*corev1.Pod{d.pod.Pod}, counts[d.pod.Pod])...)
		total += float64(counts[d.pod.Pod]) * d.size
	}
	return pods, total
}

// addSample adds pods of at least some size together, in the proportions in which the workloads have had them recently.
// Those with volumes seldom gain a replica, and count only if there are no others.
func (l load) addSample(counts map[*corev1.Pod]int, size float64) {
	likely := slices.DeleteFunc(l.largestFirst(), func(d demand) bool { return d.pod.HasClaims })
	if len(likely) == 0 {
		likely = l.largestFirst()
	}
	var total, owed float64
	for _, d := range likely {
		total += d.peak * d.size
	}
	if total < negligible || size < negligible {
		return
	}
	for i, d := range likely {
		owed += d.peak * d.size * size / total
		pods := math.Round(owed / d.size)
		if i == len(likely)-1 {
			pods = math.Ceil(owed/d.size - negligible)
		}
		counts[d.pod.Pod] += int(max(pods, 0))
		owed -= max(pods, 0) * d.size
	}
}
