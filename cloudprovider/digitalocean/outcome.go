package digitalocean

import (
	"errors"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

type outcome string

const (
	outcomeApplied      outcome = "applied"
	outcomeRefused      outcome = "refused" // by us, without a write
	outcomeFailed       outcome = "failed"
	outcomeUnknown      outcome = "unknown"
	outcomeSoldOut      outcome = "sold_out"
	outcomeDropletLimit outcome = "droplet_limit"
)

func outcomeOf(err error) outcome {
	switch kind := doks.KindOf(err); {
	case err == nil:
		return outcomeApplied
	case errors.Is(err, errUnknownOutcome):
		return outcomeUnknown
	case kind == doks.SoldOut:
		return outcomeSoldOut
	case kind == doks.DropletLimit:
		return outcomeDropletLimit
	default:
		return outcomeFailed
	}
}

// concluder is a step or a creation.
type concluder interface {
	planned() change
	conclude(err error, now time.Time) error
}

// conclude draws the consequences of a write's last attempt, under the provider's lock.
func (c *call) conclude(s concluder, err error, now time.Time) error {
	if !errors.Is(err, errUnknownOutcome) || c.member.reserved < 0 {
		c.member.reserved = 0
	}
	switch _, creating := s.(*creation); {
	case err == nil:
		c.p.limiter.lift(limits.Scope{}, ReasonDeleteRefused)
	// The other writes need no more than a delete does, whereas a creation may also need the right to make a tag.
	case doks.KindOf(err).Denied() && !creating:
		c.p.limiter.restrict(limits.Scope{}, ReasonDeleteRefused, limits.Pause, limits.HoldScaleDown, now.Add(backoff), err.Error())
	}
	err = s.conclude(err, now)
	c.report(s.planned(), err)
	return err
}

// report logs the one line that each change gets.
func (c *call) report(s change, err error) {
	name, result := c.name(), outcomeOf(err)
	c.p.metrics.changes.WithLabelValues(name, c.member.id, string(s.op), string(result)).Inc()
	log := c.p.log.WithValues("pool", name, "poolID", c.member.id, "operation", s.op, "outcome", result)
	if s.node != "" {
		log = log.WithValues("nodeID", s.node)
	}
	if err == nil {
		log.Info("Changed the pool", "before", s.before, "after", s.before+s.delta, "why", s.why)
	} else {
		log.Info("Warning: a write failed", "before", s.before, "wanted", s.before+s.delta, "why", s.why, "err", err)
	}
}

// reportRefusal logs a call that led to no write. The autoscaler repeats some on every loop.
func (g *NodeGroup) reportRefusal(op operation, err error) {
	p, name, result := g.provider, g.state.Load().status.Name, outcomeRefused
	if doks.KindOf(err) != 0 {
		result = outcomeFailed
	}
	p.metrics.changes.WithLabelValues(name, g.member.id, string(op), string(result)).Inc()
	refusal, ok := errors.AsType[*limits.Refusal](err)
	if last := g.lastRefusal.Swap(refusal); ok && (last == nil || last.Error() != refusal.Error()) {
		p.log.Info("Warning: a change was not made", "pool", name, "poolID", g.member.id, "operation", op, "reason", refusal.Reason, "why", err)
	}
}
