package moves

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Progress is how a move under way stands in one snapshot.
type Progress struct {
	// Sources holds the nodes that have yet to go, with their Blockers and the tasks that run on them.
	Sources  []*cluster.Node
	Blockers []rules.Blocker
	Tasks    []*cluster.Pod
	// Awaits is set while a new node cannot take pods yet.
	Awaits bool
	// Stuck says why the move could not finish as things stand, or is empty.
	Stuck string

	layout     layout
	kind       Kind
	placements []placement
}

// Claim comes before the moves under way are resumed. It keeps each from counting on the old or the new nodes of a
// later one.
func (p *Planner) Claim(all ...*Move) {
	for _, m := range all {
		for _, name := range m.Nodes {
			if n := p.Node(name); n != nil {
				p.leaving.Insert(n)
			}
		}
		for _, added := range m.New {
			if added.Name != "" {
				p.promised.Insert(added.Name)
			}
		}
	}
	for _, m := range all {
		p.nameNewNodes(m)
	}
}

// Resume checks a move against the snapshot, plans it anew if it no longer holds, and simulates it on the snapshot.
func (p *Planner) Resume(m *Move) *Progress {
	for _, added := range m.New {
		p.promised.Delete(added.Name)
	}
	progress := &Progress{kind: m.Kind}
	change := map[int]int{}
	var sources []*candidate
	for _, name := range m.Nodes {
		if n := p.Node(name); n != nil && !n.Deleted && p.Scales(n) {
			p.consents[name] = m.Consent
			c := p.candidate(n)
			sources = append(sources, c)
			progress.Sources = append(progress.Sources, n)
			progress.Blockers = append(progress.Blockers, p.Blockers(n, m.Kind)...)
			if n.Ready() {
				progress.Tasks = append(progress.Tasks, slices.DeleteFunc(slices.Clone(c.tasks), m.Consent.Forces)...)
			}
			change[n.Offering]--
		}
	}
	if len(sources) == 0 {
		return progress
	}
	added := p.newNodesOf(m, progress)
	m.completeBaseline(rules.BaselineOf(progress.Sources))
	l := p.newLayout(m.Kind, sources, m.Baseline, m.Began)
	l.buys = len(added) > 0
	if m.InPlace {
		l.drain.Later = added[0]
	}
	placements, known := l.recall(m)
	if !known || !l.holds(placements, true) {
		l.targets = p.targetsFor(m.Kind, sources, p.roomiest())
		for _, n := range added {
			if n != nil && !slices.Contains(l.targets, n) {
				l.targets = append(l.targets, n)
			}
		}
		if anew, stuck := l.solve(false); stuck != nil {
			// It keeps the room of its last plan, as the cause may pass, and another move would take the node that it
			// has bought.
			progress.Stuck = fmt.Sprintf("no node can safely take pod %s", stuck)
		} else {
			placements = anew
			m.steps = p.stepsOf(m, anew)
		}
	}
	if !p.mayShrink(m, change) {
		progress.Stuck = "its pool may not shrink now"
	}
	l.reserve(placements)
	progress.layout = l
	progress.placements = placements
	return progress
}

func (p *Planner) mayShrink(m *Move, change map[int]int) bool {
	if m.Kind != Repair {
		return p.allows(change)
	}
	return m.InPlace || p.mayLoseOne(p.Node(m.Nodes[0]).Offering)
}

// nameNewNodes takes an empty node for each one that a move has ordered, once there is such a node.
func (p *Planner) nameNewNodes(m *Move) {
	for i, wanted := range m.New {
		if wanted.Name != "" || !m.isOrdered(i) || m.InPlace {
			continue
		}
		at := slices.IndexFunc(p.Nodes, func(n *cluster.Node) bool {
			return n.Offering != cluster.NoOffering && p.Offerings[n.Offering].ID == wanted.Offering && n.Usable() &&
				len(p.candidate(n).movable) == 0 &&
				!p.receiving.Has(n) && !p.leaving.Has(n) && !p.promised.Has(n.Name) &&
				!p.Excluded.Has(n.Name)
		})
		if at >= 0 {
			m.New[i].Name = p.Nodes[at].Name
			p.promised.Insert(p.Nodes[at].Name)
		}
	}
}

// newNodesOf returns a move's new nodes. A template stands in for one that is still to come, and nil for one that will
// not.
func (p *Planner) newNodesOf(m *Move, progress *Progress) []*cluster.Node {
	nodes := make([]*cluster.Node, len(m.New))
	for i, wanted := range m.New {
		offering := slices.IndexFunc(p.Offerings, func(o cluster.Offering) bool {
			return o.ID == wanted.Offering && o.Template != nil
		})
		switch {
		case wanted.Name != "":
			if n := p.Node(wanted.Name); n != nil && n.Usable() {
				nodes[i] = n
			}
		case offering < 0:
		case m.InPlace || !m.isOrdered(i):
			p.Resize(offering, 1)
			nodes[i] = p.Add(p.Offerings[offering].Template)
			progress.Awaits = !m.InPlace
		case p.Coming != nil && p.Coming[offering] > 0:
			p.Coming[offering]--
			nodes[i] = p.Add(p.Offerings[offering].Template)
			progress.Awaits = true
		}
		if nodes[i] != nil {
			p.standIns[&m.New[i]] = nodes[i]
			p.receiving.Insert(nodes[i])
		}
	}
	return nodes
}

// recall returns the placements of those steps of a move that still name a usable node, and whether every pod has one.
func (l layout) recall(m *Move) (placements []placement, complete bool) {
	left := map[types.UID]placement{}
	for _, c := range l.sources {
		for _, pod := range c.movable {
			left[pod.UID] = placement{pod: pod, from: c.Node}
		}
	}
	for _, s := range m.steps {
		step, there := left[s.pod]
		step.to = l.Node(s.node)
		if s.added >= 0 {
			step.to = l.standIns[&m.New[s.added]]
		}
		if there && step.to != nil && l.stays(step.to) {
			placements = append(placements, step)
		}
	}
	return placements, len(placements) == len(left)
}

// completeBaseline adds the workloads whose pods have come to the sources since the move began.
func (m *Move) completeBaseline(now rules.Baseline) {
	if m.Baseline != nil {
		maps.Copy(now.Memory, m.Baseline.Memory)
		now.Nodes = m.Baseline.Nodes
	}
	m.Baseline = &now
}
