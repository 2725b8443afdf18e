package catalog

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodetemplate"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// Pool is a pool that needs a template.
type Pool struct {
	// GroupID is the key. The pool has no ID before it is created.
	GroupID string
	doks.Pool
	// Ambiguous is set if another pool has the same name. The endpoint goes by name, and
	// could then describe the other one.
	Ambiguous bool
	Learned   nodetemplate.Learned
	// OfSize is what the Nodes of its size have shown, in any pool.
	OfSize corev1.ResourceList
	// Capacity is that of a Node of its size, or nil.
	Capacity corev1.ResourceList
	// Features is what the cluster's Nodes declare.
	Features []string
}

type entry struct {
	pool    Pool
	fromAPI doks.Template
	plan    schedule
	// answered and refused say how the last fetch for the pool, as it is now, ended.
	answered, refused bool
	built, complete   bool
	warned            bool
}

// due is false once nothing is to be gained, so that an idle cluster costs no call per pool.
func (e *entry) due(now time.Time) bool {
	settled := e.complete && (e.answered || e.refused)
	return !settled && e.plan.due(now)
}

// Track sets the pools that need a template.
func (c *Catalog) Track(pools []Pool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wanted := make(map[string]bool, len(pools))
	for _, pool := range pools {
		wanted[pool.GroupID] = true
		pool.Nodes = nil
		e := c.entries[pool.GroupID]
		switch {
		case e == nil || e.pool.Size != pool.Size:
			c.entries[pool.GroupID] = &entry{pool: pool}
		case !maps.Equal(e.pool.Labels, pool.Labels) || !slices.Equal(e.pool.Taints, pool.Taints):
			// The old figures serve until there is a new answer; its labels and taints would mislead.
			c.entries[pool.GroupID] = &entry{pool: pool, fromAPI: figures(e.fromAPI)}
		default:
			e.built = e.built && e.pool.ID == pool.ID && e.pool.Name == pool.Name &&
				reflect.DeepEqual(e.pool.Learned, pool.Learned) &&
				maps.EqualFunc(e.pool.OfSize, pool.OfSize, resource.Quantity.Equal) &&
				slices.Equal(e.pool.Features, pool.Features) &&
				maps.EqualFunc(e.pool.Capacity, pool.Capacity, resource.Quantity.Equal)
			e.pool = pool
		}
	}
	for id := range c.entries {
		if !wanted[id] {
			delete(c.entries, id)
			c.templates.Delete(id)
		}
	}
}

func figures(t doks.Template) doks.Template {
	t.Labels = nil
	t.Taints = nil
	return t
}

func (c *Catalog) fetchTemplate(ctx context.Context, e *entry) {
	c.mu.Lock()
	name := e.pool.Name
	allowed := ctx.Err() == nil && c.templatesPlan.due(time.Now()) && c.pace.Allow()
	c.mu.Unlock()
	if !allowed {
		return
	}
	fromAPI, err := c.api.Template(ctx, c.cluster, name)
	c.mu.Lock()
	defer c.mu.Unlock()
	if doks.KindOf(err) == doks.Timeout {
		c.templatesPlan.done(err)
	} else {
		c.templatesPlan = schedule{}
	}
	e.plan.done(err)
	e.answered, e.refused = err == nil, refused(err)
	switch {
	case err != nil:
		if e.plan.failures == 1 {
			c.log.Info(
				"The template endpoint failed; deriving the template from the size list",
				"pool", e.pool.Name,
				"err", err,
			)
		}
	case e.pool.Ambiguous && fromAPI.Size != e.pool.Size:
	case e.pool.Ambiguous:
		e.fromAPI = figures(fromAPI)
		e.built = false
	default:
		e.fromAPI = fromAPI
		e.built = false
	}
}

func (c *Catalog) build(e *entry) {
	if e.built {
		return
	}
	node, complete := nodetemplate.Build(nodetemplate.Sources{
		Pool:           e.pool.Pool,
		Template:       e.fromAPI,
		Size:           c.sizes[e.pool.Size],
		Region:         c.info.Region,
		Version:        c.info.Version,
		MaxPodsPerNode: c.info.MaxPodsPerNode,
		PluginsOff:     c.info.PluginsOff,
		Learned:        e.pool.Learned,
		OfSize:         e.pool.OfSize,
		Features:       e.pool.Features,
		Capacity:       e.pool.Capacity,
	})
	if !complete && !e.warned {
		c.log.Info(
			"Warning: neither the template endpoint nor the size list describes the pool's nodes, so it cannot grow "+
				"from zero; "+
				"check that the token has the scope sizes:read",
			"pool", e.pool.Name,
			"size", e.pool.Size,
		)
	}
	e.built = true
	e.complete = complete
	e.warned = !complete
	c.templates.Store(e.pool.GroupID, node)
}
