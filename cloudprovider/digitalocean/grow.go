package digitalocean

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// orderInterval is the pace of orders once a few have come in a row.
const orderInterval = 2 * time.Second

var errBelowLiveNodes = errors.New("the count would be below the live nodes")

// IncreaseSize orders delta more nodes, which TargetSize and Nodes show by the time it returns.
// It first uses the orders that were given up. For a size that has no pool yet, it creates the pool.
//
// Unless [WithExactOrders] is set, it may add fewer than delta, or none, and succeed. Nodes that were on order at the first
// Refresh count towards delta, once, as a restarted autoscaler asks for them again; see [Provider.Resume]. So do those
// that the provider has ordered for min-during. And an order for nodes that MaxSize allowed at the last Refresh,
// and that the pool has lost since, gets what the limits now allow.
// Once [NodeGroup.GetOptions] has shown that an autoscaler calls, so does every order that MaxSize has allowed since then,
// and one that finds the API's reads lagging adds nothing.
//
// It fails with [ErrAtLimit], [ErrSoldOut], [ErrPaused] or [ErrDenied]. At the account's Droplet limit it orders as many
// as there is room for, and if that is any, the error is also a [*PartialOrderError].
//
// After a few orders in a row it waits up to two seconds before it returns, though the order has been
// sent. The autoscaler then gathers more pods into the next one, which saves requests.
func (g *NodeGroup) IncreaseSize(ctx context.Context, delta int) error {
	if delta <= 0 || delta > math.MaxInt32 {
		return g.refuse(opIncrease, limits.Refuse(limits.InvalidCall, "cannot grow by %d; the increase must be above zero", delta))
	}
	defer g.paceOrders(ctx, time.Now())
	return g.lock(ctx, opIncrease, 0, func(c *call) error {
		c.listIfLimitsAreShared()
		got, err := c.order(delta, "the autoscaler asked for more nodes")
		if doks.KindOf(err) == doks.DropletLimit {
			return c.orderWhatFits(delta, got, err)
		}
		return err
	})
}

// GrowTo raises the target to a size, unless it is that large already, so repeating the call buys nothing twice.
// It orders all of those nodes or fails. The log gives why as the reason.
func (g *NodeGroup) GrowTo(ctx context.Context, size int, why string) error {
	return g.growTo(ctx, size, why, false)
}

// GrowAheadTo is GrowTo for nodes that the autoscaler may be about to ask for too. An autoscaler overlooks
// the nodes that it has not ordered itself, so until these have started, each counts once towards [NodeGroup.IncreaseSize].
func (g *NodeGroup) GrowAheadTo(ctx context.Context, size int, why string) error {
	return g.growTo(ctx, size, why, true)
}

func (g *NodeGroup) growTo(ctx context.Context, size int, why string, ahead bool) error {
	return g.lock(ctx, opIncrease, 0, func(c *call) error {
		c.exact, c.ahead = true, ahead
		c.listIfLimitsAreShared()
		if c.writer() == nil && size > 0 {
			if err := c.create(size, why); !errors.Is(err, errPoolExists) {
				return err
			}
		}
		w := c.writer()
		if w == nil {
			return nil
		}
		_, err := w.apply(opIncrease, func(now time.Time) (step, error) { return w.planOrder(max(size-w.pl.ledger.Target(), 0), why, now) })
		return err
	})
}

// listIfLimitsAreShared reads the other pools too, on which the budget and a family's max depend.
func (c *call) listIfLimitsAreShared() {
	c.p.mu.Lock()
	shares := c.member.pool != nil && (c.p.config.MaxHourlyCost != nil || c.member.family != nil)
	c.p.mu.Unlock()
	if shares {
		c.listAgain()
	}
}

func (g *NodeGroup) paceOrders(ctx context.Context, began time.Time) {
	pace := g.provider.orderPace
	if pace.Allow() {
		return
	}
	pause := time.Duration((1 - pace.Tokens()) * float64(orderInterval))
	if deadline, ok := ctx.Deadline(); time.Since(began) < startWithin && (!ok || time.Until(deadline) > 2*pause) {
		_ = doks.Sleep(ctx, pause+time.Millisecond)
		pace.Allow()
	}
}

// order grows the group by n, and returns how many of those it has or would have had without buying.
func (c *call) order(n int, why string) (free int, err error) {
	w := c.writer()
	if w == nil {
		if err := c.create(n, why); !errors.Is(err, errPoolExists) {
			return 0, err
		}
		w = c.writer()
	}
	var inFlight int
	_, err = w.apply(opIncrease, func(now time.Time) (s step, err error) {
		if inFlight = 0; w.pl.ours() {
			inFlight = min(c.p.autoscaler.inFlight(w.pl, now), n)
		}
		free = min(inFlight+w.pl.ledger.Arrived()+w.pl.ledger.Open(), n)
		return w.planOrder(n-inFlight, why, now)
	})
	// Reads catch up within a few loops, and an error would keep the autoscaler from the pool for minutes.
	if refusal, ok := errors.AsType[*limits.Refusal](err); ok && refusal.Reason == limits.LaggingReads && !w.retried && c.p.autoscaler.asksAgain() {
		return 0, nil
	}
	if err == nil && inFlight > 0 {
		c.p.mu.Lock()
		defer c.p.mu.Unlock()
		w.pl.ledger.Consume(inFlight, c.p.autoscaler.cutoffs(w.pl, time.Now()))
		c.p.log.Info("Nodes that were already on order count towards the increase", "pool", w.name(), "poolID", w.pl.id, "asked", n, "onOrder", inFlight)
	}
	return free, err
}

// planOrder returns no step if the orders that were given up are enough.
func (w *writer) planOrder(n int, why string, now time.Time) (step, error) {
	pl, arrived := w.pl, 0
	if pl.ours() && !w.exact {
		// These are in the target already, and would be deleted.
		arrived = min(pl.ledger.Arrived(), n)
	} else {
		for _, in := range pl.ledger.Instances() {
			if in.Unwanted() && in.HasDroplet {
				pl.ledger.Keep(in.NodeID, now)
			}
		}
	}
	grow, err := w.grant(w.p.limiter.of(pl.member, now), n-arrived)
	if err != nil {
		return nil, fmt.Errorf("cannot grow by %d: %w", n-arrived, err)
	}
	buy := max(grow-pl.ledger.Open(), 0)
	c, reused := change{op: opIncrease, why: why, before: pl.ledger.Target(), delta: grow}, arrived+grow-buy
	switch {
	case buy == 0 && reused > 0:
		w.claim(reused, reused, now)
		c.why += ", and an order that was given up still stands"
		w.report(c, nil)
		return nil, nil
	case buy == 0:
		return nil, nil
	case pl.ledger.Count()+buy < pl.ledger.Live() && !w.upgrading:
		return nil, limits.Wait.Refuse(limits.Upgrade, "%w and could cost a running node, as the cluster is not known to be upgrading; "+
			"set the pool's count to its %d nodes", errBelowLiveNodes, pl.ledger.Live())
	}
	return &purchase{resize: w.resizeBy(buy, c), reused: reused}, nil
}

// claim records that an order of so many nodes stands, of which some had been given up before.
func (w *writer) claim(nodes, reused int, now time.Time) {
	if w.pl.ledger.Reuse(reused, now); w.ahead {
		w.pl.ledger.MarkNewestInFlight(nodes)
	}
}
