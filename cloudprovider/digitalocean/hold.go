package digitalocean

import (
	"maps"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
)

// Hold steers the autoscaler in one group, through the min and the options that it reads.
type Hold struct {
	// Keep is the size below which no node is to be removed. It buys nothing.
	Keep int
	// Raise is the size to grow to, as far as max and the budget allow. Its money is reserved.
	Raise int
	// Threshold, if above zero, replaces both utilization thresholds, and UnneededTime then caps that time.
	Threshold    float64
	UnneededTime time.Duration
	// Why is the message of the group's note.
	Why string
}

type ownedHold struct {
	Hold
	owner Reason
}

// SetHolds replaces one owner's holds, by group id, and leaves those of other owners. The owner is the reason that the
// groups show, such as [ReasonMoving]. Where several hold one group, the highest size and threshold count.
//
// Holds take effect at the next Refresh, as the autoscaler reads a min once a loop, and must not meet a threshold without it.
func (p *Provider) SetHolds(owner Reason, holds map[string]Hold) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holds[owner] = maps.Clone(holds)
}

// holdBook is what the next Refresh applies: the holds of each owner, by group id.
type holdBook map[Reason]map[string]Hold

func (b holdBook) apply(r *roster) {
	owners := slices.Sorted(maps.Keys(b))
	for m := range r.members() {
		m.holds = nil
		for _, owner := range owners {
			if hold, held := b[owner][m.id]; held {
				m.holds = append(m.holds, ownedHold{hold, owner})
			}
		}
	}
}

func (m *member) heldLimits() (all []limits.Hold) {
	for _, h := range m.holds {
		note := limits.Note{Reason: limits.Reason(h.owner), Kind: limits.Routine, Message: h.Why, Remembered: true}
		all = append(all, limits.Hold{Note: note, Keep: h.Keep, Raise: h.Raise})
	}
	return all
}

// raisedTo is the size for which holds reserve money.
func (m *member) raisedTo() (size int) {
	for _, h := range m.holds {
		size = max(size, h.Raise)
	}
	if m.siblingOf == "" {
		size = min(size, m.optIn.Max)
	}
	return size
}

// exposure returns the hold with the highest threshold, or the zero value.
func (m *member) exposure() (highest Hold) {
	for _, h := range m.holds {
		if h.Threshold > highest.Threshold {
			highest = h.Hold
		}
	}
	return highest
}

func (h Hold) override(o ScaleDownOptions) ScaleDownOptions {
	if h.Threshold > 0 {
		o.UtilizationThreshold, o.GPUUtilizationThreshold, o.UnneededTime = h.Threshold, h.Threshold, min(o.UnneededTime, h.UnneededTime)
	}
	return o
}
