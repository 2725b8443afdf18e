package disruption

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// move is a move that has begun and not finished. Its Nodes are those that have yet to be deleted.
type move struct {
	moves.Move
	id     int
	record Record
	// uids holds the UIDs of its Nodes, for their Events, and seen names those on which the view has shown its record.
	uids map[string]types.UID
	seen sets.Set[string]
	// adoptedAt is zero if this process began it. A move that was read back buys nothing, as anyone may have edited it.
	adoptedAt time.Time
	// mayBeDeleted is set if the last leader may have sent a delete for one of its nodes.
	mayBeDeleted bool

	// busy is the command that its worker has. If the last one failed, refusal says why, and none is given before
	// retryAt.
	busy    *Command
	refusal string
	retryAt time.Time
	// deadline is when it is given up, unless it makes progress before. blockedSince is since when it must not go on.
	deadline, blockedSince time.Time
	// waitsFor is what it has last been waiting for. stalled is set if that is no ordinary step.
	waitsFor string
	stalled  bool

	// passed is set once its dry runs have passed, and sent once its next order may have been placed.
	passed, sent bool
	failedChecks int
	// replacements names the new nodes of a repair that have yet to be marked as such.
	replacements []string
	drainState
}

func (d *decider) newMove(found moves.Move) *move {
	s := d.s
	mv := &move{Move: found.Clone(), uids: map[string]types.UID{}, record: Record{
		Version:  recordVersion,
		Kind:     found.Kind,
		Phase:    Planned,
		Started:  stamp(s.Now),
		Nodes:    found.Nodes,
		Pods:     found.Pods,
		Saving:   math.Round(found.Saving*1e5) / 1e5,
		Gain:     map[string]int{},
		Lose:     map[string]int{},
		Baseline: found.Baseline,
		InPlace:  found.InPlace,
		Consent:  found.Consent,
	}}
	// A pod's creation time has whole seconds.
	mv.Began = mv.record.Started
	for _, name := range found.Nodes {
		n := s.Node(name)
		g := s.Status[n.Offering]
		if _, counted := mv.record.Lose[g.GroupID]; !counted {
			mv.record.Lose[g.GroupID] = g.Target
		}
		mv.uids[name] = n.UID
		mv.record.Lose[g.GroupID] = max(mv.record.Lose[g.GroupID]-1, 0)
	}
	for _, added := range found.New {
		if !found.InPlace {
			mv.record.Gain[added.Offering] = s.Group(added.Offering).Target + found.Buys[added.Offering]
		}
	}
	mv.record.WhileUnready = found.Kind == moves.Repair && !isRequested(s.Node(found.Nodes[0]).Node)
	d.progress(mv)
	return mv.clone()
}

func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

// clone also makes the sets that are nil.
func (mv *move) clone() *move {
	c := *mv
	c.Move = mv.Clone()
	c.record.Gain = maps.Clone(mv.record.Gain)
	c.evictions = slices.Clone(mv.evictions)
	c.seen = mv.seen.Clone()
	c.excluded = mv.excluded.Clone()
	c.avoid = mv.avoid.Clone()
	c.cleared = mv.cleared.Clone()
	c.warned = mv.warned.Clone()
	c.warnedAt = maps.Collect(maps.All(mv.warnedAt))
	return &c
}

func (mv *move) String() string {
	verb := "takes the pods off"
	if mv.Kind == moves.Repair {
		verb = "replaces"
	} else if mv.record.Pods == 0 {
		verb = "removes"
	}
	return fmt.Sprintf("a move (%s) %s %s", mv.Kind, verb, strings.Join(mv.record.Nodes, ", "))
}

func (mv *move) isDraining() bool { return mv.record.Phase == Draining || mv.record.Phase == Deleting }

func (mv *move) isStopped() bool { return mv.record.Failure != nil }

func (mv *move) isAdopted() bool { return !mv.adoptedAt.IsZero() }

func (mv *move) forget(node string) {
	mv.Nodes = slices.DeleteFunc(mv.Nodes, func(name string) bool { return name == node })
	mv.seen.Delete(node)
}

// stall notes a wait that must not hold other moves up.
func (mv *move) stall(waitsFor string) {
	mv.waitsFor = waitsFor
	mv.stalled = true
}

func (d *decider) progress(mv *move) { d.extend(mv, d.s.Now) }

// extend gives a move its patience from some time on. The record follows only once it is far behind, which spares
// writes.
func (d *decider) extend(mv *move, from time.Time) {
	if deadline := from.Add(d.s.Patience()); deadline.After(mv.deadline) {
		mv.deadline = deadline
	}
	if mv.deadline.Sub(mv.record.Deadline) > d.s.Patience()/2 {
		mv.record.Deadline = stamp(mv.deadline)
	}
}

// stopReason is why a move cannot go on.
type stopReason struct {
	how decision.Outcome
	why string
	// groups holds those in which no move is to buy for a while.
	groups []string
}

func calledOff(why string) *stopReason { return &stopReason{how: decision.CalledOff, why: why} }

func failed(why string, groups ...string) *stopReason {
	return &stopReason{decision.Failed, why, groups}
}

// A node backs off for that many loops, and for twice as long after each further move in a row that did not finish.
const calledOffLoops, failedLoops, mostDoublings = 30, 360, 6

func (d *decider) backOffUntil(loops, inARow int) time.Time {
	return stamp(d.s.Now.Add(d.s.Loops(loops) << min(inARow-1, mostDoublings)))
}

// stop reopens a move's nodes, and lets them back off. The move goes on following the pods that it has evicted.
func (d *decider) stop(mv *move, e *stopReason) {
	if mv.isStopped() {
		return
	}
	failure := &Failure{Why: e.why, InARow: 1, Groups: e.groups}
	loops := calledOffLoops
	what := "The move was called off"
	if e.how == decision.Failed {
		loops = failedLoops
		what = "The move failed"
	}
	for _, name := range mv.Nodes {
		d.Memory.failures[name]++
		failure.InARow = max(failure.InARow, d.Memory.failures[name])
	}
	failure.Until = d.backOffUntil(loops, failure.InARow)
	mv.record.Failure = failure
	mv.record.Baseline = nil
	mv.record.Phase = RollingBack
	mv.retryAt = time.Time{}
	clear(mv.avoid)
	mv.backOffIfDone()
	d.Memory.searchSoon()

	report := d.decisionOf(mv, e.how, what, e.why)
	report.HourlyChange = 0
	report.Move.BackOffUntil = failure.Until
	d.Records = append(d.Records, report)
}

func (d *decider) finish(mv *move) {
	d.Memory.drop(mv)
	d.Records = append(
		d.Records,
		d.decisionOf(mv, decision.Finished, "The move has finished", cmp.Or(mv.Why, "an earlier process began it")),
	)
}

func (d *decider) decisionOf(mv *move, outcome decision.Outcome, what, why string) decision.Decision {
	r := &mv.record
	return decision.Decision{
		Kind:         decision.Move,
		Outcome:      outcome,
		Nodes:        r.Nodes,
		What:         what,
		Why:          why,
		HourlyChange: -r.Saving,
		Move: &decision.MoveDetails{
			Kind: string(r.Kind),
			Pods: r.Pods,
			UIDs: mv.uids,
			Took: d.s.Now.Sub(r.Started).Round(time.Second),
		},
	}
}

// endBackOffs drops the moves whose back-off is over, or whose annotation someone has removed.
func (d *decider) endBackOffs() {
	maps.DeleteFunc(d.Memory.failures, func(name string, _ int) bool { return d.s.Node(name) == nil })
	for _, mv := range slices.Clone(d.Memory.moves) {
		for _, name := range slices.Clone(mv.Nodes) {
			switch n := d.s.Node(name); {
			case n != nil && n.Annotations[doksnode.Move] != "":
				if !mv.seen.Has(name) && n.Annotations[doksnode.Move] == mv.record.encode() {
					mv.seen.Insert(name)
				}
			case mv.record.Phase != BackOff:
			case n == nil:
				mv.forget(name)
			case mv.seen.Has(name):
				mv.forget(name)
				mv.record.Outage = nil
			}
		}
		if mv.record.Phase != BackOff {
			continue
		}
		if mv.record.Outage != nil && mv.record.isOutageOver(d.s) {
			mv.record.Outage = nil
		}
		if mv.record.Outage == nil && (len(mv.Nodes) == 0 || d.s.Now.After(mv.record.Failure.Until)) {
			d.Memory.drop(mv)
		}
	}
}
