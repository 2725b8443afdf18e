// Package invoice is the rule by which DigitalOcean bills a node pool. It has no I/O and no clock.
//
// The rule is published at https://docs.digitalocean.com/products/kubernetes/details/pricing/.
package invoice

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

const (
	// fourWeeks is the usual cap, in hours.
	fourWeeks = 672
	// MeanMonth is a twelfth of a year.
	MeanMonth = 730 * time.Hour
	// In a month, a pool pays at least for that many seconds and that many dollars, for each node that it has had at
	// once.
	leastSeconds, leastDollars = 60, 0.01
)

// Rate is what one node of a size costs, in USD.
type Rate struct {
	Hourly float64 `json:"hourly"`
	// CapHours is how many hours of a month a pool pays for, or zero if it pays for all.
	CapHours float64 `json:"capHours,omitempty"`
}

// RateOf takes a size's two prices from the size list. A monthly price for more than four weeks is an estimate, and no
// cap.
func RateOf(hourly, monthly float64) Rate {
	if hourly <= 0 {
		return Rate{}
	}
	rate := Rate{Hourly: doks.Size{PriceHourly: hourly, PriceMonthly: monthly}.ExactHourly()}
	if hours := math.Round(monthly / rate.Hourly); hours > 0 && hours <= fourWeeks {
		rate.CapHours = hours
	}
	return rate
}

// Usage holds the seconds that a pool has had each number of ready nodes, by that number.
type Usage map[int]float64

// Seconds returns how long the usage is.
func (u Usage) Seconds() (seconds float64) {
	for _, s := range u {
		seconds += s
	}
	return seconds
}

// NodeHours returns the hours of all nodes together, whether or not they are paid for.
func (u Usage) NodeHours() (hours float64) {
	for nodes, seconds := range u {
		hours += float64(nodes) * seconds / 3600
	}
	return hours
}

// Plus returns the usage followed by a time in which the pool has each number of nodes as often as in some other usage.
func (u Usage) Plus(d time.Duration, like Usage) Usage {
	sum := maps.Collect(maps.All(u))
	length := like.Seconds()
	for nodes, seconds := range like {
		if seconds > 0 && d > 0 {
			sum[nodes] += seconds / length * d.Seconds()
		}
	}
	return sum
}

// Charge returns what a pool pays for its usage in one month. It pays for its fullest hours up to the cap, and the rest
// is free.
func (r Rate) Charge(u Usage) float64 {
	left := math.Inf(1)
	nodeSeconds := 0.0
	most := 0
	if r.CapHours > 0 {
		left = r.CapHours * 3600
	}
	for _, nodes := range slices.Backward(slices.Sorted(maps.Keys(u))) {
		if paid := min(u[nodes], left); paid > 0 {
			left -= paid
			nodeSeconds += float64(nodes) * paid
			most = max(most, nodes)
		}
	}
	if r.Hourly == 0 {
		return 0
	}
	perSecond := r.Hourly / 3600
	return max(nodeSeconds*perSecond, float64(most)*max(leastSeconds*perSecond, leastDollars))
}

// Monthly returns what a node costs that stays for a month of mean length.
func (r Rate) Monthly() float64 { return r.Charge(Usage{1: MeanMonth.Seconds()}) }

// MonthOf returns the start of the billing month that a time is in, and that of the next.
func MonthOf(t time.Time) (start, end time.Time) {
	year, month, _ := t.UTC().Date()
	start = time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
	return start, start.AddDate(0, 1, 0)
}

// Cents rounds dollars to whole cents.
func Cents(dollars float64) float64 { return math.Round(dollars*100) / 100 }
