package dokstest

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// PoolSpec describes a pool for [Simulator.AddPool].
type PoolSpec struct {
	ClusterID          string // default [ClusterID]
	Name               string
	Size               string // default s-2vcpu-4gb
	Count              int
	Tags               []string // custom tags; DOKS adds its own three
	Labels             map[string]string
	Taints             []Taint
	AutoScale          bool
	MinNodes, MaxNodes int
	NodeAge            time.Duration // how long ago its running nodes were ordered; default 6 h
}

// Taint is a Kubernetes taint on the nodes of a pool.
type Taint struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Effect string `json:"effect"`
}

// Pool is a handle on a node pool, for changes from outside the API client under test. Once the pool is
// deleted, it gets no more nodes.
type Pool struct {
	sim     *Simulator
	id      string
	cluster *cluster
	spec    PoolSpec // its Count and NodeAge matter at creation only

	nodes     []*node   // oldest first
	nextEvent time.Time // no node changes before this; zero if none ever will
	goneAt    time.Time // zero until the pool is deleted
	timings   *Timings
	stall     Stall
	stallNext int
	outcomes  Outcomes
	billed    []interval // those that have ended; a node holds the start of its open one
}

// AddPool adds a pool whose nodes are already running and count as neither ordered nor bought. It panics if
// the cluster or the size is unknown.
func (s *Simulator) AddPool(spec PoolSpec) *Pool {
	defer s.lock()()
	c := s.cluster(cmp.Or(spec.ClusterID, ClusterID))
	if c == nil {
		panic("dokstest: unknown cluster " + spec.ClusterID + ": call AddCluster first")
	}
	spec.Size = s.mustSize(cmp.Or(spec.Size, defaultSize)).Slug
	p := s.newPool(c, spec)
	born := s.now.Add(-cmp.Or(spec.NodeAge, 6*time.Hour))
	for range spec.Count {
		n := &node{id: s.newID(), state: Running, orderedAt: born, updatedAt: born, billedFrom: s.now}
		p.giveDroplet(n)
		p.nodes = append(p.nodes, n)
	}
	return p
}

// Pools returns the pools of all clusters, oldest first, without those that are gone.
func (s *Simulator) Pools() []*Pool {
	defer s.lock()()
	return slices.Clone(s.pools)
}

func (s *Simulator) newPool(c *cluster, spec PoolSpec) *Pool {
	spec.Tags = s.storedTags(spec.Tags, true)
	spec.Labels = maps.Clone(spec.Labels)
	spec.Taints = slices.Clone(spec.Taints)
	p := &Pool{sim: s, id: s.newID(), cluster: c, spec: spec}
	s.pools = append(s.pools, p)
	c.everyPool = append(c.everyPool, p)
	return p
}

// ID returns the pool's UUID.
func (p *Pool) ID() string { return p.id }

// Resize sets the count, with the same effect on nodes as a PUT.
func (p *Pool) Resize(count int) {
	defer p.sim.lock()()
	p.setCount(max(0, count), outside)
}

// DeleteNode deletes a node by its UUID and shrinks the pool. It reports whether the pool had such a node
// that was not yet being deleted.
func (p *Pool) DeleteNode(id string) bool {
	defer p.sim.lock()()
	n := p.node(id)
	if n == nil || n.leaving() {
		return false
	}
	p.noteLoss(n, outside)
	p.deleteNode(n, deletion{})
	return true
}

// Delete deletes the pool. It stays listed for as long as its nodes take to go.
func (p *Pool) Delete() {
	defer p.sim.lock()()
	p.delete(outside)
}

// Rename changes the pool's name. Its nodes keep theirs.
func (p *Pool) Rename(name string) {
	defer p.sim.lock()()
	p.spec.Name = name
}

// SetTags replaces the custom tags.
func (p *Pool) SetTags(tags ...string) {
	defer p.sim.lock()()
	p.spec.Tags = p.sim.storedTags(tags, false)
}

// SetLabels replaces the labels.
func (p *Pool) SetLabels(labels map[string]string) {
	defer p.sim.lock()()
	p.spec.Labels = maps.Clone(labels)
}

// SetTaints replaces the taints.
func (p *Pool) SetTaints(taints ...Taint) {
	defer p.sim.lock()()
	p.spec.Taints = slices.Clone(taints)
}

// SetAutoScale hands the pool to the managed autoscaler, or takes it back. That autoscaler is not simulated.
func (p *Pool) SetAutoScale(on bool, minNodes, maxNodes int) {
	defer p.sim.lock()()
	p.spec.AutoScale = on
	p.spec.MinNodes = minNodes
	p.spec.MaxNodes = maxNodes
}

// SetTimings overrides [Simulator.SetTimings] for this pool.
func (p *Pool) SetTimings(t Timings) {
	defer p.sim.lock()()
	p.timings = &t
}

// Stall makes the next n nodes that are ordered, or [All], stop short of running. Zero ends that for later
// orders, and leaves stalled nodes as they are.
func (p *Pool) Stall(n int, at Stall) {
	defer p.sim.lock()()
	p.stallNext = n
	p.stall = at
}

// Unstall ends [Pool.Stall], and lets stalled nodes go on as if they had been ordered now.
func (p *Pool) Unstall() {
	defer p.sim.lock()()
	p.stallNext = 0
	for _, n := range p.nodes {
		if n.stall != 0 {
			n.stall = 0
			p.schedule(n)
		}
	}
	p.touch()
}

// StartUpgrade puts the first cluster in the state "upgrading" and orders up to surge extra nodes for each
// of its pools, no more than the pool has. Counts stay as they are.
func (s *Simulator) StartUpgrade(surge int) {
	defer s.lock()()
	c := s.clusters[0]
	if c.upgrading {
		return
	}
	c.upgrading = true
	for _, p := range s.poolsOf(c) {
		for range min(surge, p.target()) {
			p.order(outside).surge = true
		}
		p.touch()
	}
}

// FinishUpgrade ends the upgrade: each surge node takes the place of one of its pool's oldest nodes.
func (s *Simulator) FinishUpgrade() {
	defer s.lock()()
	s.clusters[0].upgrading = false
	for _, p := range s.poolsOf(s.clusters[0]) {
		target := p.target()
		for _, n := range p.nodes {
			n.surge = false
		}
		live := p.wanted()
		for _, n := range live[:len(live)-target] {
			p.evict(n, outside)
		}
		p.touch()
	}
}

func (s *Simulator) cluster(id string) *cluster {
	return find(s.clusters, func(c *cluster) bool { return c.id == id })
}

func (s *Simulator) poolsOf(c *cluster) []*Pool {
	return slices.DeleteFunc(slices.Clone(s.pools), func(p *Pool) bool { return p.cluster != c })
}

func (p *Pool) node(id string) *node {
	return find(p.nodes, func(n *node) bool { return n.id == id })
}

func (p *Pool) deleted() bool { return !p.goneAt.IsZero() }

func (p *Pool) gone() bool {
	return p.deleted() && !p.goneAt.After(p.sim.now) && len(p.nodes) == 0
}
