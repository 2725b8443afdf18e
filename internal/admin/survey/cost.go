package survey

import (
	"math"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// Cost is in USD an hour. Both figures are nil if a size has no known price.
type Cost struct{ Now, AtMax *float64 }

// Cost returns what the pool costs at its target, and at its largest.
func (p Pool) Cost() Cost { return Pools{All: []Pool{p}}.Cost() }

// Cost returns the sum over all pools.
func (p Pools) Cost() Cost {
	var now, atMax, ours, oursAtMax float64
	for _, pool := range p.All {
		if pool.HourlyPrice == 0 {
			return Cost{}
		}
		cost := float64(pool.Target) * pool.HourlyPrice
		most := float64(min(pool.Largest(), max(pool.MaxInForce(), pool.Target))) * pool.HourlyPrice
		now += cost
		atMax += most
		if pool.Owner == nodepools.OwnerThis {
			ours += float64(max(pool.Target, pool.ConfiguredMin)) * pool.HourlyPrice
			oursAtMax += most
		}
	}
	if p.Budget != nil {
		// Each pool may take what the budget leaves, but not all of them at once.
		atMax -= max(oursAtMax-max(*p.Budget, ours), 0)
	}
	// DigitalOcean's prices have five decimals.
	return Cost{Now: new(math.Round(now*1e5) / 1e5), AtMax: new(math.Round(atMax*1e5) / 1e5)}
}
