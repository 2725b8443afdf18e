package savings

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
	"github.com/doks-autoscaler/doks-autoscaler/internal/usage"
)

// simulation works out what the autoscaler and the moves would do to a cluster whose pools had other tags.
type simulation struct {
	*survey.Cluster
	advice.Invocation
	// groups holds the pool of each offering, with the sizes that a step may add. heads holds the offering whose tags
	// count for each.
	groups []survey.Pool
	heads  []int
	// floors holds the fewest nodes that are safe for each head and its siblings.
	floors map[int]int
	// offeringOf holds that of each real node, by name.
	offeringOf map[string]int
	// unplaced holds the pods that wait for a node, and recovering the workloads that only lack those.
	unplaced   []*cluster.Pod
	recovering sets.Set[string]
	// displaced holds the pods that higher requests have taken off their nodes in some scenario.
	displaced []*cluster.Pod
	uids      map[usage.Workload]types.UID

	// growing is set if the load has been rising, which only a dry run can know.
	growing bool

	// end is when the search must be over, and cutShort is set if that was too soon for a step.
	end      time.Time
	cutShort bool
}

// searchTime bounds all searches together. It leaves a fifth of what a command's timeout has left for the answer.
func searchTime(ctx context.Context, asked time.Duration, nodes int) time.Duration {
	limit := max(4*time.Second, time.Duration(nodes)*10*time.Millisecond)
	// In a small cluster each node matters, and all trials together seldom take this long.
	if nodes <= disruption.Large {
		limit = 15 * time.Second
	}
	limit = cmp.Or(asked, limit)
	if deadline, has := ctx.Deadline(); has {
		limit = min(limit, time.Until(deadline)*4/5)
	}
	return limit
}

// newSimulation makes the snapshot what it is once all that is on its way has come or gone.
func newSimulation(c *survey.Cluster, invocation advice.Invocation) *simulation {
	p := &simulation{
		Cluster:    c,
		Invocation: invocation,
		floors:     map[int]int{},
		offeringOf: map[string]int{},
		unplaced:   c.Pending,
		recovering: sets.New[string](),
		uids:       map[usage.Workload]types.UID{},
	}
	c.Pending = nil
	for _, n := range slices.Clone(c.Nodes) {
		// The steps decide anew which nodes are needed.
		n.Node = doksnode.WithoutTaints(doksnode.Reopened(n.Node), doksnode.TaintCandidate, doksnode.TaintAvoid)
		p.offeringOf[n.Name] = n.Offering
		for _, pod := range n.Pods {
			p.uids[usage.WorkloadOf(pod)] = pod.Workload.UID
		}
		if n.Deleted || c.IsStarting(n) && n.Empty() {
			c.Delete(n)
		}
	}
	p.addGroups()
	for i, pool := range c.Pool {
		// What DOKS's autoscaler has on order, we would have chosen ourselves.
		if pool.Owner != nodepools.OwnerManaged {
			p.fill(i, pool.Target)
		}
	}
	for _, pod := range p.unplaced {
		p.recovering.Insert(pod.Workload.String())
	}
	for head, pool := range c.Pools.All {
		p.floors[head], _ = advice.Floor(c, pool)
	}
	return p
}

// addGroups adds a group for each size that a step may give a pool.
func (p *simulation) addGroups() {
	p.groups = slices.Clone(p.Pool)
	for i := range p.Pool {
		p.heads = append(
			p.heads,
			slices.IndexFunc(p.Pool, func(pool survey.Pool) bool { return pool.GroupID == p.Head(i).GroupID }),
		)
	}
	for head, pool := range p.Pools.All {
		named := pool.Settings
		named.SizeFamilies = pooltags.List(
			strings.Join(slices.Concat(named.SizeFamilies.Values(), p.familiesLike(pool.Size)), ","),
		)
		for _, slug := range p.Offers.Sizes(named) {
			size := p.Sizes[slug]
			if pool.Parent == "" && slug != pool.Size && !slices.Contains(pool.OtherSizes, slug) {
				sibling := survey.Pool{API: family.Sibling(pool.API, slug)}
				sibling.PoolStatus = nodepools.PoolStatus{
					GroupID:      family.GroupID(pool.ID, slug),
					Name:         sibling.API.Name,
					Size:         slug,
					Parent:       pool.ID,
					HourlyPrice:  size.PriceHourly,
					MonthlyPrice: size.PriceMonthly,
				}
				p.groups = append(p.groups, sibling)
				p.heads = append(p.heads, head)
			}
		}
	}
}

// fill adds new nodes to an offering until it has some number.
func (p *simulation) fill(offering, nodes int) {
	if template := p.Offerings[offering].Template; template != nil {
		for range nodes - p.counts()[offering] {
			p.Add(template)
		}
	}
}

func (p *simulation) counts() []int {
	counts := make([]int, len(p.groups))
	for _, n := range p.Nodes {
		if n.Offering != cluster.NoOffering {
			counts[n.Offering]++
		}
	}
	return counts
}

// applyEdits gives the offerings the limits that the provider would after some edits. A family shares what its parent's
// max pays for.
func (p *simulation) applyEdits(e edits) {
	groups := slices.Clone(p.groups)
	counts := p.counts()
	families := map[int]*nodepools.Allowance{}
	settings := map[int]pooltags.Settings{}
	budget := nodepools.Allowance{Left: *cmp.Or(p.Pools.Budget, new(math.Inf(1))), Takes: map[string]float64{}}
	droplets := nodepools.Allowance{
		Left:  float64(*cmp.Or(p.DropletRoom, new(math.MaxInt32))),
		Takes: map[string]float64{},
	}
	take := func(a *nodepools.Allowance, g *survey.Pool, each float64) {
		a.Takes[g.GroupID] = each
		a.Left -= float64(g.Target) * each
	}
	for i := range groups {
		g := &groups[i]
		head := p.heads[i]
		g.Notes = nil
		g.Failed = 0
		g.Open = 0
		if !p.scales(e, head) {
			g.Owner = nodepools.OwnerNone
			g.Min = g.Target
			g.Max = g.Target
			take(&droplets, g, 1)
			continue
		}
		if families[head] == nil {
			settings[head] = p.settings(e, head)
			_, most := p.limits(settings[head], head)
			families[head] = &nodepools.Allowance{Left: float64(most), Takes: map[string]float64{}}
		}
		g.Owner = nodepools.OwnerThis
		g.Settings = settings[head]
		g.Target = counts[i]
		g.ConfiguredMin = 0
		g.Max = counts[i]
		if i == head {
			g.ConfiguredMin, _ = p.limits(g.Settings, head)
		}
		g.Min = state.OwnMin(g.PoolStatus)
		if (i == head || family.Covers(g.Settings, g.Size)) && !doksnode.IsSpot(g.Size) {
			g.Max = pooltags.MaxNodes
		}
		take(families[head], g, cmp.Or(family.Weight(p.Sizes[g.Size], p.Sizes[groups[head].Size]), 1))
		take(&budget, g, g.HourlyPrice)
		take(&droplets, g, 1)
	}
	allowances := []nodepools.Allowance{budget, droplets}
	for _, a := range families {
		allowances = append(allowances, *a)
	}
	p.SetGroups(p.Groups(groups, p.Threshold), allowances)
}

func (p *simulation) limits(settings pooltags.Settings, head int) (least, most int) {
	if pool := p.Pool[head]; pool.FromFlag {
		return pool.ConfiguredMin, pool.ConfiguredMax
	}
	return settings.Limits()
}
