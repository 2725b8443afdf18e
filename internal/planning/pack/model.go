package pack

import (
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// amounts is a resource list by position, in thousandths for CPU and whole units otherwise.
type amounts []int64

// times returns how often need fits, up to most.
func (a amounts) times(need amounts, most int) int {
	for i, n := range need {
		if n > a[i] {
			return 0
		}
	}
	for i, n := range need {
		if n > 0 && most > 1 {
			most = int(min(int64(most), a[i]/n))
		}
	}
	return most
}

func (a amounts) take(need amounts, n int) {
	for i := range a {
		a[i] -= need[i] * int64(n)
	}
}

// model is a problem in the form that the search needs.
type model struct {
	Problem
	rooms, needs []amounts
	// share is the largest part of a resource that a pod of a class takes on a size, or 0 if it cannot go there.
	share    [][]float64
	worth    []float64
	cheapest float64
	work     int
}

func newModel(problem Problem) *model {
	requested := map[corev1.ResourceName]bool{}
	for _, class := range problem.Classes {
		for name := range class.Requests {
			requested[name] = true
		}
	}
	names := slices.Sorted(maps.Keys(requested))
	convert := func(list corev1.ResourceList) amounts {
		a := make(amounts, len(names))
		for i, name := range names {
			amount := list[name]
			if a[i] = amount.Value(); name == corev1.ResourceCPU {
				a[i] = amount.MilliValue()
			}
			a[i] = max(a[i], 0)
		}
		return a
	}

	m := &model{Problem: problem, worth: make([]float64, len(problem.Classes)), cheapest: math.Inf(1)}
	for _, size := range problem.Sizes {
		m.rooms, m.share = append(m.rooms, convert(size.Room)), append(m.share, make([]float64, len(problem.Classes)))
		m.cheapest = min(m.cheapest, size.Price)
	}
	for c, class := range problem.Classes {
		need := convert(class.Requests)
		m.needs = append(m.needs, need)
		for _, s := range class.Sizes {
			if m.rooms[s].times(need, 1) == 0 {
				continue
			}
			share := rounding
			for i, n := range need {
				if n > 0 {
					share = max(share, float64(n)/float64(m.rooms[s][i]))
				}
			}
			m.share[s][c] = share
			if price := share * problem.Sizes[s].Price; m.worth[c] == 0 || price < m.worth[c] {
				m.worth[c] = price
			}
		}
	}
	return m
}

// allowance is what the limits still let a plan buy.
type allowance struct {
	sizes  []Size
	limits []Limit
}

func (m *model) allowance() allowance {
	return allowance{slices.Clone(m.Sizes), slices.Clone(m.Limits)}
}

func (a allowance) left(size int) int {
	n := a.sizes[size].Max
	for _, limit := range a.limits {
		n = min(n, limit.Allows(size))
	}
	return max(n, 0)
}

// buy takes a negative number to give nodes back.
func (a allowance) buy(size, n int) {
	a.sizes[size].Max -= n
	for i := range a.limits {
		a.limits[i].Left -= float64(n) * a.limits[i].Takes[size]
	}
}
