package history

import (
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/invoice"
)

// Simulated is what would have become of a cluster by one moment, if we had scaled it.
type Simulated struct {
	// Pools holds the node groups that would have nodes.
	Pools map[string]SimulatedPool
	// Advised is set if no pool is ours, so that it assumes the commands of `savings`.
	Advised bool
	// Decisions holds those that are new.
	Decisions []decision.Decision
}

// SimulatedPool is a node group with the nodes that it would have.
type SimulatedPool struct {
	Pool
	Nodes int
}

// Hourly returns what the nodes would cost, in USD an hour.
func (f *Simulated) Hourly() (hourly float64) {
	for _, p := range f.Pools {
		hourly += float64(p.Nodes) * p.Rate.Hourly
	}
	return hourly
}

// DryRun holds the usage as it was and as it would have been, over the same Seconds between two times.
type DryRun struct {
	From    time.Time             `json:"from"`
	To      time.Time             `json:"to"`
	Seconds float64               `json:"seconds"`
	Advised bool                  `json:"advised,omitempty"`
	Actual  map[string]*PoolUsage `json:"actual,omitempty"`
	WouldBe map[string]*PoolUsage `json:"wouldBe,omitempty"`
	// PeakHourly is the most that the nodes would have cost, in USD an hour.
	PeakHourly float64   `json:"peakHourly"`
	PeakAt     time.Time `json:"peakAt"`
}

// advanceDryRun leaves gaps out on both sides. A dry run that follows the last after more than a day begins anew.
func (u *Usage) advanceDryRun(st step, d time.Duration) {
	if st.WouldBe == nil || st.gap {
		return
	}
	if u.DryRun == nil || st.At.Sub(u.DryRun.To) > day {
		u.DryRun = &DryRun{From: st.At.Add(-d).UTC()}
	}
	r := u.DryRun
	r.To = st.At.UTC()
	r.Seconds += d.Seconds()
	r.Advised = st.WouldBe.Advised
	for id, l := range u.Latest {
		if l.Nodes > 0 {
			entry(&r.Actual, id).add(l.Pool, d, invoice.Usage{l.Nodes: 1})
		}
	}
	for id, p := range st.WouldBe.Pools {
		entry(&r.WouldBe, id).add(p.Pool, d, invoice.Usage{p.Nodes: 1})
	}
	if hourly := st.WouldBe.Hourly(); hourly > r.PeakHourly {
		r.PeakHourly = hourly
		r.PeakAt = r.To
	}
}

// Cost returns what one side's nodes cost at hourly prices, and the invoice of a month that is like the dry run
// throughout.
func (r *DryRun) Cost(side map[string]*PoolUsage) (dollars, monthly float64) {
	scale := invoice.MeanMonth.Seconds() / max(r.Seconds, 1e-3)
	for _, p := range side {
		stretched := time.Duration(p.Seconds.Seconds() * scale * float64(time.Second))
		dollars += p.NodeHours() * p.Rate.Hourly
		monthly += p.EarlierNodeHours*p.Rate.Hourly*scale + p.Rate.Charge(invoice.Usage{}.Plus(stretched, p.Seconds))
	}
	return dollars, monthly
}
