package disruption

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/schedule"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// prepare is the phase Planned. Nothing is bought or evicted before the tasks that were running have ended, and the dry
// runs have passed.
func (t turn) prepare() *stopReason {
	early := slices.IndexFunc(t.Tasks, func(task *cluster.Pod) bool { return !task.CreationTimestamp.After(t.Began) })
	var pods []Pod
	for _, n := range t.Sources {
		pods = append(pods, t.podsOf(toEvict(n)...)...)
	}
	switch {
	case early >= 0:
		t.stall("pod " + t.Tasks[early].String() + " to finish")
		t.progress(t.move) // it blocks its node once it is no longer short
	case !t.opensAt().IsZero() && !t.isAdopted():
		return calledOff("its window of consolidate-during has closed")
	case !t.passed && len(pods) > 0:
		t.waitsFor = "the dry runs of its evictions"
		t.command(t.move, Command{Action: Check, Pods: pods})
	default:
		t.record.Phase = Buying
		return t.buy()
	}
	return nil
}

// checked calls a move off whose dry runs keep failing. Only the node at fault backs off, so that the others can go
// without it.
func (d *decider) checked(mv *move, r Result) {
	const tries = 3
	mv.passed = r.Err == nil
	if mv.passed {
		return
	}
	mv.failedChecks++
	mv.retryAt = d.s.Now.Add(d.s.Scan)
	if mv.failedChecks >= tries {
		if r.Culprit != "" {
			mv.Nodes = []string{r.Culprit}
		}
		d.stop(mv, calledOff(r.Err.Error()))
	}
}

// buy is the phase Buying. It ends once the whole drain can be made, and may begin.
func (t turn) buy() *stopReason {
	switch opens, blockers := t.opensAt(), rules.BeforeDrain(t.Blockers); {
	case len(t.Buys) > 0:
		return t.order()
	case t.Awaits:
		t.waitsFor = "its new nodes"
	case t.awaitedOnNewNodes() != "":
		t.waitsFor = t.awaitedOnNewNodes()
	case !opens.IsZero():
		t.stall("the next window of consolidate-during, which opens on " + schedule.Moment(opens))
		t.record.AwaitsWindow = true
		t.extend(t.move, opens)
	case len(blockers) > 0:
		t.stall("this to change: " + blockers[0].String())
	default:
		// The drain gets its own patience, and not what was left of the time for the order.
		t.record.Phase = Draining
		t.record.Left = len(t.Nodes)
		t.deadline = time.Time{}
		t.record.Deadline = time.Time{}
		t.progress(t.move)
		t.handover = t.leaveBalancers()
		t.drain()
	}
	return nil
}

// awaitedOnNewNodes says what a node that has come for the move still lacks, or is empty. The move may have been read
// back, and then does not know its new nodes by name.
func (t turn) awaitedOnNewNodes() string {
	for _, n := range t.s.Nodes {
		if t.isDraining() || !t.s.Scales(n) || !n.Usable() {
			continue
		}
		o := t.s.Offerings[n.Offering]
		isNew := slices.Contains(t.New, moves.NewNode{Offering: o.ID, Name: n.Name}) ||
			t.isAdopted() && t.gainsIn(o.ID) && !n.CreationTimestamp.Time.Before(t.Began)
		if !isNew || o.Template == nil {
			continue
		}
		if scarce := drain.Scarce(n)[0]; n.Allocatable.Get(scarce) == 0 && o.Template.Allocatable.Get(scarce) > 0 {
			return "node " + n.Name + " to offer its GPUs"
		}
		if w := t.missingDaemon(n, o.Template); w != nil {
			return "the pod of " + w.String() + " to be ready on node " + n.Name
		}
	}
	return ""
}

// missingDaemon returns a DaemonSet that has a ready pod on one of the move's nodes, and belongs on a new one, where it
// has none yet.
func (t turn) missingDaemon(n, template *cluster.Node) *cluster.Workload {
	for _, old := range t.Sources {
		for _, pod := range old.Pods {
			isPeer := func(other *cluster.Pod) bool { return other.Workload.UID == pod.Workload.UID }
			isReadyPeer := func(other *cluster.Pod) bool { return isPeer(other) && other.Ready() }
			if pod.Daemon && !pod.IsStatic() && pod.Ready() && slices.ContainsFunc(template.Pods, isPeer) &&
				!slices.ContainsFunc(n.Pods, isReadyPeer) {
				return pod.Workload
			}
		}
	}
	return nil
}

// reasonNotToDrain returns what ends a move before its drain, if anything does.
func (t turn) reasonNotToDrain() *stopReason {
	if t.record.YieldsToRequest() &&
		slices.ContainsFunc(t.Sources, func(n *cluster.Node) bool { return isRequested(n.Node) }) {
		return calledOff("someone has asked for one of its nodes to be replaced")
	}
	if service := t.strandedBalancer(); service != nil {
		return calledOff(
			"the load balancer of Service " + service.Namespace + "/" + service.Name +
				" would lose its last backend, which comes with the node",
		)
	}
	return t.undelivered()
}

// opensAt returns when the next window of consolidate-during opens, if the drain must wait for that.
func (t turn) opensAt() (opens time.Time) {
	for _, n := range t.Sources {
		if at := closedUntil(t.s, n); at.After(opens) && t.Kind != moves.Repair {
			opens = at
		}
	}
	return opens
}

// closedUntil returns when the next window of consolidate-during opens, if a move must wait for that to take a node. It
// need not if it would disturb no pod: tasks are left to finish, and the pods of a node that is not ready are down
// already.
func closedUntil(s *state.State, n *cluster.Node) time.Time {
	if !n.Ready() || len(n.LongLived()) == 0 {
		return time.Time{}
	}
	return s.Status[n.Offering].MovesFrom
}

// order buys a move's nodes, one group at a time. Each count is absolute, so another try buys nothing twice.
func (t turn) order() *stopReason {
	id := slices.Min(slices.Collect(maps.Keys(t.Buys)))
	g := t.s.Group(id)
	if g == nil {
		return calledOff("the tags of its pools have changed")
	}
	// On another try the count may fall with the pool's size, and never rises. Nor does it for a broken node, as the
	// autoscaler may have just bought for the same pods.
	if final := g.Target + t.Buys[id]; !t.sent && !t.mendsBrokenNode() || final < t.record.Gain[id] {
		t.record.Gain[id] = final
	}
	if !t.sent && t.deadline.Sub(t.s.Now) < t.s.Provision {
		t.extend(t.move, t.s.Now.Add(t.s.Provision-t.s.Patience()/2))
	}
	t.waitsFor = "its order to be placed"
	if t.command(t.move, Command{Action: Order, Group: id, Size: t.record.Gain[id], Ahead: t.mendsBrokenNode()}) {
		t.sent = true
	}
	return nil
}

func (d *decider) ordered(mv *move, r Result) {
	switch g := d.s.Group(r.Group); {
	case errors.Is(r.Err, nodepools.ErrAtLimit):
		d.stop(mv, calledOff(r.Err.Error()))
	case errors.Is(r.Err, nodepools.ErrSoldOut), errors.Is(r.Err, nodepools.ErrDenied):
		d.stop(mv, failed(r.Err.Error(), r.Group))
	// Just after a start, the library puts the creation of a pool off without an error.
	case r.Err != nil || g == nil || g.Target < r.Size:
		mv.retryAt = d.s.Now.Add(d.s.Loops(3))
	default:
		delete(mv.Buys, r.Group)
		mv.sent = false
	}
}

// undelivered ends a move whose new nodes will not come.
func (t turn) undelivered() *stopReason {
	for _, g := range t.s.Status {
		awaited := slices.Contains(t.New, moves.NewNode{Offering: g.GroupID}) && t.Buys[g.GroupID] == 0
		if (awaited || t.gainsIn(g.GroupID) && t.isAdopted()) && g.Failed+g.Open > 0 {
			return failed(fmt.Sprintf("pool %q did not deliver its nodes", g.Name), g.GroupID)
		}
	}
	return nil
}
