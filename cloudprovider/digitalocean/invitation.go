package digitalocean

import (
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
)

// invitation is the widest that a group's limits have been since the last Refresh. The autoscaler
// reads them once a loop, and the target each time, so it may order by limits that no longer hold.
type invitation struct {
	min, max, target int
	// room is the largest order that the autoscaler can have worked out from them.
	room int
}

func (i *invitation) widen(l limits.Limits, target int) {
	i.min, i.max, i.target = max(i.min, l.Min), max(i.max, l.Max), max(i.target, target)
	i.room = max(i.room, i.max-target)
}

// grant returns how many of n more nodes a group gets now. An order that our own limits invited is cut to
// those that hold now and is not refused, because the autoscaler would leave the pool alone for minutes.
func (c *call) grant(l limits.Limits, n int) (int, error) {
	m, a := c.member, c.p.autoscaler
	target, shown := m.target(), m.invitation
	asksAgain := a.asksAgain() && !c.exact
	if asksAgain && target+n <= shown.min {
		// The order restores a min that was only there to keep nodes. If it is for a pod, that comes back.
		n = max(min(n, l.Min-target), 0)
	}
	refusal := l.MayGrowTo(target + n)
	// Any caller may ask for what the pool has lost since the Refresh.
	invited := asksAgain && n <= shown.room || !c.exact && target+n <= min(shown.max, shown.target)
	switch {
	case n == 0 || refusal == nil:
		return n, nil
	case !invited:
		return 0, refusal
	}
	m.group.reportRefusal(opIncrease, refusal)
	return max(l.Ceiling()-target, 0), nil
}
