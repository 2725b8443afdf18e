package provider_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

func TestAHoldSteersFromTheNextLoop(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.SetHolds(map[string]adapter.Hold{g.ID(): {Keep: 2, Why: "a move"}})
		assert.Equal(f, [3]int{1, 3, 10}, sizes(g), "this loop has read min already")

		f.refresh()
		assert.Equal(f, [3]int{2, 3, 10}, sizes(g))
		assert.Equal(
			f,
			[]nodepools.Note{
				{Reason: nodepools.ReasonMoving, Message: "a move", Kind: nodepools.NoteRoutine, Remembered: true},
			},
			f.status(f.p).Notes,
		)

		f.SetHolds(map[string]adapter.Hold{g.ID(): {Keep: 9}})
		f.refresh()
		assert.Equal(f, [3]int{3, 3, 10}, sizes(g), "keeping buys nothing")
		f.SetHolds(nil)
		f.refresh()
		assert.Equal(f, [3]int{1, 3, 10}, sizes(g))
	})
}

func TestAPauseKeepsEveryNodeAndLetsBuyingGoOn(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.SetPaused("there is an incident")
		require.ErrorIs(f, f.remove(g, "digitalocean://101"), nodepools.ErrPaused)
		f.refresh()
		assert.Equal(f, [3]int{3, 3, 10}, sizes(g))

		f.grow(g, 1)
		f.run(3 * time.Minute)
		f.p.Stall(dokstest.All, dokstest.NeverListed)
		f.grow(g, 1)
		f.run(20 * time.Minute)
		require.NoError(f, f.remove(g, failed(g)...))
		assert.Equal(f, [3]int{4, 4, 10}, sizes(g))

		f.SetPaused("")
		require.NoError(f, f.remove(g, "digitalocean://101"))
	})
}

// consolidating starts a provider whose caller removes the nodes of pool Q, which has three.
func (f *fixture) consolidating(options ...nodepools.Option) (*dokstest.Pool, *adapter.NodeGroup) {
	q := f.add("Q", small, 3, "max:10", "consolidate-after:30m")
	f.start(options...)
	f.SetConsolidating(true)
	f.refresh()
	g := f.NodeGroup(q.ID())
	g.GetOptions(flags())
	return q, g
}

func TestAConsolidatedPoolIsAlwaysAtItsMin(t *testing.T) {
	simulate(t, func(f *fixture) {
		q, g := f.consolidating()
		assert.Equal(f, [3]int{3, 3, 10}, sizes(g))
		assert.Equal(f, [3]int{1, 3, 10}, sizes(f.NodeGroup(f.p.ID())), "a pool without the tag stays the autoscaler's")
		assert.Equal(f, 1, f.status(q).Min)
		f.grow(g, 2)
		assert.Equal(f, [3]int{5, 5, 10}, sizes(g))

		f.SetConsolidating(false)
		f.refresh()
		assert.Equal(f, [3]int{1, 5, 10}, sizes(g))
	})
}

func TestADeleteInMidLoopIsNotOrderedBack(t *testing.T) {
	simulate(t, func(f *fixture) {
		q, g := f.consolidating()
		require.NoError(
			f,
			g.Delete(f.Context(), []adapter.Node{{ProviderID: ids(g)[0]}}, nodepools.Removal{Why: "a move"}),
		)
		f.grow(g, 1) // the autoscaler still has the min of 3
		assert.Equal(f, 2, q.State().Target)
	})
}

func TestANodeIsReplacedInPlaceOnceAtMinAndMax(t *testing.T) {
	for name, faults := range map[string][]dokstest.Fault{
		"with an answer": nil,
		"without one":    {{Method: http.MethodDelete, Effect: dokstest.ConnectionReset, Applied: true, Times: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				q := f.add("fixed", "s-2vcpu-4gb", 2, "enabled:true", "min:2", "max:2")
				f.start()
				g := f.NodeGroup(q.ID())
				node := adapter.Node{ProviderID: ids(g)[0]}
				for _, fault := range faults {
					f.sim.Inject(fault)
				}
				replace := func() error {
					return g.Delete(f.Context(), []adapter.Node{node}, nodepools.Removal{
						Why:     "a repair",
						Replace: true,
					})
				}
				// A caller tries again after an error.
				for tries := 0; replace() != nil; tries++ {
					require.Less(f, tries, 10)
					f.run(30 * time.Second)
				}
				f.run(10 * time.Minute)
				assert.Equal(f, dokstest.Tally{Replacement: 1}, q.Outcomes().Ordered)
				assert.Equal(f, 2, g.TargetSize())
				assert.Len(f, q.State().In(dokstest.Running), 2)
				assert.NotContains(f, ids(g), node.ProviderID)
			})
		})
	}
}

func TestTheNodeOfADeletedDropletHidesNoOrder(t *testing.T) {
	simulate(t, func(f *fixture) {
		_, options := f.kubernetes()
		_, g := f.consolidating(options...)
		require.NoError(
			f,
			g.Delete(f.Context(), []adapter.Node{{ProviderID: ids(g)[0]}}, nodepools.Removal{Why: "a move"}),
		)
		assert.Equal(f, [3]int{3, 3, 11}, sizes(g), "the autoscaler still counts three Nodes")
		f.run(3 * time.Minute)
		assert.Equal(f, [3]int{2, 2, 10}, sizes(g))
	})
}

func TestGrowingToASizeTwiceBuysOnce(t *testing.T) {
	simulate(t, func(f *fixture) {
		q, g := f.consolidating()
		for range 2 {
			require.NoError(f, g.GrowTo(f.Context(), 5, "a move"))
		}
		assert.Equal(f, 2, q.Outcomes().Ordered.API)
		require.ErrorIs(f, g.GrowTo(f.Context(), 11, "a move"), nodepools.ErrAtLimit)
		assert.Equal(f, 5, q.State().Target)
	})
}

func TestADropletWithoutANodeIsDeletedInAConsolidatedPool(t *testing.T) {
	simulate(t, func(f *fixture) {
		k, options := f.kubernetes()
		q, g := f.consolidating(options...)
		lost := ids(g)[0]
		k.edit = func(node *corev1.Node) bool { return node.Spec.ProviderID != lost }
		f.run(20 * time.Minute)
		assert.Equal(f, 2, q.State().Target)
		assert.NotContains(f, ids(g), lost)
	})
}

func TestANoteKeepsItsEffect(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetTimings(dokstest.Timings{Gone: time.Hour})
		g := f.start()
		require.NoError(f, f.remove(g, "digitalocean://101"))
		f.SetHolds(map[string]adapter.Hold{g.ID(): {Keep: 2}})
		f.run(11 * time.Minute)
		f.sim.SetSoldOut(small, true)
		require.Error(f, g.IncreaseSize(f.Context(), 1))
		effects := map[nodepools.Reason][2]bool{}
		for _, n := range f.status(f.p).Notes {
			effects[n.Reason] = [2]bool{n.StopsGrowth, n.StopsShrinking}
		}
		assert.Equal(
			f,
			map[nodepools.Reason][2]bool{
				nodepools.ReasonStuckDeleting: {},
				nodepools.ReasonSoldOut:       {true, false},
				nodepools.ReasonMoving:        {false, true},
			},
			effects,
		)
	})
}
