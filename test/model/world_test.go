package model

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/memstore"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// world is one history's cloud, provider and memory of what happened.
type world struct {
	t        *rapid.T
	sum      *totals
	sim      *dokstest.Simulator
	behavior dokstest.Behavior
	config   nodepools.Config
	provider *adapter.Provider
	// standby has been loaded, and waits to take over.
	standby *adapter.Provider
	lag     dokstest.Lag
	calls   sync.WaitGroup
	story   strings.Builder
	log     *log.Logger
	// alone is set for histories in which nobody else touches the pools, where more can be promised.
	alone bool
	// autoscaler is set if the caller is one, whose orders may be cut. store is nil in some histories.
	autoscaler bool
	store      nodepools.Store

	mu         sync.Mutex
	pools      []*pool
	running    int // calls under way
	faulty     bool
	upgrading  bool
	violations []string
	// recent is the calls that may be under way, any of which may send the deletes of all.
	recent []*call
	// lastCall is the one that began last. An earlier one may return after it, and see what it has done.
	lastCall *call
}

// pool is what the model knows of a pool, apart from the provider.
type pool struct {
	*dokstest.Pool
	id string
	intent
	edits []time.Time // when someone else changed it
	// rewrites holds those of the edits that changed its nodes or its count.
	rewrites                                      []time.Time
	resizedAt, writtenAt, deletedAt, maintainedAt time.Time
	// withdrawn is the most orders that can have been given up, and unnamed counts the Droplets that were deleted for
	// that.
	withdrawn, unnamed int
	// idleAt holds when each node was last known not to run.
	idleAt map[string]time.Time
	// unsure is set once the provider cannot know the target without a listing.
	unsure  bool
	writing int

	lastRead  *read
	lastWrite *write
	// placeholders maps every id ever shown to whether it is still shown.
	placeholders map[string]bool
	// stale holds ids that the autoscaler could still have in its cache.
	stale []string
}

// intent is what a pool's tags and auto_scale switch mean.
type intent struct {
	min, max         int
	enabled, invalid bool
	autoScale        bool
}

func (i intent) ours() bool { return i.enabled && !i.invalid && !i.autoScale }

func (i intent) tags() []string {
	// The alias survives every treatment of reserved tags.
	const p = pooltags.AliasPrefix
	tags := []string{
		fmt.Sprint(p, "enabled:", i.enabled),
		fmt.Sprint(p, "min:", i.min),
		fmt.Sprint(p, "max:", i.max),
		p + "scale-to-zero:true",
	}
	if i.invalid {
		tags = append(tags, p+"mxa:3")
	}
	return tags
}

func newWorld(t *rapid.T, sum *totals) *world {
	w := &world{
		t:        t,
		sum:      sum,
		sim:      dokstest.New(),
		behavior: drawBehavior(t),
		alone:    pick(t, "alone", false, false, true),
	}
	w.log = log.New(&w.story, "", 0)
	w.logf("%+v", w.behavior)
	w.sim.SetBehavior(w.behavior)
	w.sim.SetTimings(drawTimings(t))
	for i, size := range []string{"s-2vcpu-4gb", "s-8vcpu-16gb"} {
		p := &pool{
			intent:       intent{enabled: true, min: pick(t, "min", 0, 1, 2, 3), max: pick(t, "max", 5, 9, 14)},
			placeholders: map[string]bool{},
			idleAt:       map[string]time.Time{},
		}
		p.Pool = w.sim.AddPool(dokstest.PoolSpec{
			Name:  fmt.Sprint("pool-", i),
			Size:  size,
			Count: pick(t, "count", 0, 2, 3, 5),
			Tags:  p.tags(),
		})
		p.id = p.ID()
		w.pools = append(w.pools, p)
	}
	w.config = nodepools.Config{
		ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL,
		RefreshInterval: pick(t, "refresh", nil, new(time.Duration(0))),
		MaxHourlyCost:   pick(t, "budget", nil, nil, new(0.7), new(1.2)),
	}
	w.autoscaler = pick(t, "autoscaler", false, true)
	if pick(t, "store", false, true) {
		w.store = &memstore.Store{}
	}
	w.lag = drawLag(t)
	w.sim.SetLag(w.lag)
	w.logf("%+v, autoscaler %t, store %t", w.lag, w.autoscaler, w.store != nil)
	w.standby, w.provider = w.load(), w.load()
	return w
}

func drawTimings(t *rapid.T) dokstest.Timings {
	return dokstest.Timings{
		Listed:  pick(t, "listed", 0, 3*time.Second, 40*time.Second),
		Droplet: pick(t, "droplet", 0, 5*time.Second, 50*time.Second),
		Running: pick(t, "running", 0, 10*time.Second, 90*time.Second),
		Gone:    pick(t, "gone", 0, 4*time.Second, 60*time.Second),
	}
}

func drawLag(t *rapid.T) dokstest.Lag {
	if !pick(t, "lag", false, true) {
		return dokstest.Lag{}
	}
	lags := []time.Duration{0, time.Second, 5 * time.Second, 25 * time.Second}
	return dokstest.Lag{
		List:    pick(t, "list", lags...),
		Pool:    pick(t, "pool", lags...),
		Flicker: pick(t, "flicker", false, true),
	}
}

func drawBehavior(t *rapid.T) dokstest.Behavior {
	either := func(label string) bool { return pick(t, label, false, true) }
	return dokstest.Behavior{
		PagedPools: either("paged"),
		PendingDropletID: pick(
			t,
			"dropletID",
			dokstest.DropletIDEmpty,
			dokstest.DropletIDAbsent,
			dokstest.DropletIDSpace,
			dokstest.DropletIDZero,
		),
		Victim: pick(t, "victim", dokstest.VictimRunning, dokstest.VictimUnfinished,
			dokstest.VictimNewest),
		OrdersOutliveNodes:  either("ordersOutliveNodes"),
		CountDropsOnRemoval: either("countDropsOnRemoval"),
		RepeatDelete: pick(
			t,
			"repeat",
			dokstest.RepeatAccepted,
			dokstest.RepeatNotFound,
			dokstest.RepeatRefused,
			dokstest.RepeatDecrements,
		),
		ProvisioningDeleteStatus: pick(
			t,
			"provisioningDelete",
			0,
			0,
			http.StatusNotFound,
			http.StatusUnprocessableEntity,
		),
		LastPoolStatus:       pick(t, "lastPool", 0, http.StatusAccepted, http.StatusInternalServerError),
		LastPoolGuardsDelete: either("lastPoolGuardsDelete"),
		SurgeUnlisted:        either("surgeUnlisted"),
		UpgradeRefusesWrites: either("upgradeRefusesWrites"),
		ReservedTags: pick(
			t,
			"reserved",
			dokstest.TagsKept,
			dokstest.TagsDropped,
			dokstest.TagsRefused,
			dokstest.TagsDroppedOnCreate,
		),
		EmptyTagsIgnored:    either("emptyTagsIgnored"),
		TagScopeRequired:    either("tagScopeRequired"),
		UniquePoolNames:     either("uniqueNames"),
		FixedTemplateStatus: pick(t, "template", 0, http.StatusForbidden, http.StatusNotFound),
		TemplateIsGross:     either("gross"),
	}
}

// trail is how old a read can be.
func (w *world) trail() time.Duration { return max(w.lag.List, w.lag.Pool) }

// load makes a new provider, which like the binary keeps trying until it has loaded.
func (w *world) load() *adapter.Provider {
	provider, err := adapter.New(
		w.config,
		adapter.Options{ListNodes: w.readyNodes},
		nodepools.WithLogger(logr.Discard()),
		nodepools.WithTransport(w),
		nodepools.WithStore(w.store),
	)
	require.NoError(w.t, err)
	// A list that is empty again and again is believed, so starting includes getting past that.
	for tries := 0; provider.Refresh(context.Background()) != nil || len(provider.Status().Pools) == 0; tries++ {
		if tries >= 2 {
			w.clearFaults()
		}
		time.Sleep(30 * time.Second)
	}
	return provider
}

// order orders nodes as the autoscaler does, or as a program that uses the library.
func (w *world) order(ctx context.Context, g *adapter.NodeGroup, delta int) error {
	if w.autoscaler {
		return g.IncreaseSize(ctx, delta)
	}
	return g.Order(ctx, delta, "the model asked", nil)
}

// open returns how many of a pool's orders the provider says it has given up.
func (w *world) open(p *pool) int {
	for _, s := range w.provider.Status().Pools {
		if s.ID == p.id {
			return s.Open
		}
	}
	return 0
}

// readyNodes stands in for Kubernetes, where a node starts later than the slowest timing lets it run.
func (w *world) readyNodes(context.Context, metav1.ListOptions) (*corev1.NodeList, error) {
	var list corev1.NodeList
	ready := corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}
	for _, p := range w.pools {
		for _, n := range p.State().In(dokstest.Running) {
			if time.Since(n.OrderedAt) > 100*time.Second {
				list.Items = append(list.Items, corev1.Node{
					Spec:   corev1.NodeSpec{ProviderID: n.ProviderID()},
					Status: ready,
				})
			}
		}
	}
	return &list, nil
}

// logf adds to what a failure shows. Calls overlap, so running a seed again may not repeat it.
func (w *world) logf(format string, args ...any) { w.log.Printf(format, args...) }

func (w *world) violate(format string, args ...any) {
	w.violations = append(w.violations, fmt.Sprintf(format, args...))
}

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}
