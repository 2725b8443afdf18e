package provider_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

func contextWithin(f *fixture, d time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(f.Context(), d)
}

func TestAPausedPoolThatLosesANodeInMidLoopRefusesNothing(t *testing.T) {
	simulate(t, func(f *fixture) {
		_, g := f.inVain()
		shown := g.MaxSize()
		require.NoError(f, f.remove(g, ids(g)[4]))
		f.grow(g, shown-g.TargetSize())
		assert.Equal(f, 2, f.p.Outcomes().Ordered.API, "and buys nothing")

		f.run(loop)
		require.ErrorIs(f, g.IncreaseSize(f.Context(), 1), nodepools.ErrPaused, "the next loop invites no order")
	})
}

func TestAnOrderThatThisLoopsLimitsInvitedIsCutToWhatIsLeft(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(f *fixture, other *adapter.NodeGroup)
		target    int
	}{
		"another pool spends the budget": {func(f *fixture, other *adapter.NodeGroup) { f.grow(other, 1) }, 5},
		"max is lowered": {func(f *fixture, _ *adapter.NodeGroup) { f.p.SetTags(enabled("max:4")...) },
			4},
		"the pool is disabled":   {func(f *fixture, _ *adapter.NodeGroup) { f.p.SetTags() }, 3},
		"someone grows the pool": {func(f *fixture, _ *adapter.NodeGroup) { f.p.Resize(6) }, 7},
	} {
		for _, exact := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				simulate(t, func(f *fixture) {
					q := f.budgeted(0.7)
					g := f.start()
					g.GetOptions(flags())
					require.ErrorIs(f, g.IncreaseSize(f.Context(), 5), nodepools.ErrAtLimit, "this was not invited")
					c.meanwhile(f, f.NodeGroup(q.ID()))
					if exact {
						require.Error(f, f.order(g, 4))
					} else {
						f.grow(g, 4)
						assert.Equal(f, c.target, f.p.State().Count)
					}
				})
			})
		}
	}
}

func TestANodeIsNotBoughtBackForAMinThatOnlyKeptIt(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.p.SetTags(enabled("scale-down-unneeded-time:1h")...)
		g := f.start()
		defaults := flags()
		defaults.OptionsZeroStartupTime = true
		g.GetOptions(defaults)
		f.grow(g, 1)
		f.run(3 * time.Minute)
		shown := g.MinSize()
		require.Equal(f, 4, shown)
		require.NoError(f, f.remove(g, "digitalocean://101"))
		f.grow(g, shown-g.TargetSize())
		assert.Equal(f, 3, f.p.State().Target)
	})
}

func TestARevokedTokenIsNoPause(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.sim.SetToken("another")
		for range 2 {
			for _, err := range []error{g.IncreaseSize(f.Context(), 1), f.remove(g, "digitalocean://101")} {
				require.ErrorContains(f, err, "revoked")
				require.NotErrorIs(f, err, nodepools.ErrPaused)
			}
			f.run(time.Minute)
		}
	})
}

// The pool then looks as it did before the order, which a lagging read would show too.
func TestAnOrderSoonAfterNewNodesWereDeletedCausesNoBackOff(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetTimings(dokstest.Timings{Droplet: time.Second, Running: 2 * time.Second, Gone: time.Second})
		f.sim.SetBehavior(dokstest.Behavior{CountDropsOnRemoval: true})
		g := f.start()
		g.GetOptions(adapter.Flags{})
		before := g.TargetSize()
		f.grow(g, 2)
		f.run(loop)
		require.NoError(f, f.remove(g, ids(g)[before:]...))

		for end := time.Now().Add(2 * time.Minute); g.TargetSize() == before && time.Now().Before(end); {
			f.run(loop)
			require.NoError(f, g.IncreaseSize(f.Context(), 1))
		}
		assert.Equal(f, before+1, f.p.State().Target)
	})
}
