package consolidation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// stage is one move in one snapshot.
type stage struct {
	*move
	*moves.Progress
	s *state.State
	// next is the pod that could go now, or nil.
	next *moves.Eviction
	// coming is set while a group in which the move has bought still awaits a node.
	coming bool
	// handover is a Service whose load balancer is still admitting another node, or nil.
	handover *corev1.Service
}

// ending is why a move cannot go on.
type ending struct {
	how decision.Outcome
	why string
	// groups holds those in which no move is to buy for a while.
	groups []string
}

func (st stage) progress() {
	patience := moves.Patience(st.s.Flags)
	st.extend(st.s.Now.Add(patience), patience)
}

// advance takes each move one step further.
func (m *Mover) advance(ctx context.Context, s *state.State) {
	for _, mv := range slices.Clone(m.active) {
		if e := m.followFlights(s, mv); e != nil {
			m.end(ctx, mv, e.how, e.why)
		}
	}
	for _, st := range m.stages(s) {
		st.noteReplaced()
		st.noteAdoption()
		if st.draining() {
			st.handover = m.leaveBalancers(ctx, st)
		}
		e, marked := m.obstacle(ctx, st), len(st.Sources) == 0 || m.markReplacements(ctx, st)
		switch {
		case e != nil || len(st.Sources) == 0:
		case !marked:
			st.waitsFor = "its Nodes to be marked"
		case st.Stuck != "" && !st.draining() && !st.adoptedAt.IsZero() && m.awaitOrder(ctx, st):
		case st.isHindered():
			if s.Now.Sub(st.hinderedSince) >= s.Loops(hinderedLoops) {
				e = &ending{how: decision.CalledOff, why: st.hindrance()}
			}
		case st.draining():
			m.drain(ctx, st)
		default:
			e = m.prepare(ctx, st)
		}
		switch {
		case len(st.Nodes) == 0:
			m.end(ctx, st.move, decision.Finished, "")
		case e != nil:
			m.end(ctx, st.move, e.how, e.why, e.groups...)
		case s.Now.After(st.deadline):
			m.end(ctx, st.move, decision.Failed, "it waited too long for "+st.waitsFor)
		}
	}
}

// stages plays all moves to their end together, which shows what each may do next. It leaves the snapshot's pods as they were.
func (m *Mover) stages(s *state.State) (all []stage) {
	p := m.planner(s)
	coming := slices.Clone(p.Coming)
	defer p.Fork()()
	for i, progress := range m.resume(p) {
		mv := m.active[i]
		st := stage{move: mv, Progress: progress, s: s}
		// Someone else may have deleted one of its nodes.
		mv.Nodes = slices.DeleteFunc(mv.Nodes, func(name string) bool {
			return !st.lostPool() && !slices.ContainsFunc(st.Sources, func(n *cluster.Node) bool { return n.Name == name })
		})
		for i, o := range s.Offerings {
			_, gains := mv.record.Gain[o.ID]
			st.coming = st.coming || gains && coming[i] > 0
		}
		all = append(all, st)
	}
	for i, st := range all {
		if st.draining() && st.mayEvict() {
			all[i].next = st.Next(m.busy)
		}
	}
	return all
}

func (st stage) lostPool() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(st.record.Lose)), func(id string) bool {
		return !slices.ContainsFunc(st.s.Offerings, func(o cluster.Offering) bool { return o.ID == id })
	})
}

// obstacle returns what ends a move at once, if anything does. Demand elsewhere is no such thing.
func (m *Mover) obstacle(ctx context.Context, st stage) *ending {
	s := st.s
	if err := m.upgrading(ctx, s); errors.Is(err, errUpgrade) {
		return &ending{how: decision.CalledOff, why: err.Error()}
	}
	if st.lostPool() {
		return &ending{how: decision.CalledOff, why: "its pool is no longer ours"}
	}
	for _, n := range s.Nodes {
		if n.Offering == cluster.NoOffering || n.Ready() {
			continue
		}
		id := s.Offerings[n.Offering].ID
		_, gains := st.record.Gain[id]
		named := slices.Contains(st.New, moves.NewNode{Offering: id, Name: n.Name})
		if named || gains && !n.CreationTimestamp.Time.Before(st.Began) && state.BrokeDown(n) {
			return &ending{how: decision.Failed, why: "its new node " + n.Name + " is not ready"}
		}
	}
	return st.undelivered()
}

// prepare is all before the drain: the Jobs that were running end, and the new nodes are ordered and come.
func (m *Mover) prepare(ctx context.Context, st stage) *ending {
	s := st.s
	early := slices.IndexFunc(st.Jobs, func(job *cluster.Pod) bool { return !job.CreationTimestamp.After(st.Began) })
	switch {
	case early >= 0:
		st.waitsFor = "pod " + st.Jobs[early].String() + " to finish"
		st.progress() // it pins its node once it is no longer short
	case len(st.Buys) > 0:
		st.waitsFor = "its order to be placed"
		return m.order(ctx, st)
	case st.Awaits:
		st.waitsFor = "its new nodes"
	case len(st.Pins) > 0:
		st.waitsFor = "a change, as " + st.Pins[0].String()
	default:
		// The time that was left for the order is not the drain's.
		st.record.Left, st.closedAt, st.retryAt = len(st.Nodes), s.Now, time.Time{}
		if st.adoptedAt.IsZero() {
			st.deadline, st.record.Deadline = time.Time{}, time.Time{}
		}
		st.progress()
		m.leaveBalancers(ctx, st)
	}
	return nil
}

// hinderedLoops is how long a move that is hindered holds still before it is called off. The cause may be
// a pod that passes through, or a listing of the pools that is out of date.
const hinderedLoops = 12

// isHindered reports whether a move must hold still, and notes since when.
func (st stage) isHindered() bool {
	why := st.hindrance()
	if why == "" {
		st.hinderedSince = time.Time{}
		return false
	}
	st.waitsFor, st.hinderedSince = "a change, as "+why, cmp.Or(st.hinderedSince, st.s.Now)
	return true
}

// hindrance says why a move must not go on as things stand, or is empty.
func (st stage) hindrance() string {
	if st.Kind != moves.Repair && (!st.s.ScaleDown || slices.ContainsFunc(st.Sources, func(n *cluster.Node) bool { return !consolidates(st.s, n) })) {
		return "the tags of its pool or the autoscaler's flags have changed"
	}
	for _, pin := range st.Pins {
		// A drain itself uses up a budget, and a workload's readiness. It waits for those as for any step.
		if !pin.Passing && (!st.draining() || pin.Cause != drain.Budget && pin.Cause != moves.Degraded) {
			return pin.String()
		}
	}
	if st.draining() {
		return "" // the evictions so far would be wasted, so it waits for room as for any step
	}
	return st.Stuck
}

// awaitOrder reports whether a move that was read back still waits for its nodes. If they are not on order, it is dropped, and planned anew if it is worth making.
func (m *Mover) awaitOrder(ctx context.Context, st stage) bool {
	missing := len(st.record.Gain)
	for _, g := range st.s.Status {
		if final, gains := st.record.Gain[g.GroupID]; gains && g.Target >= final {
			missing--
		}
	}
	if st.waitsFor = "its new nodes"; st.coming || missing == 0 {
		return st.coming
	}
	if st.s.Now.Sub(st.adoptedAt) >= readLag {
		m.Log.Info("Warning: dropping a move that was found on a Node, as its new nodes are not on order", "nodes", st.Nodes)
		m.drop(ctx, st.move)
	}
	return true
}

// undelivered ends a move whose new nodes will not come.
func (st stage) undelivered() *ending {
	for _, g := range st.s.Status {
		awaited := slices.Contains(st.New, moves.NewNode{Offering: g.GroupID}) && st.Buys[g.GroupID] == 0
		if _, gains := st.record.Gain[g.GroupID]; (awaited || gains && !st.adoptedAt.IsZero()) && !st.draining() && g.Failed+g.Open > 0 {
			return &ending{decision.Failed, fmt.Sprintf("pool %q did not deliver its nodes", g.Name), []string{g.GroupID}}
		}
	}
	return nil
}

// order buys a move's nodes, once it is written on its own. Each count is absolute, so another try buys nothing twice.
func (m *Mover) order(ctx context.Context, st stage) *ending {
	if st.s.Now.Before(st.retryAt) {
		return nil
	}
	first := st.retryAt.IsZero()
	// Another move may have ordered or deleted a node since the snapshot was made.
	for _, g := range state.Groups(m.Provider.Status()) {
		// On another try the count may fall with the pool's size, and never rises. Nor does it for a broken node, as the
		// autoscaler may have just bought for the same pods.
		if final := g.Target + st.Buys[g.GroupID]; final > g.Target && (first && !st.mendsBrokenNode() || final < st.record.Gain[g.GroupID]) {
			st.record.Gain[g.GroupID] = final
		}
	}
	if st.retryAt = st.s.Now.Add(st.s.Loops(3)); first {
		st.extend(st.s.Now.Add(st.s.Provision+st.s.Loops(30)), 0)
	}
	if !m.syncMarks(ctx) {
		return nil
	}
	for _, id := range slices.Sorted(maps.Keys(st.Buys)) {
		group := m.Provider.NodeGroup(id)
		if group == nil {
			return &ending{how: decision.CalledOff, why: "the tags of its pools have changed"}
		}
		grow := group.GrowTo
		if st.mendsBrokenNode() {
			grow = group.GrowAheadTo
		}
		switch err := grow(ctx, st.record.Gain[id], st.String()); {
		case errors.Is(err, digitalocean.ErrAtLimit):
			return &ending{how: decision.CalledOff, why: err.Error()}
		case errors.Is(err, digitalocean.ErrSoldOut), errors.Is(err, digitalocean.ErrDenied):
			return &ending{decision.Failed, err.Error(), []string{id}}
		case err != nil:
			st.waitsFor += ": " + err.Error()
			return nil
		}
		if !m.hasTarget(id, st.record.Gain[id]) {
			return nil
		}
		delete(st.Buys, id)
	}
	st.waitsFor = "its new nodes"
	return nil
}

// hasTarget reports whether a group has reached a size. Just after a start, the library puts the creation of a pool off.
func (m *Mover) hasTarget(id string, size int) bool {
	return slices.ContainsFunc(m.Provider.Status().Pools, func(g digitalocean.PoolStatus) bool { return g.GroupID == id && g.Target >= size })
}
