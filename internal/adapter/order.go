package adapter

import (
	"context"
	"time"

	"github.com/go-logr/logr"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// After orderBurst orders in a row, the next ones return only every orderInterval.
const (
	orderBurst    = 5
	orderInterval = 2 * time.Second
)

// IncreaseSize orders delta more nodes for the autoscaler; see [nodepools.NodeGroup.Order].
//
// The autoscaler asks again in its next loop for what it did not get, and leaves a pool alone for minutes after an
// error. So this may add fewer than delta nodes, or none, and succeed:
//
//   - Nodes that are on their way, and that the autoscaler does not know of, count towards delta once.
//   - An order that MaxSize has allowed since the last Refresh gets what the limits now allow.
//   - An order that finds the API's reads lagging adds nothing.
//
// After a few orders in a row it waits up to two seconds before it returns, though the order has been sent. The
// autoscaler then gathers more pods into the next one, which saves requests.
func (g *NodeGroup) IncreaseSize(ctx context.Context, delta int) error {
	defer g.provider.paceOrders(ctx, time.Now())
	return g.Order(ctx, delta, "the autoscaler asked for more nodes", terms{g.provider})
}

func (p *Provider) paceOrders(ctx context.Context, began time.Time) {
	if p.orderPace.Allow() {
		return
	}
	pause := time.Duration((1 - p.orderPace.Tokens()) * float64(orderInterval))
	deadline, hasDeadline := ctx.Deadline()
	if time.Since(began) < nodepools.StartWithin && (!hasDeadline || time.Until(deadline) > 2*pause) {
		_ = doks.Sleep(ctx, pause+time.Millisecond) // the order has been sent, however this ends
		p.orderPace.Allow()
	}
}

// advertisedLimits is the widest that a group's limits have been since the last Refresh. The autoscaler reads them once
// a loop, and the target each time, so it may order by limits that no longer hold.
type advertisedLimits struct {
	min    int
	max    int
	target int
	// room is the largest order that the autoscaler can have worked out from them.
	room int
}

func (a *advertisedLimits) widen(l limits.Limits, target int) {
	a.min = max(a.min, l.Min)
	a.max = max(a.max, l.Max)
	a.target = max(a.target, target)
	a.room = max(a.room, a.max-target)
}

// terms are those of the autoscaler's orders; see [nodepools.Terms].
type terms struct{ *Provider }

func (t terms) OnTheWay(e nodepools.Entry, now time.Time) int { return t.inFlight(e, now) }

func (t terms) Counted(e nodepools.Entry, counted, asked int, now time.Time) {
	e.Ledger().Consume(counted, t.cutoffs(e, now))
	t.logFor(e).Info("Nodes that were already on order count towards the increase", "asked", asked, "onOrder", counted)
}

// Adjust lets a limit cut an order that our own limits have invited.
func (t terms) Adjust(e nodepools.Entry, l limits.Limits, n int) (wanted int, cut bool) {
	target := e.Target()
	advertised := t.groupOf(e).advertised
	if target+n <= advertised.min {
		// The order restores a min that was only there to keep nodes. If it is for a pod, the autoscaler asks again.
		n = max(min(n, l.Min-target), 0)
	}
	return n, n <= advertised.room || target+n <= min(advertised.max, advertised.target)
}

func (p *Provider) logFor(e nodepools.Entry) logr.Logger {
	return p.Log().WithValues("pool", e.Pool().Name, "poolID", e.Group().ID())
}
