package provider_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
)

// budgeted adds an empty pool Q. P's nodes cost 0.1 an hour, and Q's 0.2.
func (f *fixture) budgeted(ceiling float64) *dokstest.Pool {
	f.sim.SetPrice(small, 0.1)
	f.sim.SetPrice(large, 0.2)
	f.sim.AddPool(dokstest.PoolSpec{Name: "untagged", Size: large, Count: 5})
	f.config.MaxHourlyCost = &ceiling
	return f.add("Q", large, 0, "min:0", "scale-to-zero:true")
}

func TestBudgetLowersMaxAndCountsOrders(t *testing.T) {
	simulate(t, func(f *fixture) {
		q := f.budgeted(0.7)
		g := f.start()
		other := f.NodeGroup(q.ID())
		assert.Equal(f, [2]int{7, 2}, [2]int{g.MaxSize(), other.MaxSize()})
		f.grow(other, 1)
		assert.Equal(f, [2]int{5, 2}, [2]int{g.MaxSize(), other.MaxSize()})
		require.ErrorContains(f, f.order(g, 3), "max_hourly_cost")

		q.Resize(2)
		require.ErrorContains(f, f.order(g, 1), "max_hourly_cost", "another pool's resize is seen at once")
		require.NoError(f, f.remove(g, "digitalocean://101"))
		f.grow(g, 1)
	})
}

func TestBudgetHoldsUnderConcurrentIncreases(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.budgeted(0.7)
		f.sim.SetLatency(time.Second)
		f.start()
		var calls sync.WaitGroup
		for _, g := range f.NodeGroups() {
			calls.Go(func() { _ = g.IncreaseSize(f.Context(), g.MaxSize()-g.TargetSize()) })
		}
		calls.Wait()
		assert.Equal(f, 1, f.puts())
	})
}

func TestBudgetNeverRemovesANodeOrUndercutsAMin(t *testing.T) {
	simulate(t, func(f *fixture) {
		q := f.budgeted(0.1)
		q.SetTags(enabled("min:2")...)
		assert.Equal(f, [3]int{1, 3, 3}, sizes(f.start()))
		other := f.NodeGroup(q.ID())
		assert.Equal(f, [3]int{2, 0, 2}, sizes(other))
		f.grow(other, 2)
	})
}

func TestNothingIsBoughtUnderABudgetWithoutAPrice(t *testing.T) {
	simulate(t, func(f *fixture) {
		q := f.budgeted(100)
		f.sim.HideSizes(large)
		g := f.start()
		require.ErrorContains(f, f.NodeGroup(q.ID()).IncreaseSize(f.Context(), 1), "no known price")
		assert.NotEmpty(f, f.log.Lines("Warning", large, "no known price"))
		f.grow(g, 1)

		q.Resize(1)
		require.ErrorContains(f, f.order(g, 1), "no known price", "the total is unknown now")
	})
}

func TestPricesOutliveTheSizeList(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetPrice(small, 0.1)
		f.start()
		price := func(node adapter.Node) float64 { return f.NodePrice(node, time.Now(), time.Now().Add(2*time.Hour)) }
		sized := func(size string) adapter.Node {
			return adapter.Node{Labels: map[string]string{corev1.LabelInstanceTypeStable: size}}
		}
		assert.InDelta(f, 0.2, price(sized(small)), 1e-9)
		for _, s := range f.sim.Sizes() {
			assert.Greater(f, price(sized("unheard-of")), price(sized(s.Slug)))
		}

		f.sim.SetPrice(small, 0.3)
		f.run(time.Hour)
		f.sim.HideSizes(small)
		f.run(time.Hour)
		f.sim.Inject(dokstest.Fault{Route: dokstest.RouteSizes})
		f.run(time.Hour)
		assert.InDelta(f, 0.6, price(adapter.Node{ProviderID: "digitalocean://101"}), 1e-9)
	})
}
