package savings

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/survey"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// simulation works out what the autoscaler and the moves would do to a cluster whose pools had other tags.
type simulation struct {
	*survey.Cluster
	advice.Invocation
	// groups holds the pool of each offering, with the sizes that a step may add. heads holds the offering whose tags count for each.
	groups []survey.Pool
	heads  []int
	// floors holds the fewest nodes that are safe for each head and its siblings.
	floors map[int]int
	// offeringOf holds that of each real node, by name.
	offeringOf map[string]int
	// unplaced holds the pods that wait for a node, and recovering the workloads that only lack those.
	unplaced   []*cluster.Pod
	recovering sets.Set[string]

	// growing is set if the load has been rising, which only a dry run can know.
	growing bool

	// end is when the search must be over, and cutShort is set if that was too soon for a step.
	end      time.Time
	cutShort bool
}

// searchTime bounds all searches together. It leaves a fifth of what a command's timeout has left for the answer.
func searchTime(ctx context.Context, nodes int) time.Duration {
	limit := max(4*time.Second, time.Duration(nodes)*10*time.Millisecond)
	if deadline, has := ctx.Deadline(); has {
		limit = min(limit, time.Until(deadline)*4/5)
	}
	return limit
}

// newSimulation makes the snapshot what it is once all that is on its way has come or gone.
func newSimulation(c *survey.Cluster, invocation advice.Invocation) *simulation {
	p := &simulation{Cluster: c, Invocation: invocation, floors: map[int]int{}, offeringOf: map[string]int{}, unplaced: c.Waiting, recovering: sets.New[string]()}
	c.Waiting = nil
	for _, n := range slices.Clone(c.Nodes) {
		// The steps decide anew which nodes are needed.
		n.Node = doksnode.WithoutTaints(doksnode.Reopened(n.Node), doksnode.TaintCandidate, doksnode.TaintAvoid)
		p.offeringOf[n.Name] = n.Offering
		if n.Deleted || c.IsStarting(n) && n.Empty() {
			c.Delete(n)
		}
	}
	p.addGroups()
	for i, pool := range c.Pool {
		// What DOKS's autoscaler has on order, we would have chosen ourselves.
		if pool.Owner != digitalocean.OwnerManaged {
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
		p.heads = append(p.heads, slices.IndexFunc(p.Pool, func(pool survey.Pool) bool { return pool.GroupID == p.Head(i).GroupID }))
	}
	for head, pool := range p.Pools.All {
		named := pool.Settings
		named.SizeFamilies = pooltags.List(strings.Join(slices.Concat(named.SizeFamilies.Values(), p.familiesLike(pool.Size)), ","))
		for _, slug := range p.Offers.Sizes(named) {
			if size := p.Sizes[slug]; pool.Parent == "" && slug != pool.Size && !slices.Contains(pool.OtherSizes, slug) {
				sibling := survey.Pool{API: family.Sibling(pool.API, slug)}
				sibling.PoolStatus = digitalocean.PoolStatus{
					GroupID: family.GroupID(pool.ID, slug), Name: sibling.API.Name, Size: slug, Parent: pool.ID, HourlyPrice: size.PriceHourly, MonthlyPrice: size.PriceMonthly,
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

// scenario is the tags to simulate, and what to do without.
type scenario struct {
	edits edits
	// lifted holds blockers by [workloadOf], and waived guards.
	lifted sets.Set[rules.Blocker]
	waived []rules.Cause
}

// outcome is what a scenario comes to.
type outcome struct {
	monthly float64
	counts  []int
	moves   []*moves.Move
	// bought holds the nodes for waiting pods by the ids of their offerings, and helped names those pods.
	bought map[string]int
	helped []string
	// touched holds the offerings that gain or lose a node.
	touched  sets.Set[int]
	onShared sets.Set[*corev1.Pod]
}

// run takes the snapshot from where it is to where it comes to rest. It may take a share of the time that is left.
func (p *simulation) run(ctx context.Context, s scenario, share float64) (o outcome, complete bool) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(float64(time.Until(p.end))*share))
	defer cancel()
	before := p.counts()
	o.bought, o.helped = p.grow(ctx, s.edits)
	o.moves = disruption.Decide(ctx, p.State, p.input(s)).Started
	o.touched = sets.New[int]()
	o.onShared = p.podsOn(doks.SharedCPU)
	for i, offering := range p.Offerings {
		o.counts = append(o.counts, offering.Count)
		o.monthly += float64(offering.Count) * offering.Monthly
		if p.Status[i].Owner == digitalocean.OwnerThis && offering.Count != before[i] {
			o.touched.Insert(i)
		}
	}
	return o, ctx.Err() == nil
}

// grow applies some edits, and buys for each min and for the pending pods. It returns what [simulation.buy] does.
func (p *simulation) grow(ctx context.Context, e edits) (bought map[string]int, helped []string) {
	p.applyEdits(e)
	for i, g := range p.Status {
		if g.Owner == digitalocean.OwnerThis && g.Target < g.Min {
			p.fill(i, g.Min)
			p.Resize(i, g.Min-g.Target)
		}
	}
	return p.buy(ctx)
}

// input asks where the moves come to rest in a scenario.
func (p *simulation) input(s scenario) disruption.Input {
	in := disruption.Input{Mode: disruption.Eventually, Waived: s.waived}
	owners := map[string]*cluster.Workload{}
	if len(s.lifted) > 0 {
		for _, n := range p.Nodes {
			for _, pod := range n.Pods {
				owners[pod.String()] = pod.Workload
			}
		}
	}
	in.Overlooks = func(b rules.Blocker) bool {
		if w := owners[b.Namespace+"/"+b.Name]; w != nil && b.Kind == "pod" {
			b.Kind = w.Kind
			b.Name = w.Name
		}
		return s.lifted.Has(b) || b.Cause == rules.Unavailable && p.recovering.Has(b.Kind+" "+b.Namespace+"/"+b.Name)
	}
	return in
}

// applyEdits gives the offerings the limits that the provider would after some edits. A family shares what its parent's max pays for.
func (p *simulation) applyEdits(e edits) {
	groups := slices.Clone(p.groups)
	counts := p.counts()
	families := map[int]*digitalocean.Allowance{}
	settings := map[int]pooltags.Settings{}
	budget := digitalocean.Allowance{Left: *cmp.Or(p.Pools.Budget, new(math.Inf(1))), Takes: map[string]float64{}}
	droplets := digitalocean.Allowance{Left: float64(*cmp.Or(p.DropletRoom, new(math.MaxInt32))), Takes: map[string]float64{}}
	take := func(a *digitalocean.Allowance, g *survey.Pool, each float64) {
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
			g.Owner = digitalocean.OwnerNone
			g.Min = g.Target
			g.Max = g.Target
			take(&droplets, g, 1)
			continue
		}
		if families[head] == nil {
			settings[head] = p.settings(e, head)
			_, most := p.limits(settings[head], head)
			families[head] = &digitalocean.Allowance{Left: float64(most), Takes: map[string]float64{}}
		}
		g.Owner = digitalocean.OwnerThis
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
	allowances := []digitalocean.Allowance{budget, droplets}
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

// podsOn returns the pods that run on a class of CPU and could move. A successor has the object of the pod that it follows.
func (p *simulation) podsOn(class doks.CPUClass) sets.Set[*corev1.Pod] {
	pods := sets.New[*corev1.Pod]()
	for _, n := range p.Nodes {
		if n.Offering != cluster.NoOffering && p.Sizes[p.groups[n.Offering].Size].Class() == class {
			for _, pod := range n.Movable() {
				if !p.IsOwn(pod) {
					pods.Insert(pod.Pod)
				}
			}
		}
	}
	return pods
}
