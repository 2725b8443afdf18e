package model

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/digitalocean/godo"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// read is a pool as the provider was shown it. That was the truth at some time from oldest to at.
type read struct {
	sent, oldest, at time.Time
	state            dokstest.PoolState
	intent           intent
}

func (r *read) leaving() bool { return len(r.state.In(dokstest.Draining, dokstest.Deleting)) > 0 }

// shown returns the count and the nodes in a reply.
func shown(response *http.Response) (state dokstest.PoolState, ok bool) {
	body, _ := io.ReadAll(response.Body)
	response.Body = io.NopCloser(bytes.NewReader(body))
	var reply godo.KubernetesNodePool
	if json.Unmarshal(body, &struct {
		Pool *godo.KubernetesNodePool `json:"node_pool"`
	}{&reply}) != nil || reply.ID == "" {
		return state, false
	}
	state.Count = reply.Count
	for _, n := range reply.Nodes {
		droplet, _ := strconv.Atoi(n.DropletID)
		state.Nodes = append(state.Nodes, dokstest.Node{
			ID:        n.ID,
			DropletID: droplet,
			State:     dokstest.NodeState(n.Status.State),
			Listed:    true,
		})
	}
	return state, true
}

// write is a request to change a pool, with the call and the read that it came from.
type write struct {
	call  *call
	named []string
	read  *read
}

// RoundTrip adds the call's latency, and notes which read each write rests on.
func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	c, ok := r.Context().Value(callKey{}).(*call)
	if !ok {
		c = &call{}
	}
	sent := time.Now()
	var p *pool
	if i := slices.IndexFunc(w.pools, func(p *pool) bool { return strings.Contains(r.URL.Path, p.id) }); i >= 0 {
		p = w.pools[i]
	}
	if err := doks.Sleep(r.Context(), c.latency/2); err != nil {
		return nil, err
	}
	if p != nil {
		w.locked(func() {
			w.checkWrites()
			w.noteIdleNodes(p)
			if c.pool == nil {
				p.maintainedAt = time.Now()
			}
			if r.Method == http.MethodGet {
				return
			}
			// Nothing tells when a write that a Refresh has begun is over.
			p.unsure = p.unsure || c.pool == nil && (w.faulty || c.latency > 0)
			if p.lastRead == nil || p.lastRead.sent.Before(c.started) ||
				time.Since(p.lastRead.at) > doks.RequestTimeout {
				w.violate("%s %s does not follow a fresh read", r.Method, r.URL.Path)
			}
			p.lastWrite = &write{call: c, read: p.lastRead}
			for _, other := range w.recent {
				p.lastWrite.named = append(p.lastWrite.named, other.named...)
			}
		})
	}
	response, err := w.sim.Transport().RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if state, ok := shown(response); ok && p != nil && r.Method == http.MethodGet {
		w.locked(func() {
			p.lastRead = &read{
				sent:   sent,
				oldest: time.Now().Add(-w.trail()),
				at:     time.Now(),
				state:  state,
				intent: p.intent,
			}
		})
	}
	if err := doks.Sleep(r.Context(), c.latency/2); err != nil {
		return nil, fmt.Errorf("%w: %w", context.DeadlineExceeded, err)
	}
	return response, nil
}

// noteIdleNodes keeps the last time at which each node did not run. None takes over 90 s once its order moves.
func (w *world) noteIdleNodes(p *pool) {
	for _, n := range p.State().Nodes {
		if n.State == dokstest.Unlisted || n.State == dokstest.Provisioning {
			p.idleAt[n.ID] = time.Now()
		} else if p.idleAt[n.ID].IsZero() {
			p.idleAt[n.ID] = n.OrderedAt
		}
	}
}

// checkWrites judges every write that has taken effect since it last ran.
func (w *world) checkWrites() {
	for _, r := range w.sim.TakeRequests() {
		if !r.IsWrite() {
			continue
		}
		w.sum.writes++
		if r.Faulted {
			w.sum.faultedWrites++
		}
		if r.Before == nil {
			continue
		}
		p := w.pools[slices.IndexFunc(w.pools, func(p *pool) bool { return p.id == r.PoolID })]
		w.logf(
			"  %s %s %s %s%s: status %d, applied %t, late %t; before it count %d, target %d, live %d",
			r.Time.Format(clock),
			r.Before.Name,
			r.Method,
			strings.TrimSpace(r.Body),
			r.NodeID,
			r.Status,
			r.Applied,
			r.Late,
			r.Before.Count,
			r.Before.Target,
			len(live(*r.Before)),
		)
		if r.Applied {
			p.writtenAt = r.Time
			if r.Method == http.MethodDelete {
				p.deletedAt = r.Time
			}
			// Reads may hide this write for longer than a call can watch for it.
			p.unsure = p.unsure || r.Faulted && w.trail() > 0
		}
		switch {
		case !r.Applied && r.Status == http.StatusAccepted:
			// The API confirmed a write and did not apply it, which only a later listing can show.
			p.edits = append(p.edits, r.Time)
			p.unsure = true
		case !r.Applied || p.lastWrite == nil || p.lastWrite.read == nil:
		case r.Lost > 0 && !happened(p.rewrites, p.lastWrite.read, r):
			w.violate("%s %s lost %d running nodes", r.Method, r.Body, r.Lost)
		case w.inWindow(p, r):
			w.countWindow(p, r)
		case !p.lastWrite.read.intent.ours():
			w.violate("%s changed a pool that is not ours", r.Method)
		case r.Method == http.MethodPut:
			w.checkPut(p, r)
		default:
			w.checkDelete(p, r)
		}
	}
}

func (w *world) countWindow(p *pool, r dokstest.Request) {
	if r.Count != nil {
		w.sum.lostToResize += r.Lost
		w.sum.extraBought += max(*r.Count-r.Before.Count-max(*r.Count-p.lastWrite.read.state.Count, 0), 0)
	} else {
		w.sum.lostToDelete += r.Lost
	}
	if r.Lost > 0 {
		// Reads hide this node's deletion, as they did the other writer's change that caused it.
		p.rewrites = append(p.rewrites, r.Time)
	}
	p.edits = append(p.edits, r.Time)
	p.unsure = true
}

// inWindow reports whether the pool changed, and not by our doing, between the read and the
// write. That is the one gap that an API without conditional writes leaves.
func (w *world) inWindow(p *pool, r dokstest.Request) bool {
	read := p.lastWrite.read
	if happened(p.edits, read, r) {
		return true
	}
	countDropped := w.behavior.CountDropsOnRemoval && r.Before.Count < read.state.Count && read.leaving()
	appeared := slices.ContainsFunc(live(*r.Before), func(n dokstest.Node) bool {
		return !slices.ContainsFunc(live(read.state), func(seen dokstest.Node) bool { return seen.ID == n.ID })
	})
	removes := r.Method == http.MethodDelete || *r.Count < read.state.Count
	return countDropped || removes && appeared
}

// happened reports whether one of some changes came between a read and a write.
func happened(changes []time.Time, read *read, r dokstest.Request) bool {
	return slices.ContainsFunc(changes, func(at time.Time) bool { return !at.Before(read.oldest) && !at.After(r.Time) })
}

func live(s dokstest.PoolState) []dokstest.Node {
	return slices.DeleteFunc(s.In(dokstest.Provisioning, dokstest.Running), func(n dokstest.Node) bool {
		return !n.Listed
	})
}

func (w *world) checkPut(p *pool, r dokstest.Request) {
	c := p.lastWrite.call
	limits := p.lastWrite.read.intent
	before := *r.Before
	count := *r.Count
	if strings.TrimSpace(r.Body) != fmt.Sprintf(`{"count":%d}`, count) {
		w.violate("a write sent more than the count: %s", r.Body)
	}
	if count < before.Count {
		w.sum.cancelled++
		if c.pool != nil || count > 0 || limits.min > 0 ||
			slices.ContainsFunc(before.Nodes, func(n dokstest.Node) bool { return n.Listed }) {
			w.violate(
				"the count was lowered from %d to %d, with min %d and %d live nodes",
				before.Count,
				count,
				limits.min,
				len(live(before)),
			)
		}
		return
	}
	c.bought += count - before.Count
	if c.bought > max(c.delta, 0) {
		// A resize that cancels our order before it is read back leaves no trace of it.
		if p.resizedAt.Before(c.started) {
			w.violate("a call that asked for %d nodes ordered %d", c.delta, c.bought)
		}
		w.sum.extraBought += count - before.Count
	}
	if count > before.Count && count > limits.max {
		w.violate("the count was raised to %d, above max %d", count, limits.max)
	}
	if target := before.Target + count - before.Count; count > before.Count && target > limits.min {
		w.checkBudget(p, c, target)
	}
}

func (w *world) checkBudget(p *pool, c *call, target int) {
	if w.config.MaxHourlyCost == nil {
		return
	}
	var cost float64
	for _, other := range w.pools {
		// A change by someone else can be missed only if the API could not be asked since.
		n := len(other.edits)
		if n > 0 &&
			(!c.undisturbed || w.faulty || w.running > 1 || !other.edits[n-1].Before(c.started.Add(-w.trail()))) {
			return
		}
		state := other.State()
		if other == p {
			state.Target = target
		} else {
			state.Target -= w.open(other)
		}
		if other.enabled {
			cost += float64(state.Target) * state.Size.HourlyPrice
		}
	}
	if cost > *w.config.MaxHourlyCost+1e-9 {
		w.violate("an order took the cost to %.3f, above the budget of %.2f", cost, *w.config.MaxHourlyCost)
	}
}

func (w *world) checkDelete(p *pool, r dokstest.Request) {
	read := p.lastWrite.read
	before := *r.Before
	find := func(s dokstest.PoolState) dokstest.Node {
		if i := slices.IndexFunc(s.Nodes, func(n dokstest.Node) bool { return n.ID == r.NodeID }); i >= 0 {
			return s.Nodes[i]
		}
		return dokstest.Node{}
	}
	seen := find(read.state)
	node := find(before)
	unnamed := seen.DropletID != 0 && !slices.Contains(p.lastWrite.named, seen.ProviderID())
	if unnamed {
		p.unnamed++
		w.sum.deletedUnwanted++
	}
	switch {
	case unnamed && (p.unnamed > p.withdrawn || node.Surge || r.Time.Sub(p.idleAt[node.ID]) > 4*time.Minute):
		w.violate(
			"node %s was deleted without being named, and is not a new one whose order was given up",
			seen.ProviderID(),
		)
	case node.State == dokstest.Draining || node.State == dokstest.Deleting:
		w.violate("node %s was deleted twice", node.ProviderID())
	case len(live(before)) > before.Count:
		w.violate("a node was deleted while %d were live and the count was %d", len(live(before)), before.Count)
	case r.Query.Get("replace") == "1":
		if seen.State == dokstest.Running {
			w.violate("a healthy node was replaced")
		}
	case before.Target <= read.intent.min && !p.ambiguous(before):
		w.violate("a delete took the target from %d to below min %d", before.Target, read.intent.min)
	}
}

// ambiguous reports whether a read shows too little to tell the target: the count includes
// deleting nodes, and someone else has changed the pool too.
func (p *pool) ambiguous(s dokstest.PoolState) bool {
	return s.Count > s.Target && len(p.edits) > 0
}
