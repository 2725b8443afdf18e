// Package state joins the provider's node groups with the objects of Kubernetes in one snapshot. The daemon and
// the commands both build theirs here, so that what they say and do cannot differ.
package state

import (
	"cmp"
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/invoice"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

// View is the cache of Kubernetes. Its methods fail while it is stale.
type View interface {
	nodepools.ClusterView
	Objects(context.Context) (objects.Set, error)
}

// State is a snapshot, with the autoscaler's rules and the status of each offering.
type State struct {
	*cluster.Snapshot
	drain.Rules
	Status []nodepools.PoolStatus
}

// New returns a state that has no offerings yet. Without objects, it knows only that each node runs DOKS's own
// DaemonSets.
func New(o *objects.Set, flags drain.Flags, now time.Time) *State {
	options := flags.SnapshotAt(now)
	options.Blind = o == nil
	if o == nil {
		system := &appsv1.DaemonSet{}
		system.Spec.Template.Spec = corev1.PodSpec{
			Containers:  []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: doksnode.SystemPods()}}},
			Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		}
		o = &objects.Set{DaemonSets: []*appsv1.DaemonSet{system}}
	}
	return &State{Snapshot: cluster.New(*o, options), Rules: drain.Rules{Flags: flags, Now: now}}
}

// Group is a pool, or a size that has none yet, as a snapshot takes it in.
type Group struct {
	nodepools.PoolStatus
	Instances []nodepools.Instance
	// Template is its next Node, or nil if that is unknown.
	Template *corev1.Node
}

// GroupOf adds what a provider knows of a group's nodes, which is nothing unless it lists the group.
func GroupOf(provider *adapter.Provider, status nodepools.PoolStatus) Group {
	g := Group{PoolStatus: status}
	if group := provider.NodeGroup(g.GroupID); group != nil {
		g.Instances = group.Nodes()
		g.Template, _ = group.TemplateNodeInfo() // nil stands for the error
	}
	return g
}

// Of returns the state of the groups that a provider scales.
func Of(provider *adapter.Provider, status nodepools.Status, o *objects.Set, flags drain.Flags) *State {
	var groups []Group
	for _, g := range Groups(status) {
		if g.Owner == nodepools.OwnerThis {
			groups = append(groups, GroupOf(provider, g))
		}
	}
	return Build(o, groups, status.Allowances, Flags(flags, provider), time.Now())
}

// Build returns a state that has an offering for each of some groups, in their order.
func Build(o *objects.Set, groups []Group, allowances []nodepools.Allowance, flags drain.Flags, now time.Time) *State {
	s := New(o, flags, now)
	byProviderID := make(map[string]*cluster.Node, len(s.Nodes))
	for _, n := range s.Nodes {
		byProviderID[n.Spec.ProviderID] = n
	}
	for i, g := range groups {
		awaited := 0
		for _, in := range g.Instances {
			if n := byProviderID[in.ID]; n != nil {
				n.Offering = i
				n.Deleted = in.State == nodepools.InstanceDeleting
			} else if in.State == nodepools.InstanceCreating {
				awaited++
			}
		}
		s.matchArrivals(i, g.PoolStatus, awaited)
	}
	s.SetGroups(groups, allowances)
	return s
}

// SetGroups makes the offerings those of some groups, which begin with the ones that the state was built with.
func (s *State) SetGroups(groups []Group, allowances []nodepools.Allowance) {
	s.Offerings = nil
	s.Status = nil
	for _, g := range groups {
		s.offer(g.PoolStatus, g.Template)
	}
	s.Allowances = Allowances(allowances, s.Status)
	s.Floors = floors(s.Status)
}

// matchArrivals gives a group's awaited orders the Nodes that can take pods before the API lists their Droplets.
// Otherwise each would count twice: as a node that is there, and as one that is coming. The surge Nodes of an upgrade
// fill no order.
func (s *State) matchArrivals(offering int, g nodepools.PoolStatus, awaited int) {
	if awaited == 0 || Has(g, nodepools.ReasonUpgrade) {
		return
	}
	for _, n := range s.Nodes {
		if awaited > 0 && n.Offering == cluster.NoOffering && n.Labels[doksnode.LabelPoolID] == g.ID && s.IsYoung(n) &&
			n.Usable() {
			n.Offering = offering
			awaited--
		}
	}
}

// Flags returns the autoscaler's flags, with those that its calls have shown.
func Flags(flags drain.Flags, provider *adapter.Provider) drain.Flags {
	if shown := provider.Flags(); shown != nil {
		flags.Threshold = shown.ScaleDown.UtilizationThreshold
		flags.GPUThreshold = shown.ScaleDown.GPUUtilizationThreshold
		flags.Unneeded = shown.ScaleDown.UnneededTime
		flags.Unready = shown.ScaleDown.UnreadyTime
		flags.Provision = cmp.Or(shown.MaxNodeProvisionTime, flags.Provision)
	}
	return flags
}

func (s *State) offer(g nodepools.PoolStatus, template *corev1.Node) {
	o := cluster.Offering{
		ID:        g.GroupID,
		Name:      g.Name,
		Size:      g.Size,
		Price:     g.HourlyPrice,
		Priority:  *cmp.Or(g.Settings.Priority, new(-1)),
		Threshold: s.Threshold,
		Monthly: invoice.RateOf(g.HourlyPrice, g.MonthlyPrice).
			Monthly(),
		Count:        g.Target,
		Gain:         max(g.Max-g.Target, 0),
		Lose:         max(g.Target-g.Min, 0),
		Least:        OwnMin(g),
		Consolidates: g.Settings.ConsolidateAfter != nil && g.Owner == nodepools.OwnerThis,
		MovesVolumes: *cmp.Or(g.Settings.ConsolidateVolumes, new(false)),
	}
	if o.Consolidates {
		o.EvictsLocalStorage = *cmp.Or(g.Settings.EvictLocalStorage, new(pooltags.EvictNone))
	}
	// A move may take a node that family-min keeps, if it buys another. The snapshot's floors see to that.
	if g.Settings.FamilyMin != nil &&
		len(
			Notes(g, func(n nodepools.Note) bool { return n.StopsShrinking && n.Reason != nodepools.ReasonFamilyMin }),
		) == 0 {
		o.Lose = max(g.Target-o.Least, 0)
	}
	note, stopped := StopsGrowth(g)
	o.Capped = g.Owner == nodepools.OwnerThis &&
		(!stopped || slices.Contains([]nodepools.Reason{nodepools.ReasonFamilyMax, nodepools.ReasonBudget},
			note.Reason))
	if g.Owner != nodepools.OwnerThis {
		o.Foreign = true
		o.Gain = 0
		o.Lose = 0
	}
	percent := g.Settings.ScaleDownUtilization
	if doks.IsGPUSize(g.Size) {
		o.Threshold = s.GPUThreshold
		percent = g.Settings.ScaleDownGPUUtilization
	}
	if percent != nil {
		o.Threshold = float64(*percent) / 100
	}
	if template != nil {
		o.Template = s.Template(template, len(s.Offerings))
	}
	s.Offerings = append(s.Offerings, o)
	s.Status = append(s.Status, g)
}

// Group returns the status of the group that we scale under an id, or nil.
func (s *State) Group(id string) *nodepools.PoolStatus {
	for i := range s.Status {
		if s.Status[i].GroupID == id && !s.Offerings[i].Foreign {
			return &s.Status[i]
		}
	}
	return nil
}

// IsYoung reports whether a node registered within the time that the autoscaler gives an order.
func (s *State) IsYoung(n *cluster.Node) bool {
	return s.Now.Sub(n.CreationTimestamp.Time) < s.Provision
}

// Supply returns the nodes that are really coming: those of a first attempt that is not overdue. A node that has had
// pods has come, even if it has failed since, and an old one without a Node is lost.
func (s *State) Supply() pack.Supply {
	supply := pack.Supply{Coming: make([]int, len(s.Offerings))}
	missing := make([]int, len(s.Offerings))
	for i, g := range s.Status {
		supply.Coming[i] = g.Young
		missing[i] = g.Target
	}
	var starting []*cluster.Node
	for _, n := range s.Nodes {
		switch {
		case n.Offering == cluster.NoOffering || n.Deleted:
		case s.IsYoung(n) && !n.Started() && n.Empty() && !n.Spec.Unschedulable &&
			!doksnode.HasTaint(n.Node, corev1.TaintNodeUnreachable):
			starting = append(starting, n)
		case slices.Contains(s.Status[n.Offering].YoungIDs, n.Spec.ProviderID):
			supply.Coming[n.Offering]--
			fallthrough
		default:
			missing[n.Offering]--
		}
	}
	for i := range supply.Coming {
		supply.Coming[i] = max(min(supply.Coming[i], missing[i]), 0)
	}
	supply.Starting = slices.DeleteFunc(starting, func(n *cluster.Node) bool { return supply.Coming[n.Offering] == 0 })
	return supply
}

// Demand returns one of some waiting pods that a new node of some offering would take, or nil.
func (s *State) Demand(pods []*cluster.Pod, among func(offering int) bool) *cluster.Pod {
	for i, o := range s.Offerings {
		if o.Template == nil || len(pods) == 0 || !among(i) {
			continue
		}
		at := slices.IndexFunc(pods, func(p *cluster.Pod) bool {
			return o.Template.CouldTake(p) && s.FitsNew(p, o.Template)
		})
		if at >= 0 {
			return pods[at]
		}
	}
	return nil
}
