package moves

import (
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// total is the least that the offerings must add up to in one of the autoscaler's totals, such as --cores-total.
type total struct {
	// each is what one node of each offering adds.
	each  []float64
	least float64
}

// addTotals applies the autoscaler's limits on the whole cluster, as moves buy and remove nodes without asking it.
func (p *Planner) addTotals() {
	capacity := func(name corev1.ResourceName, unit float64) func(*cluster.Node) float64 {
		return func(n *cluster.Node) float64 { return n.Status.Capacity.Name(name, "").AsApproximateFloat64() / unit }
	}
	p.addTotal("0:"+p.MaxNodesTotal, func(*cluster.Node) float64 { return 1 })
	p.addTotal(p.CoresTotal, capacity(corev1.ResourceCPU, 1))
	p.addTotal(p.MemoryTotal, capacity(corev1.ResourceMemory, 1<<30))
	for _, limit := range p.GPUTotal {
		brand, bounds, _ := strings.Cut(limit, ":")
		p.addTotal(bounds, capacity(corev1.ResourceName(doksnode.GPUResource(brand)), 1))
	}
}

// addTotal takes bounds as MIN:MAX. One that is missing or zero is no limit.
func (p *Planner) addTotal(bounds string, of func(*cluster.Node) float64) {
	from, to, _ := strings.Cut(bounds, ":")
	least, _ := strconv.ParseFloat(from, 64) // the autoscaler reports a wrong value itself
	most, _ := strconv.ParseFloat(to, 64)
	if least == 0 && most == 0 {
		return
	}
	t := total{each: make([]float64, len(p.Offerings))}
	others := 0.0
	for _, n := range p.Nodes {
		if !p.Scales(n) {
			others += of(n)
		}
	}
	for i, o := range p.Offerings {
		if o.Template != nil && !o.Foreign {
			t.each[i] = math.Ceil(of(o.Template))
		}
	}
	t.least = least - others
	p.minimums = append(p.minimums, t)
	if most > 0 {
		p.Allowances = append(slices.Clip(p.Allowances), cluster.Allowance{
			Takes: t.each,
			Left:  most - others - p.sum(t, nil),
		})
	}
}

func (p *Planner) sum(t total, change map[int]int) (sum float64) {
	for i, o := range p.Offerings {
		sum += t.each[i] * float64(o.Count+change[i])
	}
	return sum
}

// allows reports whether a change of the offerings' counts keeps every min.
func (p *Planner) allows(change map[int]int) bool {
	for offering, by := range change {
		if -by > p.Offerings[offering].Lose {
			return false
		}
	}
	return p.KeepsFloors(change) &&
		!slices.ContainsFunc(p.minimums, func(t total) bool { return p.sum(t, change) < min(t.least, p.sum(t, nil)) })
}
