package consolidation

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// searchWithin bounds a look, as the moves under way wait for it.
const searchWithin = 5 * time.Second

// look begins the moves that are due. It reports whether to look again soon.
func (m *Mover) look(ctx context.Context, s *state.State) (again bool) {
	m.history.notePods(s)
	expected := slices.Concat(m.history.noteJobs(s), m.history.noteGrowth(s))
	m.restoreStrays(ctx, s)
	p := m.planner(s)
	m.leaveOut(s, p)
	undecided := false
	for i, progress := range m.resume(p) {
		// Until its nodes have come, it is not known which room a move that was read back needs.
		undecided = undecided || progress.Stuck != "" && !m.active[i].adoptedAt.IsZero() && !m.active[i].draining()
	}
	if m.startRepair(ctx, s, p) {
		return true
	}
	_, consolidating := shortestWait(s.Status)
	if m.idle = ""; consolidating {
		m.idle = standstill(s)
	}
	if !consolidating || m.idle != "" {
		m.history.unneeded = nil
		return false
	}
	m.holdPurchases(s)

	search, cancel := context.WithTimeout(ctx, searchWithin)
	defer cancel()
	found := p.Unneeded(search, sets.KeySet(m.history.unneeded))
	if m.history.noteUnneeded(found, s.Now); m.startDue(ctx, s, p, found) {
		return true
	}
	expected = slices.DeleteFunc(expected, func(pod *corev1.Pod) bool { return !p.KeepRoomFor(pod) })
	for tries := p.MostNodes; tries > 0 && !undecided && m.room(p) > 0; tries-- {
		best := p.Best(search)
		// A move that needs more room waits for it, as the smaller ones that could take its place save less.
		if best == nil || len(best.Nodes) > m.room(p) {
			break
		}
		again = !best.Held && m.begin(ctx, s, best) || again
	}
	if len(m.active) == 0 && m.idle == "" {
		// It takes several searches, so it is not worked out at every look.
		if s.Now.Sub(m.explainedAt) >= s.Loops(6) {
			m.explanation, m.explainedAt = m.explain(search, s, p, expected), s.Now
		}
		m.idle = m.explanation
	}
	return again
}

// standstill says why no move may begin at all, or is empty.
func standstill(s *state.State) string {
	unready := 0
	for _, n := range s.Nodes {
		if !n.Started() && !n.Deleted && !s.IsStarting(n) {
			unready++
		}
	}
	switch {
	case !s.ScaleDown:
		return "it is off, as the autoscaler has --scale-down-enabled=false"
	case unready > s.OKUnready && float64(unready) > s.MaxUnreadyPercent/100*float64(len(s.Nodes)):
		return "it holds still, as too many nodes are unready"
	}
	return ""
}

// planner returns a planner that knows the pods which are on their way to a node.
func (m *Mover) planner(s *state.State) *moves.Planner {
	p := s.Planner()
	for _, f := range m.unboundFlights() {
		if n := s.Node(f.to); n != nil && f.needsRoom(s) {
			p.Expect(s.Parse(f.pod), n)
		}
	}
	p.ExpectWaiting()
	return p
}

// resume returns the progress of each move under way.
func (m *Mover) resume(p *moves.Planner) []*moves.Progress {
	var all []*moves.Move
	for _, mv := range m.active {
		all = append(all, mv.Move)
	}
	return p.Resume(all...)
}

// leaveOut tells the planner which nodes must wait.
func (m *Mover) leaveOut(s *state.State, p *moves.Planner) {
	for _, n := range s.Nodes {
		if !consolidates(s, n) {
			continue
		}
		if s.Now.Before(s.QuietAt(n, m.history.podLeft[n.Name])) {
			p.Unsettled.Insert(n.Name)
		}
		if !s.ClosedUntil(n).IsZero() {
			p.Closed.Insert(n.Name)
		}
	}
	for name, r := range m.rests {
		// What kept its pods from moving does not keep a node that they have left.
		if n := s.Node(name); !r.over && n != nil && (r.Pods == 0 || !n.Empty()) {
			p.Excluded.Insert(name)
		}
	}
}

// holdPurchases tells the planner in which groups nothing is to be bought for a saving.
func (m *Mover) holdPurchases(s *state.State) {
	var resting []string
	for name, r := range m.rests {
		if !r.over && s.Node(name) != nil {
			resting = append(resting, r.Failure.Groups...)
		}
	}
	// A pod that has waited longer than an order takes is not going to get a node.
	waiting := slices.DeleteFunc(slices.Clone(s.Waiting), func(pod *cluster.Pod) bool { return s.Now.Sub(pod.CreationTimestamp.Time) > s.Provision })
	for i := range s.Offerings {
		// Waiting pods come first, and would take a move's new nodes.
		if o := &s.Offerings[i]; slices.Contains(resting, o.ID) || s.Demand(waiting, func(offering int) bool { return offering == i }) != nil {
			o.Gain, o.Capped = 0, false
		}
	}
}

// startDue begins the removal of the nodes that have been unneeded for long enough.
func (m *Mover) startDue(ctx context.Context, s *state.State, p *moves.Planner, found []*moves.Move) (started bool) {
	for _, mv := range found {
		name, room := mv.Nodes[0], m.room(p)
		if mv.Pods == 0 {
			room = s.Parallelism - m.nodesUnderWay(false)
		}
		if due := s.RemovableAt(s.Node(name), m.history.unneeded[name].since); room > 0 && !mv.Held && !s.Now.Before(due) && s.Now.Sub(m.deletedAt) >= s.AfterDelete {
			started = m.begin(ctx, s, mv) || started
		}
	}
	return started
}

// begin reports whether the move has begun, which it does not in an upgrade.
func (m *Mover) begin(ctx context.Context, s *state.State, found *moves.Move) bool {
	if err := m.upgrading(ctx, s); err != nil {
		m.idle = "it holds still, as " + err.Error()
		return false
	}
	for _, name := range found.Nodes {
		delete(m.history.unneeded, name)
	}
	m.start(s, found)
	return true
}

// room returns how many more nodes may begin to lose their pods.
func (m *Mover) room(p *moves.Planner) int { return p.MostNodes - m.nodesUnderWay(true) }

func (m *Mover) nodesUnderWay(withPods bool) (nodes int) {
	for _, mv := range m.active {
		if mv.Pods > 0 == withPods {
			nodes += len(mv.Nodes)
		}
	}
	return nodes
}
