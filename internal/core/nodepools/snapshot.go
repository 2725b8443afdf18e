package nodepools

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/schedule"
)

// snapshot is what readers see of the cluster. It is never changed once published.
type snapshot struct {
	groups    []*NodeGroup
	groupByID map[string]*NodeGroup
	nodes     map[string]nodeRef // every pool's nodes that have a Droplet, by provider ID
	status    Status
	spent     float64
}

type nodeRef struct {
	group            *NodeGroup
	listed, deleting bool
}

// groupState is what readers see of one group.
type groupState struct {
	status    PoolStatus
	instances []Instance
}

// publisher turns the state into snapshots, under Provider.mu. Readers take the latest without a lock.
type publisher struct {
	cache      *cache
	limiter    *limiter
	supervisor Supervisor
	reporter   *reporter
	zone       *time.Location
	latest     atomic.Pointer[snapshot]
}

func (p *publisher) publish(now time.Time) {
	last := p.latest.Load()
	totals := p.limiter.totals(now)
	listing := p.cache.listing
	s := &snapshot{
		groupByID: make(map[string]*NodeGroup, len(last.groupByID)),
		nodes:     make(map[string]nodeRef, len(last.nodes)),
		status: Status{
			ListedAt:   listing.at,
			ListError:  listing.err,
			Warnings:   p.reporter.warnings(),
			Allowances: p.limiter.allowances(totals, now),
		},
		spent: totals.cost,
	}
	for m := range p.cache.members() {
		l := p.limiter.within(totals, m, now)
		v := p.stateOf(m, l, now)
		m.group.state.Store(v)
		p.reporter.reportPauses(m, v.status, now)
		if m.listed {
			s.groups = append(s.groups, m.group)
			s.groupByID[m.id] = m.group
		}
		if m.pool == nil {
			if m.listed {
				s.status.Uncreated = append(s.status.Uncreated, v.status)
			}
			continue
		}
		s.status.Pools = append(s.status.Pools, v.status)
		p.reporter.reportPool(m.pool, v.status)
		for _, in := range m.pool.ledger.Instances() {
			if in.HasDroplet {
				s.nodes[in.ID] = nodeRef{group: m.group, listed: m.listed, deleting: in.State == ledger.Deleting}
			}
		}
	}
	p.reporter.reportWarnings(last.status.Warnings, s.status.Warnings)
	p.latest.Store(s)
}

func (p *publisher) stateOf(m *member, l limits.Limits, now time.Time) *groupState {
	size := p.limiter.catalog.Size(m.api.Size)
	s := PoolStatus{
		ID: m.api.ID, GroupID: m.id, Parent: m.parentID(), Name: m.api.Name, Size: m.api.Size,
		OptedIn: m.optIn.OptedIn, Listed: m.listed, FromFlag: m.optIn.FromFlag, Settings: m.optIn.Settings,
		Min: l.Min, Max: l.Max, Target: m.target(), HourlyPrice: size.PriceHourly, MonthlyPrice: size.PriceMonthly,
	}
	notes := m.whyNotOurs()
	switch {
	case m.ours():
		s.Owner = OwnerThis
		s.ConfiguredMin = m.optIn.Min
		s.ConfiguredMax = m.optIn.Max
		s.MovesFrom, notes = schedule.Of(s.Settings.ConsolidateDuring.Values()).ClosedUntil(now.In(p.zone)), l.Notes()
	case m.api.AutoScale:
		s.Owner = OwnerManaged
		s.ConfiguredMin = m.api.MinNodes
		s.ConfiguredMax = m.api.MaxNodes
	default:
		s.Owner = OwnerNone
		s.ConfiguredMin = s.Target
		s.ConfiguredMax = s.Target
	}
	for _, n := range notes {
		s.Notes = append(s.Notes, Note{
			Reason:         Reason(n.Reason),
			Message:        n.Message,
			Kind:           NoteKind(n.Kind),
			Until:          n.Until,
			Remembered:     n.Remembered,
			StopsGrowth:    n.StopsGrowth,
			StopsShrinking: n.StopsShrinking,
		})
	}
	var instances []Instance
	if pl := m.pool; pl != nil {
		instances = p.instancesOf(pl, &s, now)
		s.ScheduledMin = pl.scheduled.Nodes
	}
	p.supervisor.Publish(Entry{m}, l, &s, now)
	return &groupState{status: s, instances: instances}
}

// instancesOf leaves the orders out that were given up, and counts the instances into s.
func (p *publisher) instancesOf(pl *pool, s *PoolStatus, now time.Time) []Instance {
	deliveryTimeout := pl.deliveryTimeout()
	provisionTimeout := p.supervisor.Timeouts().Provision
	var overdue *InstanceError
	instances := make([]Instance, 0, len(pl.ledger.Instances()))
	for _, in := range pl.ledger.Instances() {
		if in.Open() {
			s.Open++
		}
		if in.Withdrawn() {
			continue
		}
		shown := Instance{ID: in.ID, Name: in.Name, State: InstanceCreating}
		if in.OrderedAt.After(s.OrderedAt) {
			s.OrderedAt = in.OrderedAt
		}
		switch {
		case in.State == ledger.Running:
			shown.State = InstanceRunning
			s.Running++
		case in.State == ledger.Deleting:
			shown.State = InstanceDeleting
			s.Deleting++
		// A node with a Droplet never gets an error: the autoscaler would delete it undrained,
		// without checking whether it has joined. Nor do the orders of pools that never were ours.
		case in.Undelivered() && !pl.oursAt.IsZero() && now.Sub(in.OrderedAt) >= deliveryTimeout:
			if overdue == nil {
				overdue = &InstanceError{Code: "NotDelivered", Message: fmt.Sprintf(
					"DigitalOcean accepted an order for pool %q and delivered no %s Droplet within %s",
					pl.api.Name, pl.api.Size, deliveryTimeout.Round(time.Second))}
			}
			shown.Error = overdue
			s.Failed++
		default:
			s.Pending++
		}
		// No pod should wait for the replacement of a node that never came up.
		if shown.Error == nil && !in.Retried && in.Young(provisionTimeout, now) {
			s.Young++
			s.YoungIDs = append(s.YoungIDs, in.ID)
		}
		instances = append(instances, shown)
	}
	return slices.Clip(instances)
}
