package consolidation

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/schedule"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/status"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// Status is consolidation's part of the daemon's [status.Document].
type Status struct {
	// Summary says what it is doing, or why nothing. It is empty if no pool asks for it.
	Summary          string
	AutoscalerDrains bool
	Nodes            map[string]status.Node
}

// Status returns what the last step has left.
func (m *Mover) Status() Status { return *cmp.Or(m.status.Load(), &Status{}) }

func (m *Mover) publishStatus() {
	const mostNamed = 3
	s := Status{Summary: m.idle, AutoscalerDrains: m.rights.told != ""}
	edit := func(name string, change func(*status.Node)) {
		if s.Nodes == nil {
			s.Nodes = map[string]status.Node{}
		}
		n := s.Nodes[name]
		change(&n)
		s.Nodes[name] = n
	}
	for name, u := range m.history.unneeded {
		edit(name, func(n *status.Node) { n.UnneededSince = u.since.UTC().Truncate(time.Second) })
	}
	for name, at := range m.history.podLeft {
		edit(name, func(n *status.Node) { n.PodLeft = at.UTC().Truncate(time.Second) })
	}
	var texts []string
	for _, name := range slices.Sorted(maps.Keys(m.history.repairs)) {
		texts = append(texts, "node "+name+" is not replaced for now, as "+m.history.repairs[name])
		edit(name, func(n *status.Node) { n.Repair = m.history.repairs[name] })
	}
	for _, mv := range m.active {
		waits := "it waits for " + cmp.Or(mv.waitsFor, "its first step")
		texts = append(texts, mv.String()+", and "+waits)
		for _, name := range mv.Nodes {
			edit(name, func(n *status.Node) { n.Move = waits })
		}
	}
	if len(texts) > mostNamed {
		texts = append(texts[:mostNamed], "and "+output.Count(len(texts)-mostNamed, "other move"))
	}
	level := 2
	if len(texts) > 0 {
		// What a move waits for changes at every step.
		s.Summary, level = strings.Join(texts, "; "), 4
	}
	if s.Summary != m.Status().Summary {
		m.Log.V(level).Info("Consolidation", "state", s.Summary)
	}
	m.status.Store(&s)
}

// explain says why no move begins, by the most wasteful nodes that something keeps.
func (m *Mover) explain(ctx context.Context, s *state.State, p *moves.Planner, expected []*corev1.Pod) string {
	const mostAsked, mostNamed = 10, 2
	nodes := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *cluster.Node) bool {
		return !consolidates(s, n) || n.Deleted || n.Spec.ProviderID == "" || s.IsStarting(n) || p.Waste(n) <= moves.LeastShare*s.Offerings[n.Offering].Price
	})
	slices.SortStableFunc(nodes, func(a, b *cluster.Node) int { return cmp.Compare(p.Waste(b), p.Waste(a)) })
	// A search that may take the nodes which have to wait shows whether only that keeps one.
	clear(p.Unsettled)
	clear(p.Closed)
	var texts, kinds []string
	for _, n := range nodes[:min(len(nodes), mostAsked)] {
		if kind, text := m.explainNode(ctx, s, p, n); text != "" && !slices.Contains(kinds, kind) {
			if texts, kinds = append(texts, "node "+n.Name+" "+text), append(kinds, kind); len(texts) == mostNamed {
				break
			}
		}
	}
	if len(texts) == 0 {
		texts = append(texts, "no move is worth making")
	}
	if len(expected) > 0 {
		texts = append(texts, "moves leave room for one more pod like "+nameOf(expected[0])+", as such pods have come lately")
	}
	if len(s.Waiting) > 0 {
		texts = append(texts, "no move buys a node that a waiting pod would take")
	}
	return strings.Join(texts, ". Also, ")
}

// explainNode returns a text that reads on from the node's name, and a word that is the same for nodes which stay for the same kind of cause.
func (m *Mover) explainNode(ctx context.Context, s *state.State, p *moves.Planner, n *cluster.Node) (kind, text string) {
	at := func(t time.Time) string { return t.UTC().Format(time.RFC3339) }
	if u, is := m.history.unneeded[n.Name]; is {
		return "unneeded", "is unneeded, and goes from " + at(s.RemovableAt(n, u.since))
	}
	if r := m.rests[n.Name]; r != nil && !r.over {
		return "rest", fmt.Sprintf("rests until %s, as its last move did not finish: %s", at(r.Failure.Until), r.Failure.Why)
	}
	prospect := p.Prospect(ctx, n)
	if len(prospect.Causes) > 0 {
		b := prospect.Causes[0]
		return string(b.Cause), fmt.Sprintf("stays, as %s; %s", b, moves.Remedy(b.Cause))
	}
	if opens := s.ClosedUntil(n); prospect.Kind != "" && !opens.IsZero() {
		return "window", "is worth moving once a window of consolidate-during opens, from " + schedule.Moment(opens)
	}
	if quietAt := s.QuietAt(n, m.history.podLeft[n.Name]); prospect.Kind != "" && quietAt.After(s.Now) {
		return "unsettled", "is worth moving once its pods have been left alone, from " + at(quietAt)
	}
	if pins := p.Pins(n, prospect.Kind); prospect.Kind != "" && len(pins) > 0 {
		return "passing", "waits, as " + pins[0].String()
	}
	return "", ""
}
