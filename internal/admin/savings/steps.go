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

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

// searchTime bounds each step's search.
const searchTime = 3 * time.Second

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

// plan is the cluster as the steps so far leave it. Its first groups are the scene's.
type plan struct {
	*survey.Scene
	advice.Invocation
	cluster moves.Cluster
	// heads holds the limits of each pool that takes part, by its group.
	heads map[int]limits
	// parents holds the head of each group.
	parents []int
}

type limits struct{ min, max int }

// play takes more sizes last: nodes that are already there change size only through consolidation.
func play(ctx context.Context, scene *survey.Scene, invocation advice.Invocation) (steps []Step, last moves.Cluster, cutShort bool) {
	p := &plan{Scene: scene, Invocation: invocation, cluster: scene.Cluster, heads: map[int]limits{}}
	p.cluster.Groups, p.cluster.Nodes = slices.Clone(scene.Groups), slices.DeleteFunc(slices.Clone(scene.Nodes), func(n moves.Node) bool { return n.Deleted })
	for i, n := range p.cluster.Nodes {
		// The steps decide anew which nodes are needed.
		p.cluster.Nodes[i].Node = n.DeepCopy()
		p.cluster.Nodes[i].Spec.Taints = slices.DeleteFunc(p.cluster.Nodes[i].Spec.Taints, func(t corev1.Taint) bool { return t.Key == doksnode.TaintCandidate })
	}
	for i := range p.cluster.Groups {
		head := scene.Head(i)
		p.parents = append(p.parents, slices.IndexFunc(scene.Pool, func(pool survey.Pool) bool { return pool.GroupID == head.GroupID }))
		p.cluster.Groups[i].Consolidates = false
	}
	for _, step := range []struct {
		name  string
		apply func() []string
	}{{"autoscaling", p.autoscale}, {"consolidation", p.consolidate}, {"more sizes", p.addSizes}} {
		before := p.cluster
		commands := step.apply()
		p.applyLimits()
		search, cancel := context.WithTimeout(ctx, searchTime)
		planner := moves.New(p.cluster)
		pods := planner.Settle(search)
		cutShort = cutShort || search.Err() != nil
		cancel()
		p.cluster = planner.Cluster
		steps = append(steps, Step{
			Name: step.name, Monthly: monthly(p.cluster.Bill()), Saves: monthly(before.Bill() - p.cluster.Bill()),
			OffDedicated: offDedicated(before, p.cluster), PodMoves: pods, Commands: append([]string{}, commands...),
		})
	}
	return steps, p.cluster, cutShort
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
	return commands
}

func (p *plan) consolidate() (commands []string) {
	for i, head := range p.parents {
		if _, ours := p.heads[head]; !ours {
			continue
		}
		if p.cluster.Groups[i].Consolidates = true; i == head && p.Pool[i].Settings.ConsolidateAfter == nil {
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
			g := p.NewGroup(sibling, nil)
			g.Consolidates = true
			p.cluster.Groups, p.parents = append(slices.Clip(p.cluster.Groups), g), append(p.parents, i)
		}
		all := strings.Join(slices.Concat(pool.Settings.SizeFamilies.Values(), families), ",")
		commands = append(commands, p.Set(p.Pools, pool, pooledit.Request{Set: map[pooltags.Key]string{pooltags.SizeFamily: all}}))
	}
	return commands
}

// applyLimits does what the provider would: a family shares what its parent's max pays for, and keeps its family-min.
func (p *plan) applyLimits() {
	p.cluster.Limits, p.cluster.Floors = nil, nil
	for head, parent := range p.Pools.All {
		l, ours := p.heads[head]
		if !ours {
			continue
		}
		limit := pack.Limit{Left: float64(l.max), Takes: make([]float64, len(p.cluster.Groups))}
		floor := moves.Floor{Nodes: *cmp.Or(parent.Settings.FamilyMin, new(0))}
		for i := range p.cluster.Groups {
			if g := &p.cluster.Groups[i]; p.parents[i] == head {
				limit.Takes[i] = cmp.Or(family.Weight(p.Sizes[g.Size], p.Sizes[parent.Size]), 1)
				limit.Left, floor.Groups = limit.Left-float64(g.Count)*limit.Takes[i], append(floor.Groups, i)
				if g.Gain, g.Lose = math.MaxInt32, g.Count; i == head {
					g.Lose = max(g.Count-l.min, 0)
				}
			}
		}
		p.cluster.Limits, p.cluster.Floors = append(p.cluster.Limits, limit), append(p.cluster.Floors, floor)
	}
}

func offDedicated(before, after moves.Cluster) (pods int) {
	on := func(c moves.Cluster, cpu CPU) map[*corev1.Pod]bool {
		found := map[*corev1.Pod]bool{}
		for _, n := range c.Nodes {
			for _, pod := range n.Pods {
				found[pod] = n.Group != moves.NoGroup && c.Moves(pod) && cpuOf(c.Groups[n.Group].Size) == cpu
			}
		}
		return found
	}
	shared := on(after, Shared)
	for pod, dedicated := range on(before, Dedicated) {
		if dedicated && shared[pod] {
			pods++
		}
	}
	return pods
}
