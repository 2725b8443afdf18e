package provider_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

func TestErrorsTellWhatToDo(t *testing.T) {
	grow := func(n int) func(*fixture, *adapter.NodeGroup) error {
		return func(f *fixture, g *adapter.NodeGroup) error { return f.order(g, n) }
	}
	for name, c := range map[string]struct {
		arrange func(*fixture)
		call    func(*fixture, *adapter.NodeGroup) error
		want    error
	}{
		"max":            {func(*fixture) {}, grow(8), nodepools.ErrAtLimit},
		"the budget":     {func(f *fixture) { f.config.MaxHourlyCost = new(0.11) }, grow(1), nodepools.ErrAtLimit},
		"a full account": {func(f *fixture) { f.sim.SetDropletLimit(3, 0) }, grow(1), nodepools.ErrAtLimit},
		"min": {func(f *fixture) { f.p.SetTags(enabled("min:3")...) },
			func(f *fixture, g *adapter.NodeGroup) error { return f.remove(g, "digitalocean://101") },
			nodepools.ErrAtLimit},
		"sold out": {func(f *fixture) { f.sim.SetSoldOut(small, true) }, grow(1), nodepools.ErrSoldOut},
		"an upgrade": {func(f *fixture) { f.sim.StartUpgrade(1) },
			func(f *fixture, g *adapter.NodeGroup) error { return f.remove(g, "digitalocean://101") },
			nodepools.ErrPaused},
		"a read-only token": {func(f *fixture) { f.sim.DenyScopes(dokstest.ScopeKubernetesUpdate) }, grow(1),
			nodepools.ErrDenied},
		"a wrong call": {func(*fixture) {}, grow(0), nil},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				c.arrange(f)
				g := f.start()
				// The second call meets the pause that the first began.
				for range 2 {
					err := c.call(f, g)
					require.Error(f, err)
					for _, class := range []error{nodepools.ErrAtLimit, nodepools.ErrSoldOut, nodepools.ErrPaused,
						nodepools.ErrDenied} {
						assert.Equal(f, errors.Is(class, c.want), errors.Is(err, class), "%v is %v", err, class)
					}
					assert.NotErrorAs(f, err, new(*nodepools.PartialOrderError))
				}
			})
		})
	}
}

func TestAPartialOrderHasItsCount(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetDropletLimit(5, 0)
		err := f.start().IncreaseSize(f.Context(), 4)
		var partial *nodepools.PartialOrderError
		require.ErrorAs(f, err, &partial)
		assert.Equal(f, [2]int{4, 2}, [2]int{partial.Asked, partial.Ordered})
		assert.ErrorIs(f, err, nodepools.ErrAtLimit)
	})
}
