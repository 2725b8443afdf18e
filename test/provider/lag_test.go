package provider_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// eachLag runs a test with each read trailing, and going back in time. P's max is 30.
func eachLag(t *testing.T, d time.Duration, test func(f *fixture)) {
	t.Helper()
	for _, lag := range []dokstest.Lag{{List: d, Pool: d}, {List: d}, {Pool: d}, {List: d, Pool: d, Flicker: true}} {
		t.Run(fmt.Sprintf("%+v", lag), func(t *testing.T) {
			simulate(t, func(f *fixture) {
				f.p.SetTags(enabled("max:30")...)
				f.sim.SetBehavior(dokstest.Behavior{RepeatDelete: dokstest.RepeatDecrements})
				f.sim.SetLag(lag)
				test(f)
				assert.Zero(f, f.sim.Outcomes().Lost.API)
			})
		})
	}
}

func TestAnIncreaseWaitsForAReadThatShowsTheLastOne(t *testing.T) {
	eachLag(t, 25*time.Second, func(f *fixture) {
		g := f.start()
		f.grow(g, 4)
		f.grow(g, 1)
		for range 12 {
			assert.Equal(f, [2]int{8, 8}, [2]int{g.TargetSize(), f.p.State().Count})
			f.run(loop)
		}
		assert.Empty(f, f.log.Lines("has resized the pool"))
	})
}

func TestAnIncreaseThatCannotWaitIsRefused(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetLag(dokstest.Lag{List: time.Minute, Pool: time.Minute})
		g := f.start()
		f.grow(g, 4)
		require.ErrorContains(f, f.order(g, 1), "lagging_reads")
		assert.Equal(f, 1, f.puts())
	})
}

func TestTheDropletLimitIsFoundWhileReadsLag(t *testing.T) {
	eachLag(t, 500*time.Millisecond, func(f *fixture) {
		f.sim.SetDropletLimit(3+13, 0)
		require.ErrorContains(f, f.start().IncreaseSize(f.Context(), 20), "20 nodes were needed and 13 were ordered")
		assert.Equal(f, 16, f.p.State().Count)
	})
}

func TestAnIncreaseAfterDeletesWhileReadsLag(t *testing.T) {
	eachLag(t, 5*time.Second, func(f *fixture) {
		f.p.Resize(8)
		time.Sleep(time.Hour)
		g := f.start()
		for _, id := range ids(g)[:4] {
			require.NoError(f, f.remove(g, id))
		}
		f.grow(g, 1)
		f.run(time.Minute)
		assert.Equal(f, [2]int{5, 5}, [2]int{g.TargetSize(), f.p.State().Count})
	})
}

func TestAnOrderStaysGivenUpWhileReadsLag(t *testing.T) {
	eachLag(t, 15*time.Second, func(f *fixture) {
		f.p.Stall(2, dokstest.NeverListed)
		g := f.start()
		f.grow(g, 2)
		f.run(5 * time.Minute)
		require.NoError(f, g.DecreaseTargetSize(f.Context(), -2))
		f.grow(g, 1)
		f.run(time.Minute)
		assert.Equal(f, [2]int{4, 5}, [2]int{g.TargetSize(), f.p.State().Count})
	})
}

func TestTheBudgetHoldsWhileReadsLag(t *testing.T) {
	eachLag(t, 10*time.Second, func(f *fixture) {
		f.sim.SetPrice(small, 1)
		f.config.MaxHourlyCost = new(10.0)
		q := f.add("Q", small, 1)
		time.Sleep(time.Minute)
		f.grow(f.start(), 6)
		require.ErrorContains(f, f.order(f.NodeGroup(q.ID()), 6), "max_hourly_cost")
	})
}

func TestAnOutsideResizeAfterOurWriteIsAdoptedWithinTwoMinutes(t *testing.T) {
	for _, count := range []int{3, 5, 9} {
		eachLag(t, 25*time.Second, func(f *fixture) {
			f.p.Stall(dokstest.All, dokstest.NeverListed)
			g := f.start()
			f.grow(g, 4)
			f.p.Resize(count)
			f.run(2 * time.Minute)
			assert.Equal(f, count, g.TargetSize())
		})
	}
}

func TestAFailedWriteThatWasAppliedIsNotUndoneOrRepeated(t *testing.T) {
	eachLag(t, 8*time.Second, func(f *fixture) {
		g := f.start()
		mend := f.sim.Inject(dokstest.Fault{Method: http.MethodPut, Applied: true})
		_ = g.IncreaseSize(f.Context(), 4)
		mend()
		_ = g.IncreaseSize(f.Context(), 1)
		assert.GreaterOrEqual(f, f.p.State().Count, 7)
	})
	for _, oncePrompt := range []bool{false, true} {
		eachLag(t, 40*time.Second, func(f *fixture) {
			g := f.start()
			if oncePrompt {
				f.sim.SetLag(dokstest.Lag{})
				f.grow(g, 1)
				f.grow(g, 1)
				f.sim.SetLag(dokstest.Lag{Pool: 40 * time.Second})
				_ = g.IncreaseSize(f.Context(), 1)
				f.run(5 * time.Minute)
			}
			f.sim.Inject(dokstest.Fault{Method: http.MethodDelete, Applied: true, Times: 1})
			_ = f.remove(g, "digitalocean://101")
			_ = f.remove(g, "digitalocean://101")
			assert.Equal(f, 1, f.deletes())
		})
	}
}

func TestOrdersThatShowLateStillCountAfterATakeover(t *testing.T) {
	for name, spoil := range map[string]func(*fixture){
		"the first listing fails": func(f *fixture) {
			f.sim.Inject(dokstest.Fault{Route: dokstest.RoutePools,
				Times: 1})
		},
		"every listing fails": func(f *fixture) { f.sim.Inject(dokstest.Fault{Route: dokstest.RoutePools}) },
		"the first listing lags": func(f *fixture) {
			f.sim.SetLag(dokstest.Lag{List: 20 * time.Second,
				Pool: 20 * time.Second})
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				g := f.start()
				time.Sleep(time.Hour)
				spoil(f)
				f.p.Resize(6) // the old leader's last order
				time.Sleep(15 * time.Second)
				require.NoError(f, f.Resume(f.Context()))
				f.run(loop)
				f.grow(g, 3)
				assert.Equal(f, 6, f.p.State().Count)
			})
		})
	}
}

func TestNothingAboveMinIsBoughtOnAnOldList(t *testing.T) {
	simulate(t, func(f *fixture) {
		q := f.budgeted(0.5)
		g := f.start()
		q.Resize(1)
		f.sim.Inject(dokstest.Fault{Route: dokstest.RoutePools})
		require.ErrorContains(f, f.order(g, 2), string(nodepools.ReasonStaleList))
		f.p.SetTags(enabled("min:4")...)
		f.grow(g, 1)
	})
}

func TestAnIncreaseIsNotRepeatedWhileADeletingNodeMayLeaveTheCount(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetBehavior(dokstest.Behavior{CountDropsOnRemoval: true})
		f.sim.SetTimings(dokstest.Timings{Gone: 60100 * time.Millisecond})
		f.sim.SetLag(dokstest.Lag{List: 25 * time.Second, Pool: 25 * time.Second})
		g := f.start()
		require.NoError(f, f.remove(g, "digitalocean://101"))
		f.run(time.Minute)
		f.sim.Inject(dokstest.Fault{Method: "PUT", Times: 1, Effect: dokstest.ConnectionReset, Applied: true})
		_ = g.IncreaseSize(f.Context(), 1)
		f.run(3 * time.Minute)
		assert.Equal(f, 1, f.sim.Outcomes().Ordered.API)
	})
}

// Such a read looks just like one from after the nodes have gone, while the count still includes them.
func TestAReadFromBeforeTheOrderOfDeletedNodesLowersNoCount(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetLag(dokstest.Lag{})
		f.sim.SetBehavior(dokstest.Behavior{CountDropsOnRemoval: true, OrdersOutliveNodes: true})
		f.sim.SetTimings(dokstest.Timings{Droplet: time.Minute, Running: time.Minute, Gone: time.Minute})
		g := f.start()
		f.grow(g, 2)
		require.NoError(f, g.DecreaseTargetSize(f.Context(), -2))

		f.sim.SetLag(dokstest.Lag{Pool: 20 * time.Second})
		_ = g.IncreaseSize(f.Context(), 1) // it may wait for a better read, or refuse
		assert.Len(f, f.p.State().In(dokstest.Running), 3)
		assert.Zero(f, f.sim.Outcomes().Lost.API)
	})
}
