package nodepools

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// The autoscaler deletes each node from a goroutine of its own. A short wait lets them share a read.
const gatherDeletes = 50 * time.Millisecond

// Removal says how nodes are removed.
type Removal struct {
	// Why is the reason that the log gives.
	Why string
	// Force removes the nodes that never came up even below min, where they would otherwise be replaced.
	Force bool
	// Replace has DOKS make another node in its place. The pool keeps its size, so neither min nor max stands in the
	// way.
	Replace bool
	// SkipDrain keeps DOKS from waiting for pods that will never end.
	SkipDrain bool
	// Veto, if set, is asked before each delete of a node that has joined, under the provider's lock.
	Veto func() error
}

// isPlain reports whether the node may be deleted in a batch with those of other calls.
func (r Removal) isPlain() bool { return !r.Replace && !r.SkipDrain }

// Delete removes these nodes of the group, each by its own UUID. TargetSize excludes them by the time it returns.
//
// It never lowers the pool's count, which could cost a running node. A placeholder that has no node to delete
// is given up instead: it leaves TargetSize and Nodes, and stays open at DigitalOcean; see [PoolStatus.Open].
//
// It removes nothing if one of the nodes is another pool's, or if the healthy ones would take the
// pool below its min. At min, a node that never came up is replaced instead. A node that is
// already gone, and a placeholder that has since got its Droplet, are left alone without an error.
func (g *NodeGroup) Delete(ctx context.Context, nodes []Node, how Removal) error {
	for _, n := range nodes {
		poolID, placeholder := doksnode.PlaceholderPool(n.ProviderID)
		at, known := g.provider.publisher.latest.Load().nodes[n.ProviderID]
		if known && at.group != g || placeholder && poolID != g.ID() {
			return g.refuse(opDelete, limits.Refuse(
				limits.InvalidCall,
				"nothing was deleted, as node %q belongs to another pool",
				n.ProviderID,
			))
		}
	}
	if len(nodes) == 0 {
		return nil
	}
	return g.inQueue(ctx, nodes, how, func() error {
		return g.write(ctx, opDelete, gatherDeletes, func(w *writer) error {
			return w.applyAll(opDelete, func(now time.Time) (step, error) {
				r, err := resolve(w.pl.ledger, nodes)
				if err != nil {
					return nil, err
				}
				if how.Veto != nil && len(r.healthy) > 0 {
					if err := how.Veto(); err != nil {
						return nil, err
					}
				}
				r.how = how
				return w.planDeletion(r, now)
			})
		})
	})
}

// removal is the instances that a call still has to remove.
type removal struct {
	// unfinished holds listed nodes that never came up, and slots the orders with no listed node.
	healthy, unfinished, slots []ledger.Instance
	how                        Removal
}

func resolve(l *ledger.Ledger, nodes []Node) (removal, error) {
	var r removal
	seen := make(map[string]bool, len(nodes))
	for _, n := range nodes {
		in, found := l.Find(n.ProviderID)
		_, placeholder := doksnode.PlaceholderPool(n.ProviderID)
		switch {
		case !found && !placeholder && !l.Had(n.ProviderID):
			return removal{}, limits.Refuse(
				limits.InvalidCall,
				"nothing more was deleted, as the pool has no node %q",
				n.ProviderID,
			)
		case !found, seen[in.ID], in.State == ledger.Deleting, in.Open(), placeholder && !in.Undelivered():
		case !in.Listed():
			r.slots = append(r.slots, in)
		case in.State == ledger.Pending, n.Unregistered:
			r.unfinished = append(r.unfinished, in)
		default:
			r.healthy = append(r.healthy, in)
		}
		seen[in.ID] = true
	}
	return r, nil
}

// planDeletion gives up the orders that have no node to delete, and returns the next write.
func (w *writer) planDeletion(r removal, now time.Time) (step, error) {
	pl := w.pl
	if len(r.healthy)+len(r.unfinished)+len(r.slots) == 0 {
		return nil, nil
	}
	l := w.p.limiter.of(pl.member, now)
	r.unfinished = slices.DeleteFunc(r.unfinished, func(in ledger.Instance) bool {
		undeletable := in.Undelivered() && mayDelete(in, l) != nil
		if undeletable {
			r.slots = append(r.slots, in)
		}
		return undeletable
	})
	left, _ := pl.ledger.Bounds(now)
	for _, in := range slices.Concat(r.healthy, r.unfinished) {
		if in.OutcomeUnknown(now) {
			left++ // it is taken off below
		}
	}
	left -= len(r.slots) + len(r.healthy)
	err := l.MayRemove()
	if err == nil && len(r.healthy) > 0 && !r.how.Replace {
		err = l.MayShrinkTo(left)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot remove nodes: %w", err)
	}
	w.giveUp(r.slots, "the nodes were not delivered, and are no longer wanted")

	switch {
	case len(r.healthy) > 0:
		return w.deletionOfHealthy(r, l, now), nil
	case len(r.unfinished) == 0:
		return nil, nil
	}
	in := r.unfinished[0]
	if err := mayDelete(in, l); err != nil {
		return nil, err
	}
	s := w.deletionOf(in, opDelete, "the node never came up", now)
	if left <= l.Floor() && !r.how.Force {
		s = w.deletionOf(in, opReplace, "the node never came up, and the pool is at its min", now)
	}
	s.neverJoined = in.HasDroplet
	return s, nil
}

func (w *writer) deletionOfHealthy(r removal, l limits.Limits, now time.Time) *nodeDeletion {
	op := opDelete
	if r.how.Replace {
		op = opReplace
	}
	s := w.deletionOf(r.healthy[0], op, r.how.Why, now)
	s.skipDrain = r.how.SkipDrain
	if r.how.isPlain() {
		s.batch = w.batchWith(r.healthy, r.how.Why, l, now)
	}
	return s
}

// giveUp takes orders out of the target without a write.
func (w *writer) giveUp(orders []ledger.Instance, why string) {
	if len(orders) == 0 {
		return
	}
	c := change{
		op:     opCancel,
		why:    why + "; their order stays open at DigitalOcean",
		before: w.pl.ledger.Target(),
		delta:  -len(orders),
	}
	for _, in := range orders {
		w.pl.ledger.GiveUp(in.ID)
	}
	w.report(c, nil)
}

// DecreaseTargetSize withdraws up to -delta orders that have no Droplet, without going below min, in the way of
// [NodeGroup.Delete]. It never removes a node that has one, whatever delta is, and fails if there is nothing to
// withdraw.
func (g *NodeGroup) DecreaseTargetSize(ctx context.Context, delta int) error {
	if delta >= 0 {
		return g.refuse(
			opCancel,
			limits.Refuse(limits.InvalidCall, "cannot decrease the target by %d; the change must be below zero", delta),
		)
	}
	return g.write(ctx, opCancel, 0, func(w *writer) error {
		var orders []Node
		return w.applyAll(opCancel, func(now time.Time) (_ step, err error) {
			if orders == nil {
				if orders, err = w.ordersToWithdraw(delta, now); err != nil {
					return nil, err
				}
			}
			r, err := resolve(w.pl.ledger, orders)
			if err != nil {
				return nil, err
			}
			return w.planDeletion(r, now)
		})
	})
}

// ordersToWithdraw returns the newest orders, which puts those without a listed node first.
func (w *writer) ordersToWithdraw(delta int, now time.Time) (orders []Node, err error) {
	l := w.p.limiter.of(w.pl.member, now)
	if err := l.MayRemove(); err != nil {
		return nil, fmt.Errorf("cannot cancel orders: %w", err)
	}
	for _, in := range slices.Backward(w.pl.ledger.Instances()) {
		if in.Undelivered() && !in.Open() {
			orders = append(orders, Node{ProviderID: in.ID})
		}
	}
	if len(orders) == 0 {
		return nil, limits.Refuse(
			limits.NothingToCancel,
			"no order can be cancelled, as every node has its Droplet; such a node is removed only by name",
		)
	}
	target, _ := w.pl.ledger.Bounds(now)
	if err := l.MayShrinkTo(target - 1); err != nil {
		return nil, fmt.Errorf("no order can be cancelled: %w", err)
	}
	return orders[:-max(delta, -len(orders), l.Floor()-target)], nil
}
