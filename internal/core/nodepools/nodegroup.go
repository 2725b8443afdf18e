package nodepools

import (
	"errors"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
)

// NodeGroup is one node pool, or a size whose pool its first order creates. It always answers with the provider's
// latest knowledge.
type NodeGroup struct {
	provider    *Provider
	member      *member
	state       atomic.Pointer[groupState]
	lastRefusal atomic.Pointer[limits.Refusal]
}

// Node names a node or a placeholder that is to be deleted.
type Node struct {
	ProviderID string
	// Unregistered is set if the caller knows that the Droplet has never become a Node.
	Unregistered bool
}

// Instance is a node of a group, or a placeholder for one that is on order.
type Instance struct {
	// ID is digitalocean://<droplet id> once there is a Droplet. Until then it is a
	// placeholder, which stays the same across refreshes and is never reused.
	ID string
	// Name is that of its Kubernetes Node. It is empty until DigitalOcean has named the node.
	Name  string
	State InstanceState
	// Error is set on a placeholder that was not delivered in time.
	Error *InstanceError
}

// InstanceState is where an instance is in its life.
type InstanceState int

// The states have the autoscaler's numbers.
const (
	InstanceRunning InstanceState = iota + 1
	InstanceCreating
	InstanceDeleting
)

// InstanceError tells the autoscaler that an instance will not come. It is of the class "out of resources".
type InstanceError struct{ Code, Message string }

// ErrNoTemplate means that neither the template endpoint nor the size list describes a pool's nodes.
var ErrNoTemplate = errors.New("no template is known for the pool")

// ID returns the pool's UUID. For a sibling, before and after its pool is created, it returns the
// parent's UUID, a dash and the size's slug.
func (g *NodeGroup) ID() string { return g.member.id }

// Name returns the name of the pool, or the one that it will get.
func (g *NodeGroup) Name() string { return g.state.Load().status.Name }

// Size returns the slug of the pool's Droplet size.
func (g *NodeGroup) Size() string { return g.state.Load().status.Size }

// MinSize is the user's min, or more while nodes must not be removed or a window of min-during asks for them.
func (g *NodeGroup) MinSize() int { return g.state.Load().status.Min }

// MaxSize is the user's max, or less while nodes must not be bought.
func (g *NodeGroup) MaxSize() int { return g.state.Load().status.Max }

// TargetSize counts the nodes that the pool has or awaits, without those being deleted and the orders that were given
// up.
func (g *NodeGroup) TargetSize() int { return g.state.Load().status.Target }

// Nodes returns an instance for every node of the target size, and for every other Droplet of the pool.
func (g *NodeGroup) Nodes() []Instance { return slices.Clone(g.state.Load().instances) }

// TemplateNodeInfo returns the Node that the pool's next Droplet will become, or [ErrNoTemplate].
func (g *NodeGroup) TemplateNodeInfo() (*corev1.Node, error) {
	if node := g.provider.catalog.Template(g.member.id); node != nil {
		return node, nil
	}
	return nil, ErrNoTemplate
}

// Allocatable returns that of the group's template, which must not be changed, or nil.
func (g *NodeGroup) Allocatable() corev1.ResourceList {
	return g.provider.catalog.Allocatable(g.member.id)
}
