package provider_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

func TestTagChangesApplyWithoutRestart(t *testing.T) {
	simulate(t, func(f *fixture) {
		q := f.sim.AddPool(dokstest.PoolSpec{Name: "Q", Count: 2})
		g := f.start()
		assert.Equal(f, [3]int{1, 3, 10}, sizes(g))
		assert.Nil(f, f.NodeGroup(q.ID()))

		q.SetTags(enabled()...)
		f.p.SetTags(enabled("min:2", "max:4")...)
		f.run(30 * time.Second)
		assert.Equal(f, [3]int{2, 3, 4}, sizes(g))
		assert.Equal(f, [3]int{1, 2, 200}, sizes(f.NodeGroup(q.ID())))
	})
}

func TestEveryPageIsRead(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetBehavior(dokstest.Behavior{PagedPools: true})
		for i := range 450 {
			f.add(fmt.Sprint("pool-", i), small, 1)
		}
		f.start()
		assert.Len(f, f.NodeGroups(), 451)
		assert.Empty(f, f.log.Lines("Warning"), "so many templates must not run into the rate limit")
	})
}

func TestDroppedTagIsExplainedAndTheAliasWorks(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.SetBehavior(dokstest.Behavior{ReservedTags: dokstest.TagsDropped})
		f.p.SetTags(enabled()...)
		f.start()
		f.run(2 * time.Minute)
		assert.Empty(f, f.NodeGroups())
		assert.Len(f, f.log.Lines("Warning", "begins with k8s", pooltags.AliasPrefix+"enabled:true"), 1)

		f.p.SetTags(pooltags.AliasPrefix + "enabled:true")
		f.run(30 * time.Second)
		assert.Len(f, f.NodeGroups(), 1)
	})
}

func TestBadPoolIsReportedOncePerChangeAndOthersGoOn(t *testing.T) {
	simulate(t, func(f *fixture) {
		y := f.add("Y", small, 2, "min:5", "max:2", "priorty:1")
		g := f.start()
		f.run(5 * time.Minute)
		assert.Nil(f, f.NodeGroup(y.ID()))
		assert.Len(
			f,
			f.log.Lines("Warning", `"Y"`, "min 5 is above max 2", "did you mean "+pooltags.Prefix+"priority"),
			1,
		)
		f.grow(g, 1)

		y.SetTags(enabled("min:-1")...)
		f.run(5 * time.Minute)
		assert.Len(f, f.log.Lines("Warning", `"Y"`), 2)
	})
}

func TestTwoOwners(t *testing.T) {
	simulate(t, func(f *fixture) {
		both := f.sim.AddPool(dokstest.PoolSpec{
			Name:      "both",
			Count:     1,
			Tags:      enabled(),
			AutoScale: true,
			MinNodes:  1,
			MaxNodes:  3,
		})
		g := f.start()
		assert.Nil(f, f.NodeGroup(both.ID()))
		assert.Equal(f, nodepools.OwnerManaged, f.status(both).Owner)
		assert.Len(f, f.log.Lines("Warning", `"both"`, "turn auto_scale off"), 1)

		f.p.SetAutoScale(true, 1, 5)
		require.ErrorContains(f, f.order(g, 1), "turn auto_scale off")
		require.ErrorContains(f, f.remove(g, "digitalocean://101"), "turn auto_scale off")
		assert.Empty(f, f.sim.Writes())
	})
}

func TestNodesFlag(t *testing.T) {
	simulate(t, func(f *fixture) {
		bare := f.sim.AddPool(dokstest.PoolSpec{Name: "bare", Count: 1})
		broken := f.add("broken", small, 1, "min:x", "max:1", "max:2")
		off := f.sim.AddPool(dokstest.PoolSpec{
			Name:  "off",
			Count: 1,
			Tags:  []string{pooltags.Prefix + "enabled:false"},
		})
		twice := f.add("twice", small, 1)
		g := f.start(nodepools.WithNodeSpecs(
			"2:4:P",
			"0:3:"+bare.ID(),
			"1:2:broken",
			"1:5:off",
			"1:5:absent",
			"1:2:twice",
			"1:3:"+twice.ID(),
		))

		assert.Equal(f, [3]int{2, 3, 4}, sizes(g))
		assert.Equal(f, [3]int{0, 1, 3}, sizes(f.NodeGroup(bare.ID())))
		assert.Equal(f, [3]int{1, 1, 2}, sizes(f.NodeGroup(broken.ID())))
		assert.Equal(f, []nodepools.Reason{nodepools.ReasonDisabled}, reasons(f.status(off).Notes))
		assert.Equal(f, []nodepools.Reason{nodepools.ReasonInvalidTags}, reasons(f.status(twice).Notes))
		assert.Len(f, f.log.Lines("Warning", "--nodes=1:5:absent matches no pool"), 1)
	})
}

func TestNewReportsEveryBadOption(t *testing.T) {
	_, err := adapter.New(
		nodepools.Config{Token: "secret-value"},
		adapter.Options{},
		nodepools.WithNodeSpecs("3:1:a", "1:b", "-1:2:c", "1:1001:d"),
	)
	for _, part := range []string{"cluster_id is not set", "3:1:a: min 3 is above max 1", "1:b: write it as",
		"-1:2:c: MIN and MAX", "1:1001:d"} {
		require.ErrorContains(t, err, part)
	}
}

func TestLostGroupStaysFrozenFor15Minutes(t *testing.T) {
	for name, lose := range map[string]func(*dokstest.Pool){
		"tag removed": func(p *dokstest.Pool) { p.SetTags() },
		"bad tag":     func(p *dokstest.Pool) { p.SetTags(enabled("max:many")...) },
		"auto_scale":  func(p *dokstest.Pool) { p.SetAutoScale(true, 1, 9) },
		"deleted": func(p *dokstest.Pool) {
			p.SetTimings(dokstest.Timings{})
			p.Delete()
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				q := f.add("Q", small, 1)
				g := f.start()
				lose(f.p)
				require.Error(f, f.remove(g, "digitalocean://103"), "a drain that was under way")
				f.run(14 * time.Minute)
				assert.Same(f, g, f.NodeGroupForNode("digitalocean://101"))
				assert.Equal(f, [3]int{3, 3, 3}, sizes(g))
				require.Error(f, g.IncreaseSize(f.Context(), 1))
				assert.Empty(f, f.sim.Writes())
				assert.Len(f, f.log.Lines("Warning", "at a fixed size"), 1)
				f.grow(f.NodeGroup(q.ID()), 1)

				f.run(90 * time.Second)
				assert.Nil(f, f.NodeGroup(g.ID()))
				assert.Nil(f, f.NodeGroupForNode("digitalocean://101"))
				require.Error(f, g.IncreaseSize(f.Context(), 1))
			})
		})
	}
}

func TestFrozenGroupThaws(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.p.SetTags()
		f.run(time.Minute)
		f.p.SetTags(enabled("max:6")...)
		f.run(time.Hour)
		assert.Equal(f, [3]int{1, 3, 6}, sizes(g))
		f.grow(g, 1)
	})
}

func TestNodeGroupForNode(t *testing.T) {
	simulate(t, func(f *fixture) {
		untagged := f.sim.AddPool(dokstest.PoolSpec{Name: "Q", Count: 1}).State().Nodes[0].ProviderID()
		g := f.start()
		assert.Equal(f, []string{"digitalocean://101", "digitalocean://102", "digitalocean://103"}, ids(g))
		f.grow(g, 1)
		f.refresh()
		for _, id := range ids(g) {
			assert.Same(f, g, f.NodeGroupForNode(id))
		}
		for _, id := range []string{"", "digitalocean://", "digitalocean://0", "aws:///eu-west-1a/i-1", "101",
			"doks-placeholder://", untagged} {
			assert.Nil(f, f.NodeGroupForNode(id), id)
		}
		assert.Zero(f, testing.AllocsPerRun(10, func() { f.NodeGroupForNode("digitalocean://102") }))
	})
}

func TestHasInstance(t *testing.T) {
	simulate(t, func(f *fixture) {
		require.NoError(f, f.remove(f.start(), "digitalocean://103"))
		for id, want := range map[string][2]bool{"digitalocean://101": {true, true},
			"digitalocean://103": {false, true}, "digitalocean://9": {false, false}} {
			exists, known := f.HasInstance(id)
			assert.Equal(f, want, [2]bool{exists, known}, id)
		}
	})
}
