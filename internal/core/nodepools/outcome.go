package nodepools

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// These are the outcomes that only a write can have.
const (
	outcomeRefused      decision.Outcome = "refused" // by us, without a write
	outcomeUnknown      decision.Outcome = "unknown"
	outcomeSoldOut      decision.Outcome = "sold_out"
	outcomeDropletLimit decision.Outcome = "droplet_limit"
)

func outcomeOf(err error) decision.Outcome {
	switch kind := doks.KindOf(err); {
	case err == nil:
		return decision.Applied
	case errors.Is(err, errUnknownOutcome):
		return outcomeUnknown
	case kind == doks.SoldOut:
		return outcomeSoldOut
	case kind == doks.DropletLimit:
		return outcomeDropletLimit
	default:
		return decision.Failed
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
		c.p.limiter.restrict(
			limits.Scope{},
			ReasonDeleteRefused,
			limits.Pause,
			limits.HoldScaleDown,
			now.Add(backoff),
			err.Error(),
		)
	}
	err = s.conclude(err, now)
	c.report(s.planned(), err)
	return err
}

// report records an attempt at a change.
func (c *call) report(s change, err error) {
	status := c.member.group.state.Load().status
	d := Decision{
		At:      time.Now(),
		Outcome: outcomeOf(err),
		Pool:    c.name(),
		PoolID:  c.member.id,
		Why:     s.why,
		Write: &decision.WriteDetails{
			Operation: string(s.op),
			NodeID:    s.node,
			Before:    s.before,
			After:     s.before + s.delta,
			Cause:     s.why,
			Err:       err,
		},
	}
	d.Kind, d.What = s.describe(d.Pool, status.Size)
	if s.nodeName != "" {
		d.Nodes = []string{s.nodeName}
	}
	if err == nil {
		d.HourlyChange = float64(s.delta) * status.HourlyPrice
	} else {
		d.Why += "; but " + err.Error()
	}
	c.p.record(d)
}

func (c change) describe(pool, size string) (decision.Kind, string) {
	node := cmp.Or(c.nodeName, c.node)
	switch {
	case c.creates:
		return decision.Sibling, fmt.Sprintf("Create pool %s with %d x %s", pool, c.delta, size)
	case c.op == opEdit:
		return decision.Sibling, "Edit pool " + pool
	case c.op == opDeletePool:
		return decision.Sibling, fmt.Sprintf("Delete pool %s of size %s", pool, size)
	case c.op == opDelete:
		return decision.Removal, fmt.Sprintf("Delete node %s of pool %s", node, pool)
	case c.op == opReplace:
		return decision.Removal, fmt.Sprintf("Replace node %s of pool %s", node, pool)
	case c.op == opCancel:
		return decision.Order, "Give up orders of pool " + pool
	}
	return decision.Order, fmt.Sprintf("Order %d x %s for pool %s", c.delta, size, pool)
}

// record logs a decision, counts it, and passes it on.
func (p *Provider) record(d Decision) {
	d.Log(p.log)
	if d.Write != nil {
		p.metrics.changes.WithLabelValues(d.Pool, d.PoolID, d.Write.Operation, string(d.Outcome)).Inc()
	}
	if p.onDecision != nil {
		p.onDecision(d)
	}
}

// reportRefusal logs a call that led to no write. The autoscaler repeats some on every loop.
func (g *NodeGroup) reportRefusal(op operation, err error) {
	p := g.provider
	name := g.state.Load().status.Name
	result := outcomeRefused
	if doks.KindOf(err) != 0 {
		result = decision.Failed
	}
	p.metrics.changes.WithLabelValues(name, g.member.id, string(op), string(result)).Inc()
	refusal, ok := errors.AsType[*limits.Refusal](err)
	if last := g.lastRefusal.Swap(refusal); ok && (last == nil || last.Error() != refusal.Error()) {
		p.log.Info(
			"Warning: a change was not made",
			"pool", name,
			"poolID", g.member.id,
			"operation", op,
			"reason", refusal.Reason,
			"why", err,
		)
	}
}
