package savings

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// DryRun follows the cluster that there would be if we scaled it: its nodes are its own, and its pods are the real
// ones. It goes by the pools' tags, or by all the steps if no pool is ours. The zero value begins with the cluster as
// it is.
type DryRun struct {
	memory disruption.Memory
	// groups holds the ids of those that it has scaled so far, and nodes their nodes, by name.
	groups sets.Set[string]
	nodes  map[string]wouldBeNode
	// placed holds where each pod that could move would be.
	placed map[types.UID]wouldBePod
	// draining holds the nodes that moves have removed, which a real move would go on paying for.
	draining []drainingNode
	added    int
}

type wouldBeNode struct {
	group   string
	created metav1.Time
}

type wouldBePod struct {
	node    string
	created metav1.Time
}

type drainingNode struct {
	group string
	until time.Time
}

// A move is taken to need these many loops for its new nodes to boot, and for its drain.
const bootLoops, drainLoops = 18, 9

// Step takes in the cluster as it is now, which it changes, and makes the purchases and the moves that are due.
func (r *DryRun) Step(ctx context.Context, c *survey.Cluster) (*history.Simulated, error) {
	if len(c.Sizes) == 0 {
		return nil, errNoPrices
	}
	f := &history.Simulated{Pools: map[string]history.SimulatedPool{}}
	f.Advised = !slices.ContainsFunc(c.Pools.All, func(pool survey.Pool) bool {
		return pool.Owner == nodepools.OwnerThis
	})
	p := newSimulation(c, advice.Invocation{})
	s := scenario{}
	if f.Advised {
		s.edits = p.addSizes(p.optIn(nil))
	}
	p.applyEdits(s.edits)
	p.growing = slices.ContainsFunc(p.Offerings, func(o cluster.Offering) bool { return r.memory.IsGrowing(o.ID) })
	r.restoreNodes(p)
	r.restorePods(p)
	if bought, helped := p.grow(ctx, s.edits); len(helped) > 0 {
		f.Decisions = append(f.Decisions, orderOf(p, bought, helped))
	}
	r.remember(p)

	in := p.input(s)
	in.Mode = disruption.DryRun
	in.Memory = r.memory
	d := disruption.Decide(ctx, p.State, in)
	for _, m := range d.Started {
		r.noteDraining(p, m)
		f.Decisions = append(f.Decisions, decision.Decision{
			Kind: decision.Move, Outcome: decision.Simulated, Nodes: m.Nodes, HourlyChange: -m.Saving, Why: m.Why,
			What: "Would " + m.Kind.Action(m.Pods, moves.Purchase(m.Buys, p.Offerings)),
		})
	}
	for _, order := range d.Commands {
		f.Decisions = append(f.Decisions, buyAhead(p, order))
	}
	r.memory = d.Memory
	r.remember(p)

	r.draining = slices.DeleteFunc(r.draining, func(n drainingNode) bool { return p.Now.After(n.until) })
	for i, o := range p.Offerings {
		for _, n := range r.draining {
			if n.group == o.ID {
				o.Count++
			}
		}
		if o.Count > 0 {
			f.Pools[o.ID] = history.SimulatedPool{Pool: history.PoolOf(p.groups[i].PoolStatus), Nodes: o.Count}
		}
	}
	return f, nil
}

func orderOf(p *simulation, bought map[string]int, helped []string) decision.Decision {
	d := decision.Decision{
		Kind:    decision.Order,
		Outcome: decision.Simulated,
		What:    "Would order " + moves.Purchase(bought, p.Offerings),
		Why: fmt.Sprintf(
			"that is the cheapest room for %s, such as %s",
			output.Count(len(helped), "pending pod"),
			helped[0],
		),
	}
	for _, o := range p.Offerings {
		d.HourlyChange += float64(bought[o.ID]) * o.Price
	}
	return d
}

// buyAhead adds the nodes of an order for spare room, which is the only command that a dry run gets.
func buyAhead(p *simulation, order disruption.Command) decision.Decision {
	at := slices.IndexFunc(p.Offerings, func(o cluster.Offering) bool { return o.ID == order.Group })
	nodes := order.Size - p.Status[at].Target
	for range nodes {
		p.Add(p.Offerings[at].Template)
	}
	p.Resize(at, nodes)
	return decision.Decision{
		Kind:         decision.Order,
		Outcome:      decision.Simulated,
		Why:          order.Why,
		HourlyChange: float64(nodes) * p.Offerings[at].Price,
		What:         "Would order " + moves.Purchase(map[string]int{order.Group: nodes}, p.Offerings),
	}
}

func (r *DryRun) noteDraining(p *simulation, m *moves.Move) {
	takes := p.Loops(drainLoops)
	if len(m.Buys) > 0 {
		takes += p.Loops(bootLoops)
	}
	for _, name := range m.Nodes {
		r.draining = append(r.draining, drainingNode{r.nodes[name].group, p.Now.Add(takes)})
	}
}

// restoreNodes gives the groups that were scaled before the nodes that they would have. The pods of any other node
// wait.
func (r *DryRun) restoreNodes(p *simulation) {
	for _, n := range slices.Clone(p.Nodes) {
		if _, kept := r.nodes[n.Name]; !kept && p.Scales(n) && r.groups.Has(p.Offerings[n.Offering].ID) {
			p.unplaced = append(p.unplaced, n.Movable()...)
			p.Delete(n)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.nodes)) {
		at := slices.IndexFunc(p.Offerings, func(o cluster.Offering) bool {
			return o.ID == r.nodes[name].group && !o.Foreign && o.Template != nil
		})
		if at >= 0 && p.Snapshot.Node(name) == nil {
			rename(p.Add(p.Offerings[at].Template), name, r.nodes[name].created)
		}
	}
}

func rename(n *cluster.Node, name string, created metav1.Time) {
	n.Node = new(*n.Node)
	n.Name = name
	n.CreationTimestamp = created
}

// restorePods puts each pod where it would be. One that is new goes where the scheduler would put it, unless its real
// node is not ours.
func (r *DryRun) restorePods(p *simulation) {
	nodes := map[string]*cluster.Node{}
	for _, n := range p.Nodes {
		nodes[n.Name] = n
		for _, pod := range n.Movable() {
			at, known := r.placed[pod.UID]
			if known && at.node != n.Name || !known && p.Scales(n) && r.groups.Has(p.Offerings[n.Offering].ID) {
				p.Remove(pod, n)
				p.unplaced = append(p.unplaced, pod)
			}
		}
	}
	p.unplaced = slices.DeleteFunc(p.unplaced, func(pod *cluster.Pod) bool {
		at := r.placed[pod.UID]
		if nodes[at.node] == nil {
			return false
		}
		pod.Pod = new(*pod.Pod)
		pod.CreationTimestamp = at.created
		pod.Spec.NodeName = at.node
		p.Place(pod, nodes[at.node])
		return true
	})
	slices.SortStableFunc(p.unplaced, cluster.InQueueOrder)
	usable := slices.DeleteFunc(slices.Clone(p.Nodes), func(n *cluster.Node) bool { return !n.Usable() })
	p.unplaced = slices.DeleteFunc(p.unplaced, func(pod *cluster.Pod) bool { return p.Schedule(pod, usable) != nil })
}

// remember keeps the nodes and the places of the snapshot. A new node gets a name that lasts, and a pod that has moved
// counts as new.
func (r *DryRun) remember(p *simulation) {
	before := r.placed
	now := metav1.NewTime(p.Now)
	r.groups = sets.New[string]()
	r.nodes = map[string]wouldBeNode{}
	r.placed = map[types.UID]wouldBePod{}
	for _, o := range p.Offerings {
		if !o.Foreign {
			r.groups.Insert(o.ID)
		}
	}
	for _, n := range p.Nodes {
		if p.Scales(n) {
			o := p.Offerings[n.Offering]
			if o.Template != nil && n.Node == o.Template.Node {
				r.added++
				rename(n, fmt.Sprintf("new-%s-%d", o.Size, r.added), now)
			}
			r.nodes[n.Name] = wouldBeNode{o.ID, n.CreationTimestamp}
		}
		for _, pod := range n.Movable() {
			at, known := before[pod.UID]
			if !known {
				at.created = pod.CreationTimestamp
			} else if at.node != n.Name {
				at.created = now
			}
			r.placed[pod.UID] = wouldBePod{n.Name, at.created}
		}
	}
}
