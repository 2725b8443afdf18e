// Package moves plans how nodes are emptied: which are worth removing or replacing, where each of their pods goes, and
// how the scheduler is made to follow that. It is deterministic, and has no I/O and no clock.
package moves

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
)

// Planner searches a snapshot. Each move that it finds or resumes is simulated on that, so the next one cannot count on
// the same room.
type Planner struct {
	*cluster.Snapshot
	drain.Rules
	// RuleSet and Overlooks, which may be nil, can leave out rules and blockers to see what those cost.
	RuleSet   rules.Set
	Overlooks func(rules.Blocker) bool
	// Unsettled names the nodes whose pods have not been left alone for long enough. They may still go as unneeded.
	// Excluded names those that no move may take for now, and Closed those whose pods must wait for a window.
	Unsettled, Excluded, Closed sets.Set[string]
	// Kept names the nodes that no move may take for a saving, and RepackOnly those for whose pods no such move may buy
	// a node.
	Kept, RepackOnly sets.Set[string]
	// MostNodes is how many nodes may be losing their pods at once: a tenth of all, or three.
	MostNodes int
	// Coming is how many nodes of each offering are on order and cannot take pods yet. It may be nil.
	Coming []int
	// Hasty makes [Planner.Best] take the first move that it finds, and never try again what has failed.
	Hasty bool
	// TasksRecur makes the tasks of a node that goes take room on the others, as their next runs will.
	TasksRecur bool

	candidates map[*cluster.Node]*candidate
	failed     map[sourceSet]bool
	// leaving holds the nodes that a move is to empty, and receiving those that are to get its pods.
	leaving, receiving sets.Set[*cluster.Node]
	// promised names the new nodes of the moves that have yet to be resumed.
	promised sets.Set[string]
	// standIns holds the node of the snapshot for each new one of a move.
	standIns map[*NewNode]*cluster.Node
	// claims holds the moves that are to put pods on each node.
	claims map[*cluster.Node][]*rules.Drain
	// spares counts the empty nodes of each offering that are unneeded. A move uses those before it buys.
	spares map[int]int
	// consents holds what the requests for repairs allow, by node.
	consents map[string]rules.Consent
	// hasBuffers is set once a node holds room for a CapacityBuffer, or for the tag spare.
	hasBuffers bool
	// minimums are the autoscaler's lower limits on the cluster's totals.
	minimums []total
}

// candidate is what the search has found out about a node.
type candidate struct {
	*cluster.Node
	// movable holds the pods that would be evicted, and tasks those that would be waited for.
	movable, tasks []*cluster.Pod
	// worth is the least that its pods could cost, once that has been needed.
	worth float64
	// blockers holds what keeps the node, once that has been needed.
	blockers map[rules.Removal][]rules.Blocker
}

// New returns a planner for a snapshot. It takes our soft taints off the nodes there, as they follow from the plans.
func New(s *cluster.Snapshot, autoscaler drain.Rules) *Planner {
	for _, n := range s.Nodes {
		n.Node = doksnode.WithoutTaints(n.Node, doksnode.TaintAvoid)
	}
	p := &Planner{
		Snapshot:   s,
		Rules:      autoscaler,
		RuleSet:    rules.All(),
		failed:     map[sourceSet]bool{},
		MostNodes:  max(len(s.Nodes)/10, 3),
		candidates: map[*cluster.Node]*candidate{},
		Unsettled:  sets.New[string](),
		Excluded:   sets.New[string](),
		Closed:     sets.New[string](),
		leaving:    sets.New[*cluster.Node](),
		receiving:  sets.New[*cluster.Node](),
		promised:   sets.New[string](),
		standIns:   map[*NewNode]*cluster.Node{},
		claims:     map[*cluster.Node][]*rules.Drain{},
		spares:     map[int]int{},
		Kept:       sets.New[string](),
		RepackOnly: sets.New[string](),
		consents:   map[string]rules.Consent{},
	}
	p.addTotals()
	return p
}

func (p *Planner) candidate(n *cluster.Node) *candidate {
	c := p.candidates[n]
	if c == nil {
		c = &candidate{Node: n, movable: n.LongLived(), tasks: n.Tasks(), blockers: map[rules.Removal][]rules.Blocker{}}
		p.candidates[n] = c
	}
	return c
}

// disturbance counts the pods that would be evicted. One with a volume counts twice, as it is down until that has been
// attached again.
func (c *candidate) disturbance() int {
	pods := len(c.movable)
	for _, pod := range c.movable {
		if pod.HasClaims() {
			pods++
		}
	}
	return pods
}

// Expect sets room aside for a pod that is on its way to a node.
func (p *Planner) Expect(pod *cluster.Pod, n *cluster.Node) {
	p.Place(pod, n)
	p.receiving.Insert(n)
	delete(p.candidates, n)
}

// ExpectWaiting sets room aside for the waiting pods that the scheduler has yet to put on a node which has just come.
func (p *Planner) ExpectWaiting() {
	usable := p.usable()
	p.Pending = slices.DeleteFunc(p.Pending, func(pod *cluster.Pod) bool {
		j := p.Judge(pod)
		i := slices.IndexFunc(usable, j.Fits)
		if i >= 0 {
			p.Expect(pod, usable[i])
		}
		return i >= 0
	})
}

func (p *Planner) usable() []*cluster.Node {
	return slices.DeleteFunc(slices.Clone(p.Nodes), func(n *cluster.Node) bool { return !n.Usable() })
}

// stays reports whether a move may count on a node for its pods.
func (p *Planner) stays(n *cluster.Node) bool {
	if !n.Usable() || p.leaving.Has(n) || p.promised.Has(n.Name) {
		return false
	}
	if !p.Scales(n) || p.Consolidates(n) {
		return true
	}
	_, unneeded := drain.UnneededSince(n)
	return !unneeded || p.receiving.Has(n)
}

// mayTake reports whether a node is free to be emptied, apart from its blockers.
func (p *Planner) mayTake(n *cluster.Node) bool {
	return p.Scales(n) && p.Offerings[n.Offering].Lose > 0 && !n.Deleted &&
		!doksnode.HasTaint(n.Node, doksnode.TaintToBeDeleted) &&
		!p.leaving.Has(n) && !p.receiving.Has(n) && !p.Excluded.Has(n.Name) &&
		!p.Closed.Has(n.Name)
}

// Finish deletes the nodes that the moves so far have emptied, as if those moves were over.
func (p *Planner) Finish() {
	for n := range p.leaving {
		// Its count was lowered when its move was simulated.
		o := &p.Offerings[n.Offering]
		o.Count++
		o.Lose++
		p.Resize(n.Offering, -1)
		p.Delete(n)
	}
	clear(p.leaving)
	clear(p.receiving)
	clear(p.standIns)
	clear(p.claims)
	clear(p.spares)
}
