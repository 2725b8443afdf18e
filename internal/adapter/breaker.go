package adapter

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/objects"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/unused"
)

// breaker is the circuit breaker that stops a pool from buying in vain. A parent's serves its whole family.
type breaker struct {
	unused.Breaker
	// pool is the group's own, as it was at the last Refresh.
	pool doks.Pool
}

// checkBreakers pauses the pools and the families that buy in vain. It reads the pods only while a breaker needs them.
func (p *Provider) checkBreakers(ctx context.Context) {
	needed := false
	p.Locked(func(entries []nodepools.Entry, now time.Time) {
		for _, e := range entries {
			p.noteEdit(e)
			p.noteNewNodes(e, now)
		}
		needed = slices.ContainsFunc(entries, func(e nodepools.Entry) bool {
			return e.Nodes().Now != nil && p.watches(e, now)
		})
	})
	var pods *unused.Cluster
	if needed {
		pods = p.readPods(ctx)
	}
	p.Locked(func(entries []nodepools.Entry, now time.Time) {
		for _, e := range entries {
			e.Lift(nodepools.ReasonUnusedNodes)
		}
		for _, e := range entries {
			if pods != nil && p.watches(e, now) {
				p.judge(e, *pods, now)
			}
		}
	})
}

func (p *Provider) breakerOf(e nodepools.Entry) *breaker { return &p.groupOf(e.Family()[0]).breaker }

// noteEdit resets the breaker of a pool with new labels or taints, as its next node will differ.
func (p *Provider) noteEdit(e nodepools.Entry) {
	own := &p.groupOf(e).breaker
	before := own.pool
	own.pool = e.Pool()
	same := maps.Equal(before.Labels, own.pool.Labels) && slices.Equal(before.Taints, own.pool.Taints)
	if before.ID != "" && before.ID == own.pool.ID && !same {
		p.breakerOf(e).Reset()
	}
}

// noteNewNodes hands a pool's new Nodes to its breaker, once they can take pods or are no longer waited for.
func (p *Provider) noteNewNodes(e nodepools.Entry, now time.Time) {
	if !e.Ours() {
		return
	}
	for _, in := range e.Instances() {
		node := e.Nodes().Now[in.ID]
		if node == nil || now.Sub(in.OrderedAt) >= unused.Memory || in.State == ledger.Deleting {
			continue
		}
		if readiness.CanTakePods(node) || !in.Young(p.provisionTimeout(), now) {
			p.breakerOf(e).Arrived(node, e.Pool().Size, in.OrderedAt, e.Scheduled())
		}
	}
}

// watches reports whether a pool's breaker needs the pods. It does from an order on, as a short Job may be gone by the
// time that its node is seen.
func (p *Provider) watches(e nodepools.Entry, now time.Time) bool {
	if e.Ledger() == nil || !e.Ours() {
		return false
	}
	ordering := func(member nodepools.Entry) bool {
		return slices.ContainsFunc(member.Instances(), func(in ledger.Instance) bool {
			return in.State == ledger.Pending && now.Sub(in.OrderedAt) < unused.Memory
		})
	}
	members := e.Family()
	return members[0] == e && (p.breakerOf(e).Watching(now) || slices.ContainsFunc(members, ordering))
}

func (p *Provider) judge(parent nodepools.Entry, pods unused.Cluster, now time.Time) {
	members := parent.Family()
	cause, until := p.breakerOf(parent).Judge(pods, samples(members), now)
	if cause == "" {
		return
	}
	for _, member := range members {
		member.Restrict(nodepools.ReasonUnusedNodes, limits.Pause, limits.RefuseScaleUpAboveMin, until, cause)
	}
}

// samples returns, by size, what the autoscaler plans with: a group's template, or any of its Nodes.
func samples(members []nodepools.Entry) map[string][]*corev1.Node {
	bySize := map[string][]*corev1.Node{}
	for _, member := range members {
		size := member.Pool().Size
		if template, err := member.Group().TemplateNodeInfo(); err == nil {
			bySize[size] = append(bySize[size], template)
		}
		for _, in := range member.Instances() {
			if node := member.Nodes().Now[in.ID]; node != nil {
				bySize[size] = append(bySize[size], node)
			}
		}
	}
	return bySize
}

// readPods returns nil without a fresh view.
func (p *Provider) readPods(ctx context.Context) *unused.Cluster {
	if p.View() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, nodepools.LoopWait)
	defer cancel()
	o, err := readObjects(ctx, p.View())
	if err != nil {
		return nil
	}
	return new(unused.Summarize(o))
}

// fullView is a view that also has the volumes, as the daemon's does.
type fullView interface {
	Objects(context.Context) (objects.Set, error)
}

// readObjects makes do with the Nodes and pods if the other kinds cannot be read.
func readObjects(ctx context.Context, view nodepools.ClusterView) (objects.Set, error) {
	if full, ok := view.(fullView); ok {
		if o, err := full.Objects(ctx); err == nil {
			return o, nil
		}
	}
	nodes, err := view.Nodes(ctx)
	if err != nil {
		return objects.Set{}, err
	}
	pods, err := view.Pods(ctx)
	return objects.Set{Nodes: nodes, Pods: pods}, err
}
