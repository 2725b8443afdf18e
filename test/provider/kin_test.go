package provider_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// These tests are about what makes a parent and its siblings one thing.

// withSibling gives P a sibling with two running nodes.
func (f *fixture) withSibling(settings ...string) (*adapter.NodeGroup, *dokstest.Pool) {
	f.Helper()
	f.sim.AddPool(dokstest.PoolSpec{Name: "system", Size: large, Count: 1})
	f.withSizes(append(settings, "size:"+medium)...)
	g := f.sibling(medium)
	f.grow(g, 2)
	f.run(3 * time.Minute)
	f.sim.TakeRequests()
	return g, f.mediumPool()
}

func TestMaxPaysForSmallerNodesThanItCounts(t *testing.T) {
	simulate(t, func(f *fixture) {
		web := f.add("web", large, 0, "min:0", "scale-to-zero:true", "max:4", "size-family:s")
		f.start()
		g := f.NodeGroup(web.ID() + "-" + small)
		for range 16 {
			require.NoError(f, f.order(g, 1))
		}
		require.ErrorIs(f, f.order(g, 1), nodepools.ErrAtLimit)
		assert.Zero(f, f.NodeGroup(web.ID()).MaxSize())
	})
}

func TestMaxIsComparedWithoutRoundingErrors(t *testing.T) {
	for _, most := range []int{2, 4, 8, 1000} {
		simulate(t, func(f *fixture) {
			f.p.Delete()
			web := f.add("web", small, 0, "min:0", "scale-to-zero:true", fmt.Sprint("max:", most), "size:"+medium)
			f.start()
			g := f.NodeGroup(web.ID() + "-" + medium)
			assert.Equal(f, most/2, g.MaxSize())
			f.grow(g, most/2-1+min(2/most, 1))
			assert.Equal(f, 2*(most/2-g.TargetSize()), f.NodeGroup(web.ID()).MaxSize())
		})
	}
}

func TestFamilyMinKeepsNodesOfAnySize(t *testing.T) {
	simulate(t, func(f *fixture) {
		g, _ := f.withSibling("family-min:4")
		parent := f.NodeGroup(f.p.ID())
		assert.Equal(f, [2]int{2, 1}, [2]int{parent.MinSize(), g.MinSize()}, "either may lose the one spare node")

		f.sim.SetLatency(time.Second)
		var calls sync.WaitGroup
		errs := make([]error, 2)
		for i, group := range []*adapter.NodeGroup{parent, g} {
			calls.Go(func() { errs[i] = f.remove(group, ids(group)[0]) })
		}
		calls.Wait()
		require.ErrorIs(f, errors.Join(errs...), nodepools.ErrAtLimit)
		require.ErrorContains(f, errors.Join(errs...), "family_min")
		assert.Equal(f, 1, f.deletes())
		assert.Equal(f, 4, parent.MinSize()+g.MinSize())
	})
}

func TestFamilyMinIsMadeUpByTheCheapestSizeThatCanGrow(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.withSizes("family-min:5", "size:"+tiny, "size:"+medium)
		parent := f.NodeGroup(f.p.ID())
		assert.Equal(f, [3]int{3, 2, 0}, [3]int{
			parent.MinSize(),
			f.sibling(tiny).MinSize(),
			f.sibling(medium).MinSize(),
		})
		f.sim.SetSoldOut(tiny, true)
		require.ErrorIs(f, f.sibling(tiny).IncreaseSize(f.Context(), 2), nodepools.ErrSoldOut)
		assert.Equal(f, [2]int{5, 0}, [2]int{parent.MinSize(), f.sibling(tiny).MinSize()})
	})
}

func TestTheNodeThatReplacesARetiredSiblingsStays(t *testing.T) {
	simulate(t, func(f *fixture) {
		retired, _ := f.withSibling("family-min:5")
		parent := f.NodeGroup(f.p.ID())
		f.p.SetTags(enabled("max:10", "family-min:5")...)
		f.run(2 * time.Minute)
		require.Equal(f, 5, parent.MinSize())
		f.grow(parent, 2)
		f.run(3 * time.Minute)

		assert.Equal(f, [2]int{5, 0}, [2]int{parent.MinSize(), retired.MinSize()})
		require.ErrorIs(f, f.remove(parent, ids(parent)[4]), nodepools.ErrAtLimit, "it would only be bought again")
		require.NoError(f, f.remove(retired, ids(retired)...))
	})
}

func TestASpareNodeGoesToTheMemberWhoseNodeIsUnneeded(t *testing.T) {
	simulate(t, func(f *fixture) {
		g, _ := f.withSibling("family-min:4")
		k, options := f.kubernetes()
		k.edit = func(node *corev1.Node) bool {
			node.Spec.Taints = []corev1.Taint{{Key: "DeletionCandidateOfClusterAutoscaler"}}
			return true
		}
		parent := f.start(options...)
		assert.Equal(
			f,
			[2]int{3, 1},
			[2]int{parent.MinSize(), f.NodeGroup(g.ID()).MinSize()},
			"no second node is drained in vain",
		)
	})
}

func TestACopiedTagMakesNoSibling(t *testing.T) {
	for _, count := range []int{0, 3} {
		simulate(t, func(f *fixture) {
			_, sibling := f.withSibling()
			db := f.sim.AddPool(dokstest.PoolSpec{
				Name:   "db",
				Size:   memory,
				Count:  count,
				Labels: map[string]string{"role": "db"},
				Tags:   append(enabled("min:3"), "db-firewall"),
			})
			f.run(time.Minute)
			db.SetTags(append(db.State().Tags, sibling.State().Tags...)...)
			before := db.State()
			for range 2 {
				f.run(90 * time.Minute)
				for _, n := range before.Nodes {
					if g := f.NodeGroupForNode(n.ProviderID()); g != nil {
						require.Error(f, f.remove(g, n.ProviderID()))
					}
				}
				f.start()
			}
			assert.Equal(f, before, db.State())
			assert.Contains(f, f.status(db).Notes[0].Message, "we did not create it")
		})
	}
}

func TestARenamedSiblingStaysOurs(t *testing.T) {
	simulate(t, func(f *fixture) {
		_, sibling := f.withSibling()
		_, options := f.kubernetes()
		f.start(options...)
		sibling.Rename("mine")
		f.run(time.Minute)
		f.start(options...)
		assert.Equal(f, f.p.ID(), f.status(sibling).Parent)
		assert.Equal(f, nodepools.OwnerThis, f.status(sibling).Owner)
		assert.Empty(f, f.Status().Uncreated, "its size gets no second pool")
	})
}

func TestWhatStopsTheParentStopsItsSiblings(t *testing.T) {
	for name, stop := range map[string]func(*dokstest.Pool){
		"enabled:false": func(p *dokstest.Pool) {
			p.SetTags("cluster-autoscaler-enabled:false", "cluster-autoscaler-size:"+medium)
		},
		"a misspelt tag": func(p *dokstest.Pool) { p.SetTags(enabled("mxa:3", "size:"+medium)...) },
		"auto_scale":     func(p *dokstest.Pool) { p.SetAutoScale(true, 1, 5) },
		"lost tags":      func(p *dokstest.Pool) { p.SetTags() },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				g, sibling := f.withSibling()
				tags := f.p.State().Tags
				stop(f.p)
				require.ErrorIs(f, f.remove(g, ids(g)[0]), nodepools.ErrPaused, "even before the next listing")
				f.run(time.Minute)
				assert.Equal(f, [3]int{2, 2, 2}, sizes(g))
				sibling.Resize(0)
				f.run(2 * time.Hour)
				assert.Empty(f, f.sim.Writes())

				f.p.SetTags(tags...)
				f.p.SetAutoScale(false, 0, 0)
				f.run(time.Minute)
				f.grow(f.sibling(medium), 1)
			})
		})
	}
}

func TestAParentThatIsCreatedAnewTakesItsFamilyOver(t *testing.T) {
	for _, name := range []string{"P", "P-blue"} {
		for _, restart := range []bool{false, true} {
			simulate(t, func(f *fixture) {
				g, sibling := f.withSibling("scale-down-unneeded-time:2h", "size:"+memory)
				old := f.p.State()
				f.p.Delete()
				f.run(2 * time.Minute)
				f.p = f.sim.AddPool(dokstest.PoolSpec{Name: name, Size: small, Count: 1, Tags: old.Tags})
				f.run(time.Minute)
				if restart {
					f.start()
				}
				g = f.NodeGroup(g.ID())
				assert.Equal(f, 6, f.NodeGroup(f.p.ID()).MaxSize(), "the sibling's two nodes take four of the ten")
				options, _ := g.GetOptions(flags())
				assert.Equal(f, 2*time.Hour, options.UnneededTime)
				assert.Nil(f, f.sibling(medium), "the size has its pool")
				assert.NotNil(f, f.sibling(memory))
				f.grow(g, 1)

				f.p.SetLabels(map[string]string{"team": "b"})
				f.run(time.Minute)
				assert.Equal(f, "b", sibling.State().Labels["team"])
				assert.Equal(f, f.p.ID(), f.status(sibling).Parent)
			})
		}
	}
}

func TestASizeThatTheAccountDoesNotListIsOnlyAWarning(t *testing.T) {
	for tag, want := range map[string]string{
		"size:" + memory: "for this account", "size:s-4vcpu-8g": "did you mean s-4vcpu-8gb?",
		"size-family:cc": "did you mean c?", "size-family:gpu": "never includes GPU sizes",
	} {
		simulate(t, func(f *fixture) {
			f.sim.HideSizes(memory)
			f.withSizes(tag, "size:"+medium)
			require.Equal(f, []nodepools.Reason{nodepools.ReasonSizeNotOffered}, reasons(f.Status().Warnings))
			assert.Contains(f, f.Status().Warnings[0].Message, want)
			f.grow(f.NodeGroup(f.p.ID()), 1)
			f.grow(f.sibling(medium), 1)
		})
	}
}

func TestASiblingWhoseSizeLeavesTheListStopsNoOtherMember(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.withSibling()
		f.sim.HideSizes(medium)
		f.grow(f.start(), 1)
	})
}

func TestASizeThatTheAccountCannotBuyPausesForLong(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.RestrictSizes(memory)
		f.withSizes("size:"+memory, "size:"+medium)
		require.ErrorIs(f, f.sibling(memory).IncreaseSize(f.Context(), 1), nodepools.ErrSoldOut)
		f.grow(f.sibling(medium), 1)
		f.run(5 * time.Hour)
		assert.Zero(f, f.sibling(memory).MaxSize())
		assert.Len(f, f.log.Lines("Warning", "a write failed", "higher tier"), 1)
		f.run(2 * time.Hour)
		assert.Positive(f, f.sibling(memory).MaxSize())
	})
}

func TestAFailureThatIsNotAboutTheSizePausesAllCreation(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusUnprocessableEntity, http.StatusInternalServerError} {
		simulate(t, func(f *fixture) {
			f.withSizes("size-family:s")
			f.sim.Inject(dokstest.Fault{Method: http.MethodPost, Status: status})
			require.Error(f, f.sibling(tiny).IncreaseSize(f.Context(), 1))
			f.run(loop)
			for _, s := range f.Status().Uncreated {
				assert.Zero(f, s.Max, s.Size)
			}
			parent := f.NodeGroup(f.p.ID())
			assert.Equal(f, 1, parent.MinSize(), "scale-down goes on")
			f.grow(parent, 1)
		})
	}
}

func TestAPoolIsCreatedOnceThoughTheAttemptCannotBeStored(t *testing.T) {
	for name, mended := range map[string]bool{"by either process": false, "by the first process": true} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				k, options := f.kubernetes()
				k.saveErr = errors.New("forbidden")
				f.p.SetTags(enabled("max:20", "size:"+medium)...)
				f.sim.SetLag(dokstest.Lag{List: 10 * time.Second, Pool: 10 * time.Second})
				f.start(options...)
				f.run(time.Minute)
				f.grow(f.sibling(medium), 3)
				if mended {
					k.saveErr = nil
				}
				f.start(options...)
				f.grow(f.sibling(medium), 3)
				assert.Equal(f, 3, f.mediumPool().State().Count)
			})
		})
	}
}

func TestAnAutoscalerIsNotKeptWaitingPastItsDeadlineAfterAStart(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.p.SetTags(enabled("max:20", "size:"+medium)...)
		f.start().GetOptions(flags())
		for began := time.Now(); f.sibling(medium).TargetSize() == 0; f.refresh() {
			require.Less(f, time.Since(began), 30*time.Second)
			ctx, cancel := contextWithin(f, 5*time.Second)
			require.NoError(f, f.sibling(medium).IncreaseSize(ctx, 2))
			cancel()
		}
		assert.Equal(f, 2, f.mediumPool().State().Count)
	})
}

func TestTheBrakeCountsForTheWholeFamily(t *testing.T) {
	simulate(t, func(f *fixture) {
		k, options := f.kubernetes()
		f.p.SetTags(enabled("max:100", "size:"+medium, "size:"+large)...)
		parent := f.start(options...)
		k.wait("db", nil).Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device"}}
		for _, g := range []*adapter.NodeGroup{parent, f.sibling(medium)} {
			f.grow(g, 1)
			f.run(2 * time.Minute)
		}
		for _, g := range f.NodeGroups() {
			assert.Equal(f, g.TargetSize(), g.MaxSize(), g.Debug())
		}

		k.wait("huge", nil).Spec.Containers = []corev1.Container{
			{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("6")}}},
		}
		f.run(loop)
		assert.Positive(f, f.sibling(large).MaxSize(), "a pod for a size that has not been tried gets its chance")
	})
}

func TestWhatAnyNodeOfASizeHasShownHoldsForEveryTemplate(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.AddSize(dokstest.Size{
			Slug:                small,
			VCPUs:               2,
			MemoryMiB:           4096,
			DiskGB:              80,
			AllocatableMilliCPU: 1895,
			AllocatableMiB:      3003,
			HourlyPrice:         0.03571,
		})
		f.p.Delete()
		web := f.add("web", large, 1, "size:"+small)
		k, options := f.kubernetes()
		mib := func() int64 {
			template, err := f.NodeGroup(web.ID() + "-" + small).TemplateNodeInfo()
			require.NoError(f, err)
			return template.Status.Allocatable.Memory().Value() >> 20
		}
		time.Sleep(time.Minute)
		f.start(options...)
		assert.LessOrEqual(f, mib(), int64(3003), "until a node has shown it, the template errs low")

		k.edit = func(node *corev1.Node) bool {
			if strings.HasPrefix(node.Name, "fixed") {
				node.Status.Allocatable["memory"] = resource.MustParse("3050Mi")
				node.Status.Allocatable["example.com/fuse"] = resource.MustParse("1")
			}
			return true
		}
		fixed := f.sim.AddPool(dokstest.PoolSpec{Name: "fixed", Size: small, Count: 1})
		f.run(time.Minute)
		assert.EqualValues(f, 3050, mib(), "from a pool that is not even ours")
		fixed.Delete()
		f.run(5 * time.Minute)
		f.start(options...)
		assert.EqualValues(f, 3050, mib())
	})
}

func TestTheLastDropletsGoToALargerSize(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.DenyScopes(dokstest.ScopeAccountRead)
		f.sim.SetDropletLimit(5, 0)
		f.withSizes("size:"+tiny, "size:"+medium)
		f.sibling(tiny).GetOptions(flags())
		require.ErrorIs(f, f.sibling(tiny).IncreaseSize(f.Context(), 6), nodepools.ErrAtLimit)
		f.run(loop)
		assert.Equal(f, 3, f.sibling(medium).MaxSize())
		assert.Len(f, f.sim.Pools(), 1)

		f.run(5 * time.Minute)
		require.ErrorAs(
			f,
			f.sibling(tiny).IncreaseSize(f.Context(), 6),
			new(*nodepools.PartialOrderError),
			"the pods may fit no other size",
		)
		assert.Equal(f, 2, f.sibling(tiny).TargetSize())
	})
}
