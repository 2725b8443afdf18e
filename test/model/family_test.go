package model

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/memstore"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

const (
	parentSize = "s-4vcpu-8gb"
	familyMax  = 6
)

// familyWorld is a history of one parent whose siblings come and go. Nobody else changes a count.
type familyWorld struct {
	t                 *rapid.T
	sum               *totals
	sim               *dokstest.Simulator
	parent            *dokstest.Pool
	options           []nodepools.Option
	provider, standby *adapter.Provider
	calls             sync.WaitGroup
	story             []string
	// asked is the nodes that all increases together have asked for.
	asked int
	// inWindow is set once a new leader may have missed an order of the last, and so may pass the family's max.
	inWindow bool
	// leaving holds when the nodes that we deleted leave their pool's count, if that is not at once.
	leaving map[string][]time.Time
	// countsFor is how long that takes.
	countsFor time.Duration
	// gaveUp is set once an order may have been given up.
	gaveUp bool
	// nodes is what the family had at the last check.
	nodes int
	lag   dokstest.Lag
	// lastLeadersWrite is what lastWrite was at the last change of leader.
	lastWrite, lastLeadersWrite time.Time
	store                       *flakyStore
	// familyMin is the parent's tag, and stranger a user's pool with a copy of a sibling's tags.
	familyMin int
	stranger  *dokstest.Pool
}

// flakyStore refuses to save while it is broken.
type flakyStore struct {
	memstore.Store
	broken atomic.Bool
}

func (s *flakyStore) Save(ctx context.Context, data []byte) error {
	if s.broken.Load() {
		return errors.New("forbidden")
	}
	return s.Store.Save(ctx, data)
}

func TestModelOfFamilies(t *testing.T) {
	sum := explore(t, runFamilyHistory)
	require.Positive(t, sum.faultedWrites)
	require.Positive(t, sum.poolsCreated)
	require.Positive(t, sum.poolsDeleted)
}

func runFamilyHistory(t *rapid.T, sum *totals) {
	w := &familyWorld{t: t, sum: sum, sim: dokstest.New(), familyMin: pick(t, "familyMin", 0, 3)}
	behavior := drawBehavior(t)
	lag := drawLag(t)
	stores := pick(t, "store", true, false)
	w.story = []string{fmt.Sprintf("%+v\n%+v, store %t", behavior, lag, stores)}
	w.sim.SetBehavior(behavior)
	timings := drawTimings(t)
	w.sim.SetTimings(timings)
	if behavior.CountDropsOnRemoval {
		w.leaving = map[string][]time.Time{}
		w.countsFor = timings.Gone
	}
	w.parent = w.sim.AddPool(dokstest.PoolSpec{
		Name:  "web",
		Size:  parentSize,
		Count: 1,
		Tags:  w.parentTags("s-2vcpu-4gb", "m-2vcpu-16gb"),
	})
	w.stranger = w.sim.AddPool(dokstest.PoolSpec{
		Name:  "db",
		Size:  "c-4",
		Count: pick(t, "stranger", 0, 2),
		Tags:  []string{pooltags.AliasPrefix + "sibling-of:" + w.parent.ID()},
	})
	w.sim.SetLag(lag)
	w.lag = lag
	w.options = []nodepools.Option{nodepools.WithLogger(logr.Discard()), nodepools.WithTransport(w.sim.Transport())}
	w.store = (&flakyStore{})
	if stores {
		w.options = append(w.options, nodepools.WithStore(w.store))
	}
	w.standby, w.provider = w.load(), w.load()
	defer func() {
		w.calls.Wait()
		w.provider.Cleanup()
		w.standby.Cleanup()
	}()
	actions := []action{
		{
			"increase",
			w.increase,
		},
		{"increase", w.increase},
		{"increase", w.increase},
		{"empty", w.empty},
		{"empty", w.empty},
		{"refresh", w.refresh},
		{"refresh", w.refresh},
		{"wait", w.wait},
		{"wait", w.wait},
		{"edit", w.edit},
		{"fault", w.fault},
		{"clear faults", w.clearFaults},
		{"restart", w.restart},
		{"takeover", w.takeOver},
		{"break or mend the store", func() { w.store.broken.Store(!w.store.broken.Load()) }},
	}
	for range rapid.IntRange(20, 100).Draw(t, "length") {
		action := actions[uniform(t, "action", len(actions))]
		w.story = append(w.story, time.Now().Format(clock)+" "+action.name)
		action.do()
		w.check()
		sum.operations++
	}
	w.leave()
	sum.histories++
	sum.bought += w.sim.Outcomes().Bought.API
	sum.deleted += w.sim.Outcomes().Deleted
}

func (w *familyWorld) parentTags(sizes ...string) []string {
	tags := append(
		intent{enabled: true, min: 1, max: familyMax}.tags(),
		"firewall",
		"k8s-team",
		"terraform:default-node-pool",
	)
	tags = append(tags, fmt.Sprint(pooltags.AliasPrefix, "family-min:", w.familyMin))
	for _, size := range sizes {
		tags = append(tags, pooltags.AliasPrefix+"size:"+size)
	}
	return tags
}

func (w *familyWorld) load() *adapter.Provider {
	provider, err := adapter.New(
		nodepools.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL},
		adapter.Options{},
		w.options...)
	require.NoError(w.t, err)
	for provider.Refresh(context.Background()) != nil || len(provider.Status().Pools) == 0 {
		w.clearFaults()
		time.Sleep(30 * time.Second)
	}
	return provider
}

func (w *familyWorld) launch(call func(context.Context) error) {
	w.calls.Go(func() { _ = call(context.Background()) })
	if pick(w.t, "overlap", false, false, true) {
		synctest.Wait()
	} else {
		w.calls.Wait()
	}
}

func (w *familyWorld) increase() {
	n := uniform(w.t, "group", 60)
	delta := pick(w.t, "delta", 1, 1, 2, 4)
	if groups := w.provider.NodeGroups(); len(groups) > 0 {
		w.asked += delta
		w.launch(func(ctx context.Context) error { return groups[n%len(groups)].IncreaseSize(ctx, delta) })
	}
}

func (w *familyWorld) empty() {
	if n, groups := uniform(w.t, "group", 60), w.provider.NodeGroups(); len(groups) > 0 {
		g := groups[n%len(groups)]
		ordersToo := pick(w.t, "orders too", false, false, false, true)
		w.gaveUp = w.gaveUp || ordersToo && slices.ContainsFunc(g.Nodes(), isPlaceholder)
		w.launch(func(ctx context.Context) error { return removeAll(ctx, g, ordersToo) })
	}
}

func isPlaceholder(in nodepools.Instance) bool {
	_, is := doksnode.PlaceholderPool(in.ID)
	return is
}

func removeAll(ctx context.Context, g *adapter.NodeGroup, ordersToo bool) error {
	var nodes []adapter.Node
	for _, in := range g.Nodes() {
		if ordersToo || !isPlaceholder(in) {
			nodes = append(nodes, adapter.Node{ProviderID: in.ID})
		}
	}
	return g.DeleteNodes(ctx, nodes)
}

func (w *familyWorld) refresh() { w.launch(w.provider.Refresh) }

func (w *familyWorld) wait() {
	time.Sleep(pick(w.t, "for", time.Second, 10*time.Second, 45*time.Second, 6*time.Minute, 61*time.Minute))
}

func (w *familyWorld) edit() {
	w.parent.SetLabels(map[string]string{"team": pick(w.t, "team", "a", "b")})
	w.parent.SetTags(
		w.parentTags(
			pick(w.t, "sizes", nil, []string{"s-2vcpu-4gb"}, []string{"s-2vcpu-4gb", "m-2vcpu-16gb"}, []string{
				"m-2vcpu-16gb",
				"c-8",
			})...)...)
}

func (w *familyWorld) fault() {
	f := drawFault(
		w.t,
		http.MethodPost,
		http.MethodPost,
		http.MethodPost,
		http.MethodDelete,
		http.MethodPut,
		http.MethodGet,
	)
	w.story = append(w.story, fmt.Sprintf("  %+v", f))
	w.sim.Inject(f)
}

func (w *familyWorld) clearFaults() {
	w.calls.Wait()
	// A chore that Refresh has begun may still hang.
	time.Sleep(30 * time.Second)
	w.sim.ClearFaults()
}

func (w *familyWorld) handOver() {
	w.calls.Wait()
	w.provider.Cleanup()
	time.Sleep(15 * time.Second)
	w.check()
	w.inWindow = w.inWindow || time.Since(w.lastWrite) <= max(w.lag.List, w.lag.Pool)
	w.lastLeadersWrite = w.lastWrite
}

func (w *familyWorld) restart() {
	w.handOver()
	w.provider = w.load()
}

func (w *familyWorld) takeOver() {
	w.handOver()
	w.provider, w.standby = w.standby, w.load()
	_ = w.provider.Resume(context.Background())
}

// leave takes the sizes away and scales down as the autoscaler would, after which no sibling may be left.
func (w *familyWorld) leave() {
	w.clearFaults()
	w.check()
	w.familyMin = 0
	w.parent.SetTags(w.parentTags()...)
	for range 20 {
		time.Sleep(6 * time.Minute)
		_ = w.provider.Refresh(context.Background())
		for _, g := range w.provider.NodeGroups() {
			if g.ID() != w.parent.ID() {
				_ = removeAll(context.Background(), g, true)
			}
		}
		w.check()
	}
	w.demand(
		len(w.sim.Pools()) == 2 && len(w.provider.NodeGroups()) == 1,
		"%d pools and %d groups are left",
		len(w.sim.Pools()),
		len(w.provider.NodeGroups()),
	)
}

func (w *familyWorld) demand(holds bool, format string, args ...any) {
	if !holds {
		w.t.Fatal(strings.Join(append(w.story, fmt.Sprintf(format, args...)), "\n"))
	}
}

func (w *familyWorld) check() {
	synctest.Wait()
	for _, r := range w.sim.TakeRequests() {
		if r.IsWrite() {
			w.checkWrite(r)
		}
	}
	var sizes []string
	nodes := 0
	dollars := 0
	for _, p := range w.sim.Pools() {
		if state := p.State(); !state.Deleted && p != w.stranger {
			w.demand(!slices.Contains(sizes, state.Size.Slug), "there are two pools of size %s", state.Size.Slug)
			w.demand(slices.Contains(state.Tags, "firewall"), "pool %s lacks its parent's tag", state.Name)
			w.demand(
				state.ID == w.parent.ID() || !slices.Contains(state.Tags, "terraform:default-node-pool"),
				"a sibling has Terraform's tag",
			)
			sizes = append(sizes, state.Size.Slug)
			nodes += state.Target
			dollars += state.Target * monthly(state.Size)
		}
	}
	// The nodes of an order that was given up may come all the same, until they are deleted.
	w.demand(
		w.inWindow || w.gaveUp || dollars <= familyMax*monthly(w.parent.State().Size),
		"the family costs $%d a month",
		dollars,
	)
	w.demand(w.parent.State().Target <= familyMax, "the parent has passed its max")
	outcomes := w.sim.Outcomes()
	w.demand(
		w.inWindow || nodes >= min(w.familyMin, w.nodes) || w.gaveUp,
		"the family went from %d nodes to %d",
		w.nodes,
		nodes,
	)
	w.nodes = nodes
	w.demand(outcomes.Ordered.API <= w.asked, "%d nodes were asked for: %+v", w.asked, outcomes)
}

func monthly(size dokstest.Size) int { return int(math.Round(size.HourlyPrice * 672)) }

func (w *familyWorld) checkWrite(r dokstest.Request) {
	w.story = append(w.story, fmt.Sprintf(
		"  %s %s %s %.90s%s: status %d, applied %t",
		r.Time.Format(clock),
		r.Method,
		r.PoolID,
		strings.TrimSpace(r.Body),
		r.NodeID,
		r.Status,
		r.Applied,
	))
	w.lastWrite = time.Now()
	w.sum.writes++
	if r.Faulted {
		w.sum.faultedWrites++
	}
	w.demand(r.Lost == 0 || r.Time.Sub(w.lastLeadersWrite) <= w.lag.Pool, "%d running nodes were lost", r.Lost)
	w.sum.lostToResize += r.Lost
	w.demand(r.PoolID != w.stranger.ID(), "a pool that we did not make was written to")
	switch {
	case !r.Applied:
	case r.Method == http.MethodPost:
		w.sum.poolsCreated++
	case r.Method == http.MethodPut:
		w.excuseWindow(r)
	case r.NodeID != "" && w.leaving != nil:
		w.leaving[r.PoolID] = append(w.leaving[r.PoolID], r.Time.Add(w.countsFor))
	case r.Method == http.MethodDelete && r.Route == dokstest.RoutePool:
		w.sum.poolsDeleted++
		w.demand(
			r.PoolID != w.parent.ID() && len(r.Before.Nodes) == 0,
			"pool %s was deleted with %d nodes",
			r.Before.Name,
			len(r.Before.Nodes),
		)
	}
}

// excuseWindow allows one node more for each that DOKS took out of the count after the state that the order's read
// showed.
func (w *familyWorld) excuseWindow(r dokstest.Request) {
	for _, at := range w.leaving[r.PoolID] {
		if age := r.Time.Sub(at); r.Count != nil && age >= 0 && age <= w.lag.Pool && w.lag.Pool > 0 {
			w.asked++
			w.inWindow = true
			w.sum.extraBought++
		}
	}
}
