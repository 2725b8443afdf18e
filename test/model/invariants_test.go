package model

import (
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// check runs after every action.
func (w *world) check() {
	synctest.Wait()
	w.locked(func() {
		w.checkWrites()
		for _, p := range w.pools {
			if g := w.provider.NodeGroup(p.id); g != nil {
				w.checkGroup(p, g)
			} else if w.alone {
				w.violate("a group vanished")
			}
		}
		if len(w.violations) > 0 {
			w.t.Fatal(w.story.String() + strings.Join(w.violations, "\n"))
		}
	})
}

func (w *world) checkGroup(p *pool, g *adapter.NodeGroup) {
	backing := 0
	shown := map[string]bool{}
	for _, in := range g.Nodes() {
		if in.State != nodepools.InstanceDeleting {
			backing++
		}
		if shown[in.ID] || w.provider.NodeGroupForNode(in.ID) != g {
			w.violate("instance %s is listed twice, or does not lead back to its group", in.ID)
		}
		shown[in.ID] = true
		if !slices.Contains(p.stale, in.ID) {
			p.stale = append(p.stale[max(len(p.stale)-20, 0):], in.ID)
		}
		if _, ok := doksnode.PlaceholderPool(in.ID); !ok {
			if in.Error != nil {
				w.violate("node %s has a Droplet and a create error", in.ID)
			}
		} else if still, ever := p.placeholders[in.ID]; ever && !still {
			w.violate("placeholder %s was reused", in.ID)
		} else {
			p.placeholders[in.ID] = true
		}
	}
	for id := range p.placeholders {
		p.placeholders[id] = shown[id]
	}
	if backing < g.TargetSize() {
		w.violate("the target is %d, but only %d instances back it", g.TargetSize(), backing)
	}
	if truth := p.State().Target; !p.unsure && p.writing == 0 && g.TargetSize()+w.open(p) != truth {
		w.violate("the target is %d with %d orders open, and the cloud's is %d", g.TargetSize(), w.open(p), truth)
	}
	if g.MinSize() > g.MaxSize() {
		w.violate("min %d is above max %d", g.MinSize(), g.MaxSize())
	}
}

// checkCall runs as a call returns.
func (w *world) checkCall(c *call, err error) {
	w.checkWrites()
	w.logf("  %s call (delta %d, nodes %d) returned %v", time.Now().Format(clock), c.delta, len(c.named), err)
	if took := time.Since(c.started); took > 30*time.Second {
		w.violate("a call took %s", took)
	}
	if c.repeats != nil && w.autoscaler {
		awaited := slices.DeleteFunc(
			c.pool.State().In(dokstest.Unlisted, dokstest.Provisioning),
			func(n dokstest.Node) bool { return !n.OrderedAt.Before(c.started) },
		)
		// With a deleting node in sight, a new process cannot tell the target.
		if c.bought > c.delta-len(awaited) && !c.pool.lastWrite.read.leaving() {
			w.violate("%d nodes were bought again after a takeover, with %d still on order", c.bought, len(awaited))
		}
	}
	if c.delta > 0 && !c.pool.unsure {
		w.checkIncrease(c, err)
	}
}

func (w *world) checkIncrease(c *call, err error) {
	g := w.provider.NodeGroup(c.pool.id)
	// An order may use those that were given up. Only the autoscaler's may count nodes from before a restart, or be
	// cut.
	excused := c.bought+c.pool.withdrawn >= c.delta || w.autoscaler || g == nil || c.pool.writing > 0
	switch {
	case err == nil && c.bought > 0 && w.open(c.pool) > 0 && w.lastCall == c && c.undisturbed:
		w.violate("an increase bought %d nodes and left %d orders open", c.bought, w.open(c.pool))
	case err == nil && c.bought != c.delta && !excused:
		w.violate("an increase of %d succeeded with %d ordered", c.delta, c.bought)
	case err != nil && c.bought == c.delta:
		w.violate("an increase was applied, and reported as failed: %v", err)
	}
}

// checkSettled demands that the cache equals the cloud.
func (w *world) checkSettled() {
	for _, p := range w.pools {
		g := w.provider.NodeGroup(p.id)
		if g == nil {
			if p.ours() {
				w.violate("a pool that is ours is no group")
			}
			continue
		}
		var want, got []string
		for _, n := range p.State().In(dokstest.Running) {
			want = append(want, n.ProviderID())
		}
		for _, in := range g.Nodes() {
			got = append(got, in.ID)
		}
		slices.Sort(want)
		slices.Sort(got)
		if !slices.Equal(want, got) || g.TargetSize() != len(want) {
			w.violate("settled, the cloud has %v; the cache has %v and the target %d", want, got, g.TargetSize())
		}
		if !p.ours() && (g.MinSize() != len(want) || g.MaxSize() != len(want)) {
			w.violate("a pool that is not ours has the limits %d to %d", g.MinSize(), g.MaxSize())
		}
	}
}
