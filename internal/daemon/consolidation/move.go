package consolidation

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// move is a move under way. Its Nodes are those that have yet to be deleted.
type move struct {
	*moves.Move
	record moves.Record
	// uids holds the UIDs of its Nodes, for their Events.
	uids map[string]types.UID
	// adoptedAt is zero if this process began it. A move that was read back buys nothing, as anyone may have edited it.
	adoptedAt time.Time
	// emptyAtAdoption names the nodes that had been drained by then. It is nil until the first step.
	emptyAtAdoption sets.Set[string]

	// deadline is when it is given up, unless it makes progress before. waitsFor is what it has last been waiting for.
	deadline time.Time
	waitsFor string
	// refusal is why the last delete failed, if it did.
	refusal string
	// hinderedSince is since when it must not go on, and retryAt when a failed write is next tried.
	hinderedSince, retryAt time.Time

	// closedAt is when a node of it was last closed to pods or to traffic.
	closedAt time.Time
	// excludedAt holds when each node was taken out of the load balancers, and backedSince
	// since when each Service of those nodes has had a ready pod on a node that stays.
	excludedAt  map[string]time.Time
	backedSince map[types.UID]time.Time
	flights     []*flight
	replaced    []replacedPod
	// proven counts the successors that have become ready, and left what was on its nodes at the last step.
	proven, left int
	hadVolumes   bool
}

func (mv *move) String() string {
	if mv.Kind == moves.Repair {
		return fmt.Sprintf("a move (%s) replaces %s", mv.Kind, strings.Join(mv.record.Nodes, ", "))
	}
	if mv.record.Pods == 0 {
		return fmt.Sprintf("a move (%s) removes %s", mv.Kind, strings.Join(mv.record.Nodes, ", "))
	}
	return fmt.Sprintf("a move (%s) takes the pods off %s", mv.Kind, strings.Join(mv.record.Nodes, ", "))
}

func (mv *move) draining() bool { return mv.record.Left > 0 }

// extend moves the deadline out. The record follows only once it is far behind, which spares writes.
func (mv *move) extend(deadline time.Time, patience time.Duration) {
	if deadline.After(mv.deadline) {
		mv.deadline = deadline
	}
	if mv.deadline.Sub(mv.record.Deadline) > patience/2 {
		mv.record.Deadline = mv.deadline.UTC().Truncate(time.Second)
	}
}

func (m *Mover) start(s *state.State, found *moves.Move) {
	mv := newMove(s, found)
	m.active = append(m.active, mv)
	m.reportStart(s, mv)
}

func newMove(s *state.State, found *moves.Move) *move {
	mv := &move{Move: found, uids: map[string]types.UID{}, excludedAt: map[string]time.Time{}, record: moves.Record{
		Version: moves.RecordVersion, Kind: found.Kind, Started: s.Now.UTC().Truncate(time.Second), Nodes: slices.Clone(found.Nodes),
		Pods: found.Pods, Saving: math.Round(found.Saving*1e5) / 1e5, Gain: map[string]int{}, Lose: map[string]int{}, Baseline: found.Baseline,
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
	for _, g := range s.Status {
		if slices.ContainsFunc(found.New, func(n moves.NewNode) bool { return n.Offering == g.GroupID }) {
			mv.record.Gain[g.GroupID] = g.Target + found.Buys[g.GroupID]
		}
	}
	patience := moves.Patience(s.Flags)
	mv.extend(s.Now.Add(patience), patience)
	return mv
}

// rest is a node's last move, which did not finish.
type rest struct {
	*moves.Record
	// seen is set once the view has shown it on the Node, and over once its time is up or someone has removed it there.
	seen, over bool
}

// A node rests for that many loops, and for twice as long after each further move in a row that did not finish.
const calledOffLoops, failedLoops, mostDoublings = 30, 360, 6

// end takes a move off the list, and lets its nodes rest unless it has finished. The next sync of the marks gives them back.
func (m *Mover) end(ctx context.Context, mv *move, how decision.Outcome, why string, groups ...string) {
	m.drop(ctx, mv)
	if how != decision.Finished {
		failure, loops := &moves.Failure{Why: why, InARow: 1, Groups: groups}, calledOffLoops
		for _, name := range mv.Nodes {
			if last := m.rests[name]; last != nil {
				failure.InARow = max(failure.InARow, last.Failure.InARow+1)
			}
		}
		if how == decision.Failed {
			loops = failedLoops
		}
		failure.Until = time.Now().Add(m.Flags.Loops(loops) << min(failure.InARow-1, mostDoublings)).UTC().Truncate(time.Second)
		mv.record.Failure, mv.record.Baseline = failure, nil
		for _, name := range mv.Nodes {
			m.rests[name] = &rest{Record: &mv.record}
		}
	}
	m.reportEnd(mv, how, why)
}

func (m *Mover) drop(ctx context.Context, mv *move) {
	m.restorePods(ctx, mv)
	m.active = slices.DeleteFunc(m.active, func(other *move) bool { return other == mv })
	m.nextLook, m.explainedAt = time.Time{}, time.Time{}
}

func (m *Mover) endAll(ctx context.Context, why string) {
	for _, mv := range slices.Clone(m.active) {
		m.end(ctx, mv, decision.CalledOff, why)
	}
}
