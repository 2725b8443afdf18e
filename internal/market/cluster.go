package market

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/fit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
)

// View is the cache of Kubernetes. Its methods fail while it is stale.
type View interface {
	digitalocean.ClusterView
	DaemonSets(context.Context) ([]*appsv1.DaemonSet, error)
	DisruptionBudgets(context.Context) ([]*policyv1.PodDisruptionBudget, error)
}

// Objects is what a View holds.
type Objects struct {
	Nodes      []*corev1.Node
	Pods       []*corev1.Pod
	DaemonSets []*appsv1.DaemonSet
	Budgets    []*policyv1.PodDisruptionBudget
}

// Read returns all of a view, or fails.
func Read(ctx context.Context, view View) (o Objects, err error) {
	var errs [4]error
	o.Nodes, errs[0] = view.Nodes(ctx)
	o.Pods, errs[1] = view.Pods(ctx)
	o.DaemonSets, errs[2] = view.DaemonSets(ctx)
	o.Budgets, errs[3] = view.DisruptionBudgets(ctx)
	return o, errors.Join(errs[:]...)
}

// Cluster is the planners' cluster, with the status of each of its groups.
type Cluster struct {
	moves.Cluster
	Status []digitalocean.PoolStatus
}

// Flags returns the autoscaler's flags, with those that its calls have shown.
func Flags(flags drain.Flags, status digitalocean.Status) drain.Flags {
	if shown := status.Autoscaler; shown != nil {
		flags.Threshold, flags.GPUThreshold = shown.ScaleDown.UtilizationThreshold, shown.ScaleDown.GPUUtilizationThreshold
		flags.Unneeded, flags.Provision = shown.ScaleDown.UnneededTime, cmp.Or(shown.MaxNodeProvisionTime, flags.Provision)
	}
	return flags
}

// Cluster joins the groups that we scale with the objects.
func (m Market) Cluster(status digitalocean.Status, o Objects, flags drain.Flags) Cluster {
	c := Cluster{Cluster: moves.Cluster{Rules: drain.Rules{Flags: flags, Budgets: o.Budgets}}}
	index, deleting := map[string]int{}, map[string]bool{}
	for _, s := range Groups(status) {
		if s.Owner != digitalocean.OwnerThis {
			continue
		}
		g := NewGroup(s, flags)
		if group := m.Provider.NodeGroup(s.GroupID); group != nil {
			g.Template, _ = group.TemplateNodeInfo() // nil stands for the error
			for _, in := range group.Nodes() {
				deleting[in.ID] = in.State == digitalocean.InstanceDeleting
			}
		}
		if g.Template != nil {
			g.PerNode = fit.DaemonPods(g.Template, o.DaemonSets)
		}
		index[s.GroupID], c.Groups, c.Status = len(c.Groups), append(c.Groups, g), append(c.Status, s)
	}
	c.Limits, c.Floors = Limits(status.Allowances, c.Status), Floors(c.Status)
	c.Nodes, c.Waiting = o.Place(func(node *corev1.Node) int {
		if group := m.Provider.NodeGroupForNode(node.Spec.ProviderID); group != nil {
			if i, ours := index[group.ID()]; ours {
				return i
			}
		}
		return moves.NoGroup
	})
	for i, n := range c.Nodes {
		c.Nodes[i].Deleted = deleting[n.Spec.ProviderID]
	}
	return c
}

// NewGroup returns a group without its template.
func NewGroup(s digitalocean.PoolStatus, flags drain.Flags) moves.Group {
	g := moves.Group{
		ID: s.GroupID, Name: s.Name, Size: s.Size, Price: s.HourlyPrice, Priority: -1, Threshold: flags.Threshold,
		Count: s.Target, Gain: max(s.Max-s.Target, 0), Lose: max(s.Target-s.Min, 0), Consolidates: s.Settings.ConsolidateAfter != nil,
	}
	// A move may take a node that family-min keeps, if it buys another. The cluster's floors see to that.
	if s.Settings.FamilyMin != nil && len(Notes(s, func(n digitalocean.Note) bool { return n.StopsShrinking && n.Reason != digitalocean.ReasonFamilyMin })) == 0 {
		g.Lose = max(s.Target-s.ConfiguredMin, 0)
	}
	if s.Settings.Priority != nil {
		g.Priority = *s.Settings.Priority
	}
	percent := s.Settings.ScaleDownUtilization
	if doks.IsGPUSize(s.Size) {
		g.Threshold, percent = flags.GPUThreshold, s.Settings.ScaleDownGPUUtilization
	}
	if percent != nil {
		g.Threshold = float64(*percent) / 100
	}
	return g
}

// Place returns the nodes with their pods, both in order of name, and the pods that wait for a node.
func (o Objects) Place(groupOf func(*corev1.Node) int) (nodes []moves.Node, waiting []*corev1.Pod) {
	byNode := map[string][]*corev1.Pod{}
	for _, pod := range slices.SortedFunc(slices.Values(o.Pods), func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		switch node := cmp.Or(pod.Spec.NodeName, pod.Status.NominatedNodeName); {
		case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		case node != "":
			byNode[node] = append(byNode[node], pod)
		case fit.Waiting(pod):
			waiting = append(waiting, pod)
		}
	}
	for _, node := range o.Nodes {
		nodes = append(nodes, moves.Node{Node: node, Group: groupOf(node), Pods: byNode[node.Name]})
	}
	slices.SortFunc(nodes, func(a, b moves.Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes, waiting
}

// Requested returns the mean share of some nodes that pods request, by each node's fullest resource.
func Requested(nodes ...moves.Node) (share float64) {
	for _, n := range nodes {
		used, _ := drain.Flags{ExpendableBelow: math.MinInt32}.Utilization(n.Node, n.Pods)
		share += min(used, 1) / float64(len(nodes))
	}
	return share
}
