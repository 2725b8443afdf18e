// Package adapter fits the node pools to the Cluster Autoscaler. Both ways to run with it use this package: the gRPC
// service in externalgrpc, and the provider that is compiled in from cloudprovider/builtin.
//
// The autoscaler cannot be told what to do, so the adapter steers it through the sizes and options that it reports.
// It also guards against the autoscaler's known faults:
//
//   - After a restart, the autoscaler asks again for the nodes that are on their way (restart.go).
//   - It overlooks an order while a Node outside the target is registered (sizes.go).
//   - It orders by limits that it read earlier in its loop, and backs off for minutes if it is refused (order.go).
//   - Over gRPC, it loses a group's startup time when it is sent options (options.go).
//   - It can buy nodes again and again for a pod that never runs on them (breaker.go).
package adapter

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
)

// Provider is one cluster's node pools, as the autoscaler sees them. It is safe for concurrent use.
type Provider struct {
	*nodepools.Provider
	options Options
	// groups holds a *NodeGroup for each *nodepools.NodeGroup.
	groups sync.Map
	// flags is nil until the autoscaler has shown them.
	flags atomic.Pointer[Flags]
	// asksForInstances is set if the autoscaler calls HasInstance, and so leaves deleting nodes out itself.
	asksForInstances atomic.Bool
	loops            loopTimer
	holds            holds
	// orderPace keeps a stream of small orders well inside the API's rate limit.
	orderPace *rate.Limiter
	// listFailed keeps the warning about unreadable Nodes to one for each outage.
	listFailed atomic.Bool
}

// Options holds what only the adapter needs. The zero value is valid.
type Options struct {
	// ListNodes stands in for a missing or stale view of the cluster. It is called only after a restart.
	ListNodes     readiness.Lister
	StartupTaints readiness.KnownTaints
}

// New returns a provider that knows no pool until a Refresh has succeeded.
func New(config nodepools.Config, options Options, forPools ...nodepools.Option) (*Provider, error) {
	p := &Provider{options: options, orderPace: rate.NewLimiter(rate.Every(orderInterval), orderBurst)}
	pools, err := nodepools.New(config, append(slices.Clip(forPools), nodepools.WithSupervisor(supervisor{p}))...)
	if err != nil {
		return nil, err
	}
	p.Provider = pools
	return p, nil
}

// Refresh is called before each of the autoscaler's loops; see [nodepools.Provider.Refresh].
func (p *Provider) Refresh(ctx context.Context) error {
	if p.Loaded() {
		p.loops.tick(time.Now())
	}
	return p.Provider.Refresh(ctx)
}

// NodeGroups returns the groups that the autoscaler is to see.
func (p *Provider) NodeGroups() []*NodeGroup {
	var groups []*NodeGroup
	for _, pool := range p.Provider.NodeGroups() {
		if g := p.find(pool); g != nil {
			groups = append(groups, g)
		}
	}
	return groups
}

// NodeGroup returns the group with an id, or nil.
func (p *Provider) NodeGroup(id string) *NodeGroup { return p.find(p.Provider.NodeGroup(id)) }

// NodeGroupForNode returns the group of a node or a placeholder, or nil if it is in none.
func (p *Provider) NodeGroupForNode(providerID string) *NodeGroup {
	return p.find(p.Provider.NodeGroupForNode(providerID))
}

// HasInstance is [nodepools.Provider.HasInstance]. An autoscaler that asks this needs no padding for deleting nodes.
func (p *Provider) HasInstance(providerID string) (exists, known bool) {
	p.asksForInstances.Store(true)
	return p.Provider.HasInstance(providerID)
}

// find returns nil for nil, and for a group that the Refresh under way has just dropped.
func (p *Provider) find(pool *nodepools.NodeGroup) *NodeGroup {
	stored, _ := p.groups.Load(pool)
	g, _ := stored.(*NodeGroup)
	return g
}

// groupOf returns the group of an entry, and makes it if it is new. It runs under the lock of the pools.
func (p *Provider) groupOf(e nodepools.Entry) *NodeGroup {
	if g := p.find(e.Group()); g != nil {
		return g
	}
	g := &NodeGroup{NodeGroup: e.Group(), provider: p}
	p.groups.Store(e.Group(), g)
	return g
}

// forgetAllBut drops the groups that the cache no longer has.
func (p *Provider) forgetAllBut(entries []nodepools.Entry) {
	present := make(map[*NodeGroup]bool, len(entries))
	for _, e := range entries {
		present[p.groupOf(e)] = true
	}
	for key, stored := range p.groups.Range {
		if g, _ := stored.(*NodeGroup); !present[g] {
			p.groups.Delete(key)
		}
	}
}
