package packing

import "slices"

const epsilon = 1e-9

// relaxation is the linear program that buys fractions of nodes, as the revised simplex method holds it. A row
// belongs to a class, and a column is a pattern.
type relaxation struct {
	*problem
	counts  []int
	basis   []pattern
	amounts []float64 // of each pattern in the basis
	inverse [][]float64
}

// relax solves the program by column generation, and gives each search for a column some steps. It tries the known
// patterns first, which is much quicker.
func (p *problem) relax(counts []int, known []pattern, steps int) *relaxation {
	n := len(counts)
	r := &relaxation{problem: p, counts: counts}
	for i, count := range counts {
		pods := make([]int, n)
		row := make([]float64, n)
		pods[i] = 1
		row[i] = 1
		r.basis = append(r.basis, p.cheapestNode(pods))
		r.amounts = append(r.amounts, float64(count))
		r.inverse = append(r.inverse, row)
	}
	var columns []pattern
	for _, node := range known {
		columns = append(columns, p.within(node, counts))
	}
	// The limit ends a cycle of degenerate pivots. The amounts are a packing at every step.
	for range 200 * n {
		values := r.values()
		entering, found := mostProfitable(columns, values)
		for i := 0; !found && i < len(p.offerings); i++ {
			o := &p.offerings[i]
			if pods, _ := p.fill(o, counts, values, o.size.HourlyPrice*(1+1e-6), steps); pods != nil {
				entering = p.cheapestNode(pods)
				found = true
				columns = append(columns, entering)
			}
		}
		if !found {
			break
		}
		r.pivot(entering)
	}
	return r
}

func mostProfitable(columns []pattern, values []float64) (best pattern, found bool) {
	most := epsilon
	for _, column := range columns {
		if profit := dot(values, column.pods) - column.price(); profit > most {
			best = column
			found = true
			most = profit
		}
	}
	return best, found
}

func dot(values []float64, counts []int) (sum float64) {
	for i, count := range counts {
		sum += values[i] * float64(count)
	}
	return sum
}

// values returns the dual solution, which says what one pod of each class costs.
func (r *relaxation) values() []float64 {
	values := make([]float64, len(r.counts))
	for i, row := range r.inverse {
		for j := range row {
			values[j] += r.basis[i].price() * row[j]
		}
	}
	return values
}

func (r *relaxation) price() float64 { return dot(r.values(), r.counts) }

func (r *relaxation) pivot(entering pattern) {
	direction := make([]float64, len(r.counts))
	leaving := -1
	for i, row := range r.inverse {
		direction[i] = dot(row, entering.pods)
		if direction[i] > 1e-7 && (leaving < 0 || r.amounts[i]/direction[i] < r.amounts[leaving]/direction[leaving]) {
			leaving = i
		}
	}
	row := slices.Clone(r.inverse[leaving])
	amount := r.amounts[leaving]
	for i := range direction {
		factor := direction[i] / direction[leaving]
		if i == leaving {
			factor = 1 - 1/direction[leaving]
		}
		r.amounts[i] = max(0, r.amounts[i]-factor*amount)
		for j := range row {
			r.inverse[i][j] -= factor * row[j]
		}
	}
	r.basis[leaving] = entering
}

// bound returns a price that no packing beats. If no node can hold pods whose values exceed its price by some
// factor, every packing costs at least the value of all pods over that factor. It takes the least factor that it can
// prove, so the bound holds even if the program was not solved to the end.
func (r *relaxation) bound(steps int) float64 {
	values := r.values()
	excess := 0.0
	for i := range r.offerings {
		o := &r.offerings[i]
		for {
			pods, proved := r.fill(o, r.counts, values, o.size.HourlyPrice*(1+excess)+epsilon, steps)
			if proved && pods == nil {
				break
			}
			excess = max(0.0005, 1.5*excess)
		}
	}
	return r.price() / (1 + excess)
}
