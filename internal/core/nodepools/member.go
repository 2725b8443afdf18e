package nodepools

import (
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ownership"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// member is what a node group is, whether or not it has a pool. It outlasts the creation and
// the deletion of a sibling. Provider.mu covers all that changes.
type member struct {
	// id is the group's, which for a sibling is not its UUID.
	id      string
	group   *NodeGroup
	writing *semaphore.Weighted

	// One of these two is set.
	pool      *pool
	uncreated *uncreated

	// api is the pool without its nodes: as it was last read, or as it would be created.
	api   doks.Pool
	optIn ownership.OptIn
	kinship

	// listed says whether the autoscaler sees the group, and wanted whether it will once the
	// Refresh under way has its template. A forgotten one is no longer on the cache.
	listed, wanted, forgotten bool
	// A listing is ignored while a writer is at work, and if it began before the sequence number writtenAt.
	busy      bool
	writtenAt uint64
	// reserved is how far a write under way may have moved the target. Other pools' limits count on it.
	reserved int

	// pauses holds those that have been recorded, and have not ended.
	pauses []Note
	// gaveWayAt is when an order that met the Droplet limit was last left to a larger size.
	gaveWayAt time.Time
}

func (m *member) scope() limits.Scope { return limits.Scope{Pool: m.id} }

// scopes is all that the member belongs to, as far as restrictions go.
func (m *member) scopes() limits.Scope {
	return limits.Scope{Pool: m.id, Size: m.api.Size, Creation: m.uncreated != nil}
}

// whyNotOurs says why the group is not ours to change.
func (m *member) whyNotOurs() []limits.Note {
	if m.pool != nil && m.pool.missing() {
		return []limits.Note{ownership.Frozen(limits.PoolGone, limits.Choice, "the API no longer lists the pool")}
	}
	if m.api.Err != nil {
		return []limits.Note{ownership.Frozen(limits.MalformedPool, limits.Problem, m.api.Err.Error())}
	}
	return m.optIn.Restrictions
}

func (m *member) ours() bool { return len(m.whyNotOurs()) == 0 }

func (m *member) target() int {
	if m.pool == nil {
		return 0
	}
	return m.pool.ledger.Target()
}

// deliveryTimeout is how long an order may go without a Droplet before it is reported as failed.
func (m *member) deliveryTimeout() time.Duration {
	timeout := m.group.provider.supervisor.Timeouts().Delivery
	if own := m.optIn.Settings.ProvisionTimeout; own != nil {
		return min(timeout, *own)
	}
	return timeout
}

// uncreated is a size that a parent's tags name, and that has no pool. Its first order creates one.
type uncreated struct {
	*member
	// attempted is set once this process has tried to create the pool.
	attempted bool
	// unknownNodes is how many nodes a creation of unknown outcome may have bought. They count until unknownUntil.
	unknownNodes int
	unknownUntil time.Time
}

func (o *uncreated) outcomeUnknown(now time.Time) bool { return now.Before(o.unknownUntil) }
