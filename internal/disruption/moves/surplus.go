package moves

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Surplus names those of some nodes that the cluster could do without, as their pods fit on the others. It goes by no
// threshold and no wait, and leaves the snapshot as it was. The nodes in before come first, so that the choice is
// steady.
func (p *Planner) Surplus(ctx context.Context, of func(*cluster.Node) bool, before sets.Set[string]) sets.Set[string] {
	if !slices.ContainsFunc(p.Nodes, of) {
		return nil
	}
	defer p.Fork()()
	open := p.roomiest()
	var all []*candidate
	for _, n := range open {
		if of(n) && p.mayTake(n) && (!p.isBlocked(n, ScaleDown) || !p.isBlocked(n, Repack)) {
			all = append(all, p.candidate(n))
		}
	}
	gain := func(c *candidate) float64 {
		perPod := p.Offerings[c.Offering].Price / float64(1+c.disturbance())
		if before.Has(c.Name) {
			return 2 * perPod
		}
		return perPod
	}
	slices.SortStableFunc(all, func(a, b *candidate) int { return cmp.Compare(gain(b), gain(a)) })
	surplus := sets.New[string]()
	receiving := sets.New[*cluster.Node]()
	change := map[int]int{}
	for _, c := range all[:min(len(all), mostSingles)] {
		if ctx.Err() != nil || receiving.Has(c.Node) {
			continue
		}
		change[c.Offering]--
		placements, fits := p.repack(c, open)
		if !fits || !p.allows(change) {
			change[c.Offering]++
			continue
		}
		p.Drain(c.Node, c.movable)
		for _, step := range placements {
			p.Place(p.Successor(step.pod), step.to)
			receiving.Insert(step.to)
		}
		for _, task := range c.tasks {
			p.Remove(task, c.Node)
			if at := slices.IndexFunc(open, p.Judge(task).Fits); at >= 0 {
				p.Place(task, open[at])
				receiving.Insert(open[at])
			}
		}
		surplus.Insert(c.Name)
	}
	return surplus
}

// repack finds room for the pods of a node on some others, wherever the scheduler would put them.
func (p *Planner) repack(c *candidate, among []*cluster.Node) (placements []placement, fits bool) {
	kind := Repack
	if !p.isBlocked(c.Node, ScaleDown) {
		kind = ScaleDown
	}
	sources := []*candidate{c}
	l := p.newLayout(kind, sources, nil, p.Now)
	l.targets = p.targetsFor(Repack, sources, among)
	need := l.need()
	if room := l.room(); !room.Holds(&need) {
		return nil, false
	}
	placements, stuck := l.pack(true, false)
	return placements, stuck == nil
}
