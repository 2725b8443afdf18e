package doctor

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// intent is the limits that a pool of ours has once the fixes have run. They are nil where no fix names them.
type intent struct{ min, max *int }

// set is the fix for one finding. The checks run twice: first to learn what all fixes ask, and then to name the max
// that suits them all.
func (e *examination) set(pool survey.Pool, r pooledit.Request) string {
	if r.Release {
		return e.Set(e.pools, pool, r)
	}
	i := e.intended[pool.ID]
	if n, err := strconv.Atoi(r.Set[pooltags.Min]); err == nil {
		// The highest min stands, so that no fix undoes an earlier one.
		i.min = new(max(n, *cmp.Or(i.min, &n)))
		r.Set = maps.Clone(r.Set)
		r.Set[pooltags.Min] = strconv.Itoa(*i.min)
	}
	if r.Adopt {
		i = intent{cmp.Or(i.min, &pool.API.MinNodes), cmp.Or(i.max, &pool.API.MaxNodes)}
	}
	n, err := strconv.Atoi(r.Set[pooltags.Max])
	if err == nil && (i.max == nil || r.Adopt || n < *i.max) {
		i.max = &n
	}
	e.intended[pool.ID] = i
	agreed, ok := e.agreed[pool.ID]
	if ok && (err == nil || cmp.Or(i.max, pool.Settings.Max) == nil || agreed != *cmp.Or(i.max, pool.Settings.Max)) {
		r.Set = maps.Collect(maps.All(r.Set))
		r.Set[pooltags.Max] = strconv.Itoa(agreed)
	}
	return e.Set(e.pools, pool, r)
}

// afterFixes returns the pools with the limits that the fixes give them, and a modest max where they have none.
func (e *examination) afterFixes() []survey.Pool {
	pools := slices.Clone(e.pools.All)
	for at := range pools {
		pool := &pools[at]
		i, touched := e.intended[pool.ID]
		becomesOurs := touched &&
			(pool.OptedIn || i.max != nil || pool.Owner == nodepools.OwnerNone &&
				slices.ContainsFunc(pool.API.Tags, pooltags.Ours))
		if pool.Owner != nodepools.OwnerThis && !becomesOurs || pool.FromFlag || pool.Parent != "" {
			continue
		}
		pool.Owner = nodepools.OwnerThis
		pool.ConfiguredMin = *cmp.Or(i.min, pool.Settings.Min, new(1))
		pool.ConfiguredMax = max(*cmp.Or(i.max, pool.Settings.Max, new(advice.ModestMax(*pool))), pool.ConfiguredMin)
	}
	return pools
}

func (e *examination) agreeOnMaxima() {
	pools, _ := e.withinDropletLimit(e.afterFixes())
	e.agreed = map[string]int{}
	for _, pool := range pools {
		if adjustable(pool) {
			e.agreed[pool.ID] = pool.ConfiguredMax
		}
	}
}

func (e *examination) withinDropletLimit(before []survey.Pool) (pools []survey.Pool, ok bool) {
	if e.account.dropletLimit == 0 {
		return before, true
	}
	return advice.WithinDroplets(before, e.account.dropletLimit-e.dropletsElsewhere(), adjustable)
}

func adjustable(pool survey.Pool) bool {
	return pool.Owner == nodepools.OwnerThis && !pool.FromFlag && pool.Parent == ""
}
