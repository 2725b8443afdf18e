package digitalocean

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/readiness"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

const (
	// A lease takes longer than this to change hands, so a younger list has seen the last leader's orders.
	resumeAge       = 10 * time.Second
	nodeListTimeout = 5 * time.Second
)

// Resume tells the provider that the autoscaler has just started, or taken over from another.
// It reloads the pools, and counts the nodes on order, once, towards the next increases: the
// autoscaler has forgotten them and will ask again. With [WithNodeLister], so do the nodes that
// run but cannot take pods yet. The first Refresh does the same.
//
// If the pools cannot be listed, or ctx has ended, that happens at each pool's next good read.
func (p *Provider) Resume(ctx context.Context) error {
	p.mu.Lock()
	now := time.Now()
	r := p.roster
	p.autoscaler.loops, r.startedAt, r.takeover = loopTimer{}, now, now.Sub(r.listing.at) >= resumeAge
	p.memory.forget()
	for _, pl := range r.pools {
		// The other replica may have used it.
		pl.emptySince = time.Time{}
		if pl.takeover = true; !r.takeover {
			r.markInFlight(pl, now)
		}
	}
	for _, o := range r.offerings {
		o.attempted = o.attempted && o.inDoubt(now)
	}
	p.mu.Unlock()
	return p.refresh(ctx, doks.RequestTimeout, func(time.Time) bool { return r.takeover })
}

// findStartingNodes asks Kubernetes about the young nodes that the autoscaler does not know to be coming, if there are any.
// DigitalOcean calls a node running before pods can run on it.
func (p *Provider) findStartingNodes(ctx context.Context) {
	k := p.kube
	if k.view == nil && k.listNodes == nil || p.autoscaler.exactOrders {
		return
	}
	var pools []*pool
	var ids []string
	p.mu.Lock()
	for _, pl := range p.roster.pools {
		if !pl.oursAt.IsZero() && pl.ledger.MayBeStarting(p.autoscaler.cutoffs(pl, time.Now())) {
			pools, ids = append(pools, pl), append(ids, pl.api.ID)
		}
	}
	nodes := k.nodes.now
	p.mu.Unlock()
	if len(pools) == 0 {
		return
	}
	started, err := k.startedNodes(ctx, nodes, ids)

	p.update(func(now time.Time) {
		if err != nil && !k.listFailed {
			p.log.Info("Warning: cannot tell which young nodes are still starting, so the autoscaler may buy them again",
				"fix", "let the provider list Kubernetes Nodes", "err", err)
		}
		if k.listFailed = err != nil; k.listFailed {
			return
		}
		for _, pl := range pools {
			if n := pl.ledger.NoteStarted(started, p.autoscaler.cutoffs(pl, now)); n > 0 {
				p.log.Info("Found nodes that are still starting; they count towards the next increases", "pool", pl.api.Name, "poolID", pl.id, "nodes", n)
			}
		}
	})
}

// startedNodes returns the provider IDs of the Nodes that have started, in at least those pools. It lists them if nodes is nil.
func (k *kubeView) startedNodes(ctx context.Context, nodes map[string]*corev1.Node, poolIDs []string) (map[string]bool, error) {
	if nodes == nil && k.listNodes != nil {
		ctx, cancel := context.WithTimeout(ctx, nodeListTimeout)
		defer cancel()
		return readiness.Started(ctx, k.listNodes, poolIDs, doksnode.LabelGPUBrand)
	}
	if nodes == nil {
		return nil, errors.New("there is no fresh view of them")
	}
	started := make(map[string]bool, len(nodes))
	for id, node := range nodes {
		started[id] = hasStarted(node)
	}
	return started, nil
}
