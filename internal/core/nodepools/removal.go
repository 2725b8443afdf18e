package nodepools

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

const (
	// Each new try at emptying the last fixed pool evicts its pods for nothing. A 500 may
	// have been a passing fault, so it keeps the node for less long.
	lastFixedWait, lastFixedWaitAfter500 = 24 * time.Hour, time.Hour
	stuckProvisioningWait                = time.Minute
)

// errLeftOpen means that DOKS would not delete a node without a Droplet, whose order was given up instead.
var errLeftOpen = errors.New("the order is given up, and stays open")

// nodeDeletion removes or replaces one listed node, by its UUID.
type nodeDeletion struct {
	change
	w  *writer
	in ledger.Instance
	// outcomeUnknown is set if an earlier delete of the node may have been applied.
	outcomeUnknown bool
	// last is set for the last node of the last fixed pool, which DOKS may refuse.
	last bool
	// neverJoined is set for a Droplet that did not become a Node.
	neverJoined bool
	skipDrain   bool
	// batch is more deletes to send at the same time.
	batch []*nodeDeletion
}

func (w *writer) deletionOf(in ledger.Instance, op operation, why string, now time.Time) *nodeDeletion {
	s := &nodeDeletion{
		change:         change{op: op, why: why, node: in.NodeID, nodeName: in.Name, before: w.pl.ledger.Target()},
		w:              w,
		in:             in,
		outcomeUnknown: in.OutcomeUnknown(now),
	}
	if op == opDelete && !in.Open() {
		s.delta, s.last = -1, s.before == 1 && w.p.cache.isLastFixed(w.pl)
	}
	return s
}

// mayDelete returns why DOKS would refuse to delete a node, or nil.
func mayDelete(in ledger.Instance, l limits.Limits) error {
	if in.State != ledger.Pending {
		return nil
	}
	return l.Refusal(limits.RefuseProvisioningDelete)
}

func (s *nodeDeletion) reserves() int { return s.delta - len(s.batch) }

func (s *nodeDeletion) safe(time.Time) bool {
	return !s.outcomeUnknown || s.w.pl.unanswered[s.node] != nil
}

// send does not repeat the request of a batch that has failed.
func (s *nodeDeletion) send() error {
	p := s.w.p
	pl := s.w.pl
	p.mu.Lock()
	err := pl.unanswered[s.node]
	delete(pl.unanswered, s.node)
	pl.ledger.NoteUnknownDelete(s.node, time.Time{})
	p.mu.Unlock()
	if err != nil && s.outcomeUnknown {
		return err
	}
	defer s.sendBatch()()
	return s.request()
}

func (s *nodeDeletion) request() error {
	return s.w.p.api.DeleteNode(s.w.finishing, s.w.p.config.ClusterID, s.w.uuid, s.node, doks.Deletion{
		Replace:   s.op == opReplace,
		SkipDrain: s.skipDrain,
	})
}

func (s *nodeDeletion) record(now time.Time) {
	if s.op == opReplace {
		s.w.pl.ledger.Replaced(s.in, now)
	} else {
		s.w.pl.ledger.Deleted(s.node, now)
	}
}

// mayBeApplied includes a 404 and a 422, which the API may say of a node that is already on its way out.
func (s *nodeDeletion) mayBeApplied(kind doks.Kind) bool {
	return kind.Unknown() || kind == doks.NotFound || kind == doks.Refused
}

// noteUnknownOutcome knows that a second delete could cost another node.
func (s *nodeDeletion) noteUnknownOutcome(kind doks.Kind, now time.Time) (harmful bool) {
	if kind.Unknown() {
		s.w.pl.ledger.NoteUnknownDelete(s.node, now)
	}
	return true
}

func (s *nodeDeletion) compare(bool) (applied, untouched bool) {
	return s.w.pl.ledger.Left(s.node), true
}

func (s *nodeDeletion) settle(applied bool, now time.Time) {
	if applied && s.op == opReplace {
		// A read cannot tell a replacement from a removal until the new node is listed.
		s.record(now)
	}
	s.w.pl.ledger.NoteUnknownDelete(s.node, time.Time{})
}

func (s *nodeDeletion) repeatable() bool { return !s.last }

func (s *nodeDeletion) conclude(err error, now time.Time) error {
	pl := s.w.pl
	l := s.w.p.limiter
	switch kind := doks.KindOf(err); {
	case err == nil:
		l.lift(pl.scope(), ReasonDeleteRefused)
		if s.neverJoined {
			s.w.noteJoinFailure(now)
		}
	case kind == doks.RateLimited, kind.Denied(): // these have rules of their own
	case s.in.State == ledger.Pending && !kind.Unknown():
		// It says nothing about deleting running nodes, so scale-down goes on.
		l.restrict(
			pl.scope(),
			ReasonStuckProvisioning,
			limits.Problem,
			limits.RefuseProvisioningDelete,
			now.Add(stuckProvisioningWait),
			"DOKS refuses to delete a node that is still provisioning: "+err.Error(),
		)
		if in, _ := pl.ledger.Find(s.in.ID); in.ID != "" && in.Undelivered() && !in.Open() {
			pl.ledger.GiveUp(in.ID)
			return fmt.Errorf("%w: %w", errLeftOpen, err)
		}
	default:
		l.restrict(
			pl.scope(),
			ReasonDeleteRefused,
			limits.Pause,
			limits.HoldScaleDown,
			now.Add(backoff),
			"a delete failed: "+err.Error(),
		)
	}
	return s.explainLastFixed(err, now)
}

// explainLastFixed recognises DOKS's refusal to empty the last fixed pool by the
// circumstances, as its status and wording are not documented: it has been a 500.
func (s *nodeDeletion) explainLastFixed(err error, now time.Time) error {
	refusal, ok := errors.AsType[*doks.Error](err)
	if !s.last || !ok || errors.Is(err, errUnknownOutcome) ||
		refusal.Kind != doks.Refused && refusal.Status != http.StatusInternalServerError {
		return err
	}
	const cause = "DOKS refuses to empty the last fixed pool that has a node; keep a node in another pool with " +
		"auto_scale off, or set min to 1"
	wait := lastFixedWait
	if refusal.Kind != doks.Refused {
		wait = lastFixedWaitAfter500
	}
	s.w.p.limiter.restrict(s.w.pl.scope(), ReasonLastFixedPool, limits.Limit, limits.KeepLastNode, now.Add(wait), cause)
	s.w.p.limiter.lift(s.w.pl.scope(), ReasonDeleteRefused)
	return fmt.Errorf("%s: %w", cause, err)
}

// noteJoinFailure pauses a pool whose Droplets come and never join. They get no create
// errors, so the autoscaler may replace them for ever without backing off.
func (w *writer) noteJoinFailure(now time.Time) {
	pl := w.pl
	w.p.metrics.neverJoined.WithLabelValues(w.name(), pl.id).Inc()
	// Nodes that go within moments of each other are one failed order.
	if gap := now.Sub(pl.joinFailedAt); gap > 10*time.Second && gap < time.Hour {
		w.p.limiter.restrict(
			pl.scope(),
			ReasonNeverJoined,
			limits.Pause,
			limits.HoldScaleUp,
			now.Add(backoff),
			"the pool's nodes have failed to join the cluster more than once in an hour; check the cluster's status "+
				"messages and its firewalls",
		)
	}
	pl.joinFailedAt = now
}
