package moves

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// Kind is what a move does.
type Kind string

// The kinds.
const (
	ScaleDown Kind = "scale_down" // of a node that is unneeded: empty, unready or below the threshold
	Repack    Kind = "repack"     // onto the nodes that are there
	Replace   Kind = "replace"    // with cheaper nodes
	Return    Kind = "return"     // to a group of higher priority
	Repair    Kind = "repair"     // of one node, with another of its pool
)

// Kinds returns them all.
func Kinds() []Kind { return []Kind{ScaleDown, Repack, Replace, Return, Repair} }

// Benefit says what a move of the kind would gain, as a clause about its node.
func (k Kind) Benefit() string {
	return map[Kind]string{
		ScaleDown: "it is not needed",
		Repack:    "its pods would fit on the other nodes",
		Replace:   "cheaper nodes could hold its pods",
		Return:    "a pool of higher priority could take its pods",
		Repair:    "it is due to be replaced",
	}[k]
}

// Action says what a move of the kind does, given its pods and its [Purchase].
func (k Kind) Action(pods int, purchase string) string {
	switch {
	case pods == 0 && k == ScaleDown:
		return "remove the node"
	case k == ScaleDown:
		return "remove the node and move its " + output.Count(pods, "pod")
	case purchase == nothing:
		return fmt.Sprintf("move %s to the other nodes (%s)", output.Count(pods, "pod"), k)
	}
	return fmt.Sprintf("buy %s and move %s (%s)", purchase, output.Count(pods, "pod"), k)
}

const nothing = "nothing"

// Purchase spells how many nodes are bought of each offering, by its id.
func Purchase(counts map[string]int, offerings []cluster.Offering) string {
	var parts []string
	for _, o := range offerings {
		if count := counts[o.ID]; count > 0 {
			parts = append(parts, fmt.Sprintf("%d x %s", count, o.Size))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), nothing)
}

// Move is nodes to empty, and where their pods go. It names all that by what outlasts a snapshot.
type Move struct {
	Kind Kind
	// Why says what makes it worth making. It is empty for a move that was read back from its Nodes.
	Why string
	// Nodes names the nodes to empty, which had that many Pods to move.
	Nodes []string
	Pods  int
	// Saving is in USD an hour. That of a return may be negative.
	Saving float64
	// Buys is the nodes that have yet to be ordered, by the id of their offering.
	Buys map[string]int
	// New holds the nodes that the move adds.
	New   []NewNode
	Began time.Time
	// Baseline is nil until the move is first resumed, if it was read back without one.
	Baseline *rules.Baseline
	// Held is set on a move that cannot begin before something that is passing has passed.
	Held bool
	// InPlace is set on a repair whose pool cannot grow. Its one new node comes only once the old one has gone.
	InPlace bool
	Consent rules.Consent

	steps []step
}

// NewNode is a node of an offering that a move buys, or finds empty. It has a Name once it can take pods.
type NewNode struct{ Offering, Name string }

// isOrdered reports whether a new node that has no name yet is on order. Those that are still to be bought come first.
func (m *Move) isOrdered(i int) bool {
	before := slices.DeleteFunc(slices.Clone(m.New[:i]), func(other NewNode) bool { return other != m.New[i] })
	return len(before) >= m.Buys[m.New[i].Offering]
}

// Waiting returns the pods that have no node until a repair in place is over.
func (m *Move) Waiting() (pods []types.UID) {
	for _, s := range m.steps {
		if m.InPlace && s.added >= 0 {
			pods = append(pods, s.pod)
		}
	}
	return pods
}

// Clone returns a move that can be resumed without changing this one.
func (m Move) Clone() Move {
	m.Nodes = slices.Clone(m.Nodes)
	m.New = slices.Clone(m.New)
	m.Buys = maps.Clone(m.Buys)
	return m
}

// step is a placement that outlasts the snapshot. Its node is the move's new one with the index added, unless that is
// negative.
type step struct {
	pod   types.UID
	node  string
	added int
}

func (p *Planner) stepsOf(m *Move, placements []placement) (steps []step) {
	for _, placed := range placements {
		s := step{pod: placed.pod.UID, node: placed.to.Name, added: -1}
		for i := range m.New {
			if p.standIns[&m.New[i]] == placed.to {
				s.added = i
			}
		}
		steps = append(steps, s)
	}
	return steps
}

// reserve simulates a move on the snapshot. Its sources stay there, as they go on counting for a spread and towards a
// max.
func (l layout) reserve(placements []placement) {
	for _, step := range placements {
		l.Expect(l.lift(step), step.to)
		if !slices.Contains(l.claims[step.to], l.drain) {
			l.claims[step.to] = append(l.claims[step.to], l.drain)
		}
	}
	for _, c := range l.sources {
		o := &l.Offerings[c.Offering]
		o.Count--
		o.Lose--
		l.leaving.Insert(c.Node)
	}
	for _, c := range l.sources {
		l.moveBuffers(c.Node)
		if l.TasksRecur {
			l.expectNextRuns(c.Node)
		}
	}
}

func (p *Planner) expectNextRuns(from *cluster.Node) {
	for _, task := range from.Tasks() {
		p.Remove(task, from)
		nodes := p.fullest()
		if at := p.placeOnFirst(task, nodes); at >= 0 {
			p.receiving.Insert(nodes[at])
		}
	}
}

// admits reports whether a move of a kind may put the pods of some nodes on another. Only scale-down and repairs count
// on a lower priority.
func (p *Planner) admits(kind Kind, sources []*candidate, n *cluster.Node) bool {
	if !p.stays(n) || slices.ContainsFunc(sources, func(c *candidate) bool { return c.Node == n }) {
		return false
	}
	if kind == ScaleDown || kind == Repair || !p.Scales(n) {
		return kind != Return
	}
	from := p.Offerings[sources[0].Offering].Priority
	to := p.Offerings[n.Offering].Priority
	return to > from || to == from && kind != Return
}

// mostTargets bounds the search in a large cluster.
const mostTargets = 60

// targetsFor returns the first of some nodes that a move may use, and that have room for any of its pods.
func (p *Planner) targetsFor(kind Kind, sources []*candidate, among []*cluster.Node) (targets []*cluster.Node) {
	for _, n := range among {
		if len(targets) == mostTargets+len(sources) {
			break
		}
		takesAny := func(c *candidate) bool {
			return slices.ContainsFunc(c.movable, n.CouldTake) || slices.ContainsFunc(c.tasks, n.CouldTake)
		}
		if slices.ContainsFunc(sources, takesAny) && p.admits(kind, sources, n) {
			targets = append(targets, n)
		}
	}
	return targets
}

// roomiest returns the nodes that can take pods, those with the most room first.
func (p *Planner) roomiest() []*cluster.Node {
	room := func(n *cluster.Node) float64 {
		return float64(n.Free.MilliCPU)/float64(max(n.Allocatable.MilliCPU, 1)) +
			float64(n.Free.Memory)/float64(max(n.Allocatable.Memory, 1))
	}
	nodes := p.usable()
	slices.SortStableFunc(nodes, func(a, b *cluster.Node) int { return cmp.Compare(room(b), room(a)) })
	return nodes
}
