package disruption

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Large is the number of nodes above which the mode Eventually takes the first move that it finds, instead of the best.
const Large = 50

// IsNeeded is a quick check that spares a healthy cluster without consolidation the snapshots.
func IsNeeded(pools []nodepools.PoolStatus, nodes []*corev1.Node, pods []*corev1.Pod) bool {
	_, consolidates := shortestWait(pools)
	repairs := slices.ContainsFunc(pools, func(g nodepools.PoolStatus) bool { return g.Settings.RepairAfter != nil })
	return consolidates || slices.ContainsFunc(pods, cluster.IsReplaced) ||
		slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
			return isRequested(node) || node.Annotations[doksnode.Move] != "" || repairs && !doksnode.IsReady(node)
		})
}

// search begins the moves that are due.
func (d *decider) search(ctx context.Context) {
	s := d.s
	m := &d.Memory
	if d.in.Mode == Eventually {
		p := d.newPlanner()
		p.Hasty = len(s.Nodes) > Large
		defer p.ReleaseBuffers()
		m.followLoads(s)
		p.KeepBuffers()
		d.keepSpare(ctx, p)
		for s.ScaleDown && d.startMoves(ctx, p, nil) {
			p.Finish()
		}
		return
	}
	if failure := d.attempt(func() { d.searchNow(ctx) }); failure != "" {
		m.idle = "no move begins, as " + failure
		m.nextSearch = s.Now.Add(s.Loops(6))
		return
	}
	// A search takes longer in a larger cluster.
	const perNode = 10 * time.Millisecond
	pause := s.Scan
	least := time.Duration(len(s.Nodes)) * perNode
	if wait, consolidates := shortestWait(s.Status); consolidates {
		pause = min(pause, wait/4)
	}
	m.nextSearch = s.Now.Add(max(pause, 5*least))
	if len(d.Started) > 0 {
		m.nextSearch = s.Now.Add(least)
	}
	if d.in.Mode == DryRun {
		p := d.newPlanner()
		p.Claim(d.Started...)
		for _, mv := range d.Started {
			p.Resume(mv)
		}
		p.Finish()
		m.moves = nil
	}
}

func (d *decider) searchNow(ctx context.Context) {
	s := d.s
	m := &d.Memory
	m.followLoads(s)
	if m.recalled {
		m.expectedPods = m.roomFor
	}
	p, revert := d.planner()
	defer revert()
	if !m.recalled {
		m.followTrends(s, p)
	}
	d.leaveOut(p)
	d.undecided = slices.ContainsFunc(d.resume(p), turn.isUndecided)
	if d.in.Mode == Live {
		d.startRepair(p)
	}
	_, consolidates := shortestWait(s.Status)
	m.idle = d.whyOnHold()
	m.roomFor = nil
	if m.idle == "" && (consolidates || d.in.Mode != Live) {
		d.consolidate(ctx, p)
	} else {
		m.unneeded = nil
		m.surplus = nil
		if d.in.Paused || !consolidates {
			p.KeepBuffers()
			d.keepSpare(ctx, p)
		}
	}
	switch {
	case len(d.in.Explain) > 0:
		d.Reasons = map[string]Reason{}
		for _, name := range d.in.Explain {
			d.Reasons[name] = d.explain(ctx, p, s.Node(name))
		}
	case !consolidates:
		m.idle = ""
	case m.idle == "" && !m.hasWork() && d.in.Mode == Live:
		// It takes several searches, so it is not worked out at every search.
		if s.Now.Sub(m.explainedAt) >= s.Loops(6) {
			m.explanation = d.summarize(ctx, p)
			m.explainedAt = s.Now
		}
		m.idle = m.explanation
	}
}

// consolidate sets aside the room that is to be kept, and then orders what that lacks, or begins moves.
func (d *decider) consolidate(ctx context.Context, p *moves.Planner) {
	m := &d.Memory
	p.KeepBuffers()
	m.surplus = p.Surplus(ctx, m.gathers(d.s, p), m.surplus.Union(sets.KeySet(m.unneeded)))
	// An order must not wait for a search, as its snapshot would be old by then.
	if d.keepSpare(ctx, p) {
		return
	}
	d.holdPurchases()
	if !d.startMoves(ctx, p, m.expectedPods) && !m.hasWork() {
		m.renewWaits(d.s)
	}
}

// startMoves begins the removal of the nodes that have been unneeded for long enough, or else the moves that save most.
// Those leave room for some pods that are expected. It reports whether it has begun any.
func (d *decider) startMoves(ctx context.Context, p *moves.Planner, expected []*corev1.Pod) bool {
	m := &d.Memory
	before := len(d.Started)
	found := p.Unneeded(ctx, d.isScaledDown, sets.KeySet(m.unneeded))
	var withoutRoom []*corev1.Pod
	m.roomFor = nil
	for _, pod := range expected {
		if p.KeepRoomFor(pod) {
			m.roomFor = append(m.roomFor, pod)
		} else {
			withoutRoom = append(withoutRoom, pod)
		}
	}
	d.noteUnneeded(p, found, withoutRoom)
	for _, mv := range found {
		if d.isDue(p, mv) {
			d.start(mv)
		}
	}
	// A move could count on an empty node that has just begun to go.
	if len(d.Started) > before || d.undecided {
		return len(d.Started) > before
	}
	for tries := p.MostNodes; tries > 0 && d.room(p) > 0 && !d.awaitsTrial(moves.Replace); tries-- {
		best := p.Best(ctx)
		// A move that needs more room waits for it, as the smaller ones that could take its place save less.
		if best == nil || len(best.Nodes) > d.room(p) {
			break
		}
		if d.in.Mode == Eventually {
			d.start(best)
			p.Finish()
		} else if !best.Held {
			d.start(best)
		}
	}
	return len(d.Started) > before
}

// isScaledDown reports whether a node's scale-down is ours to make, or to simulate. Where a pod cannot be judged, the
// autoscaler's is unknown.
func (d *decider) isScaledDown(n *cluster.Node) bool {
	return d.s.Consolidates(n) ||
		d.in.Mode != Live &&
			!slices.ContainsFunc(n.Movable(), func(pod *cluster.Pod) bool { return pod.Unmodelled != "" })
}

func (d *decider) isDue(p *moves.Planner, mv *moves.Move) bool {
	if d.in.Mode == Eventually {
		return true
	}
	s := d.s
	room := d.room(p)
	if mv.Pods == 0 {
		room = s.Parallelism - d.nodesUnderWay(false)
	}
	removableAt, _ := d.removableAt(s.Node(mv.Nodes[0]))
	return room > 0 && !mv.Held && !s.Now.Before(removableAt) && s.Now.Sub(d.Memory.deletedAt) >= s.AfterDelete &&
		(!d.awaitsTrial(mv.Kind) || !d.serving.HasAny(mv.Nodes...))
}

func (d *decider) start(found *moves.Move) {
	found.Why = d.whyMove(found)
	d.Started = append(d.Started, found)
	if d.in.Mode == Eventually {
		return
	}
	mv := d.newMove(*found)
	d.Memory.add(mv)
	d.Memory.spare.moved = d.Memory.spare.moved || mv.Kind != moves.Repair && mv.Pods > 0 && d.keepsSpare()
	buys := moves.Purchase(mv.Buys, d.s.Offerings)
	report := d.decisionOf(mv, decision.Started, "Starting to "+mv.Kind.Action(mv.Pods, buys), mv.Why)
	report.Move.Buys = buys
	d.Records = append(d.Records, report)
}

// room returns how many more nodes may begin to lose their pods.
func (d *decider) room(p *moves.Planner) int { return p.MostNodes - d.nodesUnderWay(true) }

func (d *decider) nodesUnderWay(withPods bool) (nodes int) {
	for _, mv := range d.Memory.underWay() {
		if mv.Pods > 0 == withPods && !mv.record.AwaitsWindow {
			nodes += len(mv.Nodes)
		}
	}
	return nodes
}

// whyOnHold says why no move but a repair may begin, or is empty.
func (d *decider) whyOnHold() string {
	s := d.s
	unready := 0
	for _, n := range s.Nodes {
		if !n.Started() && !n.Deleted && !s.IsStarting(n) {
			unready++
		}
	}
	switch why := cmp.Or(d.in.Halt, d.in.Unchecked); {
	case why != "":
		return "consolidation is on hold, as " + why
	case !s.ScaleDown:
		return "consolidation is off, as the autoscaler has --scale-down-enabled=false"
	case unready > s.OKUnready && float64(unready) > s.MaxUnreadyPercent/100*float64(len(s.Nodes)):
		return "consolidation is on hold, as too many nodes are unready"
	}
	return ""
}

// leaveOut tells the planner which nodes must wait.
func (d *decider) leaveOut(p *moves.Planner) {
	s := d.s
	open := d.Memory.outage() != nil
	crowded := sync.OnceValue(p.Crowded)
	d.quietAt = map[string]time.Time{}
	for _, n := range s.Nodes {
		if d.backOffOf(n) != nil {
			p.Excluded.Insert(n.Name)
		}
		if !s.Consolidates(n) {
			continue
		}
		d.quietAt[n.Name] = n.LastArrival().Add(*s.Status[n.Offering].Settings.ConsolidateAfter)
		if s.Now.Before(d.quietAt[n.Name]) {
			p.Unsettled.Insert(n.Name)
		}
		switch trend := d.Memory.awaitedTrend(s, n); {
		case trend == Rising, trend == Falling && crowded().Has(n.Name):
			p.Kept.Insert(n.Name)
		case trend == Falling:
			p.RepackOnly.Insert(n.Name)
		}
		if !closedUntil(s, n).IsZero() || open && hasServingPod(n) {
			p.Closed.Insert(n.Name)
		}
	}
}

// backOffOf returns the stopped move that keeps a node, or nil. What kept its pods from moving does not keep a node
// that they have left, unless one of them may have to come back.
func (d *decider) backOffOf(n *cluster.Node) *move {
	mv := d.Memory.moveOf(n.Name)
	if mv == nil || !mv.isStopped() {
		return nil
	}
	if mv.mayReturnTo(n) || d.s.Now.Before(mv.record.Failure.Until) && (mv.record.Pods == 0 || !n.Empty()) {
		return mv
	}
	return nil
}

// mayReturnTo reports whether a pod that a stopped move has evicted may need its old node again.
func (mv *move) mayReturnTo(n *cluster.Node) bool {
	return n.Ready() && (mv.record.Phase == RollingBack || mv.record.Outage != nil)
}

// holdPurchases tells the planner in which groups nothing is to be bought for a saving.
func (d *decider) holdPurchases() {
	s := d.s
	var failing []string
	for _, mv := range d.Memory.moves {
		if mv.isStopped() {
			failing = append(failing, mv.record.Failure.Groups...)
		}
	}
	// A pod that has been pending for longer than an order takes is not going to get a node.
	pending := slices.DeleteFunc(slices.Clone(s.Pending), func(pod *cluster.Pod) bool {
		return s.Now.Sub(pod.CreationTimestamp.Time) > s.Provision
	})
	for i := range s.Offerings {
		// Pending pods come first, and would take a move's new nodes.
		o := &s.Offerings[i]
		if slices.Contains(failing, o.ID) ||
			s.Demand(pending, func(offering int) bool { return offering == i }) != nil {
			o.Gain = 0
			o.Capped = false
		}
	}
}
