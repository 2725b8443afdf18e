package probe

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

func (p *Probe) resize(ctx context.Context, count int) (doks.Pool, error) {
	return p.API.Resize(ctx, p.DOKS.ID, p.created[0], count)
}

// cancelOrders raises the count and lowers it again: at once, and then once the order is listed.
func (p *Probe) cancelOrders(ctx context.Context) error {
	wasListed, survived, err := p.raiseAndLower(ctx, false)
	switch {
	case err != nil:
		return err
	case wasListed:
		p.cannotTell(CancelUnlisted, "the order was listed at once")
	case survived:
		p.saw(
			CancelUnlisted,
			Covered,
			"cancels_order",
			"a lower count cancelled the order, and the running node stayed; we do not rely on that",
		)
	default:
		p.saw(
			CancelUnlisted,
			Covered,
			"removes_running_node",
			"a lower count removed the running node, which is why we never lower that of a pool with a node",
		)
	}
	if !wasListed {
		if wasListed, survived, err = p.raiseAndLower(ctx, true); err != nil {
			return err
		}
	}
	switch {
	case !wasListed:
		p.cannotTell(CancelListed, "the node was never seen provisioning")
	case survived:
		p.saw(
			CancelListed,
			Covered,
			"cancels_order",
			"a lower count removed the provisioning node; we delete listed nodes by id in any case",
		)
	default:
		p.saw(
			CancelListed,
			Covered,
			"removes_running_node",
			"a lower count removed the running node, which is why we delete listed nodes by id",
		)
	}
	return nil
}

func (p *Probe) raiseAndLower(ctx context.Context, awaitListing bool) (wasListed, survived bool, err error) {
	before, err := p.settled(ctx)
	if err != nil {
		return false, false, err
	}
	if len(before.Nodes) != 1 {
		return false, false, errResized
	}
	isOld := func(n doks.Node) bool { return n.ID == before.Nodes[0].ID }
	ordered := func(pool doks.Pool) []doks.Node { return slices.DeleteFunc(slices.Clone(pool.Nodes), isOld) }
	raised, err := p.resize(ctx, 2)
	if err == nil && awaitListing {
		raised, err = p.await(ctx, func(pool doks.Pool) bool { return pool.Count == 2 && len(ordered(pool)) > 0 })
	}
	if err != nil {
		return false, false, err
	}
	lowered, err := p.resize(ctx, 1)
	if err == nil {
		// DOKS may act on the count only later.
		err = doks.Sleep(ctx, min(p.boot/2, time.Minute))
	}
	if err != nil {
		return false, false, err
	}
	after, err := p.settled(ctx)
	wasListed = len(ordered(raised))+len(ordered(lowered)) > 0
	if awaitListing && len(nodesIn(raised, doks.Provisioning)) == 0 {
		wasListed = false
	}
	return wasListed, slices.ContainsFunc(after.Nodes, isOld), err
}

var errResized = errors.New("something else has resized the scratch pool")

func (p *Probe) deleteNode(ctx context.Context, node doks.Node) error {
	return p.API.DeleteNode(ctx, p.DOKS.ID, p.created[0], node.ID, doks.Deletion{})
}

// turnedDown reports whether an error is the API's answer to the request itself.
func turnedDown(err error) bool {
	return doks.KindOf(err) == doks.Refused || doks.KindOf(err) == doks.NotFound
}

func (p *Probe) deleteNodes(ctx context.Context) error {
	pool, err := p.resize(ctx, MostNodes)
	if err == nil && len(pool.Nodes) < MostNodes {
		pool, err = p.await(ctx, func(pool doks.Pool) bool {
			return pool.Count == MostNodes && len(pool.Nodes) == MostNodes
		})
	}
	if err != nil {
		return err
	}
	if starting := nodesIn(pool, doks.Provisioning); len(starting) == 0 {
		p.cannotTell(ProvisioningDelete, "no node was seen provisioning")
	} else if err = p.deleteNode(ctx, starting[0]); err == nil {
		p.saw(ProvisioningDelete, Covered, "accepted", "a provisioning node can be deleted by id")
	} else if turnedDown(err) {
		p.saw(
			ProvisioningDelete,
			Covered,
			"refused",
			"a provisioning node cannot be deleted, so a stuck one is reported and left",
		)
	} else {
		return err
	}
	for _, try := range []func(context.Context, doks.Pool) error{p.countWhileDeleting, p.deleteTwice} {
		if pool, err = p.settled(ctx); err != nil {
			return err
		}
		if pool.Count < 2 {
			return errResized
		}
		if err := try(ctx, pool); err != nil {
			return err
		}
	}
	return nil
}

func (p *Probe) countWhileDeleting(ctx context.Context, before doks.Pool) error {
	victim := before.Nodes[0]
	if err := p.deleteNode(ctx, victim); err != nil {
		return err
	}
	pool, err := p.await(ctx, func(pool doks.Pool) bool {
		return !slices.ContainsFunc(pool.Nodes, func(n doks.Node) bool {
			return n.ID == victim.ID && !n.State.Leaving()
		})
	})
	switch {
	case err != nil:
	case len(pool.Nodes) < len(before.Nodes):
		p.cannotTell(CountWhileDeleting, "the node was gone before a read showed it leaving")
	case pool.Count == before.Count:
		p.saw(CountWhileDeleting, Covered, "included", "the count includes a node until it is gone")
	default:
		p.saw(CountWhileDeleting, Covered, "excluded", "the count drops as soon as a node is deleted")
	}
	return err
}

func (p *Probe) deleteTwice(ctx context.Context, before doks.Pool) error {
	if err := p.deleteNode(ctx, before.Nodes[0]); err != nil {
		return err
	}
	again := p.deleteNode(ctx, before.Nodes[0])
	if again != nil && !turnedDown(again) {
		return again
	}
	after, err := p.await(ctx, func(pool doks.Pool) bool {
		return len(pool.Nodes) < before.Count && len(pool.Nodes) == pool.Count
	})
	if err == nil {
		after, err = p.settled(ctx)
	}
	switch {
	case err != nil:
	case after.Count < before.Count-1:
		p.saw(
			RepeatedDelete,
			Covered,
			"removes_another_node",
			"a repeated delete costs a second node, which is why we read before we repeat one",
		)
	case again == nil:
		p.saw(RepeatedDelete, Covered, "accepted", "a repeated delete is accepted, and does nothing")
	case doks.KindOf(again) == doks.NotFound:
		p.saw(RepeatedDelete, Covered, "not_found", "a repeated delete gets 404")
	default:
		p.saw(RepeatedDelete, Covered, "refused", "a repeated delete is refused")
	}
	return err
}

func (p *Probe) empty(ctx context.Context) error {
	if _, err := p.resize(ctx, 1); err != nil {
		return err
	}
	_, err := p.resize(ctx, 0)
	otherFixed := slices.ContainsFunc(p.DOKS.Pools, func(pool doks.Pool) bool {
		return !pool.AutoScale && pool.Count > 0 && !IsScratch(pool)
	})
	switch {
	case err == nil:
		p.saw(CountZero, Covered, "accepted", "a pool without auto_scale can have no nodes")
	case !turnedDown(err):
		return err
	case otherFixed:
		p.saw(
			CountZero,
			Uncovered,
			"refused",
			"a pool without auto_scale cannot be emptied, so scale-to-zero and sibling pools would keep a node; "+
				"please report this",
		)
	default:
		p.saw(
			CountZero,
			Covered,
			"refused_for_last_fixed_pool",
			"the cluster's only pool without auto_scale cannot be emptied, so we keep its last node",
		)
	}
	return nil
}

func (p *Probe) repeatName(ctx context.Context) error {
	switch err := p.createPool(ctx, p.spec()); {
	case err == nil:
		p.saw(
			RepeatedName,
			Covered,
			"accepted",
			"two pools can have one name, which is why we look for a sibling before we repeat its creation",
		)
	case turnedDown(err):
		p.saw(RepeatedName, Covered, "refused", "a pool's name must be unique")
	default:
		return err
	}
	return nil
}
