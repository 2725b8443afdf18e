// Package consolidation carries out moves. It only proposes: it raises a min, waits for the new
// nodes, and raises a threshold, and the autoscaler drains under all of its own checks.
package consolidation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// Options is what a Mover needs.
type Options struct {
	Provider *digitalocean.Provider
	View     state.View
	Nodes    typedv1.NodeInterface
	Flags    drain.Flags
	// Upgrading asks the API whether the cluster is being upgraded.
	Upgrading  func(context.Context) (bool, error)
	Events     record.EventRecorder
	Registerer prometheus.Registerer
	Log        logr.Logger
}

// Mover makes one move at a time. Only State may be called beside Step.
type Mover struct {
	Options
	metrics metrics
	state   atomic.Pointer[string]

	// current is the move under way. The view may show it late, and may still show the one that ended last.
	current *moves.Record
	ended   time.Time
	// adopted is nil if this process began the current move.
	adopted *adoption
	// ordered holds the groups that have reached the current move's count.
	ordered map[string]bool
	// failures counts those in a row, and resting holds the last one of each group.
	failures int
	resting  map[string]moves.Failure

	quiet    map[string]quiet
	proposal proposal
	nextLook time.Time
	upgrade  struct {
		checked time.Time
		err     error
	}
	// refused keeps the warning of a failed write to one.
	refused bool
}

// New registers the metrics.
func New(o Options) *Mover {
	return &Mover{Options: o, metrics: newMetrics(o.Registerer), ordered: map[string]bool{}, resting: map[string]moves.Failure{}}
}

// State says what consolidation is doing, or is empty if no pool asks for it.
func (m *Mover) State() string {
	if text := m.state.Load(); text != nil {
		return *text
	}
	return ""
}

func (m *Mover) say(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); text != m.State() {
		m.state.Store(&text)
		m.Log.V(2).Info("Consolidation", "state", text)
	}
}

// Step takes the move under way further, or looks for one. A standby only protects the nodes of a move that it finds.
func (m *Mover) Step(ctx context.Context, leading bool) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if !leading {
		m.current, m.proposal, m.quiet = nil, proposal{}, nil
	}
	status, now := m.Provider.Status(), time.Now()
	nodes, err := m.View.Nodes(ctx)
	if err == nil {
		m.adopt(ctx, status, nodes, leading)
	}
	wait, wanted := shortestWait(status)
	switch {
	case m.current == nil && !wanted:
		m.quiet = nil
		m.say("")
		fallthrough
	case !leading:
		m.freeze(status)
		return
	case m.current == nil && now.Before(m.nextLook):
		return
	}

	objects, err := m.View.Objects(ctx)
	if err != nil || status.ListError != nil {
		m.proposal = proposal{}
		m.freeze(status)
		m.say("it holds still, as its view of Kubernetes or of the pools is stale")
		return
	}
	c := state.Of(m.Provider, status, &objects, m.Flags)
	unsettled := m.noteChanges(c, now)
	if m.current != nil {
		m.follow(ctx, c, status, now)
		return
	}
	m.freeze(status)
	m.look(ctx, c, unsettled, status, now)
	// The search may take a twentieth of one core.
	m.nextLook = now.Add(max(min(c.Scan, wait/4), 20*time.Since(now)))
}

func shortestWait(status digitalocean.Status) (wait time.Duration, found bool) {
	for _, pool := range status.Pools {
		if after := pool.Settings.ConsolidateAfter; after != nil && pool.Owner == digitalocean.OwnerThis && (!found || *after < wait) {
			wait, found = *after, true
		}
	}
	return wait, found
}

// freeze keeps the nodes of a move that cannot be followed now, until its deadline. It buys and drains nothing.
func (m *Mover) freeze(status digitalocean.Status) {
	holds := map[string]digitalocean.Hold{}
	if r := m.current; r != nil && time.Now().Before(r.Deadline) {
		for _, g := range state.Groups(status) {
			holds[g.GroupID] = digitalocean.Hold{Keep: max(g.Target, r.Gain[g.GroupID]), Why: describe(r) + "; it is paused, and no node is removed"}
		}
	}
	m.Provider.SetHolds(digitalocean.ReasonMoving, holds)
}

// upgrading returns why an upgrade must be feared, or nil. The API is asked once in six loops.
func (m *Mover) upgrading(ctx context.Context, status digitalocean.Status, now time.Time) error {
	if slices.ContainsFunc(status.Pools, func(g digitalocean.PoolStatus) bool { return state.Has(g, digitalocean.ReasonUpgrade) }) {
		return errUpgrade
	}
	if now.Sub(m.upgrade.checked) >= m.Flags.Loops(6) {
		is, err := m.Upgrading(ctx)
		if m.upgrade.checked, m.upgrade.err = now, err; is {
			m.upgrade.err = errUpgrade
		}
	}
	return m.upgrade.err
}

var errUpgrade = errors.New("the cluster is being upgraded")
