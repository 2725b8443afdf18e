package doks

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/digitalocean/godo"
)

const (
	clustersPath = "/v2/kubernetes/clusters"
	poolsPath    = clustersPath + "/{}/node_pools"
	readScope    = "kubernetes:read"
	updateScope  = "kubernetes:update"
	// Far above any real pool. Every node of a count gets a placeholder, so it needs a bound.
	maxCount, maxTotal = 10_000, 50_000
)

// wirePool differs from godo's pool in telling a missing count from zero.
type wirePool struct {
	ID        string            `json:"id"`
	Name      string            `json:"name"`
	Size      string            `json:"size"`
	Count     *int              `json:"count"`
	Tags      []string          `json:"tags"`
	Labels    map[string]string `json:"labels"`
	Taints    []Taint           `json:"taints"`
	AutoScale bool              `json:"auto_scale"`
	MinNodes  int               `json:"min_nodes"`
	MaxNodes  int               `json:"max_nodes"`
	Nodes     []wireNode        `json:"nodes"`

	unreadable error
}

// UnmarshalJSON keeps a field of the wrong type from spoiling the other pools of a list.
func (w *wirePool) UnmarshalJSON(data []byte) error {
	type plain wirePool
	w.unreadable = json.Unmarshal(data, (*plain)(w))
	return nil
}

type wireNode struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Status struct {
		State NodeState `json:"state"`
	} `json:"status"`
	DropletID string `json:"droplet_id"`
	CreatedAt string `json:"created_at"`
}

func (w wirePool) pool() Pool {
	p := Pool{
		ID: w.ID, Name: w.Name, Size: w.Size, Tags: w.Tags, Labels: w.Labels, Taints: w.Taints,
		AutoScale: w.AutoScale, MinNodes: w.MinNodes, MaxNodes: w.MaxNodes, Nodes: make([]Node, len(w.Nodes)),
	}
	if w.Count != nil {
		p.Count = *w.Count
	}
	for i, n := range w.Nodes {
		droplet := strings.TrimSpace(n.DropletID)
		if droplet == "0" {
			droplet = ""
		}
		created, _ := time.Parse(time.RFC3339, n.CreatedAt) // without it, the node counts as old
		p.Nodes[i] = Node{ID: n.ID, Name: n.Name, State: n.Status.State, DropletID: droplet, CreatedAt: created}
	}
	switch {
	case w.unreadable != nil:
		p.Err = errorf(Malformed, "the API listed pool %q with a field of the wrong type", p.Name)
	case p.ID == "" || slices.ContainsFunc(p.Nodes, func(n Node) bool { return n.ID == "" }):
		p.Err = errorf(Malformed, "the API listed a pool or a node without an id")
	case p.Count < 0 || p.Count > maxCount:
		p.Err = errorf(
			Malformed,
			"the API listed pool %q with the impossible count %d; the limit is %d",
			p.Name,
			p.Count,
			maxCount,
		)
	case w.Count == nil && slices.ContainsFunc(p.Nodes, func(n Node) bool { return !n.State.Leaving() }):
		// Taken for zero, the next increase would write a count below the running nodes.
		p.Err = errorf(Malformed, "the API listed pool %q with nodes but no count", p.Name)
	}
	if p.Err != nil {
		p.Count = len(p.Nodes)
	}
	return p
}

func toPools(wire []wirePool) ([]Pool, error) {
	pools := make([]Pool, 0, len(wire))
	total := 0
	for _, w := range wire {
		if pool := w.pool(); pool.ID != "" {
			pools = append(pools, pool)
			total += max(pool.Count, len(pool.Nodes))
		}
	}
	switch {
	case total > maxTotal:
		return nil, errorf(
			Malformed,
			"the API listed %d nodes, which is past the limit of %d; check that url or --api-url is DigitalOcean's API",
			total,
			maxTotal,
		)
	case len(wire) > 0 && !slices.ContainsFunc(pools, func(p Pool) bool { return p.Err == nil }):
		return nil, wire[0].pool().Err
	}
	return pools, nil
}

type poolPage struct {
	paging
	Pools []wirePool `json:"node_pools"`
}

func (p poolPage) Items() []wirePool { return p.Pools }

type poolReply struct {
	Pool wirePool `json:"node_pool"`
}

// Pools lists all of a cluster's pools, the malformed ones too; see [Pool.Err].
func (c *Client) Pools(ctx context.Context, cluster string) ([]Pool, error) {
	r := route{method: http.MethodGet, pattern: poolsPath, scope: readScope, ids: []string{cluster}}
	wire, err := listAll[poolPage](ctx, c, r, func(p wirePool) string { return p.ID })
	if err != nil {
		return nil, err
	}
	return toPools(wire)
}

// Pool reads one pool.
func (c *Client) Pool(ctx context.Context, cluster, pool string) (Pool, error) {
	r := route{method: http.MethodGet, pattern: poolsPath + "/{}", scope: readScope, ids: []string{cluster, pool}}
	var reply poolReply
	if err := c.call(ctx, r, nil, &reply); err != nil {
		return Pool{}, err
	}
	if reply.Pool.ID != pool {
		return Pool{}, errorf(Malformed, "the reply to %s does not hold that pool", r)
	}
	read := reply.Pool.pool()
	return read, read.Err
}

// SetCount sends the count alone, so that tags, labels and taints stay.
func (c *Client) SetCount(ctx context.Context, cluster, pool string, count int) error {
	_, err := c.Resize(ctx, cluster, pool, count)
	return err
}

// Resize is SetCount, and returns the pool as the reply shows it.
func (c *Client) Resize(ctx context.Context, cluster, pool string, count int) (Pool, error) {
	reply, err := c.put(ctx, cluster, pool, godo.KubernetesNodePoolUpdateRequest{Count: &count})
	if err != nil {
		return Pool{}, err
	}
	if reply.ID != pool || reply.Count == nil && count != 0 || reply.Count != nil && *reply.Count != count {
		return Pool{}, errorf(Malformed, "the API's reply does not confirm the count of %d", count)
	}
	return reply.pool(), nil
}

// UpdatePool changes a pool's tags or managed autoscaling. Tags replace the whole list.
// It returns the pool as the reply shows it, which has Err set if it shows none.
func (c *Client) UpdatePool(ctx context.Context, cluster, pool string, u PoolUpdate) (Pool, error) {
	reply, err := c.put(ctx, cluster, pool, godo.KubernetesNodePoolUpdateRequest{
		Tags: u.Tags, AutoScale: u.AutoScale, MinNodes: u.MinNodes, MaxNodes: u.MaxNodes,
	})
	return reply.pool(), err
}

func (c *Client) put(
	ctx context.Context,
	cluster, pool string,
	body godo.KubernetesNodePoolUpdateRequest,
) (wirePool, error) {
	var reply poolReply
	r := route{method: http.MethodPut, pattern: poolsPath + "/{}", scope: updateScope, ids: []string{cluster, pool}}
	err := c.call(ctx, r, body, &reply)
	return reply.Pool, err
}

// Deletion says how a node is removed. By default DOKS drains it first, and the pool shrinks.
type Deletion struct{ Replace, SkipDrain bool }

// DeleteNode removes one node by its UUID.
func (c *Client) DeleteNode(ctx context.Context, cluster, pool, node string, how Deletion) error {
	r := route{
		method:  http.MethodDelete,
		pattern: poolsPath + "/{}/nodes/{}",
		scope:   updateScope,
		ids:     []string{cluster, pool, node},
	}
	r.query = url.Values{}
	if how.Replace {
		r.query.Set("replace", "1")
	}
	if how.SkipDrain {
		r.query.Set("skip_drain", "1")
	}
	return c.call(ctx, r, nil, nil)
}
