// Package history is what the daemon keeps in ConfigMaps for `report`: each pool's usage in this month and the last,
// who caused it, and the latest decisions.
package history

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/invoice"
)

// LongestStep is the longest time between two samples that does not count as a gap. A daemon writes twice as often.
const LongestStep = 10 * time.Minute

const day = 24 * time.Hour

// Usage is the record of a cluster's nodes up to a time. Pools go by the id of their node group, which outlasts a
// sibling's pool.
type Usage struct {
	ClusterID string    `json:"clusterID"`
	At        time.Time `json:"at"`
	// Months goes by [MonthKey].
	Months map[string]*Month  `json:"months,omitempty"`
	Latest map[string]*Latest `json:"latest,omitempty"`
	// MoveSaving is what moves have taken off the bill and no new node has brought back, in USD an hour; see
	// [Usage.followBill].
	MoveSaving float64 `json:"moveSaving,omitempty"`
	DryRun     *DryRun `json:"dryRun,omitempty"`
	// Tagged holds the pools that we scale or have scaled by their tags.
	Tagged map[string]Tagged `json:"tagged,omitempty"`
}

// Month is one billing month. Its dollars, other than a pool's charge, are at hourly prices and so before the cap.
type Month struct {
	Pools map[string]*PoolUsage `json:"pools,omitempty"`
	// Days holds the dollars of each day so far.
	Days  []float64 `json:"days,omitempty"`
	Costs Costs     `json:"costs"`
	Moves Moves     `json:"moves"`
	Spare Spare     `json:"spare,omitzero"`
	Waits Waits     `json:"waits,omitzero"`
	Gaps  []Gap     `json:"gaps,omitempty"`
}

// Moves sums up those that have finished.
type Moves struct {
	Count int     `json:"count"`
	Pods  int     `json:"pods"`
	Saved float64 `json:"saved"`
}

// Spare is what the nodes have cost that were kept for the tag spare alone, and how many pods did not wait for a node
// thanks to them.
type Spare struct {
	Cost float64 `json:"cost"`
	Pods int     `json:"pods"`
}

// Gap is a time that nobody watched, and whose usage is estimated.
type Gap struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// Pool says which pool a usage is of. ID is its UUID, and empty for a size that has no pool.
type Pool struct {
	ID   string       `json:"id,omitempty"`
	Name string       `json:"name"`
	Size string       `json:"size"`
	Rate invoice.Rate `json:"rate"`
}

// PoolUsage is the usage of one node group.
type PoolUsage struct {
	Pool
	Seconds invoice.Usage `json:"seconds,omitempty"`
	// Earlier and EarlierNodeHours are for the group's deleted pools, each of which had a cap of its own.
	Earlier          float64 `json:"earlier,omitempty"`
	EarlierNodeHours float64 `json:"earlierNodeHours,omitempty"`
}

// Latest is a node group at the last sample, with the usage of the days from which it is forecast.
type Latest struct {
	Pool
	Nodes int `json:"nodes"`
	// Scaled is set if an autoscaler changes its size.
	Scaled    bool          `json:"scaled,omitempty"`
	Today     invoice.Usage `json:"today,omitempty"`
	Yesterday invoice.Usage `json:"yesterday,omitempty"`
}

// Tagged is the tags that a pool had when we last scaled it.
type Tagged struct {
	Tags []string `json:"tags"`
	Lost bool     `json:"lost,omitempty"`
}

// MonthKey names the month of a time.
func MonthKey(t time.Time) string { return t.UTC().Format("2006-01") }

// Advance takes in the time from the last sample up to another. A new record begins with the month.
func (u *Usage) Advance(s Sample) {
	thisMonth, _ := invoice.MonthOf(s.At)
	lastMonth := thisMonth.AddDate(0, -1, 0)
	from := latest(cmp.Or(u.At, thisMonth), lastMonth)
	if s.At.Before(from) {
		return // this clock is behind that of the last writer
	}
	st := step{Sample: s, middle: from.Add(s.At.Sub(from) / 2), gap: s.At.Sub(from) > LongestStep}
	u.admit(s)
	for start := from; start.Before(s.At); {
		midnight := start.Truncate(day).Add(day)
		end := slices.MinFunc([]time.Time{s.At, midnight}, time.Time.Compare)
		u.accrue(st, start.UTC(), end.UTC())
		if end.Equal(midnight) {
			for _, l := range u.Latest {
				l.Today, l.Yesterday = nil, l.Today
			}
		}
		start = end
	}
	u.followBill(st)
	for id, l := range u.Latest {
		p, listed := s.Pools[id]
		l.Nodes = len(p.Since)
		if !listed {
			delete(u.Latest, id)
		} else if st.gap {
			// An estimate is no ground for a forecast.
			l.Today = nil
			l.Yesterday = nil
		}
	}
	if s.SparedPods > 0 {
		entry(&u.Months, MonthKey(s.At)).Spare.Pods += s.SparedPods
	}
	if s.NewlyWaiting > 0 {
		entry(&u.Months, MonthKey(s.At)).Waits.Pods += s.NewlyWaiting
	}
	maps.DeleteFunc(u.Months, func(key string, _ *Month) bool { return key < MonthKey(lastMonth) })
	u.advanceDryRun(st, s.At.Sub(from))
	if u.DryRun != nil && u.DryRun.To.Before(lastMonth) {
		u.DryRun = nil
	}
	u.At = s.At.UTC()
}

func latest(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// step is the time up to a sample.
type step struct {
	Sample
	middle time.Time
	gap    bool
}

// admit notes the pools of a sample. One that has lost its UUID or its price keeps the last.
func (u *Usage) admit(s Sample) {
	for id, p := range s.Pools {
		l := entry(&u.Latest, id)
		l.Pool = Pool{ID: cmp.Or(p.ID, l.ID), Name: p.Name, Size: p.Size, Rate: cmp.Or(p.Rate, l.Rate)}
		l.Scaled = p.Scaled
	}
}

// entry returns the value of a key, which it adds if need be.
func entry[T any](m *map[string]*T, key string) *T {
	if *m == nil {
		*m = map[string]*T{}
	}
	if (*m)[key] == nil {
		(*m)[key] = new(T)
	}
	return (*m)[key]
}

// accrue takes in a part of a step that lies within one day.
func (u *Usage) accrue(st step, start, end time.Time) {
	m := entry(&u.Months, MonthKey(start))
	dollars := 0.0
	for id, l := range u.Latest {
		used := st.usage(l.Nodes, st.Pools[id].Since, start, end)
		l.Today = l.Today.Plus(end.Sub(start), used)
		if used.NodeHours() > 0 {
			entry(&m.Pools, id).add(l.Pool, end.Sub(start), used)
			dollars += used.NodeHours() * l.Rate.Hourly
		}
	}
	m.Days = addToDay(m.Days, start, dollars)
	_, monthEnd := invoice.MonthOf(start)
	m.Costs.add(st.Costs, dollars, monthEnd.Sub(end))
	if st.gap {
		m.addGap(Gap{start, end})
		return
	}
	m.Moves.Saved += max(u.MoveSaving, 0) * end.Sub(start).Hours()
	m.Spare.Cost += st.SpareHourly * end.Sub(start).Hours()
	m.Waits.add(st.Waiting, start, end)
}

// followBill keeps what moves have saved in step with the invoice. Only moves remove the nodes of a pool that
// consolidates, so their saving is how far its bill is below the highest that it has been. A move pays for its new
// nodes first, wherever it buys them.
func (u *Usage) followBill(st step) {
	for id, p := range st.Pools {
		l := u.Latest[id]
		change := float64(len(p.Since)-l.Nodes) * l.Rate.Hourly
		if change > 0 && (p.Consolidates || p.Scaled && st.Moving) || change < 0 && p.Consolidates && !st.gap {
			u.MoveSaving -= change
		}
	}
	if !st.Moving {
		u.MoveSaving = max(u.MoveSaving, 0)
	}
}

// usage returns a pool's usage in a part of the step, given its nodes at the last sample and since when it has had each
// of those at this one. A node that has gone is taken to have gone halfway, and one that has been replaced to have left
// no hole.
func (st step) usage(before int, since []time.Time, start, end time.Time) invoice.Usage {
	changes := slices.DeleteFunc(append(slices.Clone(since), st.middle), func(t time.Time) bool {
		return !t.After(start) || !t.Before(end)
	})
	slices.SortFunc(changes, time.Time.Compare)
	used := invoice.Usage{}
	there := 0
	for _, next := range append(changes, end) {
		for there < len(since) && !since[there].After(start) {
			there++
		}
		nodes := max(there, min(before, len(since)))
		if start.Before(st.middle) {
			nodes = max(there, before)
		}
		used[nodes] += next.Sub(start).Seconds()
		start = next
	}
	return used
}

func (p *PoolUsage) add(pool Pool, d time.Duration, used invoice.Usage) {
	if p.ID != pool.ID {
		p.Earlier = p.Charge()
		p.EarlierNodeHours = p.NodeHours()
		p.Seconds = nil
	}
	p.Pool, p.Seconds = pool, p.Seconds.Plus(d, used)
}

// Charge returns what the group's pools have added to the invoice.
func (p *PoolUsage) Charge() float64 { return p.Earlier + p.Rate.Charge(p.Seconds) }

// NodeHours returns the hours of all its nodes together.
func (p *PoolUsage) NodeHours() float64 { return p.EarlierNodeHours + p.Seconds.NodeHours() }

// addGap joins the two oldest gaps once there are too many.
func (m *Month) addGap(gap Gap) {
	const most = 50
	if last := len(m.Gaps) - 1; last >= 0 && m.Gaps[last].To.Equal(gap.From) {
		m.Gaps[last].To = gap.To
	} else if m.Gaps = append(m.Gaps, gap); len(m.Gaps) > most {
		m.Gaps[1].From = m.Gaps[0].From
		m.Gaps = m.Gaps[1:]
	}
}

// Note counts a move that has finished.
func (u *Usage) Note(d decision.Decision) {
	if d.Move != nil && d.Outcome == decision.Finished {
		moves := &entry(&u.Months, MonthKey(d.At)).Moves
		moves.Count++
		moves.Pods += d.Move.Pods
	}
}

// Billed returns the part of a month's cost at hourly prices that is on its invoice. The hours that the cap makes free
// would have been free for the nodes that moves have removed too.
func (u *Usage) Billed(month string) float64 {
	var charged, beforeCap float64
	for _, line := range u.Invoice(month) {
		charged += line.SoFar
	}
	for _, dollars := range cmp.Or(u.Months[month], &Month{}).Days {
		beforeCap += dollars
	}
	return min(charged/max(beforeCap, 1e-9), 1)
}
