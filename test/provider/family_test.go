package provider_test

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/memstore"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

const (
	tiny   = "s-1vcpu-2gb"  // half of P's price
	medium = "s-4vcpu-8gb"  // twice P's price
	memory = "m-2vcpu-16gb" // three and a half times
)

// withSizes makes P a parent with a max of 10, and starts the provider.
func (f *fixture) withSizes(settings ...string) {
	f.Helper()
	f.p.SetTags(append(enabled(append(settings, "min:1", "max:10")...), "firewall", "terraform:default-node-pool")...)
	f.start(nodepools.WithStore(&memstore.Store{}))
}

func (f *fixture) sibling(size string) *adapter.NodeGroup { return f.NodeGroup(f.p.ID() + "-" + size) }

// mediumPool returns the only pool of that size.
func (f *fixture) mediumPool() *dokstest.Pool {
	f.Helper()
	pools := slices.DeleteFunc(f.sim.Pools(), func(p *dokstest.Pool) bool { return p.State().Size.Slug != medium })
	require.Len(f, pools, 1)
	return pools[0]
}

func TestEachOfferedSizeIsAGroupWithoutAPool(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.AddSize(dokstest.Size{Slug: "g-2vcpu-8gb-intel", VCPUs: 2, MemoryMiB: 8192, HourlyPrice: 0.1})
		f.sim.SetElsewhere("g-2vcpu-8gb-intel")
		f.withSizes("size-family:g", "size:"+medium, "size:"+small, "size:g-2vcpu-8gb-intel")
		var groups []string
		for _, s := range f.Status().Uncreated {
			groups = append(groups, s.Size)
		}
		assert.ElementsMatch(f, []string{"g-2vcpu-8gb", "g-8vcpu-32gb", medium}, groups)
		assert.Equal(f, []nodepools.Reason{nodepools.ReasonSizeNotOffered}, reasons(f.Status().Warnings))
		assert.Len(f, f.NodeGroups(), 4)
		assert.Equal(f, [3]int{0, 0, 3}, sizes(f.sibling(medium)), "seven nodes of the parent's size pay for three")
		f.run(2 * time.Hour)
		assert.Len(f, f.sim.Pools(), 1)
	})
}

func TestASiblingKeepsItsIDAndFollowsItsParent(t *testing.T) {
	simulate(t, func(f *fixture) {
		taint := dokstest.Taint{Key: "only", Value: "web", Effect: "NoSchedule"}
		f.p.SetLabels(map[string]string{"team": "a"})
		f.p.SetTaints(taint)
		f.withSizes("size:"+medium, "priority:7")
		g := f.sibling(medium)
		template, err := g.TemplateNodeInfo()
		require.NoError(f, err)
		assert.Equal(f, "a", template.Labels["team"])
		assert.NotEqual(
			f,
			"P",
			template.Labels["doks.digitalocean.com/node-pool"],
			"a pod that selects the parent stays with it",
		)

		f.grow(g, 2)
		sibling := f.mediumPool()
		state := sibling.State()
		assert.Equal(f, 2, state.Count)
		assert.Equal(f, template.Labels["doks.digitalocean.com/node-pool"], state.Name)
		assert.Equal(f, []dokstest.Taint{taint}, state.Taints)
		assert.ElementsMatch(f, []string{"firewall", "cluster-autoscaler-sibling-of:" + f.p.ID()}, state.Tags)
		assert.Len(f, g.Nodes(), 2)
		assert.Equal(f, 7, *f.status(sibling).Settings.Priority)

		f.run(3 * time.Minute)
		f.start()
		assert.Equal(f, g.ID(), f.NodeGroupForNode(sibling.State().Nodes[0].ProviderID()).ID())

		f.p.SetLabels(map[string]string{"team": "b"})
		f.p.SetTaints()
		f.p.SetTags(append(enabled("max:10", "size:"+medium), "other")...)
		f.run(2 * time.Minute)
		state = sibling.State()
		assert.Equal(f, "b", state.Labels["team"])
		assert.Empty(f, state.Taints)
		assert.ElementsMatch(f, []string{"other", "cluster-autoscaler-sibling-of:" + f.p.ID()}, state.Tags)
		assert.Equal(f, 1, f.puts())
		assert.Equal(f, 2, state.Count)
	})
}

func TestTheParentsMaxCapsTheFamilysCost(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.withSizes("size:"+tiny, "size:"+memory)
		require.ErrorContains(f, f.sibling(tiny).IncreaseSize(f.Context(), 15), string(nodepools.ReasonFamilyMax))
		require.ErrorContains(f, f.sibling(memory).IncreaseSize(f.Context(), 3), string(nodepools.ReasonFamilyMax))
		f.grow(f.sibling(memory), 1)
		assert.Equal(f, [3]int{1, 3, 6}, sizes(f.NodeGroup(f.p.ID())))
		f.grow(f.sibling(tiny), 7)
		assert.Equal(f, [3]int{1, 3, 3}, sizes(f.NodeGroup(f.p.ID())))
	})
}

func TestTheBudgetCoversSizesWithoutAPool(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.config.MaxHourlyCost = new(0.2)
		f.withSizes("size:" + medium)
		assert.Equal(f, 1, f.sibling(medium).MaxSize())
		require.ErrorContains(f, f.sibling(medium).IncreaseSize(f.Context(), 2), string(nodepools.ReasonBudget))
	})
}

func TestASoldOutSizeGivesWay(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.withSizes("size:"+medium, "size:"+memory)
		f.sim.SetSoldOut(medium, true)
		require.ErrorContains(f, f.sibling(medium).IncreaseSize(f.Context(), 1), "sold out")
		assert.Zero(f, f.sibling(medium).MaxSize())
		f.grow(f.sibling(memory), 1)
	})
}

func TestAPoolIsCreatedOnceThoughTheReplyIsLost(t *testing.T) {
	for name, next := range map[string]func(*fixture, nodepools.Store){
		"the same process": func(*fixture, nodepools.Store) {},
		"a restart":        func(f *fixture, store nodepools.Store) { f.start(nodepools.WithStore(store)) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				store := &memstore.Store{}
				f.p.SetTags(enabled("max:10", "size:"+medium)...)
				f.start(nodepools.WithStore(store))
				f.sim.SetLag(dokstest.Lag{List: time.Minute, Pool: time.Minute})
				f.sim.Inject(dokstest.Fault{
					Method:  http.MethodPost,
					Effect:  dokstest.ConnectionReset,
					Applied: true,
					Times:   1,
				})
				require.Error(f, f.sibling(medium).IncreaseSize(f.Context(), 1))
				next(f, store)
				require.ErrorContains(f, f.order(f.sibling(medium), 1), string(nodepools.ReasonCreating))
				f.run(2 * time.Minute)
				assert.Equal(f, 1, f.mediumPool().State().Count)
				assert.Equal(f, [3]int{0, 1, 3}, sizes(f.sibling(medium)))
			})
		})
	}
}

func TestASiblingIsDeletedAfterAnEmptyHourAndComesBack(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.withSizes("size:" + medium)
		own := f.add("own", large, 0, "min:0", "max:3")
		g := f.sibling(medium)
		f.grow(g, 1)
		f.run(3 * time.Minute)
		require.NoError(f, f.remove(g, ids(g)...))
		f.run(59 * time.Minute)
		assert.Len(f, f.sim.Pools(), 3)
		f.run(10 * time.Minute)
		assert.Len(f, f.sim.Pools(), 2)
		assert.False(f, own.State().Deleted)
		f.grow(f.sibling(medium), 1)
		assert.Equal(f, 1, f.mediumPool().State().Count)
	})
}

func TestASiblingThatSomeoneHasJustGrownIsNotDeleted(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.withSizes("size:" + medium)
		g := f.sibling(medium)
		f.grow(g, 1)
		f.run(3 * time.Minute)
		require.NoError(f, f.remove(g, ids(g)...))
		f.run(50 * time.Minute)
		sibling := f.mediumPool()
		f.sim.SetHooks(dokstest.Hooks{Before: func(r dokstest.Request) {
			if r.Route == dokstest.RoutePool {
				sibling.Resize(1)
			}
		}})
		f.run(30 * time.Minute)
		assert.Equal(f, 1, sibling.State().Count)
		assert.Zero(f, f.requests(http.MethodDelete, dokstest.RoutePool))
	})
}

func TestSiblingsRetireWhenTheirTagOrParentGoes(t *testing.T) {
	for name, leave := range map[string]func(*dokstest.Pool){
		"the tag":    func(p *dokstest.Pool) { p.SetTags(enabled("max:10")...) },
		"the parent": (*dokstest.Pool).Delete,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				f.sim.AddPool(dokstest.PoolSpec{Name: "system", Size: large, Count: 1})
				f.withSizes("size:"+medium, "size:"+memory)
				g := f.sibling(medium)
				f.grow(g, 2)
				sibling := f.mediumPool()
				leave(f.p)
				f.run(2 * time.Hour)
				assert.Nil(f, f.sibling(memory))
				assert.Equal(f, [3]int{0, 2, 2}, sizes(g))
				assert.Contains(f, reasons(f.status(sibling).Notes), nodepools.ReasonRetired)
				require.NoError(f, f.remove(g, ids(g)...))
				f.run(70 * time.Minute)
				assert.True(f, sibling.State().Deleted)
				assert.Nil(f, f.sibling(medium))
				assert.Zero(f, sibling.Outcomes().Lost)
			})
		})
	}
}
