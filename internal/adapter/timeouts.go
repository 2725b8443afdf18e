package adapter

import (
	"slices"
	"sync"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// Timeouts has an order without a Droplet fail before the autoscaler's own timeout.
//
// The report must come two loops before that, or 1.36 deletes the placeholders without backing off, and orders from the
// same pool for ever. It is seen up to a loop late, which makes three.
func (s supervisor) Timeouts() nodepools.Timeouts {
	timeout := s.provisionTimeout()
	margin := max(3*s.loops.period(), min(30*time.Second, timeout/4))
	// One stalled loop must not fail orders that have barely begun.
	return nodepools.Timeouts{Delivery: timeout - min(margin, timeout/2), Provision: timeout}
}

// provisionTimeout is the autoscaler's --max-node-provision-time.
func (p *Provider) provisionTimeout() time.Duration {
	if flags := p.Flags(); flags != nil && flags.MaxNodeProvisionTime > 0 {
		return flags.MaxNodeProvisionTime
	}
	return ledger.DefaultProvisionTimeout
}

// loopTimer measures the autoscaler's loop by the time between refreshes.
type loopTimer struct {
	mu   sync.Mutex
	last time.Time
	gaps [8]time.Duration
	next int
}

func (t *loopTimer) tick(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.last.IsZero() {
		t.gaps[t.next] = now.Sub(t.last)
		t.next = (t.next + 1) % len(t.gaps)
	}
	t.last = now
}

func (t *loopTimer) reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = time.Time{}
	clear(t.gaps[:])
}

// period is the longest recent gap, as loops run back to back while pods are pending.
func (t *loopTimer) period() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Max(t.gaps[:])
}
