package savings

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
)

// searchTime bounds the search of all steps together. It leaves a fifth of what a command's timeout has left for the answer.
func searchTime(ctx context.Context, nodes int) time.Duration {
	limit := max(3*time.Second, time.Duration(nodes)*10*time.Millisecond)
	if deadline, has := ctx.Deadline(); has {
		limit = min(limit, time.Until(deadline)*4/5)
	}
	return limit
}

// Step is one thing to do, after those before it.
type Step struct {
	Name    string  `json:"name"`
	Monthly float64 `json:"monthly"`
	Saves   float64 `json:"saves"`
	// OffDedicated counts the pods that end up on shared CPUs, having been on dedicated ones.
	OffDedicated int      `json:"podsOffDedicatedCPUs"`
	PodMoves     int      `json:"podMoves"`
	Commands     []string `json:"commands"`
}

// plan is the cluster as the steps so far leave it. Its first offerings are those of the pools.
type plan struct {
	*survey.Cluster
	advice.Invocation
	// heads holds the limits of each pool that takes part, by its offering.
	heads map[int]limits
	// parents holds the head of each offering.
	parents []int
	// untagged names the nodes of the pools that have yet to get consolidate-after. Only scale-down takes those.
	untagged sets.Set[string]
}

type limits struct{ min, max int }

// play takes more sizes last: nodes that are already there change size only through consolidation.
func play(ctx context.Context, c *survey.Cluster, invocation advice.Invocation) (steps []Step, cutShort bool) {
	p := &plan{Cluster: c, Invocation: invocation, heads: map[int]limits{}, untagged: sets.New[string]()}
	for _, n := range slices.Clone(c.Nodes) {
		// The steps decide anew which nodes are needed.
		if n.Node = doksnode.WithoutTaints(n.Node, doksnode.TaintCandidate, doksnode.TaintDraining); n.Deleted {
			c.Delete(n)
		}
	}
	for i := range c.Offerings {
		head := c.Head(i)
		p.parents = append(p.parents, slices.IndexFunc(c.Pool, func(pool survey.Pool) bool { return pool.GroupID == head.GroupID }))
	}
	all := []struct {
		name  string
		apply func() []string
	}{{"autoscaling", p.autoscale}, {"consolidation", p.consolidate}, {"more sizes", p.addSizes}}
	end := time.Now().Add(searchTime(ctx, len(c.Nodes)))
	for i, step := range all {
		bill, dedicated := c.Bill(), p.podsOn(Dedicated)
		commands := step.apply()
		p.applyLimits()
		search, cancel := context.WithTimeout(ctx, time.Until(end)/time.Duration(len(all)-i))
		planner := moves.New(c.Snapshot, c.Rules)
		planner.Unsettled = p.untagged
		pods := planner.Settle(search)
		cutShort = cutShort || search.Err() != nil
		cancel()
		steps = append(steps, Step{
			Name: step.name, Monthly: monthly(c.Bill()), Saves: monthly(bill - c.Bill()),
			OffDedicated: dedicated.Intersection(p.podsOn(Shared)).Len(), PodMoves: pods, Commands: append([]string{}, commands...),
		})
	}
	return steps, cutShort
}

// autoscale lets every pool shrink to zero but the cheapest that takes any pod, where the autoscaler itself can run.
func (p *plan) autoscale() (commands []string) {
	home := -1
	for i, pool := range p.Pools.All {
		if pool.Target > 0 && len(pool.API.Taints) == 0 && cpuOf(pool.Size) != GPU && (home < 0 || pool.HourlyPrice < p.Pools.All[home].HourlyPrice) {
			home = i
		}
	}
	for i, pool := range p.Pools.All {
		switch {
		case pool.Parent != "":
		case pool.Owner == digitalocean.OwnerThis:
			p.heads[i] = limits{pool.ConfiguredMin, pool.ConfiguredMax}
		case pool.Owner == digitalocean.OwnerManaged:
			p.heads[i] = limits{pool.ConfiguredMin, pool.ConfiguredMax}
			commands = append(commands, p.Set(p.Pools, pool, advice.OptIn(pool)))
		case pool.Target > 0 && pool.HourlyPrice > 0 && !doksnode.IsSpot(pool.Size) && !slices.ContainsFunc(pool.API.Tags, pooltags.Ours):
			l := limits{0, min(2*pool.Target+2, pooltags.MaxNodes)}
			if i == home || home < 0 {
				l.min = 1
			}
			r := advice.Limit(pooltags.Min, l.min)
			r.Set[pooltags.Enabled], r.Set[pooltags.Max] = "true", strconv.Itoa(l.max)
			p.heads[i], commands = l, append(commands, p.Set(p.Pools, pool, r))
		}
	}
	p.applyGuards()
	return commands
}

// applyGuards makes the guards of consolidation hold from the first step on. The commands are
// pasted together, so a node that only the autoscaler would remove is never saved.
func (p *plan) applyGuards() {
	for _, n := range p.Nodes {
		if n.Offering != cluster.NoOffering && !p.Offerings[n.Offering].Consolidates {
			p.untagged.Insert(n.Name)
		}
	}
	for i, head := range p.parents {
		if _, ours := p.heads[head]; ours {
			p.Offerings[i].Consolidates = true
		}
	}
}

func (p *plan) consolidate() (commands []string) {
	clear(p.untagged)
	for i, head := range p.parents {
		if _, ours := p.heads[head]; ours && i == head && p.Pool[i].Settings.ConsolidateAfter == nil {
			commands = append(commands, p.Set(p.Pools, p.Pool[i], pooledit.Request{Set: map[pooltags.Key]string{pooltags.ConsolidateAfter: advice.ConsolidateAfter}}))
		}
	}
	return commands
}

// addSizes gives a pool only sizes of its own class of CPU.
func (p *plan) addSizes() (commands []string) {
	for i, pool := range p.Pools.All {
		families := map[CPU][]string{Shared: {"s"}, Dedicated: {"c", "g", "m"}}[cpuOf(pool.Size)]
		families = slices.DeleteFunc(families, func(name string) bool {
			return len(p.Offers.Sizes(pooltags.Settings{SizeFamilies: pooltags.List(name)})) == 0 || slices.Contains(pool.Settings.SizeFamilies.Values(), name)
		})
		if _, ours := p.heads[i]; !ours || len(families) == 0 {
			continue
		}
		for _, slug := range p.Offers.Sizes(pooltags.Settings{SizeFamilies: pooltags.List(strings.Join(families, ","))}) {
			if slug == pool.Size || slices.Contains(pool.OtherSizes, slug) {
				continue
			}
			sibling := survey.Pool{API: family.Sibling(pool.API, slug)}
			sibling.PoolStatus = digitalocean.PoolStatus{Name: sibling.API.Name, Size: slug, Parent: pool.ID, HourlyPrice: p.Sizes[slug].PriceHourly, Settings: pool.Settings}
			p.AddOffering(sibling, nil)
			p.Offerings[len(p.parents)].Consolidates, p.parents = true, append(p.parents, i)
		}
		all := strings.Join(slices.Concat(pool.Settings.SizeFamilies.Values(), families), ",")
		commands = append(commands, p.Set(p.Pools, pool, pooledit.Request{Set: map[pooltags.Key]string{pooltags.SizeFamily: all}}))
	}
	return commands
}

// applyLimits does what the provider would: a family shares what its parent's max pays for, and keeps its family-min.
func (p *plan) applyLimits() {
	p.Allowances, p.Floors = nil, nil
	for head, parent := range p.Pools.All {
		l, ours := p.heads[head]
		if !ours {
			continue
		}
		limit := cluster.Allowance{Left: float64(l.max), Takes: make([]float64, len(p.Offerings))}
		floor := cluster.Floor{Nodes: *cmp.Or(parent.Settings.FamilyMin, new(0))}
		for i := range p.Offerings {
			if g := &p.Offerings[i]; p.parents[i] == head {
				limit.Takes[i] = cmp.Or(family.Weight(p.Sizes[g.Size], p.Sizes[parent.Size]), 1)
				limit.Left, floor.Offerings = limit.Left-float64(g.Count)*limit.Takes[i], append(floor.Offerings, i)
				if g.Gain, g.Lose = math.MaxInt32, g.Count; i == head {
					g.Lose = max(g.Count-l.min, 0)
				}
			}
		}
		p.Allowances, p.Floors = append(p.Allowances, limit), append(p.Floors, floor)
	}
}

// podsOn returns the pods that run on a class of CPU and could move. A successor has the object of the pod that it follows.
func (p *plan) podsOn(cpu CPU) sets.Set[*corev1.Pod] {
	pods := sets.New[*corev1.Pod]()
	for _, n := range p.Nodes {
		if n.Offering != cluster.NoOffering && cpuOf(p.Offerings[n.Offering].Size) == cpu {
			for _, pod := range n.Movable() {
				pods.Insert(pod.Pod)
			}
		}
	}
	return pods
}
