package model

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

type action struct {
	name string
	do   func()
}

// actions lists each action as often as it should come up.
func (w *world) actions() []action {
	var all []action
	add := func(weight int, name string, do func()) {
		for range weight {
			all = append(all, action{name, do})
		}
	}
	add(8, "wait", w.wait)
	add(8, "refresh", w.refresh)
	add(8, "increase", w.increase)
	add(10, "delete", w.deleteNodes)
	add(4, "decrease", w.decrease)
	add(4, "fault", w.fault)
	add(2, "clear faults", w.clearFaults)
	add(2, "shortage", w.shortage)
	add(1, "late delivery", w.deliverLate)
	add(1, "restart", w.restart)
	add(1, "takeover", w.takeOver)
	add(1, "settle", w.settle)
	if !w.alone {
		add(2, "outside resize", w.resize)
		add(1, "outside delete", w.outsideDelete)
		add(2, "edit tags", w.editTags)
		add(1, "upgrade", w.upgrade)
	}
	return all
}

func (w *world) pool() *pool { return pick(w.t, "pool", w.pools...) }

func (w *world) wait() {
	time.Sleep(pick(
		w.t,
		"for",
		100*time.Millisecond,
		time.Second,
		5*time.Second,
		10*time.Second,
		45*time.Second,
		16*time.Minute,
	))
}

// call is one call to the provider. Its requests find it in their context.
type call struct {
	pool    *pool // nil for a Refresh
	delta   int
	named   []string
	latency time.Duration
	started time.Time
	// undisturbed is set if it began with no fault in force and no other call under way.
	undisturbed bool
	bought      int
	// repeats holds the orders from before a takeover that the call asks for again.
	repeats []dokstest.Node
}

type callKey struct{}

// launch makes a call, and either waits for it or lets it overlap with the next actions.
func (w *world) launch(c *call, run func(context.Context) error) {
	c.latency = pick(w.t, "latency", 0, 0, 200*time.Millisecond, 2*time.Second)
	timeout := pick(
		w.t,
		"timeout",
		time.Minute,
		time.Minute,
		time.Minute,
		time.Minute,
		300*time.Millisecond,
		3*time.Second,
	)
	writing := func(n int) {
		w.running += n
		if c.pool != nil {
			c.pool.writing += n
		}
	}
	w.locked(func() {
		c.started = time.Now()
		c.undisturbed = !w.faulty && w.running == 0 && timeout == time.Minute
		w.lastCall = c
		writing(1)
		w.recent = append(
			slices.DeleteFunc(w.recent, func(other *call) bool { return time.Since(other.started) > 30*time.Second }),
			c,
		)
	})
	done := make(chan struct{})
	w.calls.Go(func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(context.WithValue(context.Background(), callKey{}, c), timeout)
		defer cancel()
		err := run(ctx)
		w.locked(func() {
			writing(-1)
			if err != nil && c.pool != nil && strings.Contains(err.Error(), "not known whether") {
				c.pool.unsure = true
			}
			w.checkCall(c, err)
		})
	})
	if pick(w.t, "overlap", false, false, true) {
		synctest.Wait()
	} else {
		<-done
	}
}

func (w *world) refresh() { w.launch(&call{}, w.provider.Refresh) }

func (w *world) increase() {
	p := w.pool()
	delta := pick(w.t, "delta", 1, 1, 2, 3, 5)
	if g := w.provider.NodeGroup(p.id); g != nil {
		w.launch(&call{pool: p, delta: delta}, func(ctx context.Context) error { return w.order(ctx, g, delta) })
	}
}

func (w *world) decrease() {
	p := w.pool()
	delta := pick(w.t, "delta", -1, -2, -100)
	if g := w.provider.NodeGroup(p.id); g != nil {
		w.locked(func() { p.withdrawn += min(-delta, 14) })
		w.launch(&call{pool: p, delta: delta}, func(ctx context.Context) error {
			return g.DecreaseTargetSize(ctx, delta)
		})
	}
}

// deleteNodes names instances as they are now, as they once were, and sometimes another pool's.
func (w *world) deleteNodes() {
	p := w.pool()
	g := w.provider.NodeGroup(p.id)
	if g == nil {
		return
	}
	c := &call{pool: p}
	var nodes []adapter.Node
	for range pick(w.t, "nodes", 1, 1, 1, 2, 3) {
		var ids []string
		switch pick(w.t, "from", "now", "now", "now", "now", "now", "now", "once", "once", "once", "anywhere") {
		case "now":
			for _, in := range g.Nodes() {
				ids = append(ids, in.ID)
			}
		case "once":
			ids = p.stale
		default:
			ids = w.pool().stale
		}
		if n := uniform(w.t, "node", 1000); len(ids) > 0 {
			c.named = append(c.named, ids[n%len(ids)])
			nodes = append(nodes, adapter.Node{ProviderID: ids[n%len(ids)]})
		}
	}
	for _, id := range c.named {
		if _, placeholder := doksnode.PlaceholderPool(id); placeholder {
			w.locked(func() { p.withdrawn++ })
		}
	}
	w.launch(c, func(ctx context.Context) error { return g.DeleteNodes(ctx, nodes) })
}

func drawFault(t *rapid.T, methods ...string) dokstest.Fault {
	f := dokstest.Fault{
		Method: pick(t, "method", methods...),
		Times:  pick(t, "times", 1, 1, 2, 5, 0),
		Effect: pick(
			t,
			"effect",
			dokstest.ErrorStatus,
			dokstest.ErrorStatus,
			dokstest.ConnectionReset,
			dokstest.Hang,
			dokstest.Hang,
			dokstest.EmptyList,
			dokstest.EmptyObject,
			dokstest.MalformedBody,
		),
		Applied: pick(t, "applied", false, true),
	}
	switch f.Effect {
	case dokstest.ErrorStatus:
		f.Status = pick(t, "status", 500, 500, 502, 503, 504, 429, 401, 403)
		// A refusal is never applied.
		f.Applied = f.Applied && f.Status >= http.StatusInternalServerError
		if f.Status == http.StatusTooManyRequests {
			f.RetryAfter = pick(t, "retryAfter", 2*time.Second, 30*time.Second)
		}
	case dokstest.Hang, dokstest.ConnectionReset:
	default:
		// These answer with success, and a write that is confirmed has been applied.
		f.Applied = true
	}
	refused := f.Effect == dokstest.ErrorStatus &&
		f.Status < http.StatusInternalServerError
	if !f.Applied && !refused {
		f.AppliedAfter = pick(t, "late", 0, 3*time.Second, 10*time.Second)
	}
	return f
}

func (w *world) fault() {
	f := drawFault(w.t, http.MethodPut, http.MethodDelete, http.MethodPut, http.MethodDelete, http.MethodGet, "")
	w.locked(func() { w.faulty = true })
	w.logf("  %+v", f)
	w.sim.Inject(f)
}

// clearFaults first lets hanging requests time out. Cutting one short, yet applying it later,
// would be a write that arrives after its own failure was reported: no client can rule that out.
func (w *world) clearFaults() {
	w.calls.Wait()
	if w.provider != nil {
		w.provider.Cleanup() // what a Refresh has begun may hang too
	}
	w.sim.ClearFaults()
	w.locked(func() { w.faulty = false })
}

func (w *world) shortage() {
	switch p := w.pool(); pick(w.t, "kind", "stall", "stall", "sold out", "limit") {
	case "stall":
		p.Stall(
			pick(w.t, "orders", 1, 3),
			pick(w.t, "at", dokstest.NeverListed, dokstest.StuckProvisioning, dokstest.StuckWithDroplet),
		)
	case "sold out":
		w.sim.SetSoldOut(p.State().Size.Slug, pick(w.t, "soldOut", true, false))
	default:
		w.sim.SetDropletLimit(pick(w.t, "limit", 8, 12, 100), 0)
	}
}

// deliverLate lets the stalled orders of a pool go on.
func (w *world) deliverLate() {
	p := w.pool()
	w.locked(func() {
		w.noteIdleNodes(p)
		p.Unstall()
	})
}

// rewrite is someone else's change to a pool's count or nodes.
func (w *world) rewrite(p *pool, change func()) {
	w.edit(p, func() {
		p.rewrites = append(p.rewrites, time.Now())
		change()
	})
}

// edit is a change by someone else.
func (w *world) edit(p *pool, change func()) {
	w.locked(func() {
		p.edits = append(p.edits, time.Now())
		p.unsure = true
		change()
	})
}

func (w *world) resize() {
	p := w.pool()
	count := uniform(w.t, "count", 12)
	w.rewrite(p, func() {
		p.Resize(count)
		p.resizedAt = time.Now()
	})
}

func (w *world) outsideDelete() {
	p := w.pool()
	n := uniform(w.t, "node", 100)
	if nodes := p.State().In(dokstest.Running); len(nodes) > 0 {
		w.rewrite(p, func() { p.DeleteNode(nodes[n%len(nodes)].ID) })
	}
}

func (w *world) editTags() {
	p := w.pool()
	rarely := []bool{false, false, false, false, false, true}
	next := intent{
		min: pick(w.t, "min", 0, 1, 2, 4), max: pick(w.t, "max", 4, 8, 14), enabled: !pick(w.t, "disabled", rarely...),
		invalid: pick(w.t, "invalid", rarely...), autoScale: pick(w.t, "autoScale", rarely...),
	}
	w.edit(p, func() {
		p.intent = next
		p.SetTags(next.tags()...)
		p.SetAutoScale(next.autoScale, 1, 10)
	})
}

func (w *world) upgrade() {
	for _, p := range w.pools {
		if w.upgrading {
			w.rewrite(p, func() {}) // its end deletes nodes
		} else {
			w.edit(p, func() {})
		}
	}
	w.upgrading = !w.upgrading
	if w.upgrading {
		w.sim.StartUpgrade(pick(w.t, "surge", 1, 3))
	} else {
		w.sim.FinishUpgrade()
	}
}

// handOver ends the leader, and takes as long as another process needs to get the lease.
func (w *world) handOver() {
	w.calls.Wait()
	w.provider.Cleanup()
	w.check()
	time.Sleep(15 * time.Second)
	for _, p := range w.pools {
		// A new process cannot see whether the count includes the nodes that are deleting.
		p.unsure = p.unsure || len(p.State().In(dokstest.Draining, dokstest.Deleting)) > 0 || w.trail() > 0
		// To a standby that saw a node come, a list that lacks it so soon after looks like an old one.
		p.unsure = p.unsure || time.Since(p.deletedAt) < doks.MaxLag
		// To the next process, a write that reads still hide is someone else's.
		if time.Since(p.writtenAt) <= w.trail() {
			p.edits = append(p.edits, p.writtenAt)
			p.rewrites = append(p.rewrites, p.writtenAt)
		}
		// A listed node's placeholder comes from its UUID, so it may rightly return after a restart.
		clear(p.placeholders)
	}
}

func (w *world) restart() {
	w.handOver()
	w.provider = w.load()
}

// takeOver lets the standby lead, perhaps through failing requests. Its autoscaler asks again for what is on order.
func (w *world) takeOver() {
	w.handOver()
	w.provider, w.standby = w.standby, w.load()
	failing := pick(w.t, "failing", 0, 1, 3)
	if failing > 0 {
		w.sim.Inject(dokstest.Fault{Method: http.MethodGet, Times: failing})
	}
	w.locked(func() { w.faulty = w.faulty || failing > 0 })
	_ = w.provider.Resume(context.Background())
	for _, p := range w.pools {
		p.unsure = p.unsure || w.faulty
	}

	p := w.pool()
	c := &call{pool: p, repeats: p.State().In(dokstest.Unlisted, dokstest.Provisioning)}
	if g := w.provider.NodeGroup(p.id); g != nil && len(c.repeats) > 0 && len(p.edits) == 0 {
		c.delta = len(c.repeats)
		w.sum.repeatedOrders++
		w.launch(c, func(ctx context.Context) error { return w.order(ctx, g, c.delta) })
		w.calls.Wait()
	}
}

// settle ends every fault and lets the cloud come to rest.
func (w *world) settle() {
	w.clearFaults()
	if w.upgrading {
		w.upgrade()
	}
	for _, p := range w.pools {
		w.locked(func() { w.noteIdleNodes(p) })
		p.Unstall()
	}
	// A Refresh may delete unwanted nodes, which then take their time to go.
	for round, busy := 0, true; busy && round < 5; round++ {
		time.Sleep(3*time.Minute + w.trail())
		began := time.Now()
		if err := w.provider.Refresh(context.Background()); err != nil {
			w.violate("Refresh failed with no fault in force: %v", err)
		}
		w.locked(func() {
			busy = slices.ContainsFunc(w.pools, func(p *pool) bool { return !p.maintainedAt.Before(began) })
		})
	}
	w.locked(w.checkWrites)
	w.checkSettled()
	for _, p := range w.pools {
		p.unsure = false
		p.edits = nil
		p.rewrites = nil
	}
}
