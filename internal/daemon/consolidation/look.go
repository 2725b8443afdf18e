package consolidation

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

// quiet is since when a node has had the same pods.
type quiet struct {
	pods  []types.UID
	since time.Time
}

// proposal is a move that was found, and starts if it is found again two loops later.
type proposal struct {
	*moves.Record
	at time.Time
}

// noteChanges returns the nodes whose pods have not been left alone for their pool's time.
func (m *Mover) noteChanges(c *state.State, now time.Time) map[*cluster.Node]bool {
	before, unsettled := m.quiet, map[*cluster.Node]bool{}
	m.quiet = map[string]quiet{}
	for _, n := range c.Nodes {
		if n.Offering == cluster.NoOffering || !c.Offerings[n.Offering].Consolidates {
			continue
		}
		// For the time before this process began to look, the pods' ages show when the last one came, though not when one left.
		q := quiet{since: n.CreationTimestamp.Time}
		for _, pod := range n.Pods {
			if !pod.PerNode {
				q.pods, q.since = append(q.pods, pod.UID), later(q.since, pod.CreationTimestamp.Time)
			}
		}
		if last, known := before[n.Name]; known && slices.Equal(last.pods, q.pods) {
			q = last
		} else if known {
			q.since = now
		}
		m.quiet[n.Name], unsettled[n] = q, now.Sub(q.since) < *c.Status[n.Offering].Settings.ConsolidateAfter
	}
	return unsettled
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// started counts the Nodes of each group that have started.
func started(c *state.State) map[int]int {
	counts := map[int]int{}
	for _, n := range c.Nodes {
		if n.Started() && !n.Draining() {
			counts[n.Offering]++
		}
	}
	return counts
}

// demand returns a pod that waits for a node that can be bought or is on order. Any pod that came after a time counts too.
func demand(c *state.State, after, now time.Time) *cluster.Pod {
	ready := started(c)
	// A constraint that we cannot judge may keep a pod waiting for ever.
	waiting := slices.DeleteFunc(slices.Clone(c.Waiting), func(pod *cluster.Pod) bool {
		return pod.Unmodelled != "" && now.Sub(pod.CreationTimestamp.Time) > c.Provision
	})
	if pod := c.Demand(waiting, func(i int) bool { return c.Offerings[i].Gain > 0 || ready[i] < c.Offerings[i].Count }); pod != nil {
		return pod
	}
	return c.Demand(slices.DeleteFunc(waiting, func(pod *cluster.Pod) bool { return pod.CreationTimestamp.Time.Before(after) }), func(int) bool { return true })
}

func (m *Mover) look(ctx context.Context, c *state.State, unsettled map[*cluster.Node]bool, status digitalocean.Status, now time.Time) {
	last := m.proposal
	m.proposal = proposal{}
	if !c.ScaleDown {
		m.say("it is off, as the autoscaler has --scale-down-enabled=false")
		return
	}
	if pod := demand(c, now, now); pod != nil {
		m.say("it holds still while pods wait for nodes")
		return
	}
	idle := m.leaveOut(c, now)
	planner := moves.New(c.Snapshot, c.Rules)
	planner.Unsettled = unsettled
	found := planner.Best(ctx)
	if found == nil {
		m.say("%s", idle)
		return
	}
	r := newRecord(c, found, now)
	if m.proposal = (proposal{r, now}); last.Record != nil && slices.Equal(last.Nodes, r.Nodes) && maps.Equal(last.Gain, r.Gain) && maps.Equal(last.Lose, r.Lose) {
		m.proposal.at = last.at
	}
	if now.Sub(m.proposal.at) < min(c.Loops(2), max(shortest(c), time.Second)) {
		return
	}
	if err := m.upgrading(ctx, status, now); err != nil {
		m.say("it holds still, as %v", err)
		return
	}
	m.proposal = proposal{}
	if !m.publish(ctx, r) {
		m.say("it cannot write on Nodes; allow the ServiceAccount to patch them")
		return
	}
	m.current, m.adopted = r, nil
	m.reportStart(c, r)
	m.follow(ctx, c, status, now)
}

func shortest(c *state.State) time.Duration {
	wait, _ := shortestWait(digitalocean.Status{Pools: c.Status})
	return wait
}

// leaveOut takes the groups that are changing or resting out of the plan, and returns what to say if no move is left.
func (m *Mover) leaveOut(c *state.State, now time.Time) string {
	idle, ready := "no move is worth making", started(c)
	for i, s := range c.Status {
		g, f := &c.Offerings[i], m.resting[s.GroupID]
		if now.Before(f.Until) {
			idle = fmt.Sprintf("pool %q rests until %s, as its last move did not finish: %s", s.Name, f.Until.UTC().Format(time.RFC3339), f.Why)
		}
		if now.Before(f.Until) || ready[i] != s.Target || s.Pending+s.Failed > 0 || slices.ContainsFunc(state.Pauses(s), stopsShrinking) {
			g.Gain, g.Lose = 0, 0
		}
		if s.Open > 0 {
			g.Gain = 0 // its order would go to nodes that have failed to come
		}
		if !c.EnforceMin {
			g.Gain, idle = 0, "it can only repack, as the autoscaler lacks --enforce-node-group-min-size"
		}
	}
	return idle
}

func stopsShrinking(n digitalocean.Note) bool { return n.StopsShrinking }

func newRecord(c *state.State, found *moves.Move, now time.Time) *moves.Record {
	r := &moves.Record{
		Version: moves.RecordVersion, Kind: found.Kind, Started: now.UTC().Truncate(time.Second), Nodes: slices.Sorted(slices.Values(found.Nodes)),
		Pods: found.Pods, Saving: math.Round(found.Saving*1e5) / 1e5, Gain: map[string]int{}, Lose: map[string]int{},
	}
	for i, change := range found.Change {
		if g := c.Offerings[i]; change > 0 {
			r.Gain[g.ID] = g.Count + change
		} else {
			r.Lose[g.ID] = g.Count + change
		}
	}
	r.Deadline = r.Started.Add(c.Provision + c.Loops(slackLoops))
	return r
}
