package disruption

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// Status is what the daemon publishes of its decisions, and enough of its memory for a command to come to the same
// ones.
type Status struct {
	// Consolidation says what it is doing, or why nothing. It is empty if no pool asks for it.
	Consolidation string `json:"consolidation,omitempty"`
	// CircuitBreaker is nil unless that is open.
	CircuitBreaker *BreakerStatus `json:"circuitBreaker,omitempty"`
	// Nodes holds those that wait for something, by name.
	Nodes map[string]NodeStatus `json:"nodes,omitempty"`
	// Trends holds those whose end moves are waiting for, by the id of the pool whose family has the load.
	Trends map[string]Trend `json:"trends,omitempty"`
	// RoomFor holds some pods, as the view has trimmed them. Moves leave room for one more like each.
	RoomFor []*corev1.Pod `json:"roomFor,omitempty"`
}

// IsMoving reports whether a move is under way.
func (s Status) IsMoving() bool {
	for _, n := range s.Nodes {
		if n.Move != "" {
			return true
		}
	}
	return false
}

// BlockedRepairs counts the nodes whose repair is due, and cannot begin.
func (s Status) BlockedRepairs() (nodes int) {
	for _, n := range s.Nodes {
		if n.Repair != "" {
			nodes++
		}
	}
	return nodes
}

// BreakerStatus says why the circuit breaker is open. Removing the move's annotation from one of its Nodes ends that.
type BreakerStatus struct {
	Why   string   `json:"why"`
	Nodes []string `json:"nodes"`
}

// NodeStatus is what is remembered of a node.
type NodeStatus struct {
	UnneededSince time.Time `json:"unneededSince,omitzero"`
	// MayBeUsed is set if it stays for the whole unneeded time, as a pod or a move may soon need it.
	MayBeUsed bool `json:"mayBeUsed,omitempty"`
	// PodLeft belongs to the stored format. Release 1184ca7 wrote it, and no decision depends on it.
	PodLeft time.Time `json:"podLeft,omitzero"`
	// Spare is set if it is kept only as room for the next pods.
	Spare bool `json:"spare,omitempty"`
	// Move says what the move that takes it is waiting for.
	Move string `json:"move,omitempty"`
	// Repair says why its repair has not begun.
	Repair string `json:"repair,omitempty"`
}

func (d *decider) status() Status {
	const mostNamed, mostPods = 3, 10
	m := &d.Memory
	status := Status{
		Consolidation: m.idle,
		Nodes:         map[string]NodeStatus{},
		Trends:        map[string]Trend{},
		RoomFor:       m.roomFor[:min(len(m.roomFor), mostPods)],
	}
	edit := func(name string, change func(*NodeStatus)) {
		n := status.Nodes[name]
		change(&n)
		status.Nodes[name] = n
	}
	for name, u := range m.unneeded {
		edit(name, func(n *NodeStatus) {
			n.UnneededSince = stamp(u.since)
			n.MayBeUsed = u.mayBeUsed
		})
	}
	for name := range m.spare.nodes {
		edit(name, func(n *NodeStatus) { n.Spare = true })
	}
	for id, wait := range m.waits {
		if wait.trend != "" {
			status.Trends[id] = wait.trend
		}
	}
	var texts []string
	for _, name := range slices.Sorted(maps.Keys(m.repairs)) {
		texts = append(texts, "node "+name+" is not replaced for now, as "+m.repairs[name])
		edit(name, func(n *NodeStatus) { n.Repair = m.repairs[name] })
	}
	for _, mv := range m.moves {
		waits := "it waits for " + cmp.Or(mv.waitsFor, "its first step")
		if mv.record.Phase == RollingBack {
			waits = "it is being rolled back"
		} else if mv.isStopped() {
			continue
		}
		texts = append(texts, mv.String()+", and "+waits)
		for _, name := range mv.Nodes {
			edit(name, func(n *NodeStatus) { n.Move = waits })
		}
	}
	if len(texts) > mostNamed {
		texts = append(texts[:mostNamed], "and "+output.Count(len(texts)-mostNamed, "other move"))
	}
	if len(texts) > 0 {
		status.Consolidation = strings.Join(texts, "; ")
	}
	if mv := m.outage(); mv != nil {
		status.CircuitBreaker = &BreakerStatus{Why: d.whyOpen(), Nodes: slices.Clone(mv.Nodes)}
	}
	return status
}
