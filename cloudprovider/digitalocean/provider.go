package digitalocean

import (
	"context"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// Provider is one cluster's node pools. Create it with [New].
type Provider nodepools.Provider

// New returns a provider that knows no pool until [Provider.Refresh] has succeeded. It does not use the network.
func New(config Config, options ...Option) (*Provider, error) {
	converted := make([]nodepools.Option, len(options))
	for i, option := range options {
		converted[i] = nodepools.Option(option)
	}
	pools, err := nodepools.New(nodepools.Config(config), converted...)
	return (*Provider)(pools), err
}

func (p *Provider) pools() *nodepools.Provider { return (*nodepools.Provider)(p) }

// Refresh lists the pools, unless the list is younger than the refresh interval and nothing is changing.
//
// It fails only while the pools have never been loaded. After that it keeps the last list, and [Provider.Status] has
// the error. It then waits a second at most for any request, which goes on in the background.
//
// From its second call on it also maintains the pools. It orders the nodes of the tag min-during, replaces Droplets
// that never became Nodes, deletes nodes whose order was withdrawn, and edits and deletes the pools that it has created
// for other sizes. [AsObserver] turns that off.
func (p *Provider) Refresh(ctx context.Context) error { return p.pools().Refresh(ctx) }

// Load repeats the first Refresh until it succeeds or ctx ends, and logs each failure.
func (p *Provider) Load(ctx context.Context) error { return p.pools().Load(ctx) }

// Resume is the Refresh for a process that has just taken over from another, as after a leader election. It lists the
// pools unless that has just happened, and reloads the [Store].
func (p *Provider) Resume(ctx context.Context) error { return p.pools().Resume(ctx) }

// Cleanup ends the requests that a Refresh has left running, and releases idle connections. The provider stays usable.
func (p *Provider) Cleanup() { p.pools().Cleanup() }

// NodeGroups returns a group for each pool that is opted in, and for each other size that its tags name. A pool that
// is opted out stays for 15 minutes more, during which it refuses every change.
func (p *Provider) NodeGroups() []*NodeGroup {
	var groups []*NodeGroup
	for _, g := range p.pools().NodeGroups() {
		groups = append(groups, (*NodeGroup)(g))
	}
	return groups
}

// FindNodeGroup returns the group of the pool with a name. If there is not exactly one, it fails with [ErrNoNodeGroup],
// and the error says whether the name is unknown, the pool is not opted in, or several pools share the name.
func (p *Provider) FindNodeGroup(name string) (*NodeGroup, error) {
	g, err := p.pools().FindNodeGroup(name)
	return (*NodeGroup)(g), err
}

// NodeGroupByName is [Provider.FindNodeGroup] with nil in place of the error.
func (p *Provider) NodeGroupByName(name string) *NodeGroup {
	g, _ := p.FindNodeGroup(name)
	return g
}

// NodeGroup returns the group with an [NodeGroup.ID], or nil.
func (p *Provider) NodeGroup(id string) *NodeGroup { return (*NodeGroup)(p.pools().NodeGroup(id)) }

// NodeGroupForNode returns the group of a node or a placeholder, or nil if it is in none.
func (p *Provider) NodeGroupForNode(providerID string) *NodeGroup {
	return (*NodeGroup)(p.pools().NodeGroupForNode(providerID))
}

// HasInstance reports whether a node exists and is not being deleted. For a node that no pool lists, known is false: it
// may be gone, or not a pool's node at all.
func (p *Provider) HasInstance(providerID string) (exists, known bool) {
	return p.pools().HasInstance(providerID)
}
