package provider_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// tend runs the loop for a while and, as the autoscaler does, deletes the instances that have failed.
func (f *fixture) tend(d time.Duration) {
	f.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); {
		f.run(loop)
		for _, g := range f.NodeGroups() {
			_ = f.remove(g, failed(g)...)
		}
	}
}

// giveUp has a pool fail to deliver n nodes, in the reading of the API in which a lower count costs running ones.
func (f *fixture) giveUp(p *dokstest.Pool, g *adapter.NodeGroup, n int) {
	f.Helper()
	f.sim.SetBehavior(dokstest.Behavior{OrdersOutliveNodes: true})
	p.Stall(n, dokstest.NeverListed)
	f.grow(g, n)
	f.tend(16 * time.Minute)
}

func running(p *dokstest.Pool) int { return len(p.State().In(dokstest.Running)) }

func TestOrdersThatNeverArriveCostNoRunningNode(t *testing.T) {
	simulate(t, func(f *fixture) {
		q := f.add("Q", small, 10, "max:13")
		f.start()
		g := f.NodeGroup(q.ID())
		f.giveUp(q, g, 3)
		f.tend(3 * time.Hour)
		assert.Equal(f, 10, running(q))
		assert.Equal(f, [3]int{1, 10, 13}, sizes(g))
		assert.Len(f, g.Nodes(), 10)
		assert.Equal(f, []nodepools.Reason{"open_orders"}, reasons(f.status(q).Notes))
		assert.Len(f, f.sim.Writes(), 1)
		assert.Empty(f, f.log.Lines("has resized the pool"))

		f.sim.TakeRequests()
		f.run(time.Hour)
		assert.LessOrEqual(f, f.listings(), 120, "nothing is awaited")
	})
}

func TestTheNextIncreaseUsesAnOpenOrderFirst(t *testing.T) {
	simulate(t, func(f *fixture) {
		g := f.start()
		f.giveUp(f.p, g, 3)
		f.grow(g, 2)
		assert.Equal(f, [2]int{5, 6}, [2]int{g.TargetSize(), f.p.State().Count})
		f.run(time.Minute)
		assert.Empty(f, failed(g), "they get the full time again")
		f.grow(g, 5)
		assert.Equal(f, [2]int{10, 10}, [2]int{g.TargetSize(), f.p.State().Count})

		f.p.Unstall()
		f.run(5 * time.Minute)
		assert.Equal(
			f,
			dokstest.Outcomes{Ordered: dokstest.Tally{API: 7}, Bought: dokstest.Tally{API: 7}},
			f.p.Outcomes(),
		)
		assert.Equal(f, 10, running(f.p))
	})
}

func TestANodeThatComesUnwantedIsDeletedByItsID(t *testing.T) {
	for name, c := range map[string]struct {
		timings dokstest.Timings
		refusal int
	}{
		"while it provisions": {dokstest.Timings{Droplet: time.Minute, Running: 2 * time.Minute,
			Gone: time.Minute}, 0},
		"when it runs at first sight": {dokstest.Timings{}, 0},
		"once it runs, if DOKS wants that": {dokstest.Timings{Droplet: time.Minute, Running: 5 * time.Minute,
			Gone: time.Minute}, http.StatusUnprocessableEntity},
	} {
		for _, onRemoval := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", CountDropsOnRemoval=", onRemoval), func(t *testing.T) {
				simulate(t, func(f *fixture) {
					old := f.p.State().Nodes
					g := f.start()
					f.giveUp(f.p, g, 3)
					f.sim.SetBehavior(dokstest.Behavior{
						OrdersOutliveNodes:       true,
						ProvisioningDeleteStatus: c.refusal,
						CountDropsOnRemoval:      onRemoval,
					})
					f.grow(g, 1)
					f.p.SetTimings(c.timings)
					f.p.Unstall()
					f.run(10 * time.Minute)
					assert.Equal(f, old, f.p.State().Nodes[:3])
					assert.Equal(f, [3]int{4, 4, 4}, [3]int{g.TargetSize(), f.p.State().Count, running(f.p)})
					assert.Equal(f, 2, f.p.Outcomes().Deleted)
					assert.Empty(f, f.status(f.p).Notes)
				})
			})
		}
	}
}

func TestALateNodeThatMayBeNeededIsKept(t *testing.T) {
	for name, arrive := range map[string]func(*fixture, *kubernetes){
		"a pod waits for it": func(_ *fixture, k *kubernetes) { k.wait("app", nil) },
		"it has a pod": func(f *fixture, k *kubernetes) {
			f.p.Unstall()
			time.Sleep(2 * time.Minute)
			k.pods = append(k.pods, &corev1.Pod{Spec: corev1.PodSpec{NodeName: f.p.State().Nodes[3].Name}})
		},
		"it has run unseen, and the pods cannot be read": func(f *fixture, k *kubernetes) {
			f.p.Unstall()
			time.Sleep(10 * time.Minute)
			k.err = assert.AnError
		},
		"min needs it": func(f *fixture, _ *kubernetes) { f.p.SetTags(enabled("min:4")...) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				k, options := f.kubernetes()
				g := f.start(options...)
				f.giveUp(f.p, g, 1)
				arrive(f, k)
				f.p.Unstall()
				f.run(10 * time.Minute)
				assert.Equal(f, [2]int{4, 4}, [2]int{g.TargetSize(), running(f.p)})
				assert.Zero(f, f.deletes())
			})
		})
	}
}

func TestOtherNewNodesAreNotTakenForAnOpenOrder(t *testing.T) {
	for name, c := range map[string]struct {
		happen  func(*fixture)
		running int
	}{
		"someone grows the pool": {func(f *fixture) { f.p.Resize(7) }, 5},
		"an upgrade":             {upgrade(false), 3},
		"an unlisted upgrade":    {upgrade(true), 3},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(f *fixture) {
				g := f.start()
				f.giveUp(f.p, g, 2)
				c.happen(f)
				f.tend(time.Hour)
				assert.Zero(f, f.deletes())
				assert.Equal(f, [2]int{c.running, c.running}, [2]int{g.TargetSize(), running(f.p)})
			})
		})
	}
}

func upgrade(unlisted bool) func(*fixture) {
	return func(f *fixture) {
		f.sim.SetBehavior(dokstest.Behavior{OrdersOutliveNodes: true, SurgeUnlisted: unlisted})
		f.sim.SetTimings(dokstest.Timings{Droplet: 20 * time.Second, Running: 90 * time.Second, Gone: 2 * time.Minute})
		f.sim.StartUpgrade(3)
		f.tend(5 * time.Minute)
		f.sim.FinishUpgrade()
	}
}

func TestNodesThatTheListLosesForLongAreNeitherCancelledNorDeleted(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.AddPool(dokstest.PoolSpec{Name: "system", Count: 1})
		f.p.SetTags(enabled("min:0", "scale-to-zero:true")...)
		spoilt := &withoutNodes{next: f.sim.Transport()}
		g := f.start(nodepools.WithTransport(spoilt))
		spoilt.on = true
		f.tend(2 * time.Hour)
		spoilt.on = false
		f.tend(10 * time.Minute)
		assert.Empty(f, f.sim.Writes())
		assert.Equal(f, [2]int{3, 3}, [2]int{g.TargetSize(), running(f.p)})
	})
}

func TestAnOpenOrderKeepsNoOtherPoolFromStandingIn(t *testing.T) {
	for _, least := range []string{"min:1", "min:7"} {
		simulate(t, func(f *fixture) {
			q := f.budgeted(0.7)
			f.p.SetTags(enabled(least)...)
			g := f.start()
			f.giveUp(f.p, g, 4)
			f.grow(f.NodeGroup(q.ID()), 2)
			assert.Equal(f, 3, running(f.p))
			assert.Equal(
				f,
				[2]int{3, 3},
				[2]int{g.TargetSize(), g.MaxSize()},
				"using the order again would pass the budget",
			)
		})
	}
	simulate(t, func(f *fixture) {
		f.withSizes("size:" + medium)
		f.giveUp(f.p, f.NodeGroup(f.p.ID()), 7)
		f.grow(f.sibling(medium), 3)
		assert.Equal(f, 3, running(f.p))
	})
}

func TestAtMinNothingWaitsForAnOrderThatFails(t *testing.T) {
	for _, stall := range []dokstest.Stall{dokstest.NeverListed, dokstest.StuckProvisioning} {
		simulate(t, func(f *fixture) {
			f.p.SetTags(enabled("min:4")...)
			f.p.Stall(dokstest.All, stall)
			g := f.start()
			f.grow(g, 1)
			f.tend(16 * time.Minute)
			assert.Zero(f, f.status(f.p).Young, "the expander puts no order off for it")
			f.tend(time.Hour)
			assert.Equal(f, [3]int{3, 3, 200}, sizes(g), "nor does the autoscaler count on it, or order it again")
			assert.Equal(f, 4, f.p.State().Target, "min is still on order")

			f.p.Unstall()
			f.run(5 * time.Minute)
			assert.Equal(f, [3]int{4, 4, 200}, sizes(g))
			assert.Equal(f, 4, running(f.p))
		})
	}
}

func TestOpenOrdersOutlastARestart(t *testing.T) {
	simulate(t, func(f *fixture) {
		_, options := f.kubernetes()
		f.giveUp(f.p, f.start(options...), 2)
		g := f.start(options...)
		assert.Equal(f, [3]int{1, 3, 10}, sizes(g))
		f.grow(g, 1)
		assert.Equal(f, [2]int{4, 5}, [2]int{g.TargetSize(), f.p.State().Count})
		f.run(loop)

		f.p.Resize(6)
		assert.Equal(f, 6, f.start(options...).TargetSize(), "what was stored is about another count")
	})
}

func TestThePoolWithoutANodeHasItsOpenOrdersCancelled(t *testing.T) {
	simulate(t, func(f *fixture) {
		z := f.add("Z", small, 0, "min:0", "scale-to-zero:true")
		f.start()
		g := f.NodeGroup(z.ID())
		f.giveUp(z, g, 2)
		assert.Zero(f, z.State().Count)
		f.grow(g, 1)
		f.run(5 * time.Minute)
		assert.Equal(f, 1, running(z), "the next order is a new one")
	})
}
