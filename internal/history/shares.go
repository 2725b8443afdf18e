package history

import (
	"cmp"
	"maps"
	"slices"
)

// Others stands for the names that a record has no room for. No name can be spelled so.
const Others = "(others)"

// accrual adds some rates to their sums for a time.
type accrual struct {
	// hours is that time, and hoursAhead how long the rates may yet last.
	hours, hoursAhead float64
}

// add gives a name of its own to no more than some number of sums. A new name takes the place of the least one, if it
// is heading for more. So whoever spends most is named, however many came before.
func (a accrual) add(sums, rates map[string]float64, most int) map[string]float64 {
	if sums == nil {
		sums = map[string]float64{}
	}
	var fresh []string
	for name, rate := range rates {
		if _, known := sums[name]; known {
			sums[name] += rate * a.hours
		} else {
			fresh = append(fresh, name)
		}
	}
	if len(fresh) == 0 {
		return sums
	}
	ahead := func(name string) float64 { return sums[name] + rates[name]*a.hoursAhead }
	byProspect := func(x, y string) int { return cmp.Or(cmp.Compare(ahead(x), ahead(y)), cmp.Compare(x, y)) }
	least := slices.DeleteFunc(slices.SortedFunc(maps.Keys(sums), byProspect), func(name string) bool {
		return name == Others
	})
	slices.SortFunc(fresh, byProspect)
	for _, name := range slices.Backward(fresh) {
		if len(sums) >= most {
			if len(least) == 0 || ahead(name) <= ahead(least[0]) {
				sums[Others] += rates[name] * a.hours
				continue
			}
			sums[Others] += sums[least[0]]
			delete(sums, least[0])
			least = least[1:]
		}
		sums[name] = rates[name] * a.hours
	}
	return sums
}
