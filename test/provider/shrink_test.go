package provider_test

import (
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
)

func unregistered(id string) []adapter.Node {
	return []adapter.Node{
		{ProviderID: id, Annotations: map[string]string{"k8s.io/cluster-autoscaler/fake-node-reason": "unregistered"}},
	}
}

// eachCountReading runs a test with the count dropping on acceptance, and on removal.
func eachCountReading(t *testing.T, test func(f *fixture)) {
	t.Helper()
	for _, onRemoval := range []bool{false, true} {
		t.Run(fmt.Sprint("CountDropsOnRemoval=", onRemoval), func(t *testing.T) {
			simulate(t, func(f *fixture) {
				f.sim.SetBehavior(dokstest.Behavior{
					CountDropsOnRemoval: onRemoval,
					RepeatDelete:        dokstest.RepeatDecrements,
				})
				test(f)
				assert.Zero(f, f.sim.Outcomes().Lost.API)
			})
		})
	}
}

func TestDeleteGoesByUUIDAndCanBeRepeated(t *testing.T) {
	eachCountReading(t, func(f *fixture) {
		g := f.start()
		uuid := f.p.State().Nodes[2].ID
		for range 6 {
			require.NoError(f, f.remove(g, "digitalocean://103", "digitalocean://103"))
			assert.Equal(f, 2, g.TargetSize())
			f.run(loop)
			assert.Equal(f, 2, g.TargetSize())
		}
		require.Len(f, f.sim.Writes(), 1)
		assert.Equal(f, uuid, f.sim.Writes()[0].NodeID)
		assert.Empty(f, f.sim.Writes()[0].Query, "no skip_drain, no replace")
		assert.Empty(f, f.log.Lines("has resized the pool"))
	})
}

func TestIncreaseWhileANodeIsDeleting(t *testing.T) {
	eachCountReading(t, func(f *fixture) {
		f.lateListing()
		g := f.start()
		require.NoError(f, f.remove(g, "digitalocean://103"))
		f.grow(g, 2)
		for range 30 {
			assert.Equal(f, 4, g.TargetSize())
			f.run(loop)
		}
		assert.Equal(f, 2, f.sim.Outcomes().Bought.API)
	})
}

func TestDeleteIsAllOrNothing(t *testing.T) {
	simulate(t, func(f *fixture) {
		q := f.sim.AddPool(dokstest.PoolSpec{Name: "Q", Count: 2})
		g := f.start()
		require.ErrorContains(f, f.remove(g, "digitalocean://101", q.State().Nodes[0].ProviderID()), "another pool")
		require.ErrorContains(f, f.remove(g, "doks-placeholder://"+q.ID()+"/x"), "another pool")
		assert.Empty(f, f.sim.Requests())
		require.ErrorContains(f, f.remove(g, "digitalocean://101", ""), "has no node")
		require.ErrorContains(f, f.remove(g, ids(g)...), "below its min of 1")
		require.ErrorContains(
			f,
			g.ForceDeleteNodes(f.Context(), []adapter.Node{
				{ProviderID: ids(g)[0]},
				{ProviderID: ids(g)[1]},
				{ProviderID: ids(g)[2]},
			}),
			"below its min",
		)
		assert.Empty(f, f.sim.Writes())
	})
}

func TestParallelDeletesStopAtMin(t *testing.T) {
	eachCountReading(t, func(f *fixture) {
		q := f.add("Q", small, 10, "min:3")
		f.sim.SetLatency(100 * time.Millisecond)
		f.config.RefreshInterval = new(time.Duration(0))
		f.start()
		g := f.NodeGroup(q.ID())
		var calls sync.WaitGroup
		var refused atomic.Int32
		for i, id := range ids(g)[:8] {
			calls.Go(func() {
				if f.remove(g, id) != nil {
					refused.Add(1)
				}
			})
			calls.Go(func() {
				time.Sleep(time.Duration(i) * 70 * time.Millisecond)
				assert.NoError(f, f.Refresh(f.Context()))
			})
		}
		calls.Wait()
		assert.EqualValues(f, 1, refused.Load())
		assert.Equal(f, 3, g.TargetSize())
		assert.Equal(f, 3, q.State().Target)
		assert.Zero(f, f.sim.Outcomes().Ordered)
	})
}

func TestNodeThatNeverCameUpAtMin(t *testing.T) {
	for _, stall := range []dokstest.Stall{dokstest.StuckProvisioning, dokstest.StuckWithDroplet} {
		eachCountReading(t, func(f *fixture) {
			f.p.SetTags(enabled("min:4")...)
			f.p.Stall(1, stall)
			g := f.start()
			f.grow(g, 1)
			f.run(time.Minute)
			require.ErrorContains(f, f.remove(g, "digitalocean://101"), "below its min of 4")
			require.NoError(f, f.remove(g, ids(g)[3]))
			assert.Equal(f, "1", f.sim.Writes()[1].Query.Get("replace"))
			assert.Equal(f, 4, g.TargetSize())
			f.run(5 * time.Minute)
			assert.Equal(f, 4, f.status(f.p).Running)
		})
	}
}

func TestNodesThatNeverJoinAreRemovedAndThenPauseThePool(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		for _, wantMax := range []int{10, 3} {
			f.grow(g, 1)
			f.run(16 * time.Minute)
			require.ErrorContains(f, g.DecreaseTargetSize(f.Context(), -1), "every node has its Droplet")
			require.NoError(f, g.DeleteNodes(f.Context(), unregistered(ids(g)[3])))
			assert.Equal(f, [3]int{1, 3, wantMax}, sizes(g))
		}
		assert.Len(f, f.log.Lines("Warning", `"P"`, "failed to join"), 1)
		f.run(5 * time.Minute)
		assert.Equal(f, 10, g.MaxSize())
	})
}

func TestDecreaseCancelsOnlyWhatHasNoDroplet(t *testing.T) {
	for _, delta := range []int{-4, -5, math.MinInt} {
		eachCountReading(t, func(f *fixture) {
			g := f.start()
			for _, stall := range []dokstest.Stall{dokstest.StuckWithDroplet, dokstest.StuckProvisioning,
				dokstest.NeverListed} {
				f.p.Stall(2, stall)
				f.grow(g, 2)
			}
			f.run(time.Minute)
			require.ErrorContains(f, g.DecreaseTargetSize(f.Context(), 1), "below zero")
			require.NoError(f, g.DecreaseTargetSize(f.Context(), delta))
			assert.Equal(f, 5, g.TargetSize())
			assert.Equal(f, 7, f.p.State().Target)
			assert.Equal(f, 3, f.puts(), "the two without a node stay open")
			assert.Equal(f, 2, f.deletes())
		})
	}
}

func TestDecreaseStopsAtDeltaAndAtMin(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.p.SetTags(enabled("min:5")...)
		f.lateListing()
		g := f.start()
		f.grow(g, 5)
		require.NoError(f, g.DecreaseTargetSize(f.Context(), -1))
		assert.Equal(f, 7, g.TargetSize())
		require.NoError(f, g.DecreaseTargetSize(f.Context(), -9))
		require.ErrorContains(f, g.DecreaseTargetSize(f.Context(), -1), "below its min of 5")
		assert.Equal(f, [2]int{5, 8}, [2]int{g.TargetSize(), f.p.State().Count})
		f.run(5 * time.Minute)
		assert.Equal(f, 5, f.p.State().Count)
	})
}

func TestAnOrderIsGivenUpWhileANodeIsDeleting(t *testing.T) {
	eachCountReading(t, func(f *fixture) {
		f.p.Stall(1, dokstest.NeverListed)
		g := f.start()
		f.grow(g, 1)
		slot := ids(g)[3]
		require.NoError(f, f.remove(g, "digitalocean://101"))
		for range 6 {
			require.NoError(f, f.remove(g, slot))
			f.run(loop)
			assert.Equal(f, 2, g.TargetSize())
		}
		assert.Equal(f, [2]int{3, 1}, [2]int{f.p.State().Count, f.puts()})
	})
}

func TestNothingIsRemovedInAnUpgrade(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.sim.StartUpgrade(2)
		require.ErrorContains(f, f.remove(g, "digitalocean://101"), "upgrade")
		require.ErrorContains(f, g.DecreaseTargetSize(f.Context(), -2), "upgrade")
		assert.Equal(f, [3]int{3, 3, 10}, sizes(g))
		assert.Empty(f, f.sim.Writes())
		f.run(2 * time.Minute)
		f.sim.FinishUpgrade()
		f.run(time.Minute)
		assert.Equal(f, [3]int{1, 3, 10}, sizes(g))
	})
}

func TestZeroIsAValue(t *testing.T) {
	simulate(t, func(f *fixture) {
		z := f.add("Z", small, 0, "min:0", "scale-to-zero:true")
		f.lateListing()
		f.start()
		g := f.NodeGroup(z.ID())
		assert.Equal(f, [3]int{0, 0, 200}, sizes(g))
		z.Stall(1, dokstest.NeverListed)
		f.grow(g, 1)
		require.NoError(f, g.DecreaseTargetSize(f.Context(), -1))
		f.run(2 * time.Minute)
		assert.JSONEq(f, `{"count":0}`, f.sim.Writes()[1].Body)
		f.grow(g, 1)
		f.run(5 * time.Minute)
		require.NoError(f, f.remove(g, ids(g)...))
		f.run(time.Minute)
		assert.Empty(f, g.Nodes())
		assert.Zero(f, z.State().Count)
	})
}

func TestLastFixedPoolIsNotRetried(t *testing.T) {
	for _, status := range []int{http.StatusUnprocessableEntity, http.StatusInternalServerError} {
		simulate(t, func(f *fixture) {
			f.sim.SetBehavior(dokstest.Behavior{LastPoolStatus: status, LastPoolGuardsDelete: true})
			f.p.SetTags(enabled("min:0", "scale-to-zero:true")...)
			g := f.start()
			require.NoError(f, f.remove(g, "digitalocean://101", "digitalocean://102"))
			for range 3 {
				require.ErrorContains(f, f.remove(g, "digitalocean://103"), "refuses to empty the last fixed pool")
				f.run(15 * time.Minute)
				assert.Equal(f, [3]int{1, 1, 200}, sizes(g))
			}
			assert.Equal(f, 3, f.deletes())

			f.sim.AddPool(dokstest.PoolSpec{Name: "system", Count: 1})
			f.run(time.Minute)
			assert.Zero(f, g.MinSize())
			require.NoError(f, f.remove(g, "digitalocean://103"))
		})
	}
}

func TestUndeletableProvisioningNodeDoesNotStopScaleDown(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetBehavior(dokstest.Behavior{ProvisioningDeleteStatus: http.StatusNotFound})
		f.p.Stall(1, dokstest.StuckProvisioning)
		g := f.start()
		f.grow(g, 1)
		stuck := ids(g)[3]
		for range 3 {
			require.NoError(f, f.remove(g, stuck))
		}
		assert.Equal(f, 1, f.deletes())
		assert.Equal(f, [3]int{1, 3, 10}, sizes(g), "its order is given up instead")
		require.NoError(f, f.remove(g, "digitalocean://101"))
	})
}

func TestEveryRefusalNamesItsReason(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetBehavior(dokstest.Behavior{ProvisioningDeleteStatus: http.StatusNotFound})
		g := f.start()
		refused := func(err error, reason string) {
			require.Error(f, err)
			assert.Len(f, f.log.Lines("a change was not made", `"reason"="`+reason+`"`), 1, reason)
		}
		refused(g.IncreaseSize(f.Context(), 0), "invalid_call")
		refused(g.IncreaseSize(f.Context(), 8), "at_max")
		refused(f.remove(g, ids(g)...), "at_min")
		refused(g.DecreaseTargetSize(f.Context(), -1), "nothing_to_cancel")

		f.p.Stall(1, dokstest.StuckWithDroplet)
		f.grow(g, 1)
		f.run(time.Minute)
		require.Error(f, f.remove(g, ids(g)[3]))
		refused(f.remove(g, ids(g)[3]), "stuck_provisioning")
	})
}
