package provider_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

func TestPlaceholdersKeepTheirIDsUntilThereIsADroplet(t *testing.T) {
	for _, spelling := range []dokstest.DropletIDSpelling{dokstest.DropletIDEmpty, dokstest.DropletIDAbsent,
		dokstest.DropletIDSpace, dokstest.DropletIDZero} {
		t.Run(fmt.Sprint(spelling), func(t *testing.T) {
			simulate(t, func(f *fixture) {
				f.sim.SetBehavior(dokstest.Behavior{PendingDropletID: spelling})
				f.lateListing()
				g := f.start()
				f.grow(g, 2)
				ordered := ids(g)
				require.Len(f, ordered, 5)
				assert.NotEqual(f, ordered[3], ordered[4])
				assert.Equal(f, nodepools.InstanceCreating, g.Nodes()[4].State)

				for range 11 {
					f.run(loop)
					assert.Equal(f, ordered, ids(g))
				}
				f.run(2 * time.Minute)
				assert.Equal(f, []string{"digitalocean://104", "digitalocean://105"}, ids(g)[3:])

				assert.Same(f, g, f.NodeGroupForNode(ordered[4]))
				require.NoError(f, f.remove(g, ordered[3:]...), "the autoscaler's list can be minutes old")
				assert.Len(f, f.sim.Writes(), 1)
				assert.Equal(f, 5, g.TargetSize())
			})
		})
	}
}

func TestUndeliveredOrderFailsTwoLoopsBeforeTheTimeout(t *testing.T) {
	for _, c := range []struct {
		timeout, loop time.Duration
		stall         dokstest.Stall
	}{
		{15 * time.Minute, 10 * time.Second, dokstest.NeverListed},
		{15 * time.Minute, time.Minute, dokstest.StuckProvisioning},
		{2 * time.Minute, 10 * time.Second, dokstest.StuckProvisioning},
		{40 * time.Second, time.Second, dokstest.NeverListed},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			simulate(t, func(f *fixture) {
				g := f.start()
				defaults := flags()
				defaults.MaxNodeProvisionTime = c.timeout
				g.GetOptions(defaults)
				f.p.Stall(1, c.stall)
				f.p.SetTimings(dokstest.Timings{})
				f.grow(g, 3)
				start := time.Now()
				for len(failed(g)) == 0 && time.Since(start) < c.timeout {
					time.Sleep(c.loop)
					f.refresh()
				}
				assert.LessOrEqual(f, time.Since(start), c.timeout-2*c.loop)
				assert.GreaterOrEqual(f, time.Since(start), c.timeout*3/4)
				assert.Equal(
					f,
					6,
					g.TargetSize(),
					"the autoscaler backs off only while the failed node is in the target",
				)
				gone := failed(g)
				require.Len(f, gone, 1)

				require.NoError(f, f.remove(g, gone...))
				assert.Equal(f, 5, g.TargetSize())
				assert.Equal(f, 5+f.status(f.p).Open, f.p.State().Target)
				assert.Len(f, f.p.State().In(dokstest.Running), 5)
				f.grow(g, 1)
				assert.NotContains(f, ids(g), gone[0])
			})
		})
	}
}

func TestNodeWithADropletGetsNoCreateError(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.p.Stall(1, dokstest.StuckWithDroplet)
		f.grow(g, 1)
		f.run(20 * time.Minute)
		assert.Equal(
			f,
			nodepools.Instance{
				ID:    "digitalocean://104",
				Name:  f.p.State().Nodes[3].Name,
				State: nodepools.InstanceCreating,
			},
			g.Nodes()[3],
		)
	})
}

func TestProvisionTimeoutTagOnlyShortens(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.p.SetTags(enabled("provision-timeout:2m")...)
		slow := f.add("slow", small, 1, "provision-timeout:1h")
		g := f.start()
		other := f.NodeGroup(slow.ID())
		_, sent := g.GetOptions(flags())
		assert.False(f, sent)
		for _, p := range []*dokstest.Pool{f.p, slow} {
			p.Stall(dokstest.All, dokstest.NeverListed)
			f.grow(f.NodeGroup(p.ID()), 1)
		}
		f.run(110 * time.Second)
		assert.Empty(f, failed(g))
		f.run(loop)
		assert.Len(f, failed(g), 1)
		assert.Empty(f, failed(other))
		f.run(750 * time.Second)
		assert.Len(f, failed(other), 1)
		assert.Len(f, f.log.Lines("Warning", "slow", "can only shorten"), 1)
	})
}
