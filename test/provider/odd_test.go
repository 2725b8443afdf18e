package provider_test

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// rewriting edits the replies to reads.
type rewriting struct {
	next http.RoundTripper
	edit func(path, body string) string
}

func (r rewriting) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if err != nil || request.Method != http.MethodGet {
		return response, err
	}
	body, err := io.ReadAll(response.Body)
	response.Body = io.NopCloser(strings.NewReader(r.edit(request.URL.Path, string(body))))
	return response, err
}

func (f *fixture) replacing(pattern, with string) nodepools.Option {
	return nodepools.WithTransport(rewriting{
		f.sim.Transport(),
		func(_, body string) string { return regexp.MustCompile(pattern).ReplaceAllString(body, with) },
	})
}

func TestAnOddPoolAffectsOnlyItself(t *testing.T) {
	for pattern, with := range map[string]string{
		`"count":7`:                            `"count":-1`,
		`"count":7,`:                           `"count":"7",`,
		`"count":7,"`:                          `"count":50000,"`,
		`"count":7,"tags"`:                     `"tags"`,
		`("name":"odd-.*?"created_at":")[^"]*`: `$1`,
		`"id":"[^"]*",("name":"odd)`:           `$1`,
	} {
		simulate(t, func(f *fixture) {
			f.sim.AddPool(dokstest.PoolSpec{Name: "odd", Count: 7})
			f.grow(f.start(f.replacing(pattern, with)), 1)
			assert.Subset(f, f.template(f.p).Labels, map[string]string{"region": dokstest.Region})
		})
	}
}

func TestAnOddPoolOfOursIsLeftAloneAndStillCountsTowardsTheBudget(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.budgeted(1)
		odd := f.add("odd", small, 7)
		g := f.start(f.replacing(`"count":7`, `"count":-1`))
		assert.Nil(f, f.NodeGroup(odd.ID()))
		assert.Len(f, f.log.Lines("Warning", `"odd"`, "impossible count -1"), 1)
		assert.Equal(f, 3, g.MaxSize())
	})
}

func TestAPoolThatOneListOmitsKeepsItsShareOfTheBudget(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.budgeted(1)
		f.add("big", small, 7)
		omit := false
		g := f.start(nodepools.WithTransport(rewriting{f.sim.Transport(), func(_, body string) string {
			if omit {
				return regexp.MustCompile(`,\{"id":"[^"]*","name":"big".*`).ReplaceAllString(body, "]}")
			}
			return body
		}}))
		omit = true
		require.ErrorContains(f, g.IncreaseSize(f.Context(), 1), "max_hourly_cost")
	})
}

func TestNoCountBelowTheLiveNodesIsSentOutsideAnUpgrade(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start(f.replacing(`"count":3`, `"count":1`))
		require.ErrorContains(f, g.IncreaseSize(f.Context(), 1), "could cost a running node")
		assert.Empty(f, f.sim.Writes())
	})
	simulate(t, func(f *fixture) {
		f.sim.StartUpgrade(3)
		time.Sleep(5 * time.Minute)
		f.grow(f.start(), 1)
		assert.Equal(f, 4, f.p.State().Count)
	})
}

func TestAStuckDeletingNodeIsReportedAndBlocksNothing(t *testing.T) {
	eachCountReading(t, func(f *fixture) {
		f.sim.SetTimings(dokstest.Timings{Gone: 100 * time.Hour})
		g := f.start()
		require.NoError(f, f.remove(g, "digitalocean://101"))
		f.run(time.Hour)
		f.sim.TakeRequests()
		f.run(time.Hour)
		assert.LessOrEqual(f, f.listings(), 120)
		assert.Len(f, f.log.Lines("Warning", "stuck_deleting", "digitalocean://101"), 1)
		assert.Equal(f, [3]int{1, 2, 10}, sizes(g))

		f.p.Stall(1, dokstest.NeverListed)
		f.grow(g, 1)
		require.NoError(f, g.DecreaseTargetSize(f.Context(), -1))
		assert.Equal(f, 2, g.TargetSize())
	})
}

func TestASoldOutPoolReservesNoBudgetForItsMin(t *testing.T) {
	simulate(t, func(f *fixture) {
		q := f.budgeted(0.7)
		q.SetTags(enabled("min:2")...)
		f.sim.SetSoldOut(large, true)
		g := f.start()
		require.ErrorContains(f, f.NodeGroup(q.ID()).IncreaseSize(f.Context(), 2), "sold out")
		assert.Equal(f, 7, g.MaxSize())
		f.grow(g, 4)
	})
}

func TestAHangingRouteHoldsUpNoLoop(t *testing.T) {
	for _, route := range []dokstest.Route{dokstest.RouteTemplate, dokstest.RouteSizes, dokstest.RouteCluster,
		dokstest.RoutePools} {
		simulate(t, func(f *fixture) {
			f.start()
			defer f.Provider.Cleanup()
			f.sim.Inject(dokstest.Fault{Route: route, Effect: dokstest.Hang})
			for i := range 200 {
				f.add(fmt.Sprint("pool-", i), small, 1)
			}
			for range 400 {
				time.Sleep(loop)
				began := time.Now()
				f.refresh()
				require.LessOrEqual(f, time.Since(began), time.Second, route)
			}
			assert.Equal(f, route != dokstest.RoutePools, len(f.NodeGroups()) == 201)
		})
	}
}

func TestAHundredDeletesAtOnceAllSucceed(t *testing.T) {
	for _, perCall := range []int{1, 100} {
		eachCountReading(t, func(f *fixture) {
			big := f.add("big", small, 101)
			f.start()
			f.sim.SetLatency(300 * time.Millisecond)
			f.sim.SetHooks(dokstest.Hooks{After: func(r dokstest.Request) {
				if r.NodeID != "" && r.Before.Target == 90 {
					f.sim.Inject(dokstest.Fault{Method: http.MethodDelete, Applied: true, Times: 2})
				}
			}})
			g := f.NodeGroup(big.ID())
			var calls sync.WaitGroup
			for nodes := range slices.Chunk(ids(g)[:100], perCall) {
				calls.Go(func() { assert.NoError(f, f.remove(g, nodes...)) })
			}
			calls.Wait()
			assert.Equal(f, [3]int{1, 1, 100}, [3]int{g.TargetSize(), big.State().Target, f.deletes()})
		})
	}
}

func TestRequestsToOrder100NodesPodByPod(t *testing.T) {
	for _, budget := range []*float64{nil, new(100.0)} {
		simulate(t, func(f *fixture) {
			f.p.SetTags(enabled("max:200")...)
			f.config.MaxHourlyCost = budget
			g := f.start()
			began := time.Now()
			f.sim.SetLatency(50 * time.Millisecond)
			// The autoscaler loops at once when a pod arrives, and orders for all that are pending.
			for ordered := 0; ordered < 100; time.Sleep(100 * time.Millisecond) {
				f.refresh()
				if pending := min(int(time.Since(began)/(400*time.Millisecond)), 100) - ordered; pending > 0 {
					f.grow(g, pending)
					ordered += pending
				}
			}
			f.Logf("%d requests", len(f.sim.Requests()))
			assert.LessOrEqual(f, len(f.sim.Requests()), 100)
			assert.Equal(f, f.puts(), f.requests(http.MethodGet, dokstest.RoutePool), "a read before each count")
			assert.Less(f, time.Since(began), 45*time.Second)
		})
	}
}

// oversized returns replies that once cost a hang or all memory, by the end of their path.
func oversized() map[string][2]string {
	var pools []string
	for i := range 199 {
		pools = append(pools, fmt.Sprintf(`{"id":"%d","count":9000}`, i))
	}
	return map[string][2]string{
		"huge counts": {"/node_pools", `{"node_pools":[` + strings.Join(pools, ",") + `]}`},
		"empty pools": {"/node_pools", `{"node_pools":[` + strings.Repeat("{},", 5<<20) + `{}]}`},
		"empty nodes": {"/node_pools", `{"node_pools":[{"id":"a","nodes":[` + strings.Repeat("{},", 5<<20) + `{}]}]}`},
		"exponent":    {"/P", `{"template":{"allocatable":{"memory":"1e-999999999"}}}`},
	}
}

func refreshWith(tb testing.TB, reply [2]string) error {
	sim := dokstest.New()
	sim.AddPool(dokstest.PoolSpec{Name: "P", Count: 1, Tags: enabled()})
	p, err := adapter.New(
		nodepools.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL},
		adapter.Options{},
		nodepools.WithLogger(logr.Discard()),
		nodepools.WithTransport(rewriting{sim.Transport(), func(path, body string) string {
			if strings.HasSuffix(path, reply[0]) {
				return reply[1]
			}
			return body
		}}),
	)
	require.NoError(tb, err)
	return p.Refresh(tb.Context())
}

func TestOversizedRepliesAreRefused(t *testing.T) {
	for name, reply := range oversized() {
		if err := refreshWith(t, reply); name == "exponent" {
			require.NoError(t, err, "the template is derived instead")
		} else {
			require.ErrorContains(t, err, "limit of", name)
		}
	}
}

func BenchmarkOversizedReplies(b *testing.B) {
	for name, reply := range oversized() {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_ = refreshWith(b, reply)
			}
		})
	}
}
