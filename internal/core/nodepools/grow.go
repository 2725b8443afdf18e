package nodepools

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

var errBelowLiveNodes = errors.New("the count would be below the live nodes")

// Terms soften an order, for a caller that asks again for whatever it did not get and that backs off after an error.
// Such an order may add fewer nodes than it asks for, or none, and succeed. The methods run under the provider's lock.
type Terms interface {
	// OnTheWay returns how many nodes the group already awaits that count towards this order.
	OnTheWay(group Entry, now time.Time) int
	// Counted records that so many of those have counted towards an order of so many nodes.
	Counted(group Entry, counted, asked int, now time.Time)
	// Adjust returns how many of n more nodes are wanted, and whether a limit is to cut the order instead of refusing
	// it.
	Adjust(group Entry, l limits.Limits, n int) (wanted int, cut bool)
}

// Order raises the target by delta nodes, which TargetSize and Nodes show by the time it returns. It first uses the
// orders that were given up. For a size that has no pool yet, it creates the pool. The log gives why as the reason.
//
// Without terms it orders all of the nodes or fails, with [ErrAtLimit], [ErrSoldOut], [ErrPaused] or [ErrDenied]. At
// the account's Droplet limit it orders as many as there is room for, and if that is any, the error is also a
// [*PartialOrderError].
func (g *NodeGroup) Order(ctx context.Context, delta int, why string, terms Terms) error {
	if delta <= 0 || delta > math.MaxInt32 {
		return g.refuse(
			opIncrease,
			limits.Refuse(limits.InvalidCall, "cannot grow by %d; the increase must be above zero", delta),
		)
	}
	return g.lock(ctx, opIncrease, 0, func(c *call) error {
		c.terms = terms
		c.listIfLimitsAreShared()
		got, err := c.order(delta, why)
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
// the nodes that it has not ordered itself, so until these have started, the ledger marks them as in flight.
func (g *NodeGroup) GrowAheadTo(ctx context.Context, size int, why string) error {
	return g.growTo(ctx, size, why, true)
}

func (g *NodeGroup) growTo(ctx context.Context, size int, why string, ahead bool) error {
	return g.lock(ctx, opIncrease, 0, func(c *call) error {
		c.ahead = ahead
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
		_, err := w.apply(opIncrease, func(now time.Time) (step, error) {
			return w.planOrder(max(size-w.pl.ledger.Target(), 0), why, now)
		})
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
		inFlight = 0
		if c.terms != nil && w.pl.ours() {
			inFlight = min(c.terms.OnTheWay(Entry{c.member}, now), n)
		}
		free = min(inFlight+w.pl.ledger.Arrived()+w.pl.ledger.Open(), n)
		return w.planOrder(n-inFlight, why, now)
	})
	// Reads catch up within a few loops, and an error would keep the autoscaler from the pool for minutes.
	refusal, ok := errors.AsType[*limits.Refusal](err)
	if ok && refusal.Reason == limits.LaggingReads && !w.retried && c.terms != nil {
		return 0, nil
	}
	if err == nil && inFlight > 0 {
		c.p.mu.Lock()
		defer c.p.mu.Unlock()
		c.terms.Counted(Entry{c.member}, inFlight, n, time.Now())
	}
	return free, err
}

// planOrder returns no step if the orders that were given up are enough.
func (w *writer) planOrder(n int, why string, now time.Time) (step, error) {
	pl := w.pl
	arrived := 0
	if pl.ours() && w.terms != nil {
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
	c := change{op: opIncrease, why: why, before: pl.ledger.Target(), delta: grow}
	reused := arrived + grow - buy
	switch {
	case buy == 0 && reused > 0:
		w.claim(reused, reused, now)
		c.why += ", and an order that was given up still stands"
		w.report(c, nil)
		return nil, nil
	case buy == 0:
		return nil, nil
	case pl.ledger.Count()+buy < pl.ledger.Live() && !w.upgrading:
		return nil, limits.Wait.Refuse(
			limits.Upgrade,
			"%w and could cost a running node, as the cluster is not known to be upgrading; "+
				"set the pool's count to its %d nodes",
			errBelowLiveNodes,
			pl.ledger.Live(),
		)
	}
	return &purchase{resize: w.resizeBy(buy, c), reused: reused}, nil
}

// grant returns how many of n more nodes the group gets under its limits.
func (c *call) grant(l limits.Limits, n int) (int, error) {
	cut := false
	if c.terms != nil {
		n, cut = c.terms.Adjust(Entry{c.member}, l, n)
	}
	target := c.member.target()
	refusal := l.MayGrowTo(target + n)
	switch {
	case n == 0 || refusal == nil:
		return n, nil
	case !cut:
		return 0, refusal
	}
	c.member.group.reportRefusal(opIncrease, refusal)
	return max(l.Ceiling()-target, 0), nil
}

// claim records that an order of so many nodes stands, of which some had been given up before.
func (w *writer) claim(nodes, reused int, now time.Time) {
	w.pl.ledger.Reuse(reused, now)
	if w.ahead {
		w.pl.ledger.MarkNewestInFlight(nodes)
	}
}
