package disruption

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// SpareUse is what the tag spare costs and brings.
type SpareUse struct {
	// Hourly is the price of the nodes that are kept for spare room alone, in USD an hour.
	Hourly float64
	// Pods counts those since the last decision that found room only on such a node, and would otherwise have waited
	// for a new one.
	Pods int
}

// spareState is what is remembered for the tag spare.
type spareState struct {
	// nodes names those that were kept for spare room alone at seenAt, and hourly is their price.
	nodes  sets.Set[string]
	hourly float64
	seenAt time.Time
	// ordering names the group whose order is on its way. No other is placed before orderAt.
	ordering string
	orderAt  time.Time
	// moved is set once a move has begun. afterMoves is what the cluster was like when the last had ended.
	moved      bool
	afterMoves situation
}

// situation is what spare room depends on, apart from where the pods are.
type situation struct {
	milliSize, nodes int
	tags             string
}

func (d *decider) situation() (now situation) {
	size := 0.0
	for _, f := range d.s.Families() {
		now.tags += f.Spare.String() + " "
		for _, wanted := range d.Memory.loads[f.ID].workloads {
			if wanted.hasReplicas {
				size += wanted.replicas * wanted.size
			}
		}
	}
	for _, g := range d.s.Status {
		now.nodes += g.Target
	}
	now.milliSize = int(math.Round(1000 * size))
	return now
}

// isOurDoing reports whether only our own moves can have made spare room short. A pod that moves to another pool
// takes its need for room there, and to buy that would invite the next move, without end.
func (d *decider) isOurDoing() bool {
	spare := &d.Memory.spare
	if spare.moved && !d.Memory.hasWork() {
		spare.moved = false
		spare.afterMoves = d.situation()
	}
	return spare.moved || spare.afterMoves == d.situation()
}

// toleratedLack is the part of the spare room that may be missing before a node is bought. Two searches may pack it
// differently, which must not buy a node and remove it in turn.
const toleratedLack = 0.15

// spareRetryLoops is how long nothing is bought ahead after a failed order, and after a node has been deleted.
const spareRetryLoops = 6

// keepSpare sets the spare room of each family aside, and orders nodes where it is short. It reports whether it has
// ordered any.
func (d *decider) keepSpare(ctx context.Context, p *moves.Planner) (ordered bool) {
	s := d.s
	m := &d.Memory
	families := slices.DeleteFunc(s.Families(), func(f state.Family) bool { return f.Spare.IsZero() })
	inFamilies := func(n *cluster.Node) bool { return state.AnyHas(families, n) }
	d.Spare.Pods = d.countSpared()
	mayBuy := len(families) > 0 && !d.isOurDoing()
	without := p.Surplus(ctx, inFamilies, m.spare.nodes)
	for _, f := range families {
		pods, size := m.loads[f.ID].sparePods(s, f)
		lacking := p.KeepSpare(pods)
		if len(lacking) > 0 && mayBuy && !ordered && d.mayBuyAhead(f) {
			ordered = d.buyAhead(ctx, p, f, size, lacking)
		}
	}
	if !m.recalled {
		d.noteSpareNodes(without, p.Surplus(ctx, func(n *cluster.Node) bool { return without.Has(n.Name) }, nil))
	}
	return ordered
}

// noteSpareNodes takes the nodes that the cluster could do without if it kept no spare room, and those that it can
// anyway.
func (d *decider) noteSpareNodes(without, anyway sets.Set[string]) {
	spare := &d.Memory.spare
	spare.nodes = without.Difference(anyway)
	spare.seenAt = d.s.Now
	spare.hourly = 0
	for _, n := range d.s.Nodes {
		if spare.nodes.Has(n.Name) {
			spare.hourly += d.s.Offerings[n.Offering].Price
		}
	}
}

// countSpared counts the pods that have come to the spare nodes since the last search, and fit on no other.
func (d *decider) countSpared() (pods int) {
	s := d.s
	spare := d.Memory.spare
	if len(spare.nodes) == 0 {
		return 0
	}
	defer s.Fork()()
	others := slices.DeleteFunc(slices.Clone(s.Nodes), func(n *cluster.Node) bool {
		return !n.Usable() || spare.nodes.Has(n.Name)
	})
	for _, n := range s.Nodes {
		if !spare.nodes.Has(n.Name) {
			continue
		}
		for _, pod := range n.Movable() {
			// A pod's creation time has whole seconds.
			if pod.CreationTimestamp.Time.Before(stamp(spare.seenAt)) || pod.Spec.NodeName != n.Name {
				continue
			}
			s.Remove(pod, n)
			if s.Schedule(pod, others) == nil {
				pods++
			}
		}
	}
	return pods
}

// mayBuyAhead reports whether all is well with a family. A node that has failed, or that stands empty and takes none
// of the spare room, shows that one more might not help either.
func (d *decider) mayBuyAhead(f state.Family) bool {
	s := d.s
	m := &d.Memory
	if d.in.Mode == Eventually || m.recalled || m.spare.ordering != "" || s.Now.Before(m.spare.orderAt) || d.undecided {
		return false
	}
	// A node that was deleted just now may never have been used, and the hold on a pool that churns must have time to
	// see it go.
	if s.Now.Sub(m.deletedAt) < s.Loops(spareRetryLoops) {
		return false
	}
	if slices.ContainsFunc(f.Offerings, func(i int) bool {
		return s.Status[i].Open+s.Status[i].Failed > 0 || s.Status[i].Pending > s.Status[i].Young
	}) {
		return false
	}
	return !slices.ContainsFunc(s.Nodes, func(n *cluster.Node) bool {
		return f.Has(n) && s.IsYoung(n) && !n.Deleted && !s.IsStarting(n) && m.moveOf(n.Name) == nil &&
			(n.Empty() || !n.Started())
	})
}

// buyAhead orders the first nodes of a plan for the spare pods that have no room. Pending pods come first, and are the
// autoscaler's to buy for.
func (d *decider) buyAhead(
	ctx context.Context,
	p *moves.Planner,
	f state.Family,
	wanted float64,
	lacking []*cluster.Pod,
) bool {
	s := d.s
	m := &d.Memory
	isFree := func(offering int) bool {
		// An order has an absolute count, so it must not cross a move's write to that pool.
		return !slices.ContainsFunc(m.underWay(), func(mv *move) bool {
			id := s.Offerings[offering].ID
			_, loses := mv.record.Lose[id]
			return mv.Buys[id] > 0 || loses
		})
	}
	offerings := slices.DeleteFunc(slices.Clone(f.Offerings), func(i int) bool { return !isFree(i) })
	buy := p.BuyAhead(ctx, lacking, offerings, m.IsGrowing(s.Offerings[f.Offerings[0]].ID))
	missing := 0.0
	for _, pod := range buy.For {
		missing += sizeOf(pod.Requests)
	}
	if l := m.loads[f.ID]; missing == 0 || wanted-missing+l.surge() >= (1-toleratedLack)*l.neededSpare(s, f) {
		return false
	}
	g := s.Status[buy.Offering]
	m.spare.orderAt = s.Now.Add(s.Scan)
	if d.in.Mode == Live {
		m.spare.ordering = g.GroupID
	}
	d.Commands = append(d.Commands, Command{
		Action: OrderSpare, Group: g.GroupID, Size: g.Target + buy.Nodes, Ahead: true,
		Why: fmt.Sprintf("pool %q has the tag spare, and lacks room for more pods like %s", f.Name, buy.For[0]),
	})
	return true
}

// orderedSpare waits longer after a failure. The library has logged that, and pauses a pool that is sold out.
func (d *decider) orderedSpare(r Result) {
	spare := &d.Memory.spare
	spare.ordering = ""
	if g := d.s.Group(r.Group); r.Err != nil || g == nil || g.Target < r.Size {
		spare.orderAt = d.s.Now.Add(d.s.Loops(spareRetryLoops))
	}
}

func (d *decider) keepsSpare() bool {
	return slices.ContainsFunc(d.s.Families(), func(f state.Family) bool { return !f.Spare.IsZero() })
}
