package disruption

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// Trend is how a family's load has changed recently. It is empty for a steady load.
type Trend string

// The trends.
const (
	// Rising is a load that has risen, and is still near its peak. A node that a move frees would soon be bought again.
	Rising Trend = "rising"
	// Falling is a load that is well below its peak. A node that a move buys would soon be too large.
	Falling Trend = "falling"
)

const (
	// noticeable is the part of a load by which it must change to have a trend.
	noticeable = 0.02
	// A load is falling once it is below its peak by this many times what it has risen.
	fallOverRise = 1.25
	// toleratedWaste is the part of a family's bill that may be wasted before moves stop waiting for a trend to end.
	toleratedWaste = 0.35
	// Moves wait for a trend to end for at most this many times [recent]. Then all that are worth making are made.
	longestTrend = 4
	// settlingLoops is how long a rise takes to count for purchases, so that a single step does not make its own nodes
	// larger.
	settlingLoops = 6
)

func (l load) trend(past levels) Trend {
	least := noticeable * l.total()
	switch rise := past.rise(); {
	case past.fall() > max(fallOverRise*rise, least):
		return Falling
	case rise > least:
		return Rising
	}
	return ""
}

// expectedBack returns the largest of the pods that have left. They add up to as much as the load has risen, and at
// most to what it lacks of its peak. So a load that goes up and down keeps its room, and one that only falls keeps
// none.
func (l load) expectedBack(past levels) (pods []*corev1.Pod) {
	left := min(past.rise(), past.fall())
	for _, d := range l.largestFirst() {
		for range int(math.Round(d.peak - d.replicas)) {
			if d.size/2 < left {
				pods = append(pods, d.pod.Pod)
				left -= d.size
			}
		}
	}
	return pods
}

// expectedNext returns one more pod of the largest workload that has grown or been rolled out since a time, if any has.
func (l load) expectedNext(since time.Time) []*corev1.Pod {
	for _, d := range l.largestFirst() {
		if d.grewAt.After(since) && d.replicas > d.peak-negligible {
			return []*corev1.Pod{d.pod.Pod}
		}
	}
	return nil
}

// trendWait is the trend for whose end a family's moves wait.
type trendWait struct {
	trend Trend
	since time.Time
}

// followLoads brings all that is remembered of the loads up to date.
func (h *history) followLoads(s *state.State) {
	before := h.loads
	h.loads = map[string]load{}
	h.expectedPods = nil
	h.growing = sets.New[string]()
	for _, f := range s.Families() {
		l := before[f.ID].next(s, f)
		past := l.recentLevels(s, f)
		h.loads[f.ID] = l
		trend := l.trend(past)
		if trend != Falling {
			h.expectedPods = append(h.expectedPods, l.expectedNext(s.Now.Add(-recent(f)))...)
		}
		h.expectedPods = append(h.expectedPods, l.expectedBack(past)...)
		if trend == Rising && l.trend(past.before(s.Now.Add(-s.Loops(settlingLoops)))) == Rising {
			for _, offering := range f.Offerings {
				h.growing.Insert(s.Offerings[offering].ID)
			}
		}
	}
}

// followTrends finds the families whose moves wait for a trend to end.
func (h *history) followTrends(s *state.State, p *moves.Planner) {
	before := h.waits
	h.waits = map[string]trendWait{}
	for _, f := range s.Families() {
		l := h.loads[f.ID]
		wait := trendWait{trend: l.trend(l.recentLevels(s, f)), since: cmp.Or(before[f.ID].since, s.Now)}
		if wait.trend == "" {
			continue
		}
		if s.Now.Sub(wait.since) >= longestTrend*recent(f) || h.isWasteful(s, p, f) {
			wait.trend = ""
		}
		h.waits[f.ID] = wait
	}
}

// isWasteful compares a family's bill with the least that its pods and its spare room could cost. It leaves out the
// nodes that are there for that room alone.
func (h *history) isWasteful(s *state.State, p *moves.Planner, f state.Family) bool {
	var price, least float64
	for _, n := range s.Nodes {
		if f.Has(n) && n.Usable() && !h.spare.nodes.Has(n.Name) {
			price += s.Offerings[n.Offering].Price
			least += s.Offerings[n.Offering].Price - p.Waste(n)
		}
	}
	l := h.loads[f.ID]
	least *= 1 + l.spareSize(s, f)/max(l.total(), negligible)
	return least < (1-toleratedWaste)*price
}

// renewWaits lets the waits begin anew that have run out. It comes once no move is left to make.
func (h *history) renewWaits(s *state.State) {
	for _, f := range s.Families() {
		if wait, has := h.waits[f.ID]; has && s.Now.Sub(wait.since) >= longestTrend*recent(f) {
			delete(h.waits, f.ID)
		}
	}
}

// awaitedTrend returns the trend that holds back the moves of a node.
func (h *history) awaitedTrend(s *state.State, n *cluster.Node) Trend {
	return h.waits[s.FamilyID(n.Offering)].trend
}

// gathers returns which nodes new pods should avoid if the cluster can do without them. Those are in a family where
// pods come and go, and where some node must stay. A new pod that cannot be moved then keeps no further node.
func (h *history) gathers(s *state.State, p *moves.Planner) func(*cluster.Node) bool {
	families := slices.DeleteFunc(s.Families(), func(f state.Family) bool {
		return s.Now.Sub(h.loads[f.ID].changedAt) >= recent(f) ||
			!slices.ContainsFunc(s.Nodes, func(n *cluster.Node) bool { return f.Has(n) && n.Usable() && p.MustStay(n) })
	})
	return func(n *cluster.Node) bool { return state.AnyHas(families, n) }
}

// IsGrowing reports whether the load of a group's family has been rising, so that spare room on a new node is likely to
// be used.
func (m Memory) IsGrowing(group string) bool { return m.growing.Has(group) }
