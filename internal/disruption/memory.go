package disruption

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Memory is what one snapshot cannot show. Its zero value is that of a new process. What safety needs of it is also
// written on the Nodes; see [Record]. A restart loses the rest, which only makes scale-down wait anew.
type Memory struct {
	history
	// moves holds those that have not finished, the oldest first, until their back-off is over.
	moves  []*move
	lastID int
	// failures counts the moves in a row that did not finish, by node.
	failures map[string]int
	breaker  breaker
	// expected holds the nodes that are to come in place of broken ones, by the name of those.
	expected map[string]replacement

	// idle says why no further move begins, and explanation what kept the nodes when that was last worked out.
	idle, explanation string
	// searched is set if the last decision searched for new moves.
	searched                                       bool
	nextSearch, explainedAt, deletedAt, restoredAt time.Time
	// activeAt is when a command last came back, or a successor was last being steered.
	activeAt time.Time
}

// Recall returns what a daemon has published of its memory.
func Recall(published Status) Memory {
	h := history{recalled: true, unneeded: map[string]unneeded{}, waits: map[string]trendWait{}}
	h.spare.nodes = sets.New[string]()
	for name, n := range published.Nodes {
		if !n.UnneededSince.IsZero() {
			h.unneeded[name] = unneeded{since: n.UnneededSince, mayBeUsed: n.MayBeUsed}
		}
		if n.Spare {
			h.spare.nodes.Insert(name)
		}
	}
	for id, trend := range published.Trends {
		h.waits[id] = trendWait{trend: trend}
	}
	h.roomFor = slices.DeleteFunc(slices.Clone(published.RoomFor), func(pod *corev1.Pod) bool { return pod == nil })
	return Memory{history: h}
}

// clone copies all that is changed in place. The other maps and slices are only ever replaced.
func (m Memory) clone() Memory {
	m.unneeded = maps.Clone(m.unneeded)
	m.surplus = m.surplus.Clone()
	m.waits = maps.Clone(m.waits)
	m.failures = maps.Collect(maps.All(m.failures))
	m.expected = maps.Collect(maps.All(m.expected))
	m.moves = slices.Clone(m.moves)
	for i, mv := range m.moves {
		m.moves[i] = mv.clone()
	}
	return m
}

// IsIdle reports whether there is no move to follow, nor one that backs off or whose new node has yet to be marked.
func (m Memory) IsIdle() bool { return len(m.moves)+len(m.expected) == 0 && m.spare.ordering == "" }

func (m *Memory) hasWork() bool {
	return slices.ContainsFunc(m.moves, func(mv *move) bool { return mv.record.Phase != BackOff })
}

// underWay returns the moves that have not been stopped.
func (m *Memory) underWay() []*move {
	return slices.DeleteFunc(slices.Clone(m.moves), (*move).isStopped)
}

// moveOf returns the move of a node, or nil. A node that only stores the failure of others has none.
func (m *Memory) moveOf(node string) *move {
	if mv := m.writtenOn(node); mv != nil && slices.Contains(mv.record.Nodes, node) {
		return mv
	}
	return nil
}

// writtenOn returns the move that is written on a node, or nil.
func (m *Memory) writtenOn(node string) *move {
	for _, mv := range m.moves {
		if slices.Contains(mv.Nodes, node) {
			return mv
		}
	}
	return nil
}

// add takes the move's nodes from any move that backs off, as a Node has one record.
func (m *Memory) add(mv *move) {
	for _, name := range mv.Nodes {
		delete(m.unneeded, name)
		if last := m.writtenOn(name); last != nil {
			last.forget(name)
		}
	}
	m.lastID++
	mv.id = m.lastID
	m.moves = append(m.moves, mv)
}

func (m *Memory) drop(mv *move) {
	m.moves = slices.DeleteFunc(m.moves, func(other *move) bool { return other == mv })
	m.searchSoon()
}

func (m *Memory) searchSoon() {
	m.nextSearch = time.Time{}
	m.explainedAt = time.Time{}
}
