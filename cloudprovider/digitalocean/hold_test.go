package digitalocean_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	do "github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

func TestAHoldSteersFromTheNextLoop(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.SetHolds(do.ReasonMoving, map[string]do.Hold{g.ID(): {Keep: 2, Threshold: 0.7, UnneededTime: time.Minute, Why: "a move"}})
		_, sent := g.GetOptions(flags())
		assert.False(f, sent, "this loop has read min already")

		f.refresh()
		options, _ := g.GetOptions(flags())
		assert.Equal(f, do.ScaleDownOptions{UtilizationThreshold: 0.7, GPUUtilizationThreshold: 0.7, UnneededTime: time.Minute, UnreadyTime: 20 * time.Minute}, options)
		assert.Equal(f, [3]int{2, 3, 10}, sizes(g))
		assert.Equal(f, []do.Note{{Reason: do.ReasonMoving, Message: "a move", Kind: do.NoteRoutine, Remembered: true}}, f.status(f.p).Notes)

		f.SetHolds(do.ReasonMoving, map[string]do.Hold{g.ID(): {Keep: 9}})
		f.refresh()
		assert.Equal(f, [3]int{3, 3, 10}, sizes(g), "keeping buys nothing")
		f.SetHolds(do.ReasonMoving, nil)
		f.refresh()
		assert.Equal(f, [3]int{1, 3, 10}, sizes(g))
	})
}

func TestARaisedMinReservesItsMoneyAndYieldsToTheBudget(t *testing.T) {
	simulate(t, func(f *fixture) {
		q := f.add("Q", small, 1, "max:10")
		f.config.MaxHourlyCost = new(6 * f.p.State().Size.HourlyPrice)
		g := f.start()
		f.SetHolds(do.ReasonMoving, map[string]do.Hold{g.ID(): {Raise: 8}})
		f.refresh()
		assert.Equal(f, [3]int{5, 3, 5}, sizes(g))
		require.Error(f, f.NodeGroup(q.ID()).IncreaseSize(f.Context(), 1))
		f.grow(g, 2)
	})
}

func TestOwnersDoNotOverwriteEachOthersHolds(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.SetHolds("schedule", map[string]do.Hold{g.ID(): {Raise: 5}})
		f.SetHolds(do.ReasonMoving, map[string]do.Hold{g.ID(): {Keep: 2, Threshold: 0.7}})
		f.refresh()
		assert.Equal(f, []do.Reason{do.ReasonMoving, "schedule"}, reasons(f.status(f.p).Notes))
		f.SetHolds(do.ReasonMoving, nil)
		f.refresh()
		assert.Equal(f, [3]int{5, 3, 10}, sizes(g))
	})
}

func TestANoteKeepsItsEffect(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetTimings(dokstest.Timings{Gone: time.Hour})
		g := f.start()
		require.NoError(f, f.remove(g, "digitalocean://101"))
		f.SetHolds(do.ReasonMoving, map[string]do.Hold{g.ID(): {Keep: 2}})
		f.run(11 * time.Minute)
		f.sim.SetSoldOut(small, true)
		require.Error(f, g.IncreaseSize(f.Context(), 1))
		effects := map[do.Reason][2]bool{}
		for _, n := range f.status(f.p).Notes {
			effects[n.Reason] = [2]bool{n.StopsGrowth, n.StopsShrinking}
		}
		assert.Equal(f, map[do.Reason][2]bool{do.ReasonStuckDeleting: {}, do.ReasonSoldOut: {true, false}, do.ReasonMoving: {false, true}}, effects)
	})
}
