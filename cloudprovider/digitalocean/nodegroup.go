package digitalocean

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// NodeGroup is one node pool, or another size that a pool's tags name, whose pool its first order creates. It always
// answers with the provider's latest knowledge.
//
// A nil *NodeGroup, which a lookup returns when it finds none, has no nodes, and every change fails with
// [ErrNoNodeGroup].
type NodeGroup nodepools.NodeGroup

// read returns what get says of a group, or the zero value for a nil one.
func read[T any](g *NodeGroup, get func(*nodepools.NodeGroup) T) (value T) {
	if g == nil {
		return value
	}
	return get((*nodepools.NodeGroup)(g))
}

// change makes a write to a group that is not nil.
func (g *NodeGroup) change(write func(*nodepools.NodeGroup) error) error {
	if g == nil {
		return errNilGroup
	}
	return exportError(write((*nodepools.NodeGroup)(g)))
}

// ID returns the pool's UUID. For another size of a pool, it returns that pool's UUID, a dash and the size's slug.
func (g *NodeGroup) ID() string { return read(g, (*nodepools.NodeGroup).ID) }

// Name returns the name of the pool, or the one that it will get.
func (g *NodeGroup) Name() string { return read(g, (*nodepools.NodeGroup).Name) }

// MinSize is the pool's min, or more while nodes should not be removed or the tag min-during asks for them.
func (g *NodeGroup) MinSize() int { return read(g, (*nodepools.NodeGroup).MinSize) }

// MaxSize is the pool's max, or less while nodes should not be bought.
func (g *NodeGroup) MaxSize() int { return read(g, (*nodepools.NodeGroup).MaxSize) }

// TargetSize counts the nodes that the pool has or awaits. It leaves out nodes that are being deleted, and orders that
// were withdrawn.
func (g *NodeGroup) TargetSize() int { return read(g, (*nodepools.NodeGroup).TargetSize) }

// Nodes returns an instance for every node of the target size, and for every other Droplet of the pool.
func (g *NodeGroup) Nodes() []Instance {
	var instances []Instance
	for _, in := range read(g, (*nodepools.NodeGroup).Nodes) {
		instances = append(instances, Instance{
			ID:    in.ID,
			Name:  in.Name,
			State: InstanceState(in.State),
			Error: (*InstanceError)(in.Error),
		})
	}
	return instances
}

// TemplateNodeInfo returns the Node that the pool's next Droplet will become, or [ErrNoTemplate].
func (g *NodeGroup) TemplateNodeInfo() (*corev1.Node, error) {
	if g == nil {
		return nil, errNilGroup
	}
	return (*nodepools.NodeGroup)(g).TemplateNodeInfo()
}

// IncreaseSize raises the target by delta nodes, which TargetSize and Nodes show by the time it returns. An order that
// was withdrawn, and still stands at DigitalOcean, is used before a new one is placed.
//
// It orders all of the nodes or none, with one exception. At the account's Droplet limit it orders as many as there is
// room for, and if that is any, the error is a [*PartialOrderError].
func (g *NodeGroup) IncreaseSize(ctx context.Context, delta int) error {
	return g.change(func(group *nodepools.NodeGroup) error {
		return group.Order(ctx, delta, "the program asked for more nodes", nil)
	})
}

// GrowTo raises the target to a size, unless it is that large already, so repeating the call buys nothing twice. It
// orders all of those nodes or none. The log gives why as the reason.
func (g *NodeGroup) GrowTo(ctx context.Context, size int, why string) error {
	return g.change(func(group *nodepools.NodeGroup) error { return group.GrowTo(ctx, size, why) })
}

const whyUnneeded = "the program no longer needs the node"

// DeleteNodes removes these nodes of the group, which TargetSize shows by the time it returns.
//
// It removes nothing if one of the nodes is another pool's, or if the healthy ones would take the pool below its min.
// At min, a node that never came up is replaced instead. A placeholder that has no node to delete is withdrawn. A node
// that is already gone, and a placeholder that has since got its Droplet, are left alone without an error.
func (g *NodeGroup) DeleteNodes(ctx context.Context, nodes []Node) error {
	return g.DeleteDrained(ctx, nodes, whyUnneeded)
}

// DeleteDrained is [NodeGroup.DeleteNodes] with your own reason for the log.
func (g *NodeGroup) DeleteDrained(ctx context.Context, nodes []Node, why string) error {
	return g.delete(ctx, nodes, nodepools.Removal{Why: why})
}

// ForceDeleteNodes is [NodeGroup.DeleteNodes], except that nodes which never came up are removed even below min.
func (g *NodeGroup) ForceDeleteNodes(ctx context.Context, nodes []Node) error {
	return g.delete(ctx, nodes, nodepools.Removal{Why: whyUnneeded, Force: true})
}

func (g *NodeGroup) delete(ctx context.Context, nodes []Node, how nodepools.Removal) error {
	named := make([]nodepools.Node, len(nodes))
	for i, n := range nodes {
		named[i].ProviderID = n.ProviderID
	}
	return g.change(func(group *nodepools.NodeGroup) error { return group.Delete(ctx, named, how) })
}

// DecreaseTargetSize withdraws up to -delta orders that have no Droplet yet, without going below min. It never removes
// a node that has one, and fails if there is nothing to withdraw.
//
// DigitalOcean cannot cancel an order without the risk of losing a running node. A withdrawn order therefore leaves
// only the target. If its node still comes, a Refresh deletes it.
func (g *NodeGroup) DecreaseTargetSize(ctx context.Context, delta int) error {
	return g.change(func(group *nodepools.NodeGroup) error { return group.DecreaseTargetSize(ctx, delta) })
}
