// Package meter keeps the record of what the cluster's nodes cost, and serves it as metrics.
package meter

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// retry paces the writes, and the reads that fail.
const retry = 10 * time.Second

// View is the cache of Kubernetes.
type View interface {
	nodepools.ClusterView
	Namespaces(context.Context) ([]*corev1.Namespace, error)
}

// Meter is for the leader. Only its metrics may be read beside Sync.
type Meter struct {
	Provider *adapter.Provider
	View     View
	Store    history.Store
	Flags    drain.Flags
	// Decisions hands over the new ones, and Record makes one.
	Decisions func() []decision.Decision
	Record    func(decision.Decision)
	// WouldBe may be nil. It returns nil unless a dry run has simulated something.
	WouldBe func() *history.Simulated
	// Spare may be nil too. Its count of pods only rises.
	Spare func() disruption.SpareUse
	// Moving, which may be nil as well, reports whether a move is under way.
	Moving func() bool
	// Check comes before the record is read, and fails for the wrong cluster.
	Check func(context.Context) error
	Log   logr.Logger

	// usage is nil until the stored one has been read.
	usage *history.Usage
	// costs and unrequested are from the last look at the pods.
	costs       history.Costs
	unrequested map[string]float64
	waiting     waiting
	// stored holds the nodes of each group as they were last written, and changed is set if something else is worth a
	// write.
	stored  map[string]int
	changed bool
	// sparedPods is how many of those the usage has.
	sparedPods int
	// tagsListedAt is the time of the listing whose tags the usage has.
	tagsListedAt time.Time

	syncedAt, savedAt, retryAt, nextLook time.Time
	warned                               bool
	shown                                atomic.Pointer[readings]
}

// Sync takes a sample, and writes the record if that is due.
func (m *Meter) Sync(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, retry)
	defer cancel()
	if time.Since(m.syncedAt) > time.Minute {
		m.usage = nil // another replica may have led meanwhile
	}
	m.syncedAt = time.Now()
	if m.usage == nil && !time.Now().Before(m.retryAt) {
		m.load(ctx)
	}
	status := m.Provider.Status()
	nodes, err := m.View.Nodes(ctx)
	if err != nil || len(status.Pools) == 0 {
		return // the view or the provider has said why, and the next sample covers this time
	}
	poolOf := m.poolFinder(status)
	sample := history.Sample{Pools: history.SamplePools(state.Groups(status), nodes, poolOf)}
	m.checkPods(ctx, sample.Pools, nodes, poolOf)
	m.noteWaiting(ctx, &sample)
	sample.Moving = m.Moving != nil && m.Moving() ||
		slices.ContainsFunc(status.Pools, func(g nodepools.PoolStatus) bool { return g.Deleting > 0 })
	sample.At = time.Now()
	sample.Costs = m.costs
	if m.WouldBe != nil {
		sample.WouldBe = m.WouldBe()
	}
	if m.usage != nil {
		m.take(sample, status)
		m.saveIfDue(ctx)
	}
	m.show(sample, status)
}

// poolFinder goes by provider ID in the pools that we scale, as the autoscaler does, and by label in the others.
func (m *Meter) poolFinder(status nodepools.Status) history.PoolFinder {
	uuids := map[string]string{}
	for _, pool := range status.Pools {
		uuids[pool.GroupID] = pool.ID
	}
	return func(node *corev1.Node) string {
		if group := m.Provider.NodeGroupForNode(node.Spec.ProviderID); group != nil {
			return uuids[group.ID()]
		}
		return node.Labels[doksnode.LabelPoolID]
	}
}

func (m *Meter) load(ctx context.Context) {
	err := m.Check(ctx)
	if err == nil {
		m.usage, err = m.Store.LoadUsage(ctx)
	}
	m.stored = nil
	m.tagsListedAt = time.Time{}
	if errors.Is(err, history.ErrDamaged) {
		m.Log.Info(
			"Warning: the stored record of costs cannot be used, so a new one is started; the old text stays in its "+
				"ConfigMap",
			"err", err,
		)
	} else if err != nil {
		m.warn(ctx, err)
	}
}

// checkPods takes a fiftieth of one core at most.
func (m *Meter) checkPods(
	ctx context.Context,
	pools map[string]history.PoolSample,
	nodes []*corev1.Node,
	poolOf history.PoolFinder,
) {
	if time.Now().Before(m.nextLook) {
		return
	}
	pods, err := m.View.Pods(ctx)
	if err != nil {
		m.costs = history.Costs{}
		m.unrequested = nil
		return
	}
	namespaces, _ := m.View.Namespaces(ctx) // without them, only the pods' own labels count
	began := time.Now()
	byPool := map[string][]*cluster.Node{}
	all := state.New(&objects.Set{Nodes: nodes, Pods: pods}, m.Flags, began).Nodes
	for _, n := range all {
		byPool[poolOf(n.Node)] = append(byPool[poolOf(n.Node)], n)
	}
	m.costs = history.CostsOf(pools, all, namespaces, poolOf)
	m.unrequested = map[string]float64{}
	for id, pool := range pools {
		if nodes := byPool[pool.ID]; pool.ID != "" && len(nodes) > 0 {
			m.unrequested[id] = 1 - drain.Requested(nodes...)
		}
	}
	m.nextLook = began.Add(max(m.Flags.Loops(3), 50*time.Since(began)))
}

func (m *Meter) noteWaiting(ctx context.Context, sample *history.Sample) {
	pods, _ := m.View.Pods(ctx) // the view has said why
	now := waitingAmong(pods, m.Flags.ExpendableBelow)
	sample.Waiting = now.byWorkload
	sample.NewlyWaiting = now.uids.Difference(m.waiting.uids).Len()
	m.waiting = now
}

func (m *Meter) take(sample history.Sample, status nodepools.Status) {
	first := m.usage.DryRun == nil
	if m.Spare != nil {
		spare := m.Spare()
		sample.SpareHourly = spare.Hourly
		sample.SparedPods = spare.Pods - m.sparedPods
		m.sparedPods = spare.Pods
		m.changed = m.changed || sample.SparedPods > 0
	}
	m.usage.Advance(sample)
	for _, d := range m.Decisions() {
		m.usage.Note(d)
		m.changed = m.changed || d.Outcome == decision.Finished || d.Outcome == decision.Simulated
	}
	m.changed = m.watchTags(status) || m.changed || first && m.usage.DryRun != nil
}

// saveIfDue writes soon after a change, so that a kill loses none, and otherwise often enough to leave no gap.
func (m *Meter) saveIfDue(ctx context.Context) {
	m.changed = m.changed || m.stored == nil || !maps.Equal(m.stored, m.counts())
	if (m.changed || time.Since(m.savedAt) >= history.LongestStep/2) && !time.Now().Before(m.retryAt) {
		m.save(ctx)
	}
}

func (m *Meter) counts() map[string]int {
	counts := map[string]int{}
	for id, l := range m.usage.Latest {
		counts[id] = l.Nodes
	}
	return counts
}

func (m *Meter) save(ctx context.Context) {
	if err := m.Store.SaveUsage(ctx, m.usage); err != nil {
		m.warn(ctx, err)
		return
	}
	m.stored = m.counts()
	m.changed = false
	m.warned = false
	m.savedAt, m.retryAt = time.Now(), time.Now().Add(min(retry, m.Flags.Scan))
}

func (m *Meter) warn(ctx context.Context, err error) {
	if !m.warned && !errors.Is(ctx.Err(), context.Canceled) {
		m.Log.Info("Warning: the usage is not recorded, so report can only estimate the invoice", "err", err)
	}
	m.warned, m.retryAt = true, time.Now().Add(retry)
}

// Stop writes the record once more, unless another replica may have done so since the last sample.
func (m *Meter) Stop(ctx context.Context) {
	if m.usage != nil && time.Since(m.syncedAt) < retry {
		m.save(ctx)
	}
}
