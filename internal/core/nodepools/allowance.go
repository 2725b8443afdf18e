package nodepools

import (
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
)

// Allowance is something that several groups draw on. Each group's max keeps that group within the budget
// and its family's max, so this is for a caller that plans orders in several groups at once.
type Allowance struct {
	// Reason is [ReasonBudget], [ReasonFamilyMax] or [ReasonDropletLimit]. They count USD an hour, nodes of the
	// parent's size, and Droplets.
	Reason Reason
	// Parent is the UUID of the family's parent.
	Parent string
	Left   float64
	// Takes is what one more node takes, by group id.
	Takes map[string]float64
}

// dropletBound is the most Droplets that the cluster can have, as far as a refused order has shown it.
type dropletBound struct {
	most  int
	until time.Time
}

// dropletMemory is how long such a bound holds. The limit can be raised, and other Droplets can go.
const dropletMemory = time.Hour

func (l *limiter) dropletsInUse() int {
	return l.cache.countInstances(func(ledger.Instance) bool { return true })
}

// noteDropletLimit takes in that the account had no room for n more Droplets.
func (l *limiter) noteDropletLimit(n int, now time.Time) {
	l.droplets = dropletBound{most: l.dropletsInUse() + n - 1, until: now.Add(dropletMemory)}
	l.catalog.ExpireDropletRoom()
}

// dropletsLeft is how many more nodes the account has room for, if anything has told.
func (l *limiter) dropletsLeft(now time.Time) (left int, known bool) {
	inUse := l.dropletsInUse()
	room, known := l.catalog.DropletRoom()
	// A bound that the cluster has since passed was lifted.
	if b := l.droplets; now.Before(b.until) && b.most >= inUse && (!known || b.most < room) {
		room = b.most
		known = true
	}
	return max(room-inUse, 0), known
}

func (l *limiter) allowances(t totals, now time.Time) (all []Allowance) {
	ofAll := func(reason Reason, left float64, takes func(*member) float64) {
		a := Allowance{Reason: reason, Left: left, Takes: map[string]float64{}}
		for m := range l.cache.members() {
			a.Takes[m.id] = takes(m)
		}
		all = append(all, a)
	}
	if l.budget != nil {
		ofAll(ReasonBudget, *l.budget-t.cost, func(m *member) float64 { return l.catalog.Prices().Node(m.api.Size) })
	}
	if left, known := l.dropletsLeft(now); known {
		ofAll(ReasonDropletLimit, float64(left), func(*member) float64 { return 1 })
	}
	for _, f := range l.cache.families {
		a := Allowance{
			Reason: ReasonFamilyMax,
			Parent: f.parent.api.ID,
			Left:   float64(f.parent.optIn.Max) - t.used[f],
			Takes:  map[string]float64{},
		}
		for _, m := range f.members {
			a.Takes[m.id] = l.countsAs(m)
		}
		all = append(all, a)
	}
	return all
}
