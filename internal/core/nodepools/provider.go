package nodepools

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/catalog"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodetemplate"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ownership"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/pricing"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/schedule"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/safelog"
)

// Provider is one cluster's node pools.
type Provider struct {
	config   Config
	api      *doks.Client
	catalog  *catalog.Catalog
	log      logr.Logger
	metrics  *metrics
	observer bool
	zone     *time.Location
	// onDecision may be nil.
	onDecision func(Decision)

	// mu covers all state that changes, the parts' included. It is never held during I/O.
	mu     sync.Mutex
	loaded bool

	supervisor Supervisor
	cache      *cache
	lister     *lister
	kube       *kubeView
	learned    *learned
	memory     *memory
	limiter    *limiter
	publisher  *publisher
	maintainer *maintainer

	refreshing *semaphore.Weighted
	fetching   task
	// sequence orders reads against writes; the clock may not move between them.
	sequence atomic.Uint64
}

// New returns a provider that knows no pool until [Provider.Refresh] has succeeded.
// It does not use the network.
func New(config Config, opts ...Option) (*Provider, error) {
	o := options{log: klog.Background()}
	for _, opt := range opts {
		opt(&o)
	}
	if err := config.validate(); err != nil {
		return nil, err
	}
	p := &Provider{
		config: config, log: safelog.Wrap(o.log), observer: o.observer, onDecision: o.onDecision, metrics: newMetrics(),
		refreshing: semaphore.NewWeighted(1),
	}
	p.zone, _ = schedule.Zone(config.TimeZone) // it has been validated
	var clusterErr, apiErr error
	if config.ClusterID == "" {
		clusterErr = errors.New(
			"cluster_id is not set; put the cluster's UUID in the cloud config (doctl kubernetes cluster list shows " +
				"it)",
		)
	}
	specs, specErr := ownership.ParseSpecs(o.nodeSpecs)
	p.api, apiErr = doks.New(doks.Options{
		URL: config.URL, Token: string(config.Token), TokenFile: config.TokenFile,
		Transport: o.transport, Observe: p.metrics.observeRequest,
	})
	if err := errors.Join(clusterErr, specErr, apiErr); err != nil {
		return nil, err
	}
	p.assemble(o, specs)
	if o.registerer != nil {
		if err := o.registerer.Register(collector{p}); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// assemble builds the parts. Each is given only those before it, but for the maintainer, which writes as a caller does.
func (p *Provider) assemble(o options, specs []ownership.Spec) {
	p.catalog = catalog.New(p.api, p.config.ClusterID, p.log)
	p.supervisor = o.supervisor
	if p.supervisor == nil {
		p.supervisor = plain{view: o.view}
	}
	p.cache = &cache{
		specs:        specs,
		catalog:      p.catalog,
		supervisor:   p.supervisor,
		log:          p.log,
		takeover:     true,
		creationWait: creationWaitWith(o.store),
		made:         map[string]string{},
		deleted:      map[string]time.Time{},
		newMember: func(id string) *member {
			m := &member{id: id, writing: semaphore.NewWeighted(1)}
			m.group = &NodeGroup{provider: p, member: m}
			return m
		},
	}
	p.kube = &kubeView{view: o.view, log: p.log}
	p.learned = &learned{
		byGroup: map[string]nodetemplate.Learned{},
		bySize:  map[string]corev1.ResourceList{},
		boot:    map[string]time.Duration{},
	}
	p.memory = &memory{
		store:    o.store,
		observer: o.observer,
		cache:    p.cache,
		learned:  p.learned,
		kube:     p.kube,
		log:      p.log,
		mu:       &p.mu,
		attempts: map[string]int64{},
	}
	p.limiter = &limiter{
		cache:      p.cache,
		catalog:    p.catalog,
		api:        p.api,
		supervisor: p.supervisor,
		kube:       p.kube,
		learned:    p.learned,
		budget:     p.config.MaxHourlyCost,
	}
	p.lister = &lister{
		api: p.api, config: p.config, mu: &p.mu, sequence: &p.sequence, cache: p.cache, limiter: p.limiter, log: p.log,
		pace: rate.NewLimiter(rate.Every(3*time.Second), 5),
	}
	p.publisher = &publisher{
		cache:      p.cache,
		limiter:    p.limiter,
		supervisor: p.supervisor,
		zone:       p.zone,
		reporter: &reporter{
			log:        p.log,
			record:     p.record,
			cache:      p.cache,
			catalog:    p.catalog,
			supervisor: p.supervisor,
			memory:     p.memory,
		},
	}
	p.publisher.latest.Store(&snapshot{})
	p.maintainer = &maintainer{p: p}
}

// Loaded reports whether a Refresh has succeeded. Before that, "no groups" means nothing.
func (p *Provider) Loaded() bool { return p.publisher.latest.Load().groupByID != nil }

// NodeGroups returns the pools that are opted in, the other sizes that they name, and the pools that are listed frozen.
func (p *Provider) NodeGroups() []*NodeGroup { return slices.Clone(p.publisher.latest.Load().groups) }

// NodeGroup returns the group with an id, or nil; see [NodeGroup.ID].
func (p *Provider) NodeGroup(id string) *NodeGroup { return p.publisher.latest.Load().groupByID[id] }

// FindNodeGroup returns the group of the pool with a name, or an error that says why there is no such group.
func (p *Provider) FindNodeGroup(name string) (*NodeGroup, error) {
	s := p.publisher.latest.Load()
	var named []*NodeGroup
	var names []string
	for _, g := range s.groups {
		names = append(names, strconv.Quote(g.Name()))
		if g.Name() == name {
			named = append(named, g)
		}
	}
	unscaled := slices.IndexFunc(s.status.Pools, func(pl PoolStatus) bool {
		return pl.Name == name && len(pl.Notes) > 0
	})
	switch {
	case len(named) == 1:
		return named[0], nil
	case len(named) > 1:
		return nil, fmt.Errorf(
			"%w: %d pools are named %q; rename one, or choose it by its ID",
			ErrNoNodeGroup,
			len(named),
			name,
		)
	case !p.Loaded():
		return nil, fmt.Errorf("%w: the pools have not been read yet; call Refresh first", ErrNoNodeGroup)
	case unscaled >= 0:
		return nil, fmt.Errorf(
			"%w: pool %q is not scaled: %s",
			ErrNoNodeGroup,
			name,
			s.status.Pools[unscaled].Notes[0].Message,
		)
	}
	return nil, fmt.Errorf(
		"%w: the cluster has no pool %q; the node groups are: %s",
		ErrNoNodeGroup,
		name,
		cmp.Or(strings.Join(names, ", "), "none"),
	)
}

// NodeGroupForNode returns the group of a node or a placeholder, or nil if it is in none.
func (p *Provider) NodeGroupForNode(providerID string) *NodeGroup {
	s := p.publisher.latest.Load()
	if poolID, ok := doksnode.PlaceholderPool(providerID); ok {
		return s.groupByID[poolID]
	}
	if at := s.nodes[providerID]; at.listed {
		return at.group
	}
	return nil
}

// HasInstance reports whether a node exists and is not being deleted. For a node that no
// pool lists, known is false: it may be gone, or not a pool's node at all.
func (p *Provider) HasInstance(providerID string) (exists, known bool) {
	at, known := p.publisher.latest.Load().nodes[providerID]
	return known && !at.deleting, known
}

// Prices returns the last known prices.
func (p *Provider) Prices() pricing.List { return p.catalog.Prices() }

// Log returns the provider's logger.
func (p *Provider) Log() logr.Logger { return p.log }

// View returns the view that [WithClusterView] has set, or nil.
func (p *Provider) View() ClusterView { return p.kube.view }

// Cleanup ends the requests that a Refresh has left running, and releases idle connections. The
// provider stays usable.
func (p *Provider) Cleanup() {
	for _, t := range []*task{&p.lister.listing, &p.fetching, &p.memory.syncing, &p.maintainer.working} {
		t.stop()
	}
	p.api.CloseIdleConnections()
}

// update changes the state under the lock, and shows readers the result.
func (p *Provider) update(change func(now time.Time)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	change(now)
	if p.loaded {
		p.publisher.publish(now)
	}
}
