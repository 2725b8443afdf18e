package nodepools

import (
	"cmp"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// totals is what the groups take together, on which each one's limits depend.
type totals struct {
	// cost is what the groups under the budget are committed to, in USD an hour. It lacks the share of the size
	// unpriced.
	cost     float64
	unpriced string
	// used is what each family takes of its max, in nodes of its parent's size.
	used   map[*poolFamily]float64
	floors map[*member]limits.Floor
}

func (l *limiter) totals(now time.Time) totals {
	t := totals{used: map[*poolFamily]float64{}, floors: map[*member]limits.Floor{}}
	prices := l.catalog.Prices()
	for m := range l.cache.members() {
		nodes := l.committed(m, now)
		price := prices.Known(m.api.Size)
		if nodes == 0 {
			continue
		}
		t.cost += float64(nodes) * price
		if price == 0 {
			t.unpriced = m.api.Size
		}
		if m.family != nil {
			t.used[m.family] += float64(nodes) * l.countsAs(m)
		}
	}
	for _, f := range l.cache.families {
		if least := f.parent.optIn.Settings.FamilyMin; least != nil {
			l.shareFloor(t, f, *least, now)
		}
	}
	return t
}

// committed is the number of a group's nodes that count towards the budget and its family's max: those it has,
// those on order or perhaps just bought, and those it needs to reach its min. Open orders keep no money from other
// groups.
func (l *limiter) committed(m *member, now time.Time) int {
	nodes := m.reserved
	open := 0
	if pl := m.pool; pl != nil {
		// One list that lacks a pool may be an old one.
		if pl.missing() && now.Sub(pl.missingSince) >= doks.MaxLag ||
			!pl.optIn.OptedIn && pl.oursAt.IsZero() && pl.siblingOf == "" {
			return 0
		}
		_, most := pl.ledger.Bounds(now)
		nodes = max(most, pl.ledger.Target()+pl.reserved) + pl.ledger.Occupied()
		open = pl.ledger.Open()
		if pl.api.Err != nil || pl.busy || pl.takeover || pl.readErr != nil || pl.ledger.Behind() {
			// The ledger may have missed a rise.
			nodes = max(nodes, pl.lastCount-open)
		}
	} else if m.uncreated.outcomeUnknown(now) {
		nodes = max(nodes, m.uncreated.unknownNodes)
	}
	if m.ours() && !l.cannotDeliver(m, now) {
		return max(nodes, m.optIn.Min-open)
	}
	return nodes
}

// cannotDeliver reports whether money for a group's min would only be kept from the others.
func (l *limiter) cannotDeliver(m *member, now time.Time) bool {
	return doksnode.IsSpot(m.api.Size) ||
		slices.ContainsFunc(l.restrictions.For(m.scopes(), now), func(r limits.Restriction) bool {
			return r.Effect == limits.RefuseScaleUp
		})
}

func (l *limiter) spendingFor(t totals, m *member, now time.Time) *limits.Spending {
	if l.budget == nil {
		return nil
	}
	s := &limits.Spending{
		Ceiling:  *l.budget,
		Price:    l.catalog.Prices().Known(m.api.Size),
		Unpriced: t.unpriced,
		Stale:    l.cache.listing.err != nil,
	}
	own := l.committed(m, now)
	if m.pool != nil {
		_, stuck := m.pool.ledger.Stuck(now)
		own -= stuck
	}
	s.Others = max(t.cost-float64(own)*s.Price, 0)
	if s.Price == 0 {
		s.Unpriced = m.api.Size
	}
	return s
}

// weight is how much of its parent's max one of a member's nodes takes, or 0 if a price is unknown.
func (l *limiter) weight(m *member) float64 {
	if m.siblingOf == "" {
		return 1
	}
	return family.Weight(l.catalog.Size(m.api.Size), l.catalog.Size(m.family.parent.api.Size))
}

// countsAs takes a node without a price for one of the parent's, so that it stops no other member.
func (l *limiter) countsAs(m *member) float64 { return cmp.Or(l.weight(m), 1) }

// familyShare is what the other members leave a group of its parent's max, or nil if it has no other sizes.
func (l *limiter) familyShare(t totals, m *member, now time.Time) *limits.Family {
	f := m.family
	if f == nil || len(f.members) == 1 && !f.parent.namesSizes() {
		return nil
	}
	return &limits.Family{
		Parent: f.parent.api.Name, Max: f.parent.optIn.Max, Weight: l.weight(m),
		Others: t.used[f] - float64(l.committed(m, now))*l.countsAs(m), Stale: l.cache.listing.err != nil,
	}
}

// shareFloor adds each member's share of family-min to the totals.
func (l *limiter) shareFloor(t totals, f *poolFamily, familyMin int, now time.Time) {
	members := make([]family.Member, len(f.members))
	for i, m := range f.members {
		s := family.Member{
			Most:    l.committed(m, now),
			Price:   l.catalog.Prices().Node(m.api.Size),
			Retired: m.retired != "",
		}
		pl := m.pool
		if pl != nil && !pl.missing() {
			least, _ := pl.ledger.Bounds(now)
			s.Target = pl.ledger.Target()
			s.Least = max(least+min(pl.reserved, 0), 0)
			s.Unneeded = l.kube.unneeded(pl)
			s.Most = max(s.Most-pl.ledger.Occupied(), s.Target)
		}
		// A pool that has failed to deliver lets another size stand in.
		if m.wanted && (pl == nil || pl.ledger.Open() == 0) {
			s.Room = l.within(t, m, now).Max - s.Most
		}
		members[i] = s
	}
	for i, share := range family.Shares(familyMin, members) {
		t.floors[f.members[i]] = limits.Floor{
			Parent: f.parent.api.Name,
			Min:    familyMin,
			Least:  share.Least,
			Shown:  share.Shown,
		}
	}
}
