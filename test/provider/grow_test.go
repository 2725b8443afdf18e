package provider_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

func TestIncreaseChecksAFreshRead(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		require.ErrorContains(f, g.IncreaseSize(f.Context(), 0), "above zero")
		require.ErrorContains(f, g.IncreaseSize(f.Context(), 8), "above its max of 10")
		f.p.SetTags(enabled("max:6")...)
		f.p.Resize(5)
		require.ErrorContains(f, f.order(g, 2), "above its max of 6")
		assert.Empty(f, f.sim.Writes())

		f.grow(g, 1)
		assert.Equal(f, 6, g.TargetSize())
		assert.JSONEq(f, `{"count":6}`, f.sim.Writes()[0].Body)
		assert.Len(f, f.log.Lines("Changed the pool", `"P"`, `"before"=5`, `"after"=6`, `"why"=`), 1)
	})
}

func TestConcurrentIncreasesAddUp(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetLatency(100 * time.Millisecond)
		g := f.start()
		var calls sync.WaitGroup
		for range 6 {
			calls.Go(func() { assert.NoError(f, g.IncreaseSize(f.Context(), 1)) })
			calls.Go(func() { assert.NoError(f, f.Refresh(f.Context())) })
		}
		calls.Wait()
		assert.Equal(f, 9, g.TargetSize())
		assert.Equal(f, 9, f.p.State().Count)
	})
}

func TestOldListingDoesNotRollATargetBack(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.sim.SetHooks(dokstest.Hooks{After: func(r dokstest.Request) {
			if r.Route == dokstest.RoutePools {
				f.grow(g, 2)
			}
		}})
		time.Sleep(time.Minute)
		f.refresh()
		assert.Equal(f, 5, g.TargetSize())
		assert.Empty(f, f.log.Lines("has resized the pool"))
	})
}

func TestOutsideResizeIsAdopted(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.p.SetLabels(map[string]string{"team": "a"})
		f.p.SetTaints(dokstest.Taint{Key: "k", Effect: "NoSchedule"})
		before := f.p.State()
		g := f.start()
		f.grow(g, 3)
		f.p.Resize(3)
		f.run(10 * time.Minute)
		assert.Equal(f, 3, g.TargetSize())
		assert.Equal(f, 1, f.puts())
		assert.Len(f, f.log.Lines("has resized the pool", `"before"=6`, `"after"=3`), 1)

		after := f.p.State()
		before.Nodes, after.Nodes = nil, nil
		assert.Equal(f, before, after)
	})
}

func TestSoldOut(t *testing.T) {
	simulate(t, func(f *fixture) {
		twin := f.add("twin", small, 1)
		fallback := f.add("F", large, 0, "min:0", "scale-to-zero:true")
		g := f.start()
		f.sim.SetSoldOut(small, true)
		require.ErrorContains(f, g.IncreaseSize(f.Context(), 3), "size s-2vcpu-4gb is sold out")
		assert.Equal(f, [3]int{1, 3, 3}, sizes(g))
		assert.Equal(f, [3]int{1, 1, 1}, sizes(f.NodeGroup(twin.ID())))
		require.ErrorContains(f, f.order(f.NodeGroup(twin.ID()), 1), "sold out")
		assert.Equal(f, 1, f.puts())
		assert.Len(f, f.log.Lines("a write failed", "sold_out"), 1)
		f.grow(f.NodeGroup(fallback.ID()), 3)

		f.sim.SetSoldOut(small, false)
		f.run(5 * time.Minute)
		assert.Equal(f, 10, g.MaxSize())
		f.grow(g, 1)
	})
}

func TestDropletLimitGetsWhatFits(t *testing.T) {
	for _, c := range []struct {
		asked, room, mostPuts int
		figures               string
	}{
		{5, 2, 4, "5 nodes were needed and 2 were ordered"},
		{5, 0, 4, "5 nodes were needed and 0 were ordered"},
		{1, 0, 1, "1 nodes were needed and 0 were ordered"},
		{900, 333, 11, "900 nodes were needed and 333 were ordered"},
	} {
		simulate(t, func(f *fixture) {
			f.p.SetTags(enabled("max:1000")...)
			f.sim.SetDropletLimit(8+c.room, 5)
			g := f.start()
			err := g.IncreaseSize(f.Context(), c.asked)
			require.ErrorContains(f, err, "Droplet limit: "+c.figures)
			assert.NotContains(f, err.Error(), "sold out")
			assert.Equal(f, [3]int{1, 3 + c.room, 3 + c.room}, sizes(g))
			assert.Equal(f, 3+c.room, f.p.State().Count)
			assert.LessOrEqual(f, f.puts(), c.mostPuts)
			assert.Equal(f, []nodepools.Reason{nodepools.ReasonDropletLimit}, reasons(f.status(f.p).Notes))
		})
	}
}
