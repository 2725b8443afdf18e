package dokstest

import (
	"maps"
	"slices"
	"strconv"
	"time"
)

// PoolState is the truth about a pool at one moment, including what the API does not show.
type PoolState struct {
	ID, ClusterID, Name string
	Size                Size
	Count               int      // what the API reports
	Target              int      // live nodes wanted: Count without the deleted nodes that are still in it
	Tags                []string // custom tags only
	Labels              map[string]string
	Taints              []Taint
	AutoScale           bool
	MinNodes, MaxNodes  int
	Upgrading, Deleted  bool
	Nodes               []Node // oldest first, unlisted ones included
}

// Node is a node, or a slot that will become one.
type Node struct {
	ID        string
	Name      string // empty without a Droplet
	DropletID int    // zero without a Droplet
	State     NodeState
	Listed    bool // whether the API shows it
	Surge     bool // an extra of an upgrade, outside the count
	OrderedAt time.Time
}

// ProviderID returns the spec.providerID of the Kubernetes Node, or "" without a Droplet.
func (n Node) ProviderID() string {
	if n.DropletID == 0 {
		return ""
	}
	return "digitalocean://" + strconv.Itoa(n.DropletID)
}

// In returns the nodes that are in one of the states.
func (p PoolState) In(states ...NodeState) []Node {
	return slices.DeleteFunc(slices.Clone(p.Nodes), func(n Node) bool { return !slices.Contains(states, n.State) })
}

// State returns a copy of the pool's present state.
func (p *Pool) State() PoolState {
	defer p.sim.lock()()
	return p.state()
}

func (p *Pool) state() PoolState {
	return PoolState{
		ID: p.id, ClusterID: p.cluster.id, Name: p.spec.Name, Size: *p.sim.size(p.spec.Size),
		Count: p.count(), Target: p.target(),
		Tags: slices.Clone(p.spec.Tags), Labels: maps.Clone(p.spec.Labels), Taints: slices.Clone(p.spec.Taints),
		AutoScale: p.spec.AutoScale, MinNodes: p.spec.MinNodes, MaxNodes: p.spec.MaxNodes,
		Upgrading: p.cluster.upgrading, Deleted: p.deleted(),
		Nodes: convert(p.nodes, func(n *node) Node {
			return Node{n.id, n.name, n.dropletID, n.state, p.lists(n), n.surge, n.orderedAt}
		}),
	}
}

// Outcomes counts what has happened to nodes.
type Outcomes struct {
	Ordered Tally // nodes asked for, delivered or not
	Bought  Tally // Droplets created
	Lost    Tally // running nodes removed without being named in a DELETE request
	Deleted int   // nodes named in a DELETE request that took effect
}

// Tally splits a number by its cause.
type Tally struct {
	API         int // a request
	Outside     int // a method of Simulator or Pool, upgrades included
	Replacement int // a DELETE request with replace=1
}

type origin int

const (
	outside origin = iota
	api
	replacement
)

func (t *Tally) add(by origin) {
	switch by {
	case outside:
		t.Outside++
	case api:
		t.API++
	case replacement:
		t.Replacement++
	}
}

// Outcomes returns the sums over all pools, deleted ones included.
func (s *Simulator) Outcomes() Outcomes {
	defer s.lock()()
	return s.outcomes
}

// Outcomes returns the pool's share of [Simulator.Outcomes].
func (p *Pool) Outcomes() Outcomes {
	defer p.sim.lock()()
	return p.outcomes
}

func (p *Pool) record(change func(*Outcomes)) {
	change(&p.outcomes)
	change(&p.sim.outcomes)
}
