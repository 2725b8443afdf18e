package moves

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

// Apply changes the planner's cluster as a move that it has just found would.
func (p *Planner) Apply(m *Move) {
	for _, b := range m.outcome {
		at := slices.Index(p.hosts, b.host)
		n := b.Node
		n.Pods = slices.Clone(n.Pods)
		for _, added := range b.added {
			n.Pods = append(n.Pods, added.Pod)
		}
		switch {
		case b.gone:
			p.hosts = slices.Delete(p.hosts, at, at+1)
		case at < 0:
			p.bought++
			n.Node = n.DeepCopy()
			n.Name = fmt.Sprintf("%s-new-%d", p.Groups[n.Group].Name, p.bought)
			p.hosts = append(p.hosts, p.newHost(n))
		case len(b.added) > 0:
			p.hosts[at] = p.newHost(n)
		}
	}
	for i, change := range m.Change {
		g := &p.Groups[i]
		g.Count, g.Gain, g.Lose = g.Count+change, g.Gain-change, g.Lose+change
		for j := range p.Limits {
			p.Limits[j].Left -= float64(change) * p.Limits[j].Takes[i]
		}
	}
	p.Nodes = nil
	for _, h := range p.hosts {
		p.Nodes = append(p.Nodes, h.Node)
	}
}

// ScaleDown removes what the autoscaler would by itself: the nodes under their threshold whose pods fit elsewhere.
func (p *Planner) ScaleDown(ctx context.Context) (pods int) {
	candidates := slices.SortedStableFunc(slices.Values(p.hosts), func(a, b *host) int { return cmp.Compare(a.utilization, b.utilization) })
	for _, candidate := range candidates {
		if ctx.Err() != nil || candidate.Group == NoGroup || candidate.utilization >= p.Groups[candidate.Group].Threshold {
			continue
		}
		if m := p.Removal(candidate.Name); m != nil {
			h, g := m.outcome[0].host, p.Groups[candidate.Group]
			if g.Lose > 0 && p.keepsFloors(m.Change, nil) && !h.blocked && !h.opaque && h.utilization < g.Threshold {
				p.Apply(m)
				pods += m.Pods
			}
		}
	}
	return pods
}

// Removal returns the move of a node's pods onto the other nodes, or nil if no order that was tried fits.
func (p *Planner) Removal(name string) *Move {
	at := slices.IndexFunc(p.hosts, func(h *host) bool { return h.Name == name })
	h := p.hosts[at]
	r := rehearsal{sources: []*host{h}}
	r.others = slices.DeleteFunc(slices.Clone(p.hosts), func(other *host) bool { return other == h || !other.Usable() || !takesAny(other, r.sources) })
	for i := range trials {
		if outcome, ok := r.play(nil, i); ok {
			return &Move{Kind: Repack, Nodes: []string{name}, Pods: len(h.movers), Change: map[int]int{h.Group: -1}, outcome: outcome}
		}
	}
	return nil
}

// Settle makes moves until none is left or ctx ends, and returns how many pods were moved.
func (p *Planner) Settle(ctx context.Context) (pods int) {
	for ctx.Err() == nil {
		pods += p.ScaleDown(ctx)
		m := p.Best()
		if m == nil {
			break
		}
		p.Apply(m)
		pods += m.Pods
	}
	return pods
}
