package dokstest

import (
	"slices"
	"time"
)

// A pool pays the greater of these, at least, for each node that it had at its fullest.
const (
	minimumTime   = time.Minute
	minimumCharge = 0.01 // USD
)

// Invoice returns what the pools of the first cluster, deleted ones included, have cost up to now in the
// calendar month (UTC) that contains month. It is in USD, at the present prices, and is not rounded.
//
// Each pool is billed on its own, by the second, for its 672 fullest hours unless its size is uncapped. A node
// counts from when it runs until it is gone, except while it is a surge node. The nodes of [Simulator.AddPool]
// count from that call, whatever their age.
func (s *Simulator) Invoice(month time.Time) float64 {
	defer s.lock()()
	month = month.UTC()
	start := time.Date(month.Year(), month.Month(), 1, 0, 0, 0, 0, time.UTC)
	total := 0.0
	for _, p := range s.clusters[0].everyPool {
		total += charge(*s.size(p.spec.Size), p.usage(start, start.AddDate(0, 1, 0)))
	}
	return total
}

// charge is the price of one pool's month. It reorders the spans.
func charge(size Size, spans []span) float64 {
	if len(spans) == 0 {
		return 0
	}
	slices.SortFunc(spans, func(a, b span) int { return b.nodes - a.nodes })
	nodeHours := 0.0
	left := size.billedTime()
	for _, s := range spans {
		length := min(s.length, left)
		nodeHours += float64(s.nodes) * length.Hours()
		left -= length
	}
	price := size.exactHourlyPrice()
	mostNodes := float64(spans[0].nodes)
	return max(nodeHours*price, mostNodes*max(minimumTime.Hours()*price, minimumCharge))
}
