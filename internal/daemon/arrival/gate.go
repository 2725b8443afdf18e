// Package arrival makes the scheduler follow a mix of sizes. Left alone, it puts a small pod on whichever node comes
// first or is emptiest, and a large pod then needs another node. So a large node is held back until the smaller ones
// have taken their pods. Only a node that has never been able to take a pod is held, and only for a moment.
package arrival

import (
	"context"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
	"github.com/doks-autoscaler/doks-autoscaler/internal/state"
)

const (
	// longestDelay is how long a node is held once nothing else keeps pods off it. longestHold also ends a hold that we
	// cannot follow.
	longestDelay, longestHold = time.Minute, 3 * time.Minute
	// A node must be seen before its start-up taint goes, so looks are frequent while a mix may be coming.
	busyInterval, idleInterval = 100 * time.Millisecond, time.Second
	stepWithin                 = 5 * time.Second
)

// Gate holds nodes back with a start-up taint, and lets them go.
type Gate struct {
	Provider *adapter.Provider
	View     state.View
	Nodes    typedv1.NodeInterface
	Flags    drain.Flags
	Log      logr.Logger

	held map[string]*hold
	// judged holds the starting nodes that the last snapshot had, which is not built again before nextLook unless there
	// is a new one.
	judged   map[string]bool
	nextLook time.Time
	// refused keeps the warning of a failed write to one.
	refused bool
}

// hold is since when a node has been held, and since when by us alone.
type hold struct{ since, aloneSince time.Time }

// Run returns when ctx ends, once it has let go of its nodes. Only a leader holds any, or takes over those of the last
// leader.
func (g *Gate) Run(ctx context.Context, leading func() bool) {
	g.held = map[string]*hold{}
	for ctx.Err() == nil {
		interval := g.step(ctx, leading())
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
	g.step(context.WithoutCancel(ctx), false)
}

func (g *Gate) step(ctx context.Context, leading bool) (interval time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, stepWithin)
	defer cancel()
	now := time.Now()
	for name, h := range g.held {
		if !leading || now.Sub(h.since) >= longestHold ||
			!h.aloneSince.IsZero() && now.Sub(h.aloneSince) >= longestDelay {
			g.release(ctx, name)
		}
	}
	if !leading {
		return idleInterval
	}
	nodes, err := g.View.Nodes(ctx)
	if err != nil {
		return idleInterval // the view has said why
	}
	status := g.Provider.Status()
	starting := map[string]bool{}
	unjudged := false
	for _, node := range nodes {
		g.follow(node, now)
		if !readiness.HasStarted(node) && now.Sub(node.CreationTimestamp.Time) < longestHold {
			starting[node.Name] = true
			unjudged = unjudged || !g.judged[node.Name]
		}
	}
	mixed := len(slices.DeleteFunc(state.Groups(status), func(p nodepools.PoolStatus) bool { return p.Young == 0 })) > 1
	if len(g.held) > 0 && !now.Before(g.nextLook) || mixed && unjudged {
		g.judged = starting
		g.look(ctx, status)
		// Looking may take a fifth of one core.
		g.nextLook = now.Add(5 * time.Since(now))
	}
	if mixed || len(g.held) > 0 && !g.refused {
		return max(busyInterval, time.Until(g.nextLook))
	}
	return idleInterval
}

// follow notes a node that has our taint, which may be from the last leader.
func (g *Gate) follow(node *corev1.Node, now time.Time) {
	if !doksnode.HasTaint(node, doksnode.TaintHeld) {
		return
	}
	if g.held[node.Name] == nil {
		g.held[node.Name] = &hold{since: now}
	}
	h := g.held[node.Name]
	if h.aloneSince.IsZero() && readiness.HasStarted(doksnode.WithoutTaints(node, doksnode.TaintHeld)) {
		h.aloneSince = now
	}
}

func (g *Gate) look(ctx context.Context, status nodepools.Status) {
	o, err := g.View.Objects(ctx)
	if err != nil {
		return
	}
	s := state.Of(g.Provider, status, &o, g.Flags)
	supply := s.Supply()
	for name := range g.held {
		if n := s.Node(name); n == nil || n.Offering == cluster.NoOffering || !awaitsSmaller(s, supply, n) {
			g.release(ctx, name)
		}
	}
	candidates := slices.DeleteFunc(slices.Clone(supply.Starting), func(n *cluster.Node) bool {
		return !g.judged[n.Name] || doksnode.HasTaint(n.Node, doksnode.TaintHeld) || !awaitsSmaller(s, supply, n)
	})
	if len(candidates) > 0 && pack.OrderMatters(s.Snapshot, supply) {
		for _, n := range candidates {
			g.hold(ctx, n.Name)
		}
	}
}

// awaitsSmaller reports whether a pod that could take a node's room could also go to a cheaper node, which is coming or
// has just come.
func awaitsSmaller(s *state.State, supply pack.Supply, n *cluster.Node) bool {
	own := s.Offerings[n.Offering]
	if own.Template == nil {
		return false
	}
	cheaper := func(offering int) bool {
		return offering != cluster.NoOffering && s.Offerings[offering].Price < own.Price
	}
	contenders := slices.DeleteFunc(slices.Clone(s.Pending), func(p *cluster.Pod) bool {
		return !own.Template.CouldTake(p)
	})
	if s.Demand(contenders, func(i int) bool { return cheaper(i) && supply.Coming[i] > 0 }) != nil {
		return true
	}
	arrived := slices.DeleteFunc(slices.Clone(s.Nodes), func(other *cluster.Node) bool {
		return !cheaper(other.Offering) || !s.IsYoung(other) || !other.Usable()
	})
	return slices.ContainsFunc(contenders, func(p *cluster.Pod) bool {
		return p.Unmodelled == "" && slices.ContainsFunc(arrived, s.Judge(p).Fits)
	})
}

func (g *Gate) hold(ctx context.Context, name string) {
	g.setTaints(ctx, name, func(node *corev1.Node) []corev1.Taint {
		if readiness.HasStarted(node) || doksnode.HasTaint(node, doksnode.TaintHeld) {
			return node.Spec.Taints
		}
		// It is noted first, as a write that fails may have been applied.
		g.held[name] = &hold{since: time.Now()}
		g.Log.V(2).Info("Tainting a new node briefly, so that the smaller new nodes fill first", "node", name)
		return append(slices.Clip(node.Spec.Taints), corev1.Taint{
			Key:    doksnode.TaintHeld,
			Effect: corev1.TaintEffectNoSchedule,
		})
	})
}

func (g *Gate) release(ctx context.Context, name string) {
	if g.setTaints(ctx, name, func(node *corev1.Node) []corev1.Taint {
		return doksnode.WithoutTaints(node, doksnode.TaintHeld).Spec.Taints
	}) {
		delete(g.held, name)
	}
}

// setTaints adds or removes a taint.
func (g *Gate) setTaints(ctx context.Context, name string, change func(*corev1.Node) []corev1.Taint) (done bool) {
	err := kube.EditNode(ctx, g.Nodes, name, func(node *corev1.Node) { node.Spec.Taints = change(node) })
	done = err == nil || apierrors.IsNotFound(err)
	if !done && !g.refused {
		g.Log.Info(
			"Warning: the taints of a new Node cannot be changed; scaling goes on",
			"node", name,
			"fix", "allow the ServiceAccount to get and patch nodes",
			"err", err,
		)
	}
	g.refused = !done
	return done
}
