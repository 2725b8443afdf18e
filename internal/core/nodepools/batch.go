package nodepools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
)

// batchSize deletes are sent at once. One by one, a long queue would outlast the calls in it,
// whose pods have been evicted already.
const batchSize = 10

// queuedDelete is a call of Delete that holds or awaits the write lock.
type queuedDelete struct {
	ctx    context.Context //nolint:containedctx // it lives for one call
	nodes  []Node
	how    Removal
	queued uint64
	// batched is set once another call has taken its nodes along.
	batched bool
}

// inQueue runs a call's own write, and meanwhile lets the holder of the write lock send its deletes.
func (g *NodeGroup) inQueue(ctx context.Context, nodes []Node, how Removal, write func() error) error {
	p := g.provider
	call := &queuedDelete{ctx: ctx, nodes: nodes, how: how, queued: p.sequence.Add(1)}
	p.mu.Lock()
	pl := g.member.pool
	if pl != nil {
		pl.deletes = append(pl.deletes, call)
	}
	p.mu.Unlock()
	if pl == nil {
		// The nodes have gone with their pool.
		return nil
	}

	err := write()
	p.mu.Lock()
	defer p.mu.Unlock()
	pl.deletes = slices.DeleteFunc(pl.deletes, func(other *queuedDelete) bool { return other == call })
	if _, refused := errors.AsType[*limits.Refusal](err); !refused {
		return err
	}
	switch r, resolveErr := resolve(pl.ledger, nodes); {
	case call.batched && resolveErr == nil && len(r.healthy) == 0:
		return nil
	case call.batched:
		return g.wrap(fmt.Errorf("%w, as another call may have sent its deletes", errUnknownOutcome))
	case slices.ContainsFunc(r.healthy, func(in ledger.Instance) bool { return pl.unanswered[in.NodeID] != nil }):
		return fmt.Errorf("%w; one delete had been sent and has failed, so %w", err, errUnknownOutcome)
	default:
		return err
	}
}

// batchWith returns more deletes of healthy nodes to send beside one of own, from the calls that
// the same read serves and that min lets through whole.
func (w *writer) batchWith(own []ledger.Instance, why string, l limits.Limits, now time.Time) []*nodeDeletion {
	pl := w.pl
	// The first write after a read goes alone, to show that the API takes them.
	if !pl.lastRead.written {
		return nil
	}
	least, _ := pl.ledger.Bounds(now)
	granted := slices.Clone(own)
	for _, call := range pl.deletes {
		if len(granted) >= batchSize {
			break
		}
		r, err := resolve(pl.ledger, call.nodes)
		if err != nil || !call.how.isPlain() || call.ctx.Err() != nil || call.queued > pl.lastRead.sequence ||
			len(r.slots)+len(r.unfinished) > 0 {
			continue
		}
		more := slices.DeleteFunc(r.healthy, func(in ledger.Instance) bool {
			return slices.ContainsFunc(granted, func(other ledger.Instance) bool { return other.ID == in.ID })
		})
		if len(more) > 0 && l.MayShrinkTo(least-len(granted)-len(more)) == nil {
			granted = append(granted, more...)
			call.batched = true
		}
	}
	var steps []*nodeDeletion
	// A pool's last node may be refused, which has a rule of its own.
	for _, in := range granted[1:max(min(len(granted), batchSize, least-1), 1)] {
		if !in.OutcomeUnknown(now) {
			steps = append(steps, w.deletionOf(in, opDelete, why, now))
		}
	}
	return steps
}

// sendBatch sends the deletes that go beside this one. A failure is left to the call that named the node.
func (s *nodeDeletion) sendBatch() (wait func()) {
	p := s.w.p
	pl := s.w.pl
	var sending sync.WaitGroup
	errs := make([]error, len(s.batch))
	for i, other := range s.batch {
		sending.Go(func() { errs[i] = other.request() })
	}
	return func() {
		sending.Wait()
		p.mu.Lock()
		defer p.mu.Unlock()
		now := time.Now()
		for i, other := range s.batch {
			other.before = pl.ledger.Target()
			if errs[i] == nil {
				other.record(now)
				_ = s.w.conclude(other, nil, now)
			} else {
				pl.ledger.NoteUnknownDelete(other.node, now)
				pl.unanswered[other.node] = errs[i]
			}
		}
		// The ledger has the others now, and this one is still under way.
		pl.reserved = s.delta
	}
}
