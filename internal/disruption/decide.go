// Package disruption decides which nodes are removed or replaced, and takes each such move through its phases. In a
// pool with the tag consolidate-after it alone moves pods, and the autoscaler only buys. It also repairs a node of any
// pool.
//
// It has no I/O and no clock. The daemon carries its commands out, and the dry run, `savings` and `why` ask the same
// function.
package disruption

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// Mode is what becomes of the moves that are decided.
type Mode int

// The modes. All but Live leave the snapshot as the moves would, and also simulate the autoscaler's own scale-down.
const (
	// Live leaves the snapshot as it was, and gives commands.
	Live Mode = iota
	// DryRun begins a move when Live would, and takes it to be over at once.
	DryRun
	// Eventually takes every wait to be over, and makes moves until none is left.
	Eventually
)

// Input is what a snapshot does not show.
type Input struct {
	Mode Mode
	// Memory is that of the last decision, and Results tells how the commands since then have gone.
	Memory  Memory
	Results []Result
	// Marked holds the Nodes that this process has marked, or is about to.
	Marked map[string]Marked
	Routes objects.Routes

	// Stale is set if the snapshot is not to be trusted. Only the deadlines of the moves go on then.
	Stale bool
	// Halt says why every move must be called off, and Unchecked why none may begin for now. Either may be empty.
	Halt, Unchecked string
	// Paused is set if a pause is the only reason to halt, which lets spare room be bought.
	Paused bool

	// Explain names the nodes to give a reason for, each of which takes several searches. Once Hurried, which may be
	// nil, reports true, the rest get only what is known without a search.
	Explain []string
	Hurried func() bool
	// Waived and Overlooks leave out rules and blockers, to see what those cost.
	Waived    []rules.Cause
	Overlooks func(rules.Blocker) bool
}

// Decision is what to do now, and why.
type Decision struct {
	Memory   Memory
	Started  []*moves.Move
	Commands []Command
	// Marks holds all that Nodes are to have of ours, and Holds keeps the autoscaler from the nodes that moves need.
	Marks map[string]Marks
	Holds map[string]adapter.Hold

	// Records are for the history, and Notes for the log alone.
	Records []decision.Decision
	Notes   []Note
	Status  Status
	Reasons map[string]Reason
	Spare   SpareUse
	// Again is how soon to decide again, unless a result comes before.
	Again time.Duration
}

// Note is a line for the log.
type Note struct {
	Message, Why string
	Nodes        []string
}

// decider is one call of Decide.
type decider struct {
	Decision
	s  *state.State
	in Input
	// serving names the nodes that have a serving pod, which the snapshot no longer shows once a move is simulated on
	// it.
	serving sets.Set[string]
	// quietAt holds when each node of a consolidating pool, and each of its long-lived pods, has been there for long
	// enough.
	quietAt map[string]time.Time
	// steered holds the evictions whose successors have no node yet, and those that are being prepared.
	steered []steering
	// undecided is set while it is not known which room a move that was read back needs, as its nodes have yet to come.
	undecided bool
}

// Decide either searches for new moves or takes those under way further. It never does both, as a search can take
// seconds, and no command may rest on a snapshot from before that. It does not change the memory that it is given. The
// end of ctx ends a search.
func Decide(ctx context.Context, s *state.State, in Input) Decision {
	d := &decider{Decision: Decision{Memory: in.Memory.clone()}, s: s, in: in, serving: servingNodes(s.Nodes)}
	m := &d.Memory
	if slices.ContainsFunc(s.Status, func(g nodepools.PoolStatus) bool {
		return state.Has(g, nodepools.ReasonUpgrade)
	}) {
		d.in.Halt = cmp.Or(in.Halt, Upgrade)
		d.in.Paused = false
	}
	for _, result := range in.Results {
		d.apply(result)
	}
	if in.Mode == Live && !in.Stale {
		d.adopt()
		d.endBackOffs()
		d.forgetReplacements()
	}
	m.searched = !in.Stale && !s.Now.Before(m.nextSearch) && (!m.searched || !m.hasWork())
	switch {
	case in.Stale:
		d.waitForView()
	case m.searched:
		d.search(ctx)
	default:
		d.advanceAll()
	}
	if in.Mode == Live {
		d.restoreStrays()
		d.storeOutages()
		d.Marks = d.marks()
		d.Holds = d.holds()
		d.Status = d.status()
		d.Spare.Hourly = m.spare.hourly
		d.Again = d.again()
	}
	return d.Decision
}

// Upgrade is the reason to halt while DOKS replaces the nodes itself.
const Upgrade = "the cluster is being upgraded"

func (d *decider) waitForView() {
	const stale = "the daemon's view of Kubernetes or of the pools is stale"
	for _, mv := range d.Memory.underWay() {
		mv.waitsFor = "a fresh view of the cluster"
		if mv.busy == nil && (d.in.Halt != "" || d.s.Now.After(mv.deadline)) {
			d.stop(mv, calledOff(cmp.Or(d.in.Halt, stale)))
		}
	}
	d.Memory.idle = "consolidation is on hold, as " + stale
}

// again follows a drain closely while something is happening. The pauses grow with the cluster, as the work does.
func (d *decider) again() time.Duration {
	const perNode = time.Millisecond
	s := d.s
	m := &d.Memory
	pause := m.nextSearch.Sub(s.Now)
	if len(d.in.Results)+len(d.steered) > 0 {
		m.activeAt = s.Now
	}
	switch {
	case d.in.Stale:
		return s.Scan / 2
	case m.searched && m.hasWork():
		return 0
	case m.hasWork() && s.Now.Sub(m.activeAt) < s.Scan:
		pause = min(s.Scan/8, time.Second)
	case m.hasWork():
		pause = min(pause, s.Scan/3)
	}
	return max(pause, time.Duration(len(s.Nodes))*perNode)
}

// attempt returns the cause of a panic in some work, or "". Whatever a pod can do to the planner must not reach the
// other moves, or the provider that shares this process.
func (d *decider) attempt(work func()) (failure string) {
	defer func() {
		if cause := recover(); cause != nil {
			failure = fmt.Sprint("the planner failed: ", cause)
			d.note("Warning: the planner failed; please report this", fmt.Sprintf("%v\n%s", cause, debug.Stack()))
		}
	}()
	work()
	return ""
}

func (d *decider) note(message, why string, nodes ...string) {
	d.Notes = append(d.Notes, Note{Message: message, Why: why, Nodes: nodes})
}
