// Package consolidation removes and replaces the nodes of the pools that have the tag consolidate-after. There it alone
// moves pods, and the autoscaler only buys. It also repairs a node of any pool. A move is written on its Nodes, so the next leader can go on with it.
package consolidation

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// View is the cache of Kubernetes.
type View interface {
	state.View
	LocalServices(context.Context) ([]*corev1.Service, error)
}

// Options is what a Mover needs.
type Options struct {
	Provider *digitalocean.Provider
	View     View
	Client   kubernetes.Interface
	Flags    drain.Flags
	// Upgrading asks the API whether the cluster is being upgraded.
	Upgrading func(context.Context) (bool, error)
	Events    record.EventRecorder
	Record    func(decision.Decision)
	Log       logr.Logger
}

// Role is what a process may do.
type Role int

// The roles.
const (
	Standby Role = iota
	// Unsure is a leader that may have lost its lease. It changes nothing.
	Unsure
	Leader
)

// Mover makes the moves. Only Status may be called beside Run.
type Mover struct {
	Options
	status atomic.Pointer[Status]

	rights  rights
	marker  marker
	history history
	// active holds the moves under way, the oldest first, and rests the last move of each node that did not finish.
	active []*move
	rests  map[string]*rest
	// idle says why no further move begins, and explanation what kept the nodes when that was last worked out.
	idle, explanation                string
	nextLook, explainedAt, deletedAt time.Time
	upgrade                          struct {
		checked time.Time
		err     error
	}
}

// New keeps the autoscaler from removing the nodes that are ours to remove.
func New(o Options) *Mover {
	o.Provider.SetConsolidating(true)
	return &Mover{
		Options: o, rests: map[string]*rest{},
		marker: marker{nodes: o.Client.CoreV1().Nodes(), holder: strings.ToLower(rand.Text()[:8]), written: map[string]marks{}, log: o.Log},
	}
}

// stepWithin outlasts one write to DigitalOcean.
const stepWithin = time.Minute

// Run takes steps until ctx ends, and then gives the nodes back.
func (m *Mover) Run(ctx context.Context, role func() Role) {
	for ctx.Err() == nil {
		began, pause := time.Now(), min(m.Flags.Scan/2, time.Second)
		if took := m.Step(ctx, role()); len(m.active) > 0 {
			// Following the moves may take a fifth of one core.
			pause = max(min(m.Flags.Scan/8, time.Second), 5*took-time.Since(began))
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	m.Stop(context.WithoutCancel(ctx))
}

// Step takes the moves under way further, and looks for more. It returns how long it took to read the cluster.
func (m *Mover) Step(ctx context.Context, role Role) (reading time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, stepWithin)
	defer cancel()
	switch role {
	case Standby:
		m.standDown(ctx)
		return 0
	case Unsure:
		return 0
	case Leader:
	}
	pools := m.Provider.Status()
	nodes, err := m.View.Nodes(ctx)
	if err == nil {
		m.adopt(pools, nodes)
	}
	if _, wanted := shortestWait(pools.Pools); wanted || len(m.active) > 0 || m.mayNeedRepairs(pools.Pools, nodes) {
		reading = m.work(ctx, pools)
	} else {
		m.history, m.idle = history{}, ""
	}
	m.syncMarks(ctx)
	m.Provider.SetHolds(digitalocean.ReasonMoving, m.holds())
	m.publishStatus()
	return reading
}

func (m *Mover) work(ctx context.Context, pools digitalocean.Status) (reading time.Duration) {
	if missing := m.checkRights(ctx); missing != "" {
		m.endAll(ctx, missing)
		m.history, m.idle = history{}, "scale-down is left to the autoscaler and no pod is moved, as "+missing
		return 0
	}
	if len(m.active) > 0 {
		began := time.Now()
		s := m.read(ctx, pools)
		if reading = time.Since(began); s != nil {
			m.advance(ctx, s)
		}
	}
	if began := time.Now(); !began.Before(m.nextLook) {
		if s := m.read(ctx, m.Provider.Status()); s != nil {
			again := m.look(ctx, s)
			// The search may take a twentieth of one core.
			pause := s.Scan
			if wait, consolidating := shortestWait(s.Status); consolidating {
				pause = min(pause, wait/4)
			}
			if m.nextLook = began.Add(max(pause, 20*time.Since(began))); again {
				m.nextLook = began.Add(4 * time.Since(began))
			}
		}
	}
	return reading
}

// read returns the cluster as it is now. While that is unknown it returns nil, and only the deadlines of the moves go on.
func (m *Mover) read(ctx context.Context, pools digitalocean.Status) *state.State {
	objects, err := m.View.Objects(ctx)
	if m.rights.unreadable = nil; apierrors.IsForbidden(err) {
		m.rights.unreadable = err
	}
	if err == nil && pools.ListError == nil {
		return state.Of(m.Provider, pools, &objects, m.Flags)
	}
	const stale = "its view of Kubernetes or of the pools is stale"
	for _, mv := range slices.Clone(m.active) {
		if mv.waitsFor = "a fresh view"; time.Now().After(mv.deadline) {
			m.end(ctx, mv, decision.CalledOff, stale)
		}
	}
	m.idle = "it holds still, as " + stale
	return nil
}

// shortestWait returns the lowest consolidate-after of our pools, and whether any has that tag.
func shortestWait(pools []digitalocean.PoolStatus) (wait time.Duration, found bool) {
	for _, pool := range pools {
		if after := pool.Settings.ConsolidateAfter; after != nil && pool.Owner == digitalocean.OwnerThis && (!found || *after < wait) {
			wait, found = *after, true
		}
	}
	return wait, found
}

// drains reports whether a move has begun to empty a node, which the view may not show yet.
func (m *Mover) drains(node string) bool {
	return slices.ContainsFunc(m.active, func(mv *move) bool { return mv.draining() && slices.Contains(mv.Nodes, node) })
}

// holds keeps the autoscaler from the new nodes that a move has bought in one of its pools, which stand empty for a while.
func (m *Mover) holds() map[string]digitalocean.Hold {
	holds := map[string]digitalocean.Hold{}
	for _, g := range state.Groups(m.Provider.Status()) {
		for _, mv := range m.active {
			if _, gains := mv.record.Gain[g.GroupID]; gains && g.Settings.ConsolidateAfter == nil {
				holds[g.GroupID] = digitalocean.Hold{Keep: g.Target, Why: mv.String() + "; no node is removed here until it ends"}
			}
		}
	}
	return holds
}

// Stop gives the nodes back, as no other process may follow. It first lets the evicted pods find their nodes, since
// one of them may be this process's own. The moves stay written on their Nodes.
func (m *Mover) Stop(ctx context.Context) {
	const landWithin, finishWithin = 5 * time.Second, 20 * time.Second
	ctx, cancel := context.WithTimeout(ctx, finishWithin)
	defer cancel()
	if slices.ContainsFunc(m.active, func(mv *move) bool { return mv.unbound() != nil }) {
		time.Sleep(min(m.Flags.Scan, landWithin))
	}
	m.standDown(ctx)
}

func (m *Mover) standDown(ctx context.Context) {
	for _, mv := range m.active {
		m.restorePods(ctx, mv)
	}
	m.marker.release(ctx)
	m.active, m.history, m.idle, m.nextLook = nil, history{}, "", time.Time{}
	clear(m.rests)
	m.Provider.SetHolds(digitalocean.ReasonMoving, nil)
	m.publishStatus()
}

// upgrading returns why an upgrade must be feared, or nil. The API is asked once in six loops.
func (m *Mover) upgrading(ctx context.Context, s *state.State) error {
	if slices.ContainsFunc(s.Status, func(g digitalocean.PoolStatus) bool { return state.Has(g, digitalocean.ReasonUpgrade) }) {
		return errUpgrade
	}
	if s.Now.Sub(m.upgrade.checked) >= m.Flags.Loops(6) {
		is, err := m.Upgrading(ctx)
		if m.upgrade.checked, m.upgrade.err = s.Now, err; is {
			m.upgrade.err = errUpgrade
		}
	}
	return m.upgrade.err
}

var errUpgrade = errors.New("the cluster is being upgraded")
