package digitalocean

import (
	"maps"
	"math"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
)

// Hold keeps the autoscaler from removing a group's nodes, through the min that it reads.
type Hold struct {
	// Keep is the size below which no node is to be removed. It buys nothing.
	Keep int
	// Why is the message of the group's note.
	Why string
}

// SetHolds replaces one owner's holds, by group id, and leaves those of other owners. The owner is the reason that the
// groups show, such as [ReasonMoving]. Where several hold one group, the highest size counts.
//
// Holds take effect at the next Refresh, as the autoscaler reads a min once a loop.
func (p *Provider) SetHolds(owner Reason, holds map[string]Hold) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holds.byOwner[owner] = maps.Clone(holds)
}

// SetConsolidating says whether the caller removes the nodes of the pools that have the tag consolidate-after. While
// it does, each of those shows its target as its MinSize, so the autoscaler only buys. It takes effect at the next Refresh.
func (p *Provider) SetConsolidating(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holds.consolidating = on
}

// SetPaused stops scale-down in every group, with why as the message of [ReasonPaused], or with "" lets it go on.
// From the next Refresh each group is held at its target, and from now no node that has joined is deleted on request.
// Buying goes on, and so does the removal of orders and nodes that never came up.
func (p *Provider) SetPaused(why string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holds.paused = why
}

// holdBook is what the next Refresh applies.
type holdBook struct {
	byOwner       map[Reason]map[string]Hold
	consolidating bool
	paused        string
}

// apply leaves scale-down to the autoscaler if the caller's view is of another cluster, where it would find no node to remove.
func (b holdBook) apply(r *roster, otherCluster bool) {
	owners := slices.Sorted(maps.Keys(b.byOwner))
	for m := range r.members() {
		m.holds, m.consolidated = nil, b.consolidating && !otherCluster && m.optIn.Settings.ConsolidateAfter != nil
		for _, owner := range owners {
			if hold, held := b.byOwner[owner][m.id]; held {
				m.hold(owner, hold)
			}
		}
		if b.paused != "" {
			m.hold(ReasonPaused, Hold{Keep: math.MaxInt, Why: b.paused})
		}
	}
}

func (m *member) hold(owner Reason, hold Hold) {
	note := limits.Note{Reason: limits.Reason(owner), Kind: limits.Routine, Message: hold.Why, Remembered: true}
	m.holds = append(m.holds, limits.Hold{Keep: hold.Keep, Note: note})
}

// shown returns the limits that the autoscaler is to see. It looks at no node of a group that is at its min.
func (m *member) shown(l limits.Limits) limits.Limits {
	if m.consolidated {
		l.Min, l.Offered = max(l.Min, m.target()), max(l.Offered, m.target())
	}
	return l
}
