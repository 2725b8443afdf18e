package nodepools

import (
	"cmp"
	"fmt"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/schedule"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/stored"
	"github.com/doks-autoscaler/doks-autoscaler/internal/text/output"
)

const (
	// assumedBoot stands in until a pool has shown how long its nodes take.
	assumedBoot = 5 * time.Minute
	// callersTurn is how long a caller gets to order the nodes of a raised min itself. An autoscaler that does counts
	// them as coming.
	callersTurn = 25 * time.Second
)

// scheduling is what a pool keeps for the tag min-during.
type scheduling struct {
	scheduled limits.Scheduled
	// lead is how long before a window its nodes are ordered, and shortSince since when some have yet to be.
	lead       time.Duration
	shortSince time.Time
	// booting holds the UUIDs of the nodes that were seen not to have started yet.
	booting map[string]bool
}

// followSchedule decides what min-during asks of a pool in the coming loop.
func (p *Provider) followSchedule(pl *pool, now time.Time) {
	p.noteBoots(pl, now)
	// A shorter lead must not take back the nodes that have just shown it.
	if boot := cmp.Or(p.learned.boot[pl.id], assumedBoot); pl.scheduled.Nodes == 0 {
		pl.lead = boot + boot/4 + callersTurn + time.Minute
	}
	pl.scheduled = limits.Scheduled{}
	window, span := schedule.Of(pl.optIn.Settings.MinDuring.Values()).
		Most(now.In(p.zone), pl.lead)
	if window.Nodes > 0 && pl.ours() {
		pl.scheduled = limits.Scheduled{Nodes: window.Nodes, Why: fmt.Sprintf("min-during:%s keeps %s from %s to %s",
			window.Text, output.Count(window.Nodes, "node"), schedule.Moment(span.Start), schedule.Moment(span.End))}
	}
	if p.shortfall(pl, now) == 0 {
		pl.shortSince = time.Time{}
	} else {
		pl.shortSince = cmp.Or(pl.shortSince, now)
	}
}

// noteBoots learns how long a pool's nodes take from their order until they can take pods. It rises at once, and falls
// slowly.
func (p *Provider) noteBoots(pl *pool, now time.Time) {
	booting := map[string]bool{}
	for _, in := range pl.ledger.Instances() {
		node := p.kube.nodes.Now[in.ID]
		switch started := in.State == ledger.Running &&
			(p.kube.nodes.Now == nil || node != nil && readiness.CanTakePods(node)); {
		case !in.Listed() || in.State == ledger.Deleting || in.Retried || now.Sub(in.OrderedAt) > stored.LongestBoot:
		case !started:
			booting[in.NodeID] = true
		case pl.booting[in.NodeID]:
			took := max(now.Sub(in.OrderedAt), time.Second)
			p.learned.boot[pl.id] = max(took, (took+p.learned.boot[pl.id])/2)
			p.learned.changed = p.learned.changed || pl.optIn.Settings.MinDuring != ""
		}
	}
	pl.booting = booting
}

// shortfall returns how many nodes a pool lacks of those that a window asks for and its limits allow.
func (p *Provider) shortfall(pl *pool, now time.Time) int {
	if pl.scheduled.Nodes == 0 {
		return 0
	}
	l := p.limiter.of(pl.member, now)
	return max(min(pl.scheduled.Nodes, l.Min, l.Max)-pl.ledger.Target(), 0)
}

// scheduledNodes orders them for a caller that does not enforce MinSize.
type scheduledNodes struct{ p *Provider }

func (scheduledNodes) operation() operation { return opIncrease }

func (j scheduledNodes) due(pl *pool, now time.Time) bool {
	return !pl.shortSince.IsZero() && now.Sub(pl.shortSince) >= callersTurn && j.p.shortfall(pl, now) > 0
}

func (j scheduledNodes) do(w *writer) error {
	w.ahead = true
	w.listIfLimitsAreShared()
	_, err := w.apply(opIncrease, func(now time.Time) (step, error) {
		return w.planOrder(j.p.shortfall(w.pl, now), w.pl.scheduled.Why, now)
	})
	return err
}

func (scheduledNodes) pause(err error) time.Duration {
	return max(afterFailure(err, backoff), callersTurn)
}
