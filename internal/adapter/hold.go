package adapter

import (
	"maps"
	"math"
	"sync"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// Hold keeps the autoscaler from removing a group's nodes, through the min that it reads.
type Hold struct {
	// Keep is the size below which no node is to be removed. It buys nothing.
	Keep int
	// Why is the message of the group's note.
	Why string
}

// holds is what the daemon has asked for. The next Refresh applies it, as the autoscaler reads a min once a loop.
type holds struct {
	mu            sync.Mutex
	moves         map[string]Hold
	consolidating bool
	paused        string
}

// SetHolds replaces the holds that the moves under way need, by group id. It takes effect at the next Refresh.
func (p *Provider) SetHolds(moves map[string]Hold) {
	p.holds.mu.Lock()
	defer p.holds.mu.Unlock()
	p.holds.moves = maps.Clone(moves)
}

// SetConsolidating says whether the caller removes the nodes of the pools that have the tag consolidate-after. While it
// does, each of those shows its target as its MinSize, so the autoscaler only buys. It takes effect at the next
// Refresh.
func (p *Provider) SetConsolidating(on bool) {
	p.holds.mu.Lock()
	defer p.holds.mu.Unlock()
	p.holds.consolidating = on
}

// SetPaused stops scale-down in every group, with why as the message, or with "" lets it go on. From the next Refresh
// each group is held at its target, and from now no node that has joined is deleted on request. Buying goes on, and so
// does the removal of orders and nodes that never came up.
func (p *Provider) SetPaused(why string) {
	p.holds.mu.Lock()
	defer p.holds.mu.Unlock()
	p.holds.paused = why
}

// applyTo leaves scale-down to the autoscaler if the view is of another cluster, where the daemon would find no node to
// remove.
func (h *holds) applyTo(g *NodeGroup, e nodepools.Entry) {
	h.mu.Lock()
	defer h.mu.Unlock()
	g.consolidated = h.consolidating && !e.Nodes().OtherCluster && e.Settings().ConsolidateAfter != nil
	g.holds = nil
	if hold, held := h.moves[g.ID()]; held {
		g.holds = append(g.holds, hold.with(nodepools.ReasonMoving))
	}
	if h.paused != "" {
		g.holds = append(g.holds, Hold{Keep: math.MaxInt, Why: h.paused}.with(nodepools.ReasonPaused))
	}
}

func (h Hold) with(reason nodepools.Reason) limits.Hold {
	note := limits.Note{Reason: limits.Reason(reason), Kind: limits.Routine, Message: h.Why, Remembered: true}
	return limits.Hold{Keep: h.Keep, Note: note}
}

func (h *holds) refuseWhilePaused() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.paused == "" {
		return nil
	}
	return limits.Choice.Refuse(limits.Reason(nodepools.ReasonPaused), "nothing more was deleted, as %s", h.paused)
}
