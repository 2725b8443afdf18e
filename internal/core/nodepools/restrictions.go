package nodepools

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/catalog"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

const (
	// backoff is how long a refusal is remembered. It equals the autoscaler's first back-off.
	backoff = 5 * time.Minute
	// staleAfter is how long listings may fail before the list is too old to evict pods on.
	staleAfter = 2 * time.Minute
)

// limiter gathers the state from which package limits decides. Provider.mu covers it.
type limiter struct {
	cache      *cache
	catalog    *catalog.Catalog
	api        *doks.Client
	supervisor Supervisor
	kube       *kubeView
	learned    *learned
	// budget is max_hourly_cost, or nil.
	budget *float64

	restrictions limits.Store
	droplets     dropletBound
}

// restrict holds groups back until a time. It is all that a new kind of pause needs, beside its Reason.
func (l *limiter) restrict(
	scope limits.Scope,
	reason Reason,
	kind limits.Kind,
	effect limits.Effect,
	until time.Time,
	cause string,
) {
	l.restrictions.Add(scope, remembered(reason, kind, effect, until, cause))
}

func (l *limiter) lift(scope limits.Scope, reason Reason) {
	l.restrictions.Lift(scope, limits.Reason(reason))
}

// evident returns a restriction whose cause shows in a listing of the pools.
func evident(reason Reason, kind limits.Kind, effect limits.Effect, cause string) limits.Restriction {
	return limits.Restriction{
		Note:   limits.Note{Reason: limits.Reason(reason), Kind: kind, Message: cause},
		Effect: effect,
	}
}

// remembered returns a restriction whose cause only this process knows.
func remembered(
	reason Reason,
	kind limits.Kind,
	effect limits.Effect,
	until time.Time,
	cause string,
) limits.Restriction {
	r := evident(reason, kind, effect, cause)
	r.Until = until
	r.Remembered = true
	return r
}

// of returns one group's limits.
func (l *limiter) of(m *member, now time.Time) limits.Limits { return l.within(l.totals(now), m, now) }

// within returns a group's limits, given what all of them take.
func (l *limiter) within(t totals, m *member, now time.Time) limits.Limits {
	s := limits.State{
		Min: m.optIn.Min, Max: m.optIn.Max, Restrictions: l.restrictionsOf(m, now),
		Family: l.familyShare(t, m, now), Floor: t.floors[m], Spending: l.spendingFor(t, m, now),
	}
	if s.Family != nil && m.siblingOf != "" {
		// The parent's max caps a sibling's cost, and not the number of its nodes.
		s.Max = pooltags.MaxNodes
	}
	if pl := m.pool; pl != nil {
		_, occupying := pl.ledger.Stuck(now)
		s.Target, s.Open = pl.ledger.Target(), pl.ledger.Open()
		s.Scheduled = pl.scheduled
		s.Surge, s.Occupied = pl.ledger.Disagrees(), pl.ledger.Occupied()-occupying
	}
	if notes := m.whyNotOurs(); len(notes) > 0 {
		s.NotOurs = notes[0]
	}
	l.supervisor.Constrain(Entry{m}, &s, now)
	return limits.Of(s)
}

// restrictionsOf returns those that follow from the present state, and then the stored ones.
func (l *limiter) restrictionsOf(m *member, now time.Time) (all []limits.Restriction) {
	if until := l.api.RateLimit().BlockedUntil; now.Before(until) {
		all = append(all, remembered(
			ReasonRateLimited,
			limits.Pause,
			limits.HoldScaleDown,
			until,
			"the API asked us to wait (rate limit)",
		))
	}
	if cause := l.staleness(m, now); cause != "" {
		all = append(all, remembered(ReasonStaleList, limits.Pause, limits.HoldScaleDown, time.Time{}, cause))
	}
	if m.retired != "" {
		all = append(all, evident(
			ReasonRetired,
			limits.Limit,
			limits.RefuseScaleUp,
			m.retired+", so the pool is deleted once it has been empty for an hour",
		))
	}
	if doksnode.IsSpot(m.api.Size) {
		all = append(all, evident(
			ReasonSpot,
			limits.Limit,
			limits.RefuseScaleUp,
			"DOKS does not raise a spot pool's count after its creation",
		))
	}
	gpu := doksnode.GPUOfSlug(m.api.Size)
	offered := l.learned.byGroup[m.id].Allocatable
	if gpu.Count > 0 && l.catalog.PluginOff(gpu.Vendor) &&
		offered.Name(corev1.ResourceName(doksnode.GPUResource(gpu.Vendor)), "").IsZero() {
		all = append(all, evident(
			ReasonGPUPluginOff,
			limits.Problem,
			limits.OnlyReport,
			"the cluster's "+gpu.Vendor+" device plugin is off and no node of the pool "+
				"has been seen to offer a GPU, so pods that request one buy nothing; turn the plugin on, or keep "+
				"one node until your own plugin has run on it",
		))
	}
	if m.pool != nil {
		all = append(all, l.restrictionsOfNodes(m.pool, now)...)
	} else {
		all = append(all, l.restrictionsOfCreation(m.uncreated, now)...)
	}
	return append(all, l.restrictions.For(m.scopes(), now)...)
}

func (l *limiter) restrictionsOfNodes(pl *pool, now time.Time) (all []limits.Restriction) {
	add := func(reason Reason, kind limits.Kind, effect limits.Effect, cause string) {
		all = append(all, remembered(reason, kind, effect, time.Time{}, cause))
	}
	if stuck, _ := pl.ledger.Stuck(now); len(stuck) > 0 {
		add(
			ReasonStuckDeleting,
			limits.Problem,
			limits.OnlyReport,
			"DOKS has not finished deleting "+strings.Join(stuck, ", ")+
				", which may still be billed; look for a pod that cannot be evicted, or ask DigitalOcean's support",
		)
	}
	if open := pl.ledger.Open(); open > 0 {
		add(
			ReasonOpenOrders,
			limits.Problem,
			limits.OnlyReport,
			"the order for "+output.Count(open, "node")+" was given up, but is still open at DigitalOcean. "+
				"Cancelling it could remove a running node, so the next scale-up uses it, and a node that arrives "+
				"before then is deleted. You need not do anything",
		)
	}
	if now.Before(pl.deletingUntil) {
		// An order must not go into a pool that may be on its way out.
		all = append(all, remembered(
			ReasonRetired,
			limits.Limit,
			limits.RefuseScaleUp,
			pl.deletingUntil,
			"the pool is being deleted",
		))
	}
	return all
}

func (l *limiter) restrictionsOfCreation(o *uncreated, now time.Time) (all []limits.Restriction) {
	// Just after a start an order waits for the list to catch up, which is better than buying another size.
	if o.outcomeUnknown(now) && (o.attempted || now.Sub(l.cache.startedAt) >= l.cache.creationWait) {
		all = append(all, remembered(
			ReasonCreating,
			limits.Pause,
			limits.RefuseScaleUp,
			o.unknownUntil,
			"the pool may have been created, and is not listed yet",
		))
	}
	if slices.ContainsFunc(l.cache.pools, func(pl *pool) bool { return !pl.missing() && pl.api.Name == o.api.Name }) {
		all = append(all, evident(
			ReasonCreating,
			limits.Pause,
			limits.RefuseScaleUp,
			"a pool of that name exists, and is not our sibling; rename or delete it",
		))
	}
	return all
}

// staleness says why a delete would probably fail for want of an API, if it would.
func (l *limiter) staleness(m *member, now time.Time) string {
	listing := l.cache.listing
	switch {
	case m.pool != nil && m.pool.readErr != nil:
		return fmt.Sprintf("the pool cannot be read: %v", m.pool.readErr)
	case doks.KindOf(listing.err).Denied(), listing.err != nil && now.Sub(listing.at) >= staleAfter:
		return fmt.Sprintf("the pool list is from %s: %v", listing.at.UTC().Format(time.RFC3339), listing.err)
	default:
		return ""
	}
}
