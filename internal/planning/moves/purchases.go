package moves

import (
	"cmp"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/fit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

// purchase is some new nodes.
type purchase struct {
	nodes []*host
	price float64
	room  amounts
}

func (p *Planner) with(base purchase, h *host) purchase {
	base.nodes, base.price = append(slices.Clip(base.nodes), h), base.price+p.Groups[h.Group].Price
	base.room.add(&h.free, 1)
	return base
}

// smallPurchases lists every way to buy a few nodes within the limits, the cheapest first.
func (p *Planner) smallPurchases() []purchase {
	const mostNodes, enough = 3, 2000
	all := []purchase{{}}
	for i := 0; i < len(all) && len(all) < enough && len(all[i].nodes) < mostNodes; i++ {
		from := 0
		if nodes := all[i].nodes; len(nodes) > 0 {
			from = nodes[len(nodes)-1].Group
		}
		for _, blank := range p.blanks[from:] {
			if blank == nil || p.Groups[blank.Group].Price <= 0 {
				continue
			}
			if next := p.with(all[i], blank); p.affords(next) {
				all = append(all, next)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b purchase) int { return cmp.Compare(a.price, b.price) })
	return all
}

func (p *Planner) affords(buy purchase) bool {
	counts := map[int]int{}
	for _, h := range buy.nodes {
		if counts[h.Group]++; counts[h.Group] > p.Groups[h.Group].Gain {
			return false
		}
	}
	return !slices.ContainsFunc(p.Limits, func(limit pack.Limit) bool {
		taken := 0.0
		for _, h := range buy.nodes {
			taken += limit.Takes[h.Group]
		}
		return taken > 0 && taken > limit.Left+rounding
	})
}

// keepsFloors reports whether no family falls below its floor, or further below it, by a change and some new nodes.
func (p *Planner) keepsFloors(change map[int]int, bought []*host) bool {
	return !slices.ContainsFunc(p.Floors, func(floor Floor) bool {
		nodes, by := 0, 0
		for _, group := range floor.Groups {
			nodes, by = nodes+p.Groups[group].Count, by+change[group]
		}
		for _, h := range bought {
			if slices.Contains(floor.Groups, h.Group) {
				by++
			}
		}
		return by < 0 && nodes+by < floor.Nodes
	})
}

// packed returns the cheapest nodes for some pods alone, each with a share of its room to spare.
func (p *Planner) packed(pods []*pod, allowed func(*host) bool, spare float64) (buy purchase) {
	problem := pack.Problem{Limits: p.Limits, Sizes: make([]pack.Size, len(p.Groups))}
	for i, g := range p.Groups {
		problem.Sizes[i].Price = max(g.Price, rounding)
		if blank := p.blanks[i]; blank != nil && g.Price > 0 && allowed(blank) {
			room := fit.Free(g.Template, g.PerNode)
			for name, amount := range room {
				if i, known := p.resources[name]; known && i < 2 {
					amount.SetMilli(int64(float64(amount.MilliValue()) * (1 - spare)))
					room[name] = amount
				}
			}
			problem.Sizes[i].Room, problem.Sizes[i].Max = room, g.Gain
		}
	}
	var kinds []amounts
	for _, of := range pods {
		var sizes []int
		for i, size := range problem.Sizes {
			if size.Max > 0 && p.blanks[i].takes(of) {
				sizes = append(sizes, i)
			}
		}
		if i := slices.Index(kinds, of.need); i >= 0 && slices.Equal(problem.Classes[i].Sizes, sizes) {
			problem.Classes[i].Count++
		} else {
			kinds, problem.Classes = append(kinds, of.need), append(problem.Classes, pack.Class{Count: 1, Requests: fit.Requests(of.Pod), Sizes: sizes})
		}
	}
	for _, node := range pack.Cheapest(problem).Nodes {
		buy = p.with(buy, p.blanks[node.Size])
	}
	return buy
}
