package provider_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/memstore"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// Virtual time begins on Saturday, 1 January 2000.

func (f *fixture) startWeb(opts ...nodepools.Option) *adapter.NodeGroup {
	f.start(opts...)
	g, err := f.FindNodeGroup("web")
	require.NoError(f, err)
	return f.NodeGroup(g.ID())
}

func TestScheduledNodesAreReadyWhenTheWindowOpens(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetTimings(dokstest.Timings{Droplet: time.Minute, Running: 12 * time.Minute, Gone: time.Minute})
		web := f.add("web", "s-2vcpu-4gb", 1, "max:10", "min-during:mon-fri_0800-1800:5")
		store := &memstore.Store{}
		f.config.TimeZone = "Europe/Berlin"
		g := f.startWeb(nodepools.WithStore(store))
		f.grow(g, 1)
		f.run(20 * time.Minute)

		// The next process knows how slowly this pool boots. The clocks have gone forward on the Sunday between the two
		// days.
		for _, opening := range []string{"2000-03-24T08:00:00+01:00", "2000-03-27T08:00:00+02:00"} {
			opens, _ := time.Parse(time.RFC3339, opening)
			time.Sleep(time.Until(opens) - time.Hour)
			g = f.startWeb(nodepools.WithStore(store))
			f.run(40 * time.Minute)
			assert.Equal(f, [3]int{1, 2, 10}, sizes(g), "nothing is bought needlessly early")
			f.run(20 * time.Minute)
			assert.Len(f, web.State().In(dokstest.Running), 5)
			assert.Equal(f, []nodepools.Reason{nodepools.ReasonSchedule}, reasons(f.status(web).Notes))
			require.ErrorIs(f, f.remove(g, ids(g)[0]), nodepools.ErrAtLimit)

			time.Sleep(10 * time.Hour)
			f.refresh()
			assert.Equal(f, [3]int{1, 5, 10}, sizes(g), "afterwards they go by the usual scale-down")
			require.NoError(f, f.remove(g, ids(g)[:3]...))
		}
	})
}

func TestARestartInsideAWindowBuysNothingTwice(t *testing.T) {
	simulate(t, func(f *fixture) {
		web := f.add("web", "s-2vcpu-4gb", 1, "min-during:sat_0000-0200:4")
		for range 4 {
			g := f.startWeb()
			assert.Equal(f, 4, g.MinSize())
			f.run(50 * time.Second)
		}
		assert.Equal(f, 3, web.Outcomes().Ordered.API)
	})
}

func TestACallerThatEnforcesTheMinGoesFirst(t *testing.T) {
	simulate(t, func(f *fixture) {
		web := f.add("web", "s-2vcpu-4gb", 1, "min-during:sat_0000-0200:4")
		g := f.startWeb()
		f.run(10 * time.Second)
		f.grow(g, g.MinSize()-g.TargetSize())
		f.run(5 * time.Minute)
		assert.Equal(f, 3, web.Outcomes().Ordered.API)
	})
}

func TestOurOrderAndTheCallersAreOneIfTheyCross(t *testing.T) {
	simulate(t, func(f *fixture) {
		web := f.add("web", "s-2vcpu-4gb", 1, "min-during:sat_0000-0200:4")
		g := f.startWeb()
		f.refresh()
		time.Sleep(26 * time.Second)
		defer f.Provider.Cleanup()
		f.sim.SetLatency(3 * time.Second)
		f.refresh()
		require.Equal(f, 1, g.TargetSize(), "our order is still on its way")
		f.grow(g, g.MinSize()-g.TargetSize())
		f.run(5 * time.Minute)
		assert.Equal(f, 3, web.Outcomes().Ordered.API)
	})
}

func TestPodsThatWaitDuringTheBootTakeTheScheduledNodes(t *testing.T) {
	simulate(t, func(f *fixture) {
		web := f.add("web", "s-2vcpu-4gb", 1, "min-during:sat_0000-0200:4")
		g := f.startWeb()
		f.run(time.Minute)
		require.Equal(f, 4, g.TargetSize())
		f.grow(g, 2)
		assert.Equal(f, 3, web.Outcomes().Ordered.API)
		f.grow(g, 2)
		assert.Equal(f, 4, web.Outcomes().Ordered.API, "each counts once")
	})
}

func TestAScheduleGivesWayToMaxAndTheBudget(t *testing.T) {
	for cause, c := range map[string]struct {
		budget *float64
		nodes  int
	}{"its max is 6": {nil, 6}, "max_hourly_cost": {new(0.22), 3}} {
		simulate(t, func(f *fixture) {
			web := f.add("web", "s-2vcpu-4gb", 1, "max:6", "min-during:daily_0000-2400:9")
			f.config.MaxHourlyCost = c.budget
			g := f.startWeb()
			f.run(10 * time.Minute)
			assert.Equal(f, [3]int{c.nodes, c.nodes, c.nodes}, sizes(g))
			assert.Equal(f, 1, f.requests(http.MethodPut, dokstest.RoutePool))
			notes := f.status(web).Notes
			assert.Equal(f, nodepools.ReasonScheduleUnmet, notes[len(notes)-1].Reason)
			assert.Contains(f, notes[len(notes)-1].Message, cause)
		})
	}
}

func TestAWrongWindowShowsARightOneAndAWrongZoneIsAConfigError(t *testing.T) {
	simulate(t, func(f *fixture) {
		web := f.add("web", "s-2vcpu-4gb", 1, "min-during:mon-fri_8-18:5", "consolidate-during:daily_0100-0200:3")
		f.build()
		f.refresh()
		assert.Contains(f, f.status(web).Notes[0].Message, "min-during:mon-fri_0800-1800:5")
		assert.Contains(f, f.status(web).Notes[0].Message, "consolidate-during:mon-fri_2200-0600")
	})
	for _, zone := range []string{"Berlin", "CEST", "Local", "../etc/passwd"} {
		_, _, err := nodepools.ParseConfig([]byte("time_zone: " + zone))
		assert.ErrorContains(t, err, "like Europe/Berlin", zone)
	}
}
