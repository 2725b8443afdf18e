package consolidation

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
	"github.com/doks-autoscaler/doks-autoscaler/internal/market"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/fit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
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

// noteChanges marks the nodes whose pods have not been left alone for their pool's time.
func (m *Mover) noteChanges(c market.Cluster, now time.Time) {
	before := m.quiet
	m.quiet = map[string]quiet{}
	for i, n := range c.Nodes {
		if n.Group == moves.NoGroup || !c.Groups[n.Group].Consolidates {
			continue
		}
		// Of the time before we looked, only arrivals can be told.
		q := quiet{since: n.CreationTimestamp.Time}
		for _, pod := range n.Pods {
			if !fit.PerNode(pod) {
				q.pods, q.since = append(q.pods, pod.UID), later(q.since, pod.CreationTimestamp.Time)
			}
		}
		if last, known := before[n.Name]; known && slices.Equal(last.pods, q.pods) {
			q = last
		} else if known {
			q.since = now
		}
		m.quiet[n.Name], c.Nodes[i].Unsettled = q, now.Sub(q.since) < *c.Status[n.Group].Settings.ConsolidateAfter
	}
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// started counts the Nodes of each group that have started.
func started(c market.Cluster) map[int]int {
	counts := map[int]int{}
	for _, n := range c.Nodes {
		if readiness.HasStarted(n.Node, "") && !drain.Draining(n.Node) {
			counts[n.Group]++
		}
	}
	return counts
}

// demand returns a pod that waits for a node that can be bought or is on order. Any pod that came after a time counts too.
func demand(c market.Cluster, after, now time.Time) *corev1.Pod {
	ready, all := started(c), c.Waiting
	// A constraint that we cannot judge may keep a pod waiting for ever.
	c.Waiting = slices.DeleteFunc(slices.Clone(all), func(pod *corev1.Pod) bool {
		return len(fit.Unmodelled(pod)) > 0 && now.Sub(pod.CreationTimestamp.Time) > c.Provision
	})
	if pod := c.Demand(func(i int) bool { return c.Groups[i].Gain > 0 || ready[i] < c.Groups[i].Count }); pod != nil {
		return pod
	}
	c.Waiting = slices.DeleteFunc(c.Waiting, func(pod *corev1.Pod) bool { return pod.CreationTimestamp.Time.Before(after) })
	return c.Demand(func(int) bool { return true })
}

func (m *Mover) look(ctx context.Context, c market.Cluster, status digitalocean.Status, now time.Time) {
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
	found := moves.New(c.Cluster).Best()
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

func shortest(c market.Cluster) time.Duration {
	wait, _ := shortestWait(digitalocean.Status{Pools: c.Status})
	return wait
}

// leaveOut takes the groups that are changing or resting out of the plan, and returns what to say if no move is left.
func (m *Mover) leaveOut(c market.Cluster, now time.Time) string {
	idle, ready := "no move is worth making", started(c)
	for i, s := range c.Status {
		g, f := &c.Groups[i], m.resting[s.GroupID]
		if now.Before(f.Until) {
			idle = fmt.Sprintf("pool %q rests until %s, as its last move did not finish: %s", s.Name, f.Until.UTC().Format(time.RFC3339), f.Why)
		}
		if now.Before(f.Until) || ready[i] != s.Target || s.Pending+s.Failed > 0 || slices.ContainsFunc(market.Pauses(s), stopsShrinking) {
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

func newRecord(c market.Cluster, found *moves.Move, now time.Time) *moves.Record {
	r := &moves.Record{
		Version: moves.RecordVersion, Kind: found.Kind, Started: now.UTC().Truncate(time.Second), Nodes: slices.Sorted(slices.Values(found.Nodes)),
		Pods: found.Pods, Saving: math.Round(found.Saving*1e5) / 1e5, Gain: map[string]int{}, Lose: map[string]int{},
	}
	for i, change := range found.Change {
		if g := c.Groups[i]; change > 0 {
			r.Gain[g.ID] = g.Count + change
		} else {
			r.Lose[g.ID] = g.Count + change
		}
	}
	r.Deadline = r.Started.Add(c.Provision + c.Loops(slackLoops))
	return r
}
