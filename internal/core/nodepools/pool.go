package nodepools

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// pool is what we know of one node pool, ours or not. Provider.mu covers all that changes.
type pool struct {
	*member
	ledger *ledger.Ledger
	// lastCount is that of the last listing or read, even of one that the ledger did not take.
	lastCount int
	readAt    time.Time
	// createdAt is when we learned of a sibling's creation. Reads may lack it for a while after.
	createdAt time.Time
	// missingSince is set while the API does not have the pool.
	missingSince time.Time
	// oursAt is when the pool last was ours, and wasOurs says whether it was at the last Refresh.
	oursAt  time.Time
	wasOurs bool
	// takeover is set from a restart until the pool's next good read.
	takeover     bool
	joinFailedAt time.Time

	writeState
	kubeState
	upkeep
	scheduling
	reported reported
}

// kubeState is what a pool keeps from the view of Kubernetes.
type kubeState struct {
	// started holds the Nodes that could take pods at the last Refresh, and least what all of them offer.
	started          []*corev1.Node
	least            corev1.ResourceList
	nodeMissingSince map[string]time.Time // by provider ID
}

func (pl *pool) missing() bool { return !pl.missingSince.IsZero() }

func (pl *pool) noteMissing(now time.Time) {
	if !pl.missing() {
		pl.missingSince = now
	}
}

func (pl *pool) justCreated(now time.Time) bool { return now.Sub(pl.createdAt) < doks.MaxLag }

// changing reports whether the pool is worth a listing on every loop.
func (pl *pool) changing(now time.Time) bool {
	if pl.missing() || !pl.listed || pl.oursAt.IsZero() {
		return false
	}
	return pl.readErr != nil || !pl.late.until.IsZero() || pl.ledger.Behind() || pl.deleted ||
		slices.ContainsFunc(pl.ledger.Instances(), func(in ledger.Instance) bool {
			return in.State != ledger.Running && !in.Stuck(now) && !in.Open()
		})
}
