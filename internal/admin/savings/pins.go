package savings

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/invoice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// Pin is something that keeps nodes after the last step, and the change that would free their money.
type Pin struct {
	What    string  `json:"what"`
	Nodes   int     `json:"nodes"`
	Monthly float64 `json:"monthly"`
	// Alone is set if this change alone saves that much. Otherwise it takes others too, and the figure is an estimate.
	Alone    bool     `json:"alone"`
	Change   string   `json:"change"`
	Commands []string `json:"commands"`
	// Risk is set if the change can cause an outage or lose data.
	Risk string `json:"risk,omitempty"`
}

// suspect is what may be a pin. It is lifted by an edit of a pool, by overlooking a blocker or by waiving a guard.
type suspect struct {
	Pin
	nodes   []*cluster.Node
	head    int
	edit    pooledit.Request
	blocker rules.Blocker
	guard   rules.Cause
}

func (s scenario) without(suspects ...*suspect) scenario {
	s.lifted = sets.New[rules.Blocker]()
	for _, lift := range suspects {
		switch {
		case lift.guard != "":
			s.waived = append(s.waived, lift.guard)
		case lift.blocker.Cause != "":
			s.lifted.Insert(lift.blocker)
		default:
			s.edits = s.edits.with(lift.head, lift.edit)
		}
	}
	return s
}

// pricePins simulates the cluster on from its end without each suspect, and without all of them.
func (p *simulation) pricePins(ctx context.Context, r *Report, chosen edits, end simulated) {
	const most = 8
	base, suspects := scenario{edits: end.edits}, p.suspects(end.edits)
	if len(suspects) == 0 || p.cutShort {
		return
	}
	touched, remaining := end.touched.Clone(), sets.New[*cluster.Node]()
	saving := func(share float64, lifted ...*suspect) float64 {
		defer p.Fork()()
		o, _ := p.run(ctx, base.without(lifted...), share)
		if end.monthly-o.monthly < leastSaving {
			return 0
		}
		if touched = touched.Union(o.touched); len(remaining) == 0 {
			remaining.Insert(p.Nodes...)
		}
		return invoice.Cents(end.monthly - o.monthly)
	}
	if r.Pinned = saving(0.5, suspects...); r.Pinned == 0 {
		return
	}
	shared := r.Pinned
	for i, s := range suspects {
		// The first are the likeliest, and get more of the time.
		s.Monthly = saving(min(3/float64(len(suspects)-i), 1), s)
		s.Alone, shared, r.Pinned = s.Monthly > 0, shared-s.Monthly, max(r.Pinned, s.Monthly)
	}
	for _, s := range suspects {
		if !s.Alone && s.guard != rules.MemoryLimit && s.guard != rules.CPULimit {
			s.Monthly = invoice.Cents(min(shared, p.unrequested(slices.DeleteFunc(slices.Clone(s.nodes), remaining.Has))))
		}
		if s.Nodes = len(s.nodes); s.Monthly >= leastSaving {
			r.Pins = append(r.Pins, s.Pin)
		}
	}
	slices.SortStableFunc(r.Pins, func(a, b Pin) int { return cmp.Compare(b.Monthly, a.Monthly) })
	r.Pins = r.Pins[:min(len(r.Pins), most)]
	needed := edits(maps.Collect(maps.All(chosen)))
	for head, edit := range end.edits {
		if edit.Adopt || slices.ContainsFunc(touched.UnsortedList(), func(offering int) bool { return p.heads[offering] == head }) {
			needed[head] = edit
		}
	}
	r.PinsNeed = p.commands(needed, chosen)
}

// unrequested returns what the part of some nodes costs a month that no pod requests.
func (p *simulation) unrequested(nodes []*cluster.Node) (monthly float64) {
	for _, n := range nodes {
		monthly += p.Offerings[n.Offering].Monthly * (1 - drain.Requested(n))
	}
	return monthly
}

// suspects returns all that keeps a node that we would scale, the ones on the most unrequested money first.
func (p *simulation) suspects(e edits) (all []*suspect) {
	for head, pool := range p.Pools.All {
		if pool.Parent == "" && p.scales(e, head) {
			all = append(all, p.ofMin(e, head), p.ofVolumes(e, head))
		}
	}
	nodes := slices.DeleteFunc(slices.Clone(p.Nodes), func(n *cluster.Node) bool {
		return n.Offering == cluster.NoOffering || p.Status[n.Offering].Owner != digitalocean.OwnerThis
	})
	hasHighLimit := func(pod *cluster.Pod) bool { return pod.Limit(corev1.ResourceMemory) > 2*pod.Requests.Memory+1<<30 }
	hasHighCPULimit := func(pod *cluster.Pod) bool { return pod.Limit(corev1.ResourceCPU) > max(2*pod.Requests.MilliCPU, 2000) }
	all = slices.Concat(all, p.ofBlockers(nodes), []*suspect{
		ofGuard(nodes, rules.NoRequest, rules.LacksRequest, "pods without a memory request keep the free memory beside them",
			"give them memory requests; what they then request comes off this figure"),
		ofGuard(nodes, rules.MemoryLimit, hasHighLimit, "memory limits far above the requests keep pods off smaller nodes", "lower those limits to what the pods use"),
		ofGuard(nodes, rules.CPULimit, hasHighCPULimit, "CPU limits far above the requests keep pods off smaller nodes", "lower or remove those limits"),
	})
	all = slices.DeleteFunc(all, func(s *suspect) bool { return s == nil || len(s.nodes) == 0 })
	slices.SortStableFunc(all, func(a, b *suspect) int { return cmp.Compare(p.unrequested(b.nodes), p.unrequested(a.nodes)) })
	return all
}

func (p *simulation) ofPool(head int, edit pooledit.Request, pin Pin, nodes []*cluster.Node) *suspect {
	pin.Commands = []string{p.Set(p.Pools, p.Pool[head], edit)}
	return &suspect{Pin: pin, nodes: nodes, head: head, edit: edit}
}

func (p *simulation) ofMin(e edits, head int) *suspect {
	g, familyMin := p.Status[head], *cmp.Or(p.Status[head].Settings.FamilyMin, new(0))
	nodes, edit := p.nodesOf(head), p.toFloor(e, head)
	pin := Pin{What: fmt.Sprintf("pool %s has a min of %d", g.Name, g.Min), Change: "let it shrink to " + output.Count(p.floors[head], "node")}
	switch {
	case g.FromFlag || g.ScheduledMin > g.ConfiguredMin:
		return nil
	case familyMin > p.floors[head] && len(nodes) <= familyMin:
		pin.What = fmt.Sprintf("pool %s has a family-min of %d", g.Name, familyMin)
	case p.Offerings[head].Count > g.Min || g.Min == 0 || g.Min <= p.floors[head] && !family.IsParent(g.Settings):
		return nil
	default:
		nodes = slices.DeleteFunc(nodes, func(n *cluster.Node) bool { return n.Offering != head })
	}
	return p.ofPool(head, edit, pin, nodes)
}

func (p *simulation) ofVolumes(e edits, head int) *suspect {
	if o := p.Offerings[head]; o.MovesVolumes || !o.Consolidates {
		return nil
	}
	edit := pooledit.Request{Set: tags{pooltags.ConsolidateVolumes: "true"}}
	if e[head].Set[pooltags.ScaleDownUtilization] == keepsVolumes {
		edit.Unset = []pooltags.Key{pooltags.ScaleDownUtilization}
	}
	pin := Pin{
		What: "pods with volume claims stay where they are in pool " + p.Pool[head].Name, Change: "let moves take them, one replica at a time",
		Risk: "Each pod that moves is " + advice.VolumeRisk + ": " + listed(p.volumeWorkloads(head)) + ".",
	}
	return p.ofPool(head, edit, pin, slices.DeleteFunc(p.nodesOf(head), func(n *cluster.Node) bool { return !slices.ContainsFunc(n.LongLived(), (*cluster.Pod).HasClaims) }))
}

// ofBlockers returns one suspect for each workload, budget or annotation.
func (p *simulation) ofBlockers(nodes []*cluster.Node) (all []*suspect) {
	planner := moves.New(p.Snapshot, p.Rules)
	planner.RuleSet, planner.Overlooks = rules.All().Without(rules.RunningTask, rules.Volume), p.input(scenario{}).Overlooks
	for _, n := range nodes {
		kind := moves.ScaleDown
		if p.Consolidates(n) {
			kind = moves.Replace
		}
		for _, b := range planner.Blockers(n, kind) {
			r := p.Remedy(p.Cluster, n, b)
			at := slices.IndexFunc(all, func(s *suspect) bool { return s.blocker == r.Blocker })
			if at < 0 {
				at, all = len(all), append(all, &suspect{Pin: Pin{What: r.String(), Change: r.Change, Commands: []string{r.Command}, Risk: r.Risk}, blocker: r.Blocker})
			}
			if !slices.Contains(all[at].nodes, n) {
				all[at].nodes = append(all[at].nodes, n)
			}
		}
	}
	return all
}

// ofGuard returns one suspect for all the pods that a guard protects.
func ofGuard(nodes []*cluster.Node, guard rules.Cause, protects func(*cluster.Pod) bool, what, change string) *suspect {
	s, workloads := &suspect{guard: guard}, sets.New[string]()
	for _, n := range nodes {
		pods := slices.DeleteFunc(n.LongLived(), func(pod *cluster.Pod) bool { return !protects(pod) })
		for _, pod := range pods {
			workloads.Insert(pod.Workload.String())
		}
		if len(pods) > 0 {
			s.nodes = append(s.nodes, n)
		}
	}
	s.Pin = Pin{What: what + ": " + listed(sets.List(workloads)), Change: change, Commands: []string{}}
	return s
}

func listed(names []string) string {
	const most = 6
	if len(names) > most {
		return fmt.Sprintf("%s, and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
