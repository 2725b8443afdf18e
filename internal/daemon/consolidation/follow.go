package consolidation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

const (
	// slackLoops is what each step of a move gets beyond the autoscaler's own waits.
	slackLoops = 30
	// A failure rests its groups for twice the drain time, and each further one in a row for twice as long again.
	mostDoublings = 6
)

// drainTime is the longest that the autoscaler should take to begin on a node.
func drainTime(f drain.Flags) time.Duration {
	return f.AfterAdd + f.Recheck + f.Unneeded + f.AfterDelete + f.AfterTaint + f.Loops(slackLoops)
}

// progress is how far a move has come.
type progress struct {
	*state.State
	*moves.Record
	// left counts the nodes still to go, and thresholds exposes them, by group.
	left       int
	thresholds map[int]float64
	sources    []*cluster.Node
	// bought is set once the new nodes are ready, and draining while the autoscaler removes an old one.
	bought, draining bool
}

func measure(c *state.State, r *moves.Record) progress {
	p, ready := progress{State: c, Record: r, bought: true, thresholds: map[int]float64{}}, started(c)
	for i, g := range c.Offerings {
		if final, loses := r.Lose[g.ID]; loses {
			p.left += max(g.Count-final, 0)
		}
		p.bought = p.bought && ready[i] >= r.Gain[g.ID]
	}
	for _, n := range c.Nodes {
		if n.Offering == cluster.NoOffering {
			continue
		}
		g := c.Offerings[n.Offering]
		if final, loses := r.Lose[g.ID]; !loses || g.Count <= final {
			continue
		}
		if n.Draining() {
			p.draining = p.draining || !n.Deleted
		} else if slices.Contains(r.Nodes, n.Name) {
			used, _ := c.Utilization(n)
			p.thresholds[n.Offering], p.sources = max(p.thresholds[n.Offering], used+moves.Margin), append(p.sources, n)
		}
	}
	return p
}

func (m *Mover) follow(ctx context.Context, c *state.State, status digitalocean.Status, now time.Time) {
	p := measure(c, m.current)
	if m.awaitOrder(p, status, now) {
		return
	}
	r, waiting := p.Record, demand(c, p.Started, now)
	// Pods that wait once one of the nodes has been drained show that the plan was wrong.
	if drained := p.draining || p.left < len(r.Nodes); waiting != nil && drained {
		m.fail(ctx, p, r.Lose, "a pod found no room after the drain", now)
		return
	}
	if p.left == 0 {
		m.end(p, finished, "")
		return
	}
	if why := p.undelivered(m.ordered); why != "" {
		m.fail(ctx, p, r.Gain, why, now)
		return
	}
	why := p.overtaken()
	if err := m.upgrading(ctx, status, now); errors.Is(err, errUpgrade) {
		why = err.Error()
	}
	if waiting != nil {
		why = "pods wait for nodes"
	}
	if why != "" {
		m.end(p, calledOff, why)
		return
	}

	switch {
	case r.Left != 0 && p.left < r.Left, r.Left == 0 && p.bought && now.Before(r.Deadline):
		r.Left, r.Deadline = p.left, now.Add(drainTime(c.Flags)).UTC().Truncate(time.Second)
		m.publish(ctx, r)
	case p.draining || now.Before(r.Deadline):
	case r.Left == 0:
		m.fail(ctx, p, r.Gain, "its new nodes were not ready in time", now)
		return
	default:
		m.fail(ctx, p, r.Lose, "the autoscaler did not drain its nodes in time; see why node "+r.Nodes[0], now)
		return
	}
	m.say("%s", describe(r))
	m.Provider.SetHolds(digitalocean.ReasonMoving, p.holds(m.adopted == nil))
}

// undelivered says why the new nodes will not come, if they will not.
func (p progress) undelivered(ordered map[string]bool) string {
	for _, s := range p.Status {
		final, gains := p.Gain[s.GroupID]
		ordered[s.GroupID] = ordered[s.GroupID] || gains && s.Target >= final
		switch {
		case !gains || p.Left != 0:
		// The autoscaler cancels a failed order at once, and the raised min would repeat it.
		case s.Failed > 0 || ordered[s.GroupID] && s.Target < final:
			return fmt.Sprintf("pool %q did not deliver its nodes", s.Name)
		case s.Target < final && s.Max < final:
			why := "it is at its max"
			if note, stopped := state.StopsGrowth(s); stopped {
				why = note.Message
			}
			return fmt.Sprintf("pool %q cannot grow: %s", s.Name, why)
		}
	}
	return ""
}

// overtaken says what has changed so that the move should not go on, if anything has.
func (p progress) overtaken() string {
	for _, id := range slices.Concat(slices.Sorted(maps.Keys(p.Gain)), slices.Sorted(maps.Keys(p.Lose))) {
		i := slices.IndexFunc(p.Offerings, func(g cluster.Offering) bool { return g.ID == id })
		if _, loses := p.Lose[id]; i < 0 || loses && !p.Offerings[i].Consolidates {
			return "the tags of its pools have changed"
		}
	}
	if p.left > len(p.Nodes) {
		return "its pool has grown"
	}
	for _, n := range p.sources {
		// A drain uses up the room of a disruption budget for a moment.
		for _, b := range p.Blockers(n) {
			if b.Cause != drain.Budget || p.Left == 0 {
				return b.String()
			}
		}
	}
	for _, n := range p.State.Nodes {
		if guard := drain.Guard(n); guard != "" && p.Exposes(n, p.thresholds[n.Offering]) {
			return guard + " has the annotation " + doksnode.DoNotDisrupt
		}
	}
	return ""
}

// holds keeps every group at its size, or other pods would take the room. Only empty nodes and the move's own may go.
func (p progress) holds(mayBuy bool) map[string]digitalocean.Hold {
	empty := map[int]int{}
	for _, n := range p.State.Nodes {
		if n.Empty() && n.Usable() {
			empty[n.Offering]++
		}
	}
	holds, until := map[string]digitalocean.Hold{}, p.Deadline.UTC().Format(time.RFC3339)
	for i, g := range p.Offerings {
		hold, does := digitalocean.Hold{Keep: g.Count - empty[i]}, "only empty nodes are removed"
		if final, gains := p.Gain[g.ID]; gains {
			hold, does = digitalocean.Hold{Keep: max(g.Count, final)}, fmt.Sprintf("min is raised to %d", final)
			if p.Left == 0 && mayBuy {
				hold.Raise = final
			}
		}
		if final, loses := p.Lose[g.ID]; loses && p.Left != 0 && p.bought {
			hold, does = digitalocean.Hold{Keep: final, Threshold: p.thresholds[i]}, fmt.Sprintf("the pool may shrink to %d", final)
			// Unneeded nodes get a soft taint, which keeps the pods of one off the others.
			hold.UnneededTime = max(*p.Status[i].Settings.ConsolidateAfter, p.Loops(2))
		} else if loses {
			hold, does = digitalocean.Hold{Keep: g.Count}, "no node is removed before the new ones are ready"
		}
		hold.Why = fmt.Sprintf("%s; %s until %s at most", describe(p.Record), does, until)
		holds[g.ID] = hold
	}
	return holds
}

func (m *Mover) fail(ctx context.Context, p progress, groups map[string]int, why string, now time.Time) {
	m.failures++
	rest := max(drainTime(p.Flags), shortest(p.State)) << min(m.failures, mostDoublings)
	p.Failure = &moves.Failure{Why: why, InARow: m.failures, Groups: slices.Sorted(maps.Keys(groups)), Until: now.Add(rest).UTC().Truncate(time.Second)}
	m.rest(*p.Failure)
	if !m.publish(ctx, p.Record) {
		// Its own Nodes are gone.
		if i := slices.IndexFunc(p.State.Nodes, func(n *cluster.Node) bool {
			return n.Offering != cluster.NoOffering && n.Usable() && moves.RecordOn(n.Node) == nil
		}); i >= 0 {
			_ = m.write(ctx, p.State.Nodes[i].Name, p.Record) // without it, only a restart forgets the rest
		}
	}
	m.end(p, failed, why)
}

func (m *Mover) end(p progress, how result, why string) {
	m.current, m.ended = nil, p.Started
	m.Provider.SetHolds(digitalocean.ReasonMoving, nil)
	clear(m.ordered)
	switch how {
	case finished:
		m.failures = 0
	case calledOff:
		// The cause may come back as soon as the move does.
		m.rest(moves.Failure{Why: why, Groups: slices.Collect(maps.Keys(p.Lose)), Until: time.Now().Add(drainTime(p.Flags))})
	case failed:
	}
	m.say("the last move has ended")
	m.reportEnd(p.State, p.Record, how, why)
}
