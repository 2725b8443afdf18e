package disruption

import (
	"math"
	"slices"
	"time"
)

// levels is a load over time, with an entry for each change, the oldest first. Only the differences between its sizes
// have a meaning.
type levels []level

type level struct {
	from time.Time
	size float64
}

// with does not change the levels that it is called on.
func (all levels) with(now time.Time, change float64) levels {
	if len(all) > 0 && math.Abs(change) < negligible {
		return all
	}
	return append(slices.Clip(all), level{now, all.last() + change})
}

func (all levels) last() float64 {
	if len(all) == 0 {
		return 0
	}
	return all[len(all)-1].size
}

// since begins with the level that held just before a time.
func (all levels) since(t time.Time) levels { return all[max(len(all.before(t))-1, 0):] }

func (all levels) before(t time.Time) levels {
	end, _ := slices.BinarySearchFunc(all, t, func(l level, t time.Time) int { return l.from.Compare(t) })
	return all[:end]
}

// rise returns the most by which a level is above an earlier one.
func (all levels) rise() (most float64) {
	lowest := math.Inf(1)
	for _, l := range all {
		lowest = min(lowest, l.size)
		most = max(most, l.size-lowest)
	}
	return most
}

// growth returns how far the last level is above the first, or 0.
func (all levels) growth() float64 {
	if len(all) == 0 {
		return 0
	}
	return max(all.last()-all[0].size, 0)
}

// fall returns how far the last level is below the highest.
func (all levels) fall() (most float64) {
	for _, l := range all {
		most = max(most, l.size-all.last())
	}
	return most
}
