package savings

import (
	"context"
	"fmt"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// Foresee is one look of a dry run. It plays the pools' tags as they are, or all the steps if no pool is ours.
func Foresee(ctx context.Context, c *survey.Cluster) (*history.Foresight, error) {
	if len(c.Sizes) == 0 {
		return nil, errNoPrices
	}
	f := &history.Foresight{Pools: map[string]history.ForeseenPool{}}
	f.Advised = !slices.ContainsFunc(c.Pools.All, func(pool survey.Pool) bool { return pool.Owner == digitalocean.OwnerThis })
	p, s := newPlayer(ctx, c, advice.Invocation{}), scenario{}
	if f.Advised {
		s.edits = p.addSizes(p.optIn(nil))
	}
	o, _ := p.play(ctx, s, 1)
	hourly := 0.0
	for i, g := range p.groups {
		if hourly += float64(o.bought[g.GroupID]) * g.HourlyPrice; o.counts[i] > 0 {
			f.Pools[g.GroupID] = history.ForeseenPool{Pool: history.PoolOf(g.PoolStatus), Nodes: o.counts[i]}
		}
	}
	if len(o.helped) > 0 {
		f.Decisions = append(f.Decisions, history.Foreseen{About: o.helped, Decision: decision.Decision{
			Kind: decision.Order, Outcome: decision.Foreseen, HourlyChange: hourly, What: "Would order " + moves.Purchase(o.bought, p.Offerings),
			Why: fmt.Sprintf("that is the cheapest room for %s, such as %s", output.Count(len(o.helped), "waiting pod"), o.helped[0]),
		}})
	}
	for _, found := range o.moves {
		m := p.describe(found)
		f.Decisions = append(f.Decisions, history.Foreseen{
			About: slices.DeleteFunc(slices.Clone(m.Nodes), func(name string) bool { return name == NewNode }),
			Decision: decision.Decision{
				Kind: decision.Move, Outcome: decision.Foreseen, Nodes: m.Nodes, HourlyChange: -m.HourlySaving, Why: m.Kind.Reason(),
				What: "Would " + m.Kind.Action(m.Pods, m.Buys),
			},
		})
	}
	return f, ctx.Err()
}
