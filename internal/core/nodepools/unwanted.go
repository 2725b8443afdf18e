package nodepools

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// idleFor is how long after it last did not run a node is taken to have no pods, where Kubernetes cannot be asked.
const idleFor = 2 * time.Minute

// unwantedNodes is the job of deleting the nodes that come for orders which were given up.
type unwantedNodes struct{ p *Provider }

func (unwantedNodes) operation() operation { return opDelete }

func (unwantedNodes) pause(error) time.Duration { return 15 * time.Second }

func (j unwantedNodes) due(pl *pool, now time.Time) bool {
	if !slices.ContainsFunc(pl.ledger.Instances(), ledger.Instance.Unwanted) {
		return false
	}
	l := j.p.limiter.of(pl.member, now)
	return slices.ContainsFunc(pl.ledger.Instances(), func(in ledger.Instance) bool {
		return in.Unwanted() && mayDelete(in, l) == nil &&
			(in.HasDroplet || isSpare(pl, in, l, now) || j.overdue(pl, in, now))
	})
}

func (j unwantedNodes) overdue(pl *pool, in ledger.Instance, now time.Time) bool {
	return now.Sub(in.OrderedAt) >= pl.deliveryTimeout()
}

// isSpare reports whether the pool's min does without a node.
func isSpare(pl *pool, in ledger.Instance, l limits.Limits, now time.Time) bool {
	left, _ := pl.ledger.Bounds(now)
	if !in.Open() && !in.OutcomeUnknown(now) {
		left--
	}
	return l.MayShrinkTo(left) == nil && left >= min(l.Min, pl.ledger.Target()-1)
}

func (j unwantedNodes) do(w *writer) error {
	if err := w.readUpgrading(); err != nil {
		return err
	}
	pods := j.p.supervisor.Demand(w.ctx)
	pl := w.pl
	return w.applyAll(opDelete, func(now time.Time) (step, error) {
		l := j.p.limiter.of(pl.member, now)
		for _, in := range pl.ledger.Instances() {
			if !in.Unwanted() {
				continue
			}
			inUse := j.inUse(pl, in, pods, now)
			spare := isSpare(pl, in, l, now)
			switch {
			// In an upgrade it may be a surge node, which is there for the pods of another.
			case w.upgrading, in.HasDroplet && (inUse || !spare):
				pl.ledger.Keep(in.NodeID, now)
				j.p.log.Info(
					"Keeping a node whose order was given up, as it may be needed; the autoscaler removes it if not",
					"pool", w.name(),
					"poolID", pl.id,
					"nodeID", in.NodeID,
				)
			case l.MayRemove() != nil || mayDelete(in, l) != nil:
			case spare && !inUse:
				return w.deletionOf(in, opDelete, "its order was given up", now), nil
			case j.overdue(pl, in, now):
				return w.deletionOf(in, opReplace, "the node never came up, and is needed", now), nil
			}
		}
		return nil, nil
	})
}

// inUse reports whether a node may have pods, or pods wait for one like it. pods is nil if they cannot be read.
func (j unwantedNodes) inUse(pl *pool, in ledger.Instance, pods Demand, now time.Time) bool {
	if pods == nil || j.p.kube.nodes.Now == nil {
		return in.State == ledger.Running && now.Sub(in.IdleAt) >= idleFor
	}
	node := j.p.kube.nodes.Now[in.ID]
	template := j.p.catalog.Template(pl.id)
	return node != nil && pods.Uses(node) || template != nil && pods.Awaits(template)
}

// abandonedOrders is the job of cancelling the open orders of a pool that has no node, and so none to lose.
type abandonedOrders struct{ p *Provider }

func (abandonedOrders) operation() operation { return opCancel }

// pause is long after a failure, as DOKS may refuse to empty the last fixed pool.
func (abandonedOrders) pause(err error) time.Duration { return afterFailure(err, time.Hour) }

func (j abandonedOrders) due(pl *pool, now time.Time) bool {
	abandoned, placed := pl.ledger.Abandoned(now)
	if !abandoned || pl.optIn.Min > 0 {
		return false
	}
	// A list may leave out nodes that run. Only Kubernetes, or having placed the orders, rules that out.
	nodes := j.p.kube.nodes.Now
	for _, node := range nodes {
		if belongsTo(node, pl) {
			return false
		}
	}
	return placed || len(nodes) > 0
}

func belongsTo(node *corev1.Node, pl *pool) bool {
	return node.Labels[doksnode.LabelPoolID] == pl.api.ID || pl.ledger.Had(node.Spec.ProviderID)
}

func (j abandonedOrders) do(w *writer) error {
	_, err := w.apply(opCancel, func(now time.Time) (step, error) {
		if !w.pl.ours() || !j.due(w.pl, now) {
			return nil, nil
		}
		return &cancellation{
			w.resizeBy(-w.pl.ledger.Count(), change{
				op:  opCancel,
				why: "the pool has no node, and all its orders were given up",
			}),
		}, nil
	})
	return err
}
