// Package moves finds the nodes that are worth replacing. It is deterministic, and has no I/O and no clock.
package moves

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/fit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

// Group is a pool that we scale, or a size that has no pool yet.
type Group struct {
	ID, Name, Size string
	Price          float64
	Priority       int
	// Template is nil if it is unknown. PerNode holds the pods that come with each new node.
	Template *corev1.Node
	PerNode  []*corev1.Pod
	// Count is the target size, which a move may raise by Gain or lower by Lose.
	Count, Gain, Lose int
	// Consolidates is set if the group has opted in to losing nodes.
	Consolidates bool
	// Threshold is the utilization under which the autoscaler removes nodes by itself.
	Threshold float64
}

// NoGroup is the group of a node that we do not scale.
const NoGroup = -1

// Node is a Node with the pods that take room on it.
type Node struct {
	*corev1.Node
	// Group is an index into the cluster's groups.
	Group int
	Pods  []*corev1.Pod
	// Unsettled is set until the pods have been left alone for long enough.
	Unsettled bool
	// Deleted is set while DOKS deletes the Droplet.
	Deleted bool
}

// Floor is the nodes that some groups keep together.
type Floor struct {
	Groups []int
	Nodes  int
}

// Cluster is what to plan for. Its limits are on purchases, by the indexes of the groups.
type Cluster struct {
	Groups  []Group
	Limits  []pack.Limit
	Floors  []Floor
	Nodes   []Node
	Waiting []*corev1.Pod
	drain.Rules
}

// Usable reports whether the scheduler puts pods on the node.
func (n Node) Usable() bool {
	return !n.Deleted && !n.Spec.Unschedulable && n.DeletionTimestamp == nil && readiness.HasStarted(n.Node, "") && !drain.Draining(n.Node)
}

// repels reports whether a pod on the node may keep others off it.
func (n Node) repels() bool {
	return slices.ContainsFunc(n.Pods, func(pod *corev1.Pod) bool { return slices.Contains(fit.Unmodelled(pod), fit.AntiAffinity) })
}

// Guard names what asks for the node to be left alone, or is empty. The autoscaler does not know the annotation.
func (n Node) Guard() string {
	if value := n.Annotations[doksnode.DoNotDisrupt]; value != "" && value != "false" {
		return "node " + n.Name
	}
	for _, pod := range n.Pods {
		if value := pod.Annotations[doksnode.DoNotDisrupt]; value != "" && value != "false" {
			return "pod " + pod.Namespace + "/" + pod.Name
		}
	}
	return ""
}

// Empty reports whether a node has no pod that would have to move.
func (c Cluster) Empty(n Node) bool { return !slices.ContainsFunc(n.Pods, c.Moves) }

// Exposes reports whether the autoscaler may drain a node once its group has a threshold.
func (c Cluster) Exposes(n Node, threshold float64) bool {
	used, _ := c.Utilization(n.Node, n.Pods)
	return used < threshold && n.Annotations[doksnode.ScaleDownDisabled] != "true"
}

// Demand returns a waiting pod that a new node of some group would take, or nil.
func (c Cluster) Demand(among func(group int) bool) *corev1.Pod {
	for i, g := range c.Groups {
		if g.Template == nil || !among(i) {
			continue
		}
		for _, pod := range c.Waiting {
			if !c.Expendable(pod) && len(fit.Check(pod, g.Template, g.PerNode)) == 0 {
				return pod
			}
		}
	}
	return nil
}

// Bill returns what the groups cost, in USD an hour.
func (c Cluster) Bill() (bill float64) {
	for _, g := range c.Groups {
		bill += float64(g.Count) * g.Price
	}
	return bill
}
