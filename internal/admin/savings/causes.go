package savings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/advice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/sizing"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/disruption/rules"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

// cause is one reason for which nodes stay, with all that it takes to end it.
type cause struct {
	name  Cause
	parts []part
}

// nodes counts those that it keeps.
func (c cause) nodes() int {
	all := sets.New[string]()
	for _, change := range c.parts {
		maps.Copy(all, change.nodes)
	}
	return len(all)
}

// part is one of a cause's changes that can be made without the others: that of one pool, or of one workload.
type part struct {
	// subjects names its workloads, budgets or pools, and nodes holds those that they keep.
	subjects sets.Set[string]
	nodes    sets.Set[string]

	// tags is for the pool of the offering head.
	head     int
	tags     pooledit.Request
	requests []sizing.Advice
	lifted   []rules.Blocker
	waived   rules.Cause

	commands []string
	edits    []advice.Edit
	// milder is a change with less risk that may be enough, or nil.
	milder *part
	// freed ranks the parts that lower requests. It is about the dollars a month that one frees, on nodes of nodePrice.
	freed, nodePrice float64
}

func newPart() part { return part{subjects: sets.New[string](), nodes: sets.New[string]()} }

func (s scenario) with(causes ...cause) scenario {
	for _, c := range causes {
		for _, change := range c.parts {
			if len(change.tags.Flags()) > 0 {
				s.edits = s.edits.with(change.head, change.tags)
			}
			if change.waived != "" {
				s.waived = append(slices.Clip(s.waived), change.waived)
			}
			s.requests = append(slices.Clip(s.requests), change.requests...)
			s.keepsVolumes = s.keepsVolumes || len(change.requests) > 0
			s.lifted = append(slices.Clip(s.lifted), change.lifted...)
		}
	}
	return s
}

// causes returns all that keeps a node that we would scale and that the user can change, the least risky first.
func (p *simulation) causes(s scenario, lower []sizing.Advice) []cause {
	byName := p.ofBlockers(s.edits)
	byName[UnusedRequests] = p.ofUnusedRequests(lower)
	byName[NoMemoryRequest] = p.ofMissingRequests()
	byName[MemoryLimits] = p.ofLimits(rules.MemoryLimit, func(pod *cluster.Pod) bool {
		return pod.Limit(corev1.ResourceMemory) > 2*pod.Requests.Memory+1<<30
	})
	byName[CPULimits] = p.ofLimits(rules.CPULimit, func(pod *cluster.Pod) bool {
		return pod.Limit(corev1.ResourceCPU) > max(2*pod.Requests.MilliCPU, 2000)
	})
	for head, pool := range p.Pools.All {
		if pool.Parent == "" && p.scales(s.edits, head) {
			byName[Minimum] = append(byName[Minimum], p.ofMin(s.edits, head)...)
		}
	}
	var all []cause
	for _, w := range wordings() {
		if parts := byName[w.cause]; len(parts) > 0 {
			all = append(all, cause{name: w.cause, parts: parts})
		}
	}
	return all
}

func (p *simulation) scaledNodes() []*cluster.Node {
	return slices.DeleteFunc(slices.Clone(p.Nodes), func(n *cluster.Node) bool {
		return n.Offering == cluster.NoOffering || p.Status[n.Offering].Owner != nodepools.OwnerThis
	})
}

// eachRemedy visits the lasting blockers of the nodes that we would scale.
func (p *simulation) eachRemedy(visit func(*cluster.Node, advice.Remedy)) {
	planner := moves.New(p.Snapshot, p.Rules)
	planner.Overlooks = p.input(scenario{}).Overlooks
	for _, n := range p.scaledNodes() {
		kind := moves.ScaleDown
		if p.Consolidates(n) {
			kind = moves.Replace
		}
		for _, b := range rules.Lasting(planner.Blockers(n, kind)) {
			visit(n, p.Remedy(p.Cluster, n, b))
		}
	}
}

// ofBlockers has a part for each pool where a tag is the remedy, and else for each workload, budget or node.
func (p *simulation) ofBlockers(e edits) map[Cause][]part {
	all := map[Cause][]part{}
	at := map[string]int{}
	p.eachRemedy(func(n *cluster.Node, r advice.Remedy) {
		name := causeOf(r)
		if name == "" {
			return
		}
		key := fmt.Sprint(name, " ", r.Object())
		if r.Fix == advice.ByTag {
			key = fmt.Sprint(name, " ", p.heads[n.Offering])
		}
		if _, known := at[key]; !known {
			at[key] = len(all[name])
			all[name] = append(all[name], newPart())
		}
		change := &all[name][at[key]]
		if r.Fix == advice.ByTag {
			change.addTag(e, p.heads[n.Offering], r, n)
		} else {
			change.addLifted(r, n)
		}
	})
	return all
}

func (c *part) addLifted(r advice.Remedy, n *cluster.Node) {
	if len(c.lifted) == 0 && r.Fix == advice.ByEdit {
		c.edits = []advice.Edit{r.Edit}
	} else if len(c.lifted) == 0 {
		c.commands = []string{r.Command}
	}
	c.lifted = append(c.lifted, r.Blocker)
	c.subjects.Insert(r.Object())
	c.nodes.Insert(n.Name)
}

// addTag gives a pool the widest value that one of its pods needs, and keeps the narrower as the milder change.
func (c *part) addTag(e edits, head int, r advice.Remedy, n *cluster.Node) {
	note := func(to *part) {
		to.head = head
		to.subjects.Insert(r.Object())
		to.nodes.Insert(n.Name)
	}
	note(c)
	request := pooledit.Request{Set: r.Tags}
	if r.Cause == rules.Volume && e[head].Set[pooltags.ScaleDownUtilization] == keepsVolumes {
		request.Unset = []pooltags.Key{pooltags.ScaleDownUtilization}
	}
	isMild := r.Tags[pooltags.EvictLocalStorage] == string(pooltags.EvictTemporary)
	if !isMild || c.tags.Set == nil {
		c.tags = request
	}
	if isMild {
		c.milder = cmp.Or(c.milder, new(newPart()))
		c.milder.tags = request
		note(c.milder)
	}
}

func (p *simulation) ofMin(e edits, head int) []part {
	g := p.Status[head]
	familyMin := *cmp.Or(g.Settings.FamilyMin, new(0))
	nodes := p.nodesOf(head)
	shrinks := " and could shrink to " + output.Count(p.floors[head], "node")
	subject := fmt.Sprintf("pool %s has a min of %d", g.Name, g.Min) + shrinks
	switch {
	case g.FromFlag || g.ScheduledMin > g.ConfiguredMin:
		return nil
	case familyMin > p.floors[head]:
		subject = fmt.Sprintf("pool %s has a family-min of %d", g.Name, familyMin) + shrinks
	case g.Min == 0 || g.Min <= p.floors[head] && !family.IsParent(g.Settings):
		return nil
	case g.Min <= p.floors[head]:
		subject = fmt.Sprintf("pool %s keeps %s of size %s", g.Name, output.Count(g.Min, "node"), g.Size)
	}
	change := newPart()
	change.head = head
	change.tags = p.toFloor(e, head)
	change.subjects.Insert(subject)
	for _, n := range nodes {
		change.nodes.Insert(n.Name)
	}
	return []part{change}
}

// ofLimits has one part for all the pods with a high limit, as a rule is waived for all or for none.
func (p *simulation) ofLimits(rule rules.Cause, isHigh func(*cluster.Pod) bool) []part {
	change := newPart()
	change.waived = rule
	for _, n := range p.scaledNodes() {
		for _, pod := range n.LongLived() {
			if isHigh(pod) && p.IsEditable(pod) {
				change.subjects.Insert(pod.Namespace + "/" + pod.Workload.Name)
				change.nodes.Insert(n.Name)
			}
		}
	}
	if len(change.nodes) == 0 {
		return nil
	}
	return []part{change}
}
