package provider_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

func TestRequestsOfAnIdleCluster(t *testing.T) {
	for _, pools := range []int{1, 100} {
		for _, behavior := range []dokstest.Behavior{{}, {PagedPools: true, FixedTemplateStatus: http.StatusNotFound}} {
			simulate(t, func(f *fixture) {
				f.sim.SetBehavior(behavior)
				for i := range pools - 1 {
					f.add(fmt.Sprint("pool-", i), small, 2)
				}
				f.start()
				for range 2 {
					f.run(time.Hour)
					n := len(f.sim.TakeRequests())
					f.Logf("%d pools: %d requests an hour", pools, n)
					assert.LessOrEqual(f, n, 130)
				}
			})
		}
	}
}

func TestRequestsToRemove100Nodes(t *testing.T) {
	eachCountReading(t, func(f *fixture) {
		big := f.add("big", small, 101)
		f.sim.SetLatency(100 * time.Millisecond)
		f.start()
		g := f.NodeGroup(big.ID())
		nodes := ids(g)
		for batch := range 10 {
			var calls sync.WaitGroup
			for _, id := range nodes[batch*10:][:10] {
				calls.Go(func() { assert.NoError(f, f.remove(g, id)) })
			}
			calls.Wait()
			f.run(loop)
		}
		f.run(30 * time.Second)
		assert.Len(f, g.Nodes(), 1)
		f.Logf("%d requests", len(f.sim.Requests()))
		assert.LessOrEqual(f, len(f.sim.Requests()), 150)
		for _, r := range f.sim.Requests() {
			assert.NotEqual(f, http.StatusTooManyRequests, r.Status)
		}
	})
}

func TestRefreshListsOnlyWhenDue(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.run(20 * time.Second)
		assert.Zero(f, f.listings())
		f.grow(g, 1)
		f.run(50 * time.Second)
		assert.Equal(f, 5, f.listings(), "one a loop while a node is on order")

		f.run(time.Minute)
		f.config.RefreshInterval = new(time.Duration(0))
		f.start()
		f.refresh()
		f.refresh()
		assert.Len(f, f.sim.Requests(), 2)
	})
}

func TestNothingIsSentDuringA429(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.config.RefreshInterval = new(time.Duration(0))
		g := f.start()
		f.sim.Inject(dokstest.Fault{Status: http.StatusTooManyRequests, RetryAfter: 30 * time.Second, Times: 1})
		f.refresh()
		require.ErrorContains(f, g.IncreaseSize(f.Context(), 1), "rate limit")
		f.run(20 * time.Second)
		assert.Len(f, f.sim.Requests(), 1)
		assert.Equal(f, [3]int{3, 3, 10}, sizes(g))
		f.run(loop)
		assert.Equal(f, [3]int{1, 3, 10}, sizes(g))
		assert.Len(f, f.sim.Requests(), 2)
	})
}

func TestHourlyLimitIsWaitedOut(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.sim.SpendRequests(5000)
		f.run(55 * time.Minute)
		assert.Len(f, f.sim.Requests(), 1)
		f.run(10 * time.Minute)
		assert.Equal(f, [3]int{1, 3, 10}, sizes(g))
	})
}

func TestPollingYieldsToWrites(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.sim.SpendRequests(4900)
		f.p.Stall(dokstest.All, dokstest.StuckWithDroplet)
		f.grow(g, 1)
		f.run(40 * time.Minute)
		assert.LessOrEqual(f, f.listings(), 20)
		f.grow(g, 1)
	})
}
