package disruption

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// The circuit breaker limits what evictions can do to a cluster in which new pods do not start.
//
// It is open while a move has an [Outage], and no serving pod is evicted then. After that, and after a start, one move
// at a time is let through as a trial. Once that has worked, the breaker is closed.

// Outage holds the workloads that a move has left without an available successor.
type Outage struct {
	Workloads []types.UID `json:"workloads"`
	// Name is that of the first.
	Name string `json:"name"`
	// Until is the earliest time at which it ends.
	Until time.Time `json:"until"`
	// InARow counts the outages since a move has last worked.
	InARow int `json:"inARow"`
}

func (r *Record) isOutageOver(s *state.State) bool {
	return s.Now.After(r.Outage.Until) && !slices.ContainsFunc(r.Outage.Workloads, func(uid types.UID) bool {
		w := s.Workload(uid)
		return r.hasHarmed(w) && w.Down() > w.DownInStuckRollout()
	})
}

// hasHarmed reports whether a workload, which may be nil, lacks more replicas than the move found it lacking. To count
// the available ones would let a scale-out hide the one that fails.
func (r *Record) hasHarmed(w *cluster.Workload) bool {
	return w != nil && w.Down() > r.Down[w.UID]
}

// outageLoops is the least that an outage lasts. It is shorter than the back-off of its nodes, so that the trial
// falls on others, and one workload that cannot be moved does not stop all moves for good.
const outageLoops = failedLoops / 2

// breaker is what the moves' records do not show of it.
type breaker struct {
	// closed is set once a trial has worked.
	closed bool
	// inARow is that of the last outage since then, and uids holds the Nodes of its move.
	inARow int
	uids   map[string]types.UID
	// proofs holds when successors have lately become available.
	proofs []time.Time
}

// outage returns the move that keeps the breaker open, or nil.
func (m *Memory) outage() *move {
	if at := slices.IndexFunc(m.moves, func(mv *move) bool { return mv.record.Outage != nil }); at >= 0 {
		return m.moves[at]
	}
	return nil
}

// whyOpen says why no serving pod may be evicted, or is empty.
func (d *decider) whyOpen() string {
	mv := d.Memory.outage()
	if mv == nil {
		return ""
	}
	o := mv.record.Outage
	return fmt.Sprintf(
		"the circuit breaker is open: a moved pod of %s did not become available, so no healthy pod is moved until "+
			"that workload has recovered, and not before %s",
		o.Name,
		o.Until.Format(time.RFC3339),
	)
}

// openBreaker takes in a successor that has failed.
func (d *decider) openBreaker(mv *move, e eviction) {
	if o := mv.record.Outage; o != nil {
		if !slices.Contains(o.Workloads, e.workload) {
			wider := *o
			wider.Workloads = append(slices.Clip(o.Workloads), e.workload)
			mv.record.Outage = &wider
		}
		return
	}
	// Moves that were side by side have failed for one cause.
	inARow := d.Memory.breaker.inARow
	if d.Memory.outage() == nil {
		inARow++
	}
	d.Memory.breaker = breaker{inARow: inARow, uids: mv.uids}
	mv.record.Outage = &Outage{
		Workloads: []types.UID{e.workload},
		Name:      e.name,
		InARow:    inARow,
		Until:     d.backOffUntil(outageLoops, inARow),
	}
	// The move may have been called off before, for a short back-off.
	if until := d.backOffUntil(failedLoops, inARow); until.After(mv.record.Failure.Until) {
		failure := *mv.record.Failure
		failure.Until = until
		mv.record.Failure = &failure
	}
	d.reportBreaker(decision.Started, "The circuit breaker has opened, so no healthy pod is moved", e.failure)
}

// storeOutages writes an outage on another Node once those of its move have gone, or a repair has taken them, so that
// it still outlasts a restart.
func (d *decider) storeOutages() {
	isFree := func(n *cluster.Node) bool { return d.s.Scales(n) && !n.Deleted && d.Memory.writtenOn(n.Name) == nil }
	for _, mv := range d.Memory.moves {
		if mv.record.Outage == nil || len(mv.Nodes) > 0 {
			continue
		}
		if at := slices.IndexFunc(d.s.Nodes, isFree); at >= 0 {
			mv.Nodes = []string{d.s.Nodes[at].Name}
		}
	}
}

// closeBreaker takes in a move all of whose successors are available.
func (d *decider) closeBreaker(mv *move) {
	b := &d.Memory.breaker
	if b.closed || d.Memory.outage() != nil {
		return
	}
	if b.inARow > 0 {
		d.reportBreaker(
			decision.Ended,
			"The circuit breaker has closed",
			"a trial has succeeded, in which "+mv.String(),
		)
	}
	b.closed = true
	b.inARow = 0
	d.Memory.searchSoon()
}

func (d *decider) reportBreaker(outcome decision.Outcome, what, why string) {
	uids := d.Memory.breaker.uids
	d.Records = append(d.Records, decision.Decision{
		Kind:    decision.Breaker,
		Outcome: outcome,
		Nodes:   slices.Sorted(maps.Keys(uids)),
		What:    what,
		Why:     why,
		Move:    &decision.MoveDetails{UIDs: uids},
	})
}

// prove takes in that the successor of a serving pod has become available, which is the only proof that pods start.
func (d *decider) prove(mv *move) {
	mv.proven++
	d.Memory.breaker.proofs = append(d.recentProofs(), d.s.Now)
	d.progress(mv)
}

func (d *decider) recentProofs() []time.Time {
	return slices.DeleteFunc(slices.Clone(d.Memory.breaker.proofs), func(at time.Time) bool {
		return d.s.Now.Sub(at) > d.s.Loops(blockedLoops)
	})
}

// awaitsTrial reports whether no further move of a kind with serving pods may begin.
func (d *decider) awaitsTrial(kind moves.Kind) bool {
	return d.in.Mode == Live &&
		d.hasTrial(kind, func(mv *move) bool { return len(mv.evictions) > 0 || d.serving.HasAny(mv.Nodes...) })
}

// hasTrial reports whether a move that meets a condition must show that pods start before one of a kind goes on. One
// that is stalled does not keep the others from being the trial, and no saving holds a repair up.
func (d *decider) hasTrial(kind moves.Kind, meets func(*move) bool) bool {
	return !d.Memory.breaker.closed && slices.ContainsFunc(d.Memory.underWay(), func(mv *move) bool {
		return !mv.stalled && (kind != moves.Repair || mv.Kind == moves.Repair) && meets(mv)
	})
}

func servingNodes(all []*cluster.Node) sets.Set[string] {
	names := sets.New[string]()
	for _, n := range all {
		if hasServingPod(n) {
			names.Insert(n.Name)
		}
	}
	return names
}

// hasServingPod counts a pod that runs on beside its successor too.
func hasServingPod(n *cluster.Node) bool {
	runsOn := func(pod *cluster.Pod) bool { return pod.Replaced && pod.DeletionTimestamp == nil && n.Ready() }
	return slices.ContainsFunc(n.LongLived(), (*cluster.Pod).Available) || slices.ContainsFunc(n.Pods, runsOn)
}

// mayEvictServing is a slow start, in each move and in the whole cluster: every successor that has become available
// allows one more that is not. However many have, only one workload at a time is left without a replica.
func (t turn) mayEvictServing(pod *cluster.Pod) bool {
	own := 0
	for _, e := range t.awaited() {
		if e.serving {
			own++
		}
	}
	isDown := func(e eviction) bool { return t.weighs(e) && e.found == 1 && !e.surged }
	if own > t.proven || t.whyOpen() != "" || t.isAnyFailing() || pod.Workload.Available() == 1 && t.awaits(isDown) {
		return false
	}
	return t.unproven() <= len(t.recentProofs()) && !t.awaitsOtherTrial()
}

// weighs reports whether an awaited successor holds up other evictions. One that is not even due, as its pod takes very
// long to end, does not.
func (d *decider) weighs(e eviction) bool {
	return e.serving && (e.scheduled || d.s.Now.Sub(e.evictedAt) < d.s.Patience())
}

func (d *decider) unproven() (count int) {
	for _, mv := range d.Memory.moves {
		for _, e := range mv.awaited() {
			if d.weighs(e) {
				count++
			}
		}
	}
	return count
}

func (d *decider) isAnyFailing() bool {
	return d.awaits(func(e eviction) bool { return !e.failingSince.IsZero() || e.failure != "" })
}

// awaitsOtherTrial is for moves that were begun side by side before a restart, or beside one that was stalled.
func (t turn) awaitsOtherTrial() bool {
	return len(t.evictions) == 0 &&
		t.hasTrial(t.Kind, func(other *move) bool {
			return len(other.evictions) > 0 && t.serving.HasAny(other.Nodes...)
		})
}

// yields reports whether a move's next eviction waits for another move.
func (t turn) yields() bool {
	return t.isAnyInFlight() || t.awaitsOtherTrial()
}
