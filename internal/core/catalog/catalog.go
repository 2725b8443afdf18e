// Package catalog caches what rarely changes: sizes and prices, the cluster's region and
// version, the account's Droplet limit, and each pool's node template. A failed fetch affects only what it was for.
package catalog

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/pricing"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

const (
	lifetime = time.Hour
	parallel = 8
)

// Catalog is safe for concurrent use, except that calls to Fetch must not overlap.
type Catalog struct {
	api     *doks.Client
	cluster string
	log     logr.Logger
	// pace keeps templates for many pools well inside the 250 requests of a minute.
	pace *rate.Limiter

	// mu covers the fields below, and is never held during I/O.
	mu                                              sync.Mutex
	sizes                                           map[string]doks.Size
	info                                            doks.Cluster // without its pools
	ofDOKS                                          []string
	offers                                          family.Offers
	dropletRoom                                     *int
	sizesPlan, clusterPlan, offersPlan, accountPlan schedule
	// templatesPlan backs off from the whole route while it hangs.
	templatesPlan schedule
	entries       map[string]*entry

	prices    atomic.Pointer[pricing.List]
	templates sync.Map // group id to *corev1.Node
}

// New returns an empty catalog.
func New(api *doks.Client, cluster string, log logr.Logger) *Catalog {
	c := &Catalog{
		api: api, cluster: cluster, log: log, pace: rate.NewLimiter(1, 120),
		sizes: map[string]doks.Size{}, entries: map[string]*entry{},
	}
	c.prices.Store(&pricing.List{})
	return c
}

// Prices returns the last known prices.
func (c *Catalog) Prices() pricing.List { return *c.prices.Load() }

// Template returns a copy of a pool's template, or nil if too little is known to build one.
func (c *Catalog) Template(groupID string) *corev1.Node {
	stored, _ := c.templates.Load(groupID)
	node, _ := stored.(*corev1.Node)
	return node.DeepCopy()
}

// PluginOff reports whether DOKS runs no device plugin for a GPU vendor.
func (c *Catalog) PluginOff(vendor string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.info.PluginsOff, vendor)
}

// Build brings the templates in line with what Track and Fetch have found.
func (c *Catalog) Build() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		c.build(e)
	}
}

// Offers returns the sizes that siblings can have, once a Fetch has been asked for them.
func (c *Catalog) Offers() family.Offers {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.offers
}

// Size returns what the size list has last said of a size, or the zero value.
func (c *Catalog) Size(slug string) doks.Size {
	c.mu.Lock()
	defer c.mu.Unlock()
	size := c.sizes[slug]
	size.PriceHourly = c.Prices().Known(slug)
	return size
}

// Allocatable returns that of a group's template, which must not be changed, or nil.
func (c *Catalog) Allocatable(groupID string) corev1.ResourceList {
	stored, _ := c.templates.Load(groupID)
	if node, _ := stored.(*corev1.Node); node != nil {
		return node.Status.Allocatable
	}
	return nil
}

// Extras is what a Fetch gets beside the sizes and the cluster.
type Extras struct {
	Templates bool
	// Families asks for the sizes that DOKS offers and for the account's room, given the Droplets that the cluster's
	// pools have.
	Families bool
	Droplets int
}

// Fetch gets what is due.
func (c *Catalog) Fetch(ctx context.Context, extras Extras) {
	var jobs []func()
	c.mu.Lock()
	now := time.Now()
	if c.sizesPlan.due(now) {
		jobs = append(jobs, func() { c.fetchSizes(ctx) })
	}
	if c.clusterPlan.due(now) {
		jobs = append(jobs, func() { c.fetchCluster(ctx) })
	}
	if extras.Families && c.accountPlan.due(now) {
		jobs = append(jobs, func() { c.fetchAccount(ctx, extras.Droplets) })
	}
	if extras.Families && c.offersPlan.due(now) {
		jobs = append(jobs, func() { c.fetchOffers(ctx) })
	}
	for _, e := range c.entries {
		if extras.Templates && e.pool.ID != "" && e.due(now) {
			jobs = append(jobs, func() { c.fetchTemplate(ctx, e) })
		}
	}
	c.mu.Unlock()

	var group errgroup.Group
	group.SetLimit(parallel)
	for _, job := range jobs {
		group.Go(func() error { job(); return nil })
	}
	_ = group.Wait() // the jobs keep their own errors
}

func (c *Catalog) fetchOffers(ctx context.Context) {
	slugs, err := c.api.KubernetesSizes(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offersPlan.done(err)
	if err == nil {
		c.ofDOKS = slugs
		c.rebuildAll()
	} else if c.offersPlan.failures == 1 {
		c.log.Info("Warning: cannot read which sizes DOKS offers; size tags bring in no new ones meanwhile", "err", err)
	}
}

func (c *Catalog) rebuildAll() {
	if len(c.sizes) > 0 && c.ofDOKS != nil && c.info.Region != "" {
		c.offers = family.NewOffers(slices.Collect(maps.Values(c.sizes)), c.ofDOKS, c.info.Region)
	}
	for _, e := range c.entries {
		e.built = false
	}
}

func (c *Catalog) fetchSizes(ctx context.Context) {
	sizes, err := c.api.Sizes(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sizesPlan.done(err)
	if err != nil {
		if c.sizesPlan.failures == 1 {
			c.log.Info("Warning: cannot read the size list; the last known sizes and prices stay in use", "err", err)
		}
		return
	}
	for slug, s := range c.sizes {
		s.Available = false // unless it is still listed
		c.sizes[slug] = s
	}
	for _, s := range sizes {
		c.sizes[s.Slug] = s
	}
	c.prices.Store(new(c.Prices().With(sizes)))
	c.rebuildAll()
}

func (c *Catalog) fetchCluster(ctx context.Context) {
	cluster, err := c.api.Cluster(ctx, c.cluster)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clusterPlan.done(err)
	if err != nil {
		if c.clusterPlan.failures == 1 {
			c.log.Info("Warning: cannot read the cluster; templates may lack the region and version labels", "err", err)
		}
		return
	}
	c.info, c.info.Pools = cluster, nil
	c.rebuildAll()
}
