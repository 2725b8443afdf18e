package disruption

import (
	"cmp"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// A move that is blocked holds still for blockedLoops before it is called off, as the cause may be a pod that passes
// through, or a listing of the pools that is out of date. A node or a pod that was fine gets unreadyLoops to come back.
const blockedLoops, unreadyLoops = 12, 30

// turn is one move in one snapshot.
type turn struct {
	*decider
	*move
	*moves.Progress
	// next is the pod that could go now, or nil.
	next *moves.Eviction
	// coming is set while a group in which the move has bought still awaits a node.
	coming bool
}

// advanceAll takes each move one step further.
func (d *decider) advanceAll() {
	for _, mv := range d.Memory.moves {
		d.isolate(mv, func() *stopReason { return d.followEvictions(mv) })
	}
	for _, mv := range d.Memory.moves {
		if mv.record.Phase == RollingBack && mv.busy == nil {
			d.isolate(mv, func() *stopReason { d.rollBack(mv); return nil })
		}
	}
	if len(d.Memory.underWay()) == 0 {
		return
	}
	p, revert := d.planner()
	defer revert()
	for _, t := range d.turns(p) {
		if t.busy == nil {
			d.isolate(t.move, t.advance)
		}
	}
}

// isolate does some work for one move, and stops that move alone if the work says so, or panics.
func (d *decider) isolate(mv *move, work func() *stopReason) {
	var e *stopReason
	if failure := d.attempt(func() { e = work() }); failure != "" {
		e = failed(failure)
	}
	// A node must not be reopened while its eviction or its delete is on the way. The cause will be found again.
	if e != nil && mv.busy == nil {
		d.stop(mv, e)
	}
}

// turns simulates all moves to their end together, which shows what each may do next. It leaves the snapshot's pods as
// they were.
func (d *decider) turns(p *moves.Planner) []turn {
	defer p.Fork()()
	all := d.resume(p)
	for i, t := range all {
		if t.isDraining() && t.busy == nil && t.Stuck == "" && len(t.Tasks) == 0 {
			d.isolate(t.move, func() *stopReason { all[i].next = t.Next(t.mayEvict); return nil })
		}
	}
	return slices.DeleteFunc(all, turn.isStopped)
}

// resume simulates the moves under way on the snapshot.
func (d *decider) resume(p *moves.Planner) (all []turn) {
	var plans []*moves.Move
	for _, mv := range d.Memory.underWay() {
		plans = append(plans, &mv.Move)
	}
	coming := slices.Clone(p.Coming)
	p.Claim(plans...)
	for _, mv := range d.Memory.underWay() {
		d.isolate(mv, func() *stopReason {
			t := turn{decider: d, move: mv, Progress: p.Resume(&mv.Move)}
			for i, o := range d.s.Offerings {
				t.coming = t.coming || t.gainsIn(o.ID) && coming[i] > 0
			}
			all = append(all, t)
			return nil
		})
	}
	return all
}

func (mv *move) gainsIn(group string) bool {
	_, gains := mv.record.Gain[group]
	return gains
}

func (t turn) advance() (e *stopReason) {
	t.stalled = false
	for id := range t.record.Lose {
		if t.s.Group(id) == nil {
			return calledOff("its pool is no longer opted in")
		}
	}
	// Someone else may have deleted one of its nodes.
	t.Nodes = slices.DeleteFunc(t.Nodes, func(name string) bool {
		return !slices.ContainsFunc(t.Sources, func(n *cluster.Node) bool { return n.Name == name })
	})
	if len(t.Nodes) == 0 {
		t.finish(t.move)
		return nil
	}
	if reason := t.reasonToStop(); reason != nil {
		return reason
	}
	t.record.AwaitsWindow = false
	t.findReplacements()
	if t.isDraining() {
		t.handover = t.leaveBalancers()
	}
	why, limit := t.reasonToWait()
	if why == nil {
		t.blockedSince = time.Time{}
	}
	switch {
	case t.awaitsLastLeadersOrder():
	case why != nil:
		t.blockedSince = cmp.Or(t.blockedSince, t.s.Now)
		t.stall("this to change: " + why.why)
		if t.s.Now.Sub(t.blockedSince) >= t.s.Loops(limit) {
			return why
		}
		t.progress(t.move)
	case t.record.Phase == Planned:
		e = t.prepare()
	case t.record.Phase == Buying:
		e = t.buy()
	default:
		t.drain()
	}
	if e == nil && t.s.Now.After(t.deadline) {
		return failed("it waited too long for " + t.waitsFor)
	}
	return e
}

// reasonToStop returns what ends a move at once, if anything does. Demand elsewhere is no such thing.
func (t turn) reasonToStop() *stopReason {
	if t.in.Halt != "" {
		return calledOff(t.in.Halt)
	}
	if why := t.whyOpen(); why != "" && slices.ContainsFunc(t.Sources, hasServingPod) {
		return calledOff(why)
	}
	if t.hasRecovered() {
		return calledOff("node " + t.Nodes[0] + " has recovered")
	}
	if !t.isDraining() {
		return t.reasonNotToDrain()
	}
	if pod := t.displacedPod(); pod != nil && t.Kind != moves.Repair {
		return calledOff("pod " + pod.String() + " is pending, and needs the room that the move would remove")
	}
	return nil
}

// displacedPod returns a pending pod that only the move keeps off its nodes, unless the autoscaler can buy it another.
func (t turn) displacedPod() *cluster.Pod {
	grows := func(i int) bool { return t.s.Offerings[i].Gain > 0 || t.s.Status[i].Pending > 0 }
	for _, pod := range t.s.Pending {
		if t.isMoving(pod.Workload) || t.Stuck == "" && t.s.Demand([]*cluster.Pod{pod}, grows) != nil {
			continue
		}
		if slices.ContainsFunc(t.Sources, func(n *cluster.Node) bool { return t.fitsOnceOpen(pod, n) }) {
			return pod
		}
	}
	return nil
}

func (d *decider) fitsOnceOpen(pod *cluster.Pod, n *cluster.Node) bool {
	closed := n.Node
	defer func() { n.Node = closed }()
	n.Node = doksnode.Reopened(closed)
	return n.Ready() && d.s.Judge(pod).Fits(n)
}

// reasonToWait returns why a move must hold still, or nil, and after how many loops that ends it.
func (t turn) reasonToWait() (why *stopReason, loops int) {
	if t.Kind != moves.Repair &&
		(!t.s.ScaleDown || slices.ContainsFunc(t.Sources, func(n *cluster.Node) bool { return !t.s.Consolidates(n) })) {
		return calledOff("the tags of its pool or the autoscaler's flags have changed"), blockedLoops
	}
	if unready := t.unreadyNode(); unready != nil {
		return unready, unreadyLoops
	}
	for _, b := range t.Blockers {
		if !rules.All().Rule(b.Cause).DrainWaits || !t.isDraining() && !b.Passing {
			return calledOff(b.String()), blockedLoops
		}
	}
	// A drain that may have evicted a pod waits for room as for any step, as that would be wasted.
	if t.Stuck != "" && t.awaitedOnNewNodes() == "" && (!t.isDraining() || len(t.evictions) == 0 && !t.isAdopted()) {
		return calledOff(t.Stuck), blockedLoops
	}
	return nil, 0
}

// unreadyNode finds an old or a new node of the move that has stopped being ready since the move began. A repair goes
// on once its own has been so for a while, as that node is to go in any case.
func (t turn) unreadyNode() *stopReason {
	for _, n := range t.s.Nodes {
		if n.Ready() || !t.s.Scales(n) {
			continue
		}
		id := t.s.Offerings[n.Offering].ID
		since := n.ReadinessChanged()
		switch {
		case slices.Contains(t.Sources, n):
			if since.After(t.Began) && (t.Kind != moves.Repair || t.s.Now.Sub(since) < t.s.Loops(blockedLoops)) {
				return calledOff("node " + n.Name + " is not ready")
			}
		case slices.Contains(t.New, moves.NewNode{Offering: id, Name: n.Name}),
			t.gainsIn(id) && !n.CreationTimestamp.Time.Before(t.Began) && state.BrokeDown(n):
			return failed("its new node " + n.Name + " is not ready")
		}
	}
	return nil
}
