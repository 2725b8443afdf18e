package digitalocean

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
)

// autoscaler is what the provider's caller has shown of itself.
type autoscaler struct {
	flags atomic.Pointer[autoscalerFlags]
	// asksForInstances is set if it calls HasInstance, and so leaves deleting nodes out itself.
	asksForInstances atomic.Bool
	exactOrders      bool
	// Provider.mu covers loops.
	loops loopTimer
}

// autoscalerFlags is what GetOptions has shown. Only a Cluster Autoscaler calls that.
type autoscalerFlags struct {
	defaults         Defaults
	provisionTimeout time.Duration
	known            bool
}

func newAutoscaler(exactOrders bool) *autoscaler {
	a := &autoscaler{exactOrders: exactOrders}
	a.flags.Store(&autoscalerFlags{provisionTimeout: ledger.DefaultProvisionTimeout})
	return a
}

// asksAgain reports whether the caller repeats in its next loop what an order did not get, and
// leaves a pool alone for minutes after an error. A Cluster Autoscaler does both.
func (a *autoscaler) asksAgain() bool { return a.flags.Load().known && !a.exactOrders }

func (a *autoscaler) provisionTimeout() time.Duration { return a.flags.Load().provisionTimeout }

// young is false past the provision timeout, when the autoscaler no longer waits for a node in any case.
func (a *autoscaler) young(in ledger.Instance, now time.Time) bool {
	return in.State != ledger.Deleting && !in.Open() && now.Sub(in.OrderedAt) < a.provisionTimeout()
}

// deliveryTimeout is how long an order may go without a Droplet before it is reported as failed.
//
// The report must come two loops before the autoscaler's own timeout, or 1.36 deletes the
// placeholders without backing off, and orders from the same pool for ever. It is seen up
// to a loop late, which makes three.
func (a *autoscaler) deliveryTimeout(pl *pool) time.Duration {
	timeout := a.provisionTimeout()
	margin := max(3*a.loops.period(), min(30*time.Second, timeout/4))
	// One stalled loop must not fail orders that have barely begun.
	delivery := timeout - min(margin, timeout/2)
	if own := pl.optIn.Settings.ProvisionTimeout; own != nil {
		return min(delivery, *own)
	}
	return delivery
}

// cutoffs applies our delivery timeout to orders without a Droplet, and the autoscaler's provision timeout to the others.
func (a *autoscaler) cutoffs(pl *pool, now time.Time) ledger.Cutoffs {
	return ledger.Cutoffs{Undelivered: now.Add(-a.deliveryTimeout(pl)), Delivered: now.Add(-a.provisionTimeout())}
}

// inFlight is the number of nodes, ordered before a restart or ahead of need, that the pool's next increases get without buying.
func (a *autoscaler) inFlight(pl *pool, now time.Time) int {
	if a.exactOrders {
		return 0
	}
	return pl.ledger.InFlight(a.cutoffs(pl, now))
}

// loopTimer measures the autoscaler's loop by the time between refreshes.
type loopTimer struct {
	last time.Time
	gaps [8]time.Duration
	next int
}

func (t *loopTimer) tick(now time.Time) {
	if !t.last.IsZero() {
		t.gaps[t.next] = now.Sub(t.last)
		t.next = (t.next + 1) % len(t.gaps)
	}
	t.last = now
}

// period is the longest recent gap, as loops run back to back while pods are pending.
func (t *loopTimer) period() time.Duration { return slices.Max(t.gaps[:]) }
