package adapter

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
)

const nodeListTimeout = 5 * time.Second

// Resume tells the provider that the autoscaler has just started, or has taken over from another. The nodes that are on
// order or still starting then count, once, towards the next increases, because the autoscaler has forgotten them and
// will ask again. The first Refresh does the same.
func (p *Provider) Resume(ctx context.Context) error {
	p.loops.reset()
	return p.Provider.Resume(ctx)
}

func (s supervisor) TookOver(e nodepools.Entry, now time.Time) {
	if n := e.Ledger().MarkInFlight(now); n > 0 && e.Ours() {
		s.logFor(e).Info("Found nodes on order; they count towards the next increases", "nodes", n)
	}
}

// inFlight is the number of nodes, ordered before a restart or ahead of need, that the next increases get without
// buying.
func (p *Provider) inFlight(e nodepools.Entry, now time.Time) int {
	if e.Ledger() == nil {
		return 0
	}
	return e.Ledger().InFlight(p.cutoffs(e, now))
}

// cutoffs applies the delivery timeout to the orders without a Droplet, and the provision timeout to the others.
func (p *Provider) cutoffs(e nodepools.Entry, now time.Time) ledger.Cutoffs {
	return ledger.Cutoffs{Undelivered: now.Add(-e.DeliveryTimeout()), Delivered: now.Add(-p.provisionTimeout())}
}

// findStartingNodes asks Kubernetes about the young nodes that the autoscaler does not know to be coming, if there are
// any. DigitalOcean calls a node running before pods can run on it.
func (p *Provider) findStartingNodes(ctx context.Context) {
	var poolIDs []string
	var nodes map[string]*corev1.Node
	p.Locked(func(entries []nodepools.Entry, now time.Time) {
		for _, e := range entries {
			if e.RecentlyOurs() && e.Ledger().MayBeStarting(p.cutoffs(e, now)) {
				poolIDs = append(poolIDs, e.Pool().ID)
				nodes = e.Nodes().Now
			}
		}
	})
	if len(poolIDs) == 0 || p.View() == nil && p.options.ListNodes == nil {
		return
	}
	started, err := p.startedNodes(ctx, nodes, poolIDs)
	if failedBefore := p.listFailed.Swap(err != nil); err != nil {
		if !failedBefore {
			p.Log().
				Info("Warning: cannot tell which young nodes are still starting, so the autoscaler may buy them again",
					"fix", "let the provider list Kubernetes Nodes", "err", err)
		}
		return
	}
	p.Locked(func(entries []nodepools.Entry, now time.Time) {
		for _, e := range entries {
			if !slices.Contains(poolIDs, e.Pool().ID) {
				continue
			}
			if n := e.Ledger().NoteStarted(started, p.cutoffs(e, now)); n > 0 {
				p.logFor(e).
					Info("Found nodes that are still starting; they count towards the next increases", "nodes", n)
			}
		}
	})
}

// startedNodes returns the provider IDs of the Nodes that have started, in at least those pools. It lists them if nodes
// is nil.
func (p *Provider) startedNodes(
	ctx context.Context,
	nodes map[string]*corev1.Node,
	poolIDs []string,
) (map[string]bool, error) {
	if nodes == nil && p.options.ListNodes != nil {
		ctx, cancel := context.WithTimeout(ctx, nodeListTimeout)
		defer cancel()
		return readiness.Started(ctx, p.options.ListNodes, poolIDs)
	}
	if nodes == nil {
		return nil, errors.New("there is no fresh view of the Nodes")
	}
	started := make(map[string]bool, len(nodes))
	for id, node := range nodes {
		started[id] = readiness.CanTakePods(node)
	}
	return started, nil
}
