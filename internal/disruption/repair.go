package disruption

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// probation is how long a node that has replaced a broken one must last. If it fails sooner, the node was not the
// cause.
const probation = 24 * time.Hour

func isRequested(node *corev1.Node) bool {
	_, requested := node.Annotations[doksnode.Replace]
	return requested
}

// RepairAt returns when repair-after is due for a node, and why it must not act then, if so. The time is zero if the
// tag does not apply.
func RepairAt(s *state.State, n *cluster.Node) (at time.Time, refusal string) {
	since := s.UnreadySince(n)
	if since.IsZero() || !s.Scales(n) || s.Status[n.Offering].Settings.RepairAfter == nil {
		return time.Time{}, ""
	}
	unready := len(slices.DeleteFunc(slices.Clone(s.Nodes), func(other *cluster.Node) bool {
		return s.UnreadySince(other).IsZero()
	}))
	if before := n.Annotations[doksnode.Replacement]; before != "" && since.Sub(n.CreationTimestamp.Time) < probation {
		refusal = fmt.Sprintf(
			"it came in place of node %s and has failed within a day, so another node is unlikely to help",
			before,
		)
	} else if state.Widespread(unready, len(s.Nodes)) {
		refusal = fmt.Sprintf(
			"%d of %d nodes are unready, which suggests a fault that new nodes will not fix",
			unready,
			len(s.Nodes),
		)
	}
	return since.Add(*s.Status[n.Offering].Settings.RepairAfter), refusal
}

// PlanRepair returns the move that a request would begin for a node, or what stops that.
func PlanRepair(s *state.State, n *cluster.Node, consent rules.Consent) (*moves.Move, []rules.Blocker) {
	d := &decider{s: s}
	p, revert := d.planner()
	defer revert()
	return d.planRepair(p, n, consent)
}

// planRepair allows for a node that has been bought in place of a broken one already: by the autoscaler for its pods,
// in any pool, or by an earlier repair.
func (d *decider) planRepair(p *moves.Planner, n *cluster.Node, consent rules.Consent) (*moves.Move, []rules.Blocker) {
	g := d.s.Status[n.Offering]
	since := d.s.UnreadySince(n)
	orderedSince := func(pool nodepools.PoolStatus) bool { return pool.OrderedAt.After(since) }
	isSpare := func(other *cluster.Node) bool {
		return other.Offering == n.Offering && other.Usable() && other.Empty() && d.s.IsYoung(other)
	}
	stoodInFor := !since.IsZero() &&
		(slices.ContainsFunc(d.s.Status, orderedSince) || slices.ContainsFunc(d.s.Nodes, isSpare))
	found, blockers := p.Repair(n, consent, stoodInFor)
	for i, b := range blockers {
		if note, stopped := state.StopsGrowth(g); b.Cause == rules.AtMax && stopped {
			blockers[i].Detail += ", as " + note.Message
		} else if b.Cause == rules.AtMax && g.Target >= g.ConfiguredMax {
			blockers[i].Detail += fmt.Sprintf(
				", as it is at its max of %d and needs %d for a while",
				g.ConfiguredMax,
				g.Target+1,
			)
		}
	}
	return found, blockers
}

// startRepair begins the repairs that are asked for or due, and notes what the others wait for.
func (d *decider) startRepair(p *moves.Planner) {
	before := d.Memory.repairs
	d.Memory.repairs = map[string]string{}
	for _, n := range d.s.Nodes {
		// Until the view shows a move's record, the request on that Node may be the one that the move has answered.
		mv := d.Memory.moveOf(n.Name)
		if !d.s.Scales(n) || n.Deleted || doksnode.HasTaint(n.Node, doksnode.TaintToBeDeleted) ||
			mv != nil && (!mv.isStopped() || !mv.seen.Has(n.Name)) {
			continue
		}
		wait, due := d.repairWaits(p, n)
		if due && wait == "" {
			wait = d.tryRepair(p, n)
		}
		if wait == "" {
			continue
		}
		d.Memory.repairs[n.Name] = wait
		if wait != before[n.Name] {
			d.note("Warning: a node is not replaced for now", wait, n.Name)
		}
	}
}

// repairWaits reports whether a node is to be replaced, and says why not yet. A request passes the limits of
// repair-after.
func (d *decider) repairWaits(p *moves.Planner, n *cluster.Node) (wait string, due bool) {
	last := d.Memory.moveOf(n.Name)
	if !isRequested(n.Node) {
		switch at, refusal := RepairAt(d.s, n); {
		case at.IsZero() || d.s.Now.Before(at):
			return "", false
		case refusal != "":
			return refusal, true
		case last != nil && last.Kind == moves.Repair && d.s.Now.Before(last.record.Failure.Until):
			return last.whyBackingOff(), true
		case slices.ContainsFunc(d.Memory.underWay(), func(mv *move) bool { return mv.record.WhileUnready }):
			return "another node is being replaced", true
		}
	}
	switch {
	case last != nil && last.mayReturnTo(n):
		wait = cmp.Or(d.whyOpen(), "a pod that its last move evicted may need to return to it")
	case hasServingPod(n) && d.whyOpen() != "":
		wait = d.whyOpen()
	case hasServingPod(n) && d.awaitsTrial(moves.Repair):
		wait = "the circuit breaker is waiting for a trial move to show that moved pods start"
	case n.Ready() && len(slices.DeleteFunc(d.Memory.underWay(),
		func(mv *move) bool { return mv.Kind != moves.Repair })) >= p.MostNodes:
		wait = "the limit of simultaneous replacements has been reached"
	}
	return cmp.Or(d.in.Halt, d.in.Unchecked, wait), true
}

// tryRepair begins a repair, or refuses a request for good, or says what it waits for.
func (d *decider) tryRepair(p *moves.Planner, n *cluster.Node) (wait string) {
	found, blockers := d.planRepair(p, n, rules.ConsentOn(n.Node))
	switch {
	case found != nil && found.Held:
		return rules.BeforeDrain(p.Blockers(n, moves.Repair))[0].String()
	case found != nil:
		d.start(found)
		return ""
	}
	wait = fmt.Sprintf("%s; %s", blockers[0], blockers[0].Remedy())
	if !isRequested(n.Node) {
		return wait
	}
	refused := d.newMove(moves.Move{Kind: moves.Repair, Nodes: []string{n.Name}})
	d.Memory.add(refused)
	d.stop(refused, calledOff(wait))
	return ""
}

func (t turn) mendsBrokenNode() bool { return t.Kind == moves.Repair && !t.Sources[0].Ready() }

// hasRecovered reports whether a node that is repaired for being unready is ready again, and has lost no pod to the
// drain.
func (t turn) hasRecovered() bool {
	untouched := !t.isDraining() || t.record.Phase == Draining && len(t.evictions)+len(t.cleared) == 0 && !t.isAdopted()
	return t.record.WhileUnready && t.Sources[0].Ready() && untouched
}

// replacement is a node that DOKS has been asked to make in a group.
type replacement struct {
	group string
	since time.Time
}

func (m *Memory) expectReplacement(broken, group string, now time.Time) {
	m.expected[broken] = cmp.Or(m.expected[broken], replacement{group, stamp(now)})
}

// find returns nil until the node has come.
func (r replacement) find(s *state.State) *cluster.Node {
	for _, n := range s.Nodes {
		if s.Scales(n) && s.Offerings[n.Offering].ID == r.group && !n.CreationTimestamp.Time.Before(r.since) &&
			!n.Draining() {
			return n
		}
	}
	return nil
}

// forgetReplacements drops those that have their annotation, or have not come in time.
func (d *decider) forgetReplacements() {
	maps.DeleteFunc(d.Memory.expected, func(_ string, r replacement) bool {
		n := r.find(d.s)
		return n != nil && n.Annotations[doksnode.Replacement] != "" ||
			d.s.Now.Sub(r.since) > d.s.Provision+d.s.Patience()
	})
}

// findReplacements names the nodes that have come since a repair's own broke down, and do not say so yet. Their
// annotation is what ends a chain of repairs.
func (t turn) findReplacements() {
	t.replacements = nil
	if !t.mendsBrokenNode() || t.InPlace {
		return
	}
	broken := t.Sources[0]
	for _, n := range t.s.Nodes {
		if n != broken && n.Offering == broken.Offering && n.Annotations[doksnode.Replacement] == "" &&
			n.CreationTimestamp.After(t.s.UnreadySince(broken)) {
			t.replacements = append(t.replacements, n.Name)
		}
	}
}
