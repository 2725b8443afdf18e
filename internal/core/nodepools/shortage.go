package nodepools

import (
	"fmt"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// sizeRefusedFor is long, because only DigitalOcean's support changes an account's tier.
const sizeRefusedFor = 6 * time.Hour

// afterOrder remembers a shortage that an order for n Droplets has met, under the provider's lock.
func (c *call) afterOrder(n int, err error, now time.Time) error {
	l := c.p.limiter
	size := c.member.api.Size
	// For every pool of the size, so that the autoscaler does not try them in turn.
	pauseSize := func(reason Reason, wait time.Duration, cause string) error {
		l.restrict(limits.Scope{Size: size}, reason, limits.Pause, limits.RefuseScaleUp, now.Add(wait), cause)
		return fmt.Errorf(
			"%s; to keep scaling, add another size with the tag size, or opt in a pool of another size: %w",
			cause,
			err,
		)
	}
	switch doks.KindOf(err) {
	case doks.SoldOut:
		return pauseSize(ReasonSoldOut, backoff, fmt.Sprintf("size %s is sold out in the cluster's region", size))
	case doks.SizeRefused:
		return pauseSize(
			ReasonSizeRefused,
			sizeRefusedFor,
			fmt.Sprintf("DigitalOcean does not sell size %s to this account, which may need a higher tier", size),
		)
	case doks.DropletLimit:
		l.noteDropletLimit(n, now)
	default:
		if err == nil {
			l.lift(limits.Scope{}, ReasonDropletLimit)
		}
	}
	return err
}

// orderWhatFits finds the room that the account has left by halving, which takes at most ten orders for
// the largest pool. The account's usage cannot be read with the usual scopes. free of the nodes need no Droplet.
func (c *call) orderWhatFits(asked, free int, refusal error) error {
	if asked-free > 1 && c.leavesRoomToLargerSize() {
		return fmt.Errorf(
			"the account has no room for %d more Droplets, so what is left goes to a larger size of the family: %w",
			asked-free,
			refusal,
		)
	}
	got := 0
	tooMany := asked
	for n := free; tooMany-got > 1; n = 0 {
		if n == 0 {
			n = (tooMany - got) / 2
		}
		_, err := c.order(n, "a smaller order, at the Droplet limit")
		if doks.KindOf(err) == doks.DropletLimit {
			tooMany = got + n
			continue
		}
		if err != nil {
			break
		}
		got += n
	}
	c.p.update(func(now time.Time) {
		c.p.limiter.restrict(limits.Scope{}, ReasonDropletLimit, limits.Pause, limits.HoldScaleUp, now.Add(backoff),
			"the account is at its Droplet limit, which DigitalOcean raises on request")
	})
	err := fmt.Errorf("the account is at its Droplet limit: %d nodes were needed and %d were ordered; "+
		"ask DigitalOcean to raise the limit, or remove other Droplets: %w", asked, got, refusal)
	if got > 0 {
		return &PartialOrderError{Asked: asked, Ordered: got, cause: err}
	}
	return err
}

// leavesRoomToLargerSize reports whether the last Droplets should not be spent on this group, as the autoscaler can
// turn to a larger member of its family. That is tried once an hour, since the pods may fit no other size.
func (c *call) leavesRoomToLargerSize() bool {
	c.p.mu.Lock()
	defer c.p.mu.Unlock()
	m := c.member
	l := c.p.limiter
	now := time.Now()
	if m.family == nil || c.terms == nil || now.Sub(m.gaveWayAt) < dropletMemory {
		return false
	}
	m.gaveWayAt = now
	t := l.totals(now)
	return slices.ContainsFunc(m.family.members, func(other *member) bool {
		return l.countsAs(other) > l.countsAs(m) && l.within(t, other, now).Max > other.target()
	})
}
