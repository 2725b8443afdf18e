package nodepools

import (
	"cmp"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
)

// noteMissingNodes times the Droplets that have no Node. A gap in the view starts their time anew.
func (k *kubeView) noteMissingNodes(pl *pool, now time.Time) {
	last := pl.nodeMissingSince
	pl.nodeMissingSince = nil
	for _, in := range pl.ledger.Instances() {
		// A view without any Node is no evidence: this process itself usually runs on one.
		if len(k.nodes.Now) == 0 || !in.HasDroplet || in.State == ledger.Deleting || k.nodes.Now[in.ID] != nil {
			continue
		}
		if pl.nodeMissingSince == nil {
			pl.nodeMissingSince = map[string]time.Time{}
		}
		pl.nodeMissingSince[in.ID] = last[in.ID]
		if last[in.ID].IsZero() {
			pl.nodeMissingSince[in.ID] = now
		}
	}
}

// lostNodes is the job of replacing or deleting a Droplet that has been without a Node for the provision timeout. The
// autoscaler asks us to delete such a node only in a pool that it sees above its min.
type lostNodes struct{ p *Provider }

func (lostNodes) operation() operation { return opReplace }

// pause also follows a success, in case the view of Kubernetes misleads.
func (lostNodes) pause(error) time.Duration { return backoff }

func (j lostNodes) due(pl *pool, now time.Time) bool {
	_, found := j.find(pl, now)
	return found
}

func (j lostNodes) find(pl *pool, now time.Time) (ledger.Instance, bool) {
	if len(pl.nodeMissingSince) == 0 || !pl.ours() {
		return ledger.Instance{}, false
	}
	for _, in := range pl.ledger.Instances() {
		since, missing := pl.nodeMissingSince[in.ID]
		if missing && in.State != ledger.Deleting && now.Sub(since) >= j.p.supervisor.Timeouts().Provision {
			return in, j.p.supervisor.LeavesLostNodes(Entry{pl.member}) ||
				pl.ledger.Target() <= j.p.limiter.of(pl.member, now).Floor()
		}
	}
	return ledger.Instance{}, false
}

// do removes one such Droplet. It has no pods to drain, as Kubernetes does not know it.
func (j lostNodes) do(w *writer) error {
	_, err := w.apply(opReplace, func(now time.Time) (step, error) {
		in, lost := j.find(w.pl, now)
		if !lost {
			return nil, nil
		}
		l := j.p.limiter.of(w.pl.member, now)
		if err := cmp.Or(l.MayRemove(), mayDelete(in, l)); err != nil {
			return nil, err
		}
		s := w.deletionOf(in, opReplace, "the Droplet has no Node, and the pool is at its min", now)
		if least, _ := w.pl.ledger.Bounds(now); least > l.Floor() {
			s = w.deletionOf(in, opDelete, "the Droplet has no Node", now)
		}
		s.neverJoined = true
		return s, nil
	})
	return err
}
