package moves

import (
	"cmp"
	"context"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Apply changes the snapshot as a move that has just been found would.
func (p *Planner) Apply(m *Move) {
	before := map[*cluster.Node]int{}
	for _, n := range m.simulation.others {
		before[n] = len(n.Pods)
	}
	for _, c := range m.simulation.rivals {
		before[c.Node] = len(c.Pods)
	}
	for _, n := range p.play(m.simulation, m.trial) {
		p.Delete(n)
	}
	for n, pods := range before {
		if len(n.Pods) != pods {
			delete(p.candidates, n)
		}
	}
	for offering, change := range m.Change {
		p.Resize(offering, change)
	}
}

// ScaleDown removes what the autoscaler would by itself: the nodes under their threshold whose pods fit elsewhere.
func (p *Planner) ScaleDown(ctx context.Context) (pods int) {
	emptiestFirst := func(a, b *cluster.Node) int {
		return cmp.Compare(p.candidate(a).utilization, p.candidate(b).utilization)
	}
	for _, n := range slices.SortedStableFunc(slices.Values(p.Nodes), emptiestFirst) {
		if ctx.Err() != nil || n.Offering == cluster.NoOffering {
			continue
		}
		c, o, change := p.candidate(n), &p.Offerings[n.Offering], map[int]int{n.Offering: -1}
		if c.utilization >= o.Threshold || o.Lose <= 0 || c.blocked || c.unmodelled || !p.KeepsFloors(change) {
			continue
		}
		sim := simulation{sources: []*candidate{c}}
		for _, other := range p.Nodes {
			if other != n && hasRoomForAny(other, sim.sources) && other.Usable() {
				sim.others = append(sim.others, other)
			}
		}
		for trial := range trials {
			if p.worksIn(sim, trial) {
				pods += len(c.movable)
				p.Apply(&Move{Change: change, simulation: sim, trial: trial})
				break
			}
		}
	}
	return pods
}

// Settle makes moves until none is left or ctx ends, and returns how many pods were moved. A large cluster needs
// hundreds, so there it takes the first move that it finds instead of the best, and several in a row.
func (p *Planner) Settle(ctx context.Context) (pods int) {
	const large = 50
	var failed map[sourceSet]bool
	if len(p.Nodes) > large {
		failed = map[sourceSet]bool{}
	}
	for moved := true; moved && ctx.Err() == nil; {
		pods, moved = pods+p.ScaleDown(ctx), false
		for range 1 + len(p.Nodes)/(large+1)*10 {
			m := p.find(ctx, failed)
			if m == nil {
				break
			}
			p.Apply(m)
			pods, moved = pods+m.Pods, true
		}
	}
	return pods
}
