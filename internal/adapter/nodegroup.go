package adapter

import (
	"context"
	"sync/atomic"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// The autoscaler marks the nodes that it makes up for instances without a Node object.
const (
	fakeNodeReason   = "k8s.io/cluster-autoscaler/fake-node-reason"
	fakeUnregistered = "unregistered"
)

const whyUnneeded = "the autoscaler no longer needs the node"

// NodeGroup is one node group, as the autoscaler sees it.
type NodeGroup struct {
	*nodepools.NodeGroup
	provider *Provider
	shown    atomic.Pointer[shown]

	// The lock of the pools covers the fields below.

	holds []limits.Hold
	// consolidated is set while the daemon, and not the autoscaler, removes the group's nodes.
	consolidated bool
	// optionsWithheld is set while the autoscaler must not be sent the group's options.
	optionsWithheld bool
	advertised      advertisedLimits
	breaker         breaker
}

// Node is what the autoscaler tells of a node. Only ProviderID is needed.
type Node struct {
	ProviderID  string
	Labels      map[string]string
	Annotations map[string]string
}

// Debug describes the group, with the reasons for any restriction.
func (g *NodeGroup) Debug() string { return g.shown.Load().debug }

// MinSize is the group's min. While the daemon removes the group's nodes, it is at least the target.
func (g *NodeGroup) MinSize() int { return g.shown.Load().min }

// MaxSize is the group's max. Just after a start it also leaves room to ask again for the nodes on order, which buys
// nothing; see [Provider.Resume].
func (g *NodeGroup) MaxSize() int { return g.shown.Load().max }

// TargetSize counts the nodes that the pool has or awaits. Like both limits, it also counts the Nodes that would hide
// an order from the autoscaler.
func (g *NodeGroup) TargetSize() int { return g.shown.Load().target }

// DeleteNodes removes the nodes that the autoscaler no longer needs; see [nodepools.NodeGroup.Delete].
func (g *NodeGroup) DeleteNodes(ctx context.Context, nodes []Node) error {
	return g.Delete(ctx, nodes, nodepools.Removal{Why: whyUnneeded})
}

// ForceDeleteNodes is DeleteNodes, except that nodes which never came up are removed even below min.
func (g *NodeGroup) ForceDeleteNodes(ctx context.Context, nodes []Node) error {
	return g.Delete(ctx, nodes, nodepools.Removal{Why: whyUnneeded, Force: true})
}

// Delete is [nodepools.NodeGroup.Delete], except that it removes no node that has joined while scale-down is paused.
func (g *NodeGroup) Delete(ctx context.Context, nodes []Node, how nodepools.Removal) error {
	named := make([]nodepools.Node, len(nodes))
	for i, n := range nodes {
		named[i] = nodepools.Node{
			ProviderID:   n.ProviderID,
			Unregistered: n.Annotations[fakeNodeReason] == fakeUnregistered,
		}
	}
	how.Veto = g.provider.holds.refuseWhilePaused
	return g.NodeGroup.Delete(ctx, named, how)
}
