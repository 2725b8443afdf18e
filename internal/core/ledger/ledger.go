// Package ledger keeps account of one pool: its target size, and an instance for every node
// that it has, awaits or is losing. It does no I/O and no locking.
package ledger

import (
	"crypto/rand"
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
)

// DefaultProvisionTimeout is the default of the autoscaler's --max-node-provision-time.
const DefaultProvisionTimeout = 15 * time.Minute

const stuckAfter = 10 * time.Minute

// State is where an instance is in its life.
type State int

// The states.
const (
	Pending State = iota
	Running
	Deleting
)

func (s State) String() string { return [...]string{"pending", "running", "deleting"}[s] }

// Instance is a listed node, or a slot: an order that the API lists no node for yet.
type Instance struct {
	// ID is what the autoscaler calls it: a placeholder until there is a Droplet.
	ID string
	// NodeID and Name are the API's, and empty for a slot.
	NodeID, Name string
	HasDroplet   bool
	State        State
	OrderedAt    time.Time
	// RunningAt is when it was first seen running, or, if it already was, when it was ordered.
	RunningAt time.Time
	// DeletingAt is when it was deleted, or first seen deleting.
	DeletingAt time.Time
	// IdleAt is the last time at which it is known not to have run, and so to have had no pods.
	IdleAt time.Time
	// Retried is set on the replacement of a node that never came up.
	Retried bool

	// givenUp marks an order that nobody waits for any more, and placed a slot that this process has ordered.
	givenUp, placed bool
	// inFlight marks an order that the autoscaler does not know of and may repeat, and starting
	// one of those that Kubernetes has shown not to take pods yet.
	inFlight, starting bool
	// counted marks a deleting node that the API's count still includes. Whether it does is
	// not documented, so this is assumed, and unsettled until a read has shown the count.
	counted, unsettled bool
	// displaced marks one that the last read took out of the count only to make room for a live node.
	displaced              bool
	deletedAt              time.Time // set if we deleted it
	countBefore            int       // the pool's, when we deleted it
	listedAt, unknownSince time.Time
	// besideSurge marks a slot that was ordered while surge nodes already backed the target. No read
	// shows whether it still stands, so it is kept only for a while.
	besideSurge bool
	// omitted marks a new node that the last read lacked, being either old or right.
	omitted bool
}

// Listed reports whether the API lists a node for this instance.
func (in Instance) Listed() bool { return in.NodeID != "" }

func (in Instance) slot() bool { return !in.Listed() }

// DeletedByUs reports whether the instance is deleting at our request.
func (in Instance) DeletedByUs() bool { return !in.deletedAt.IsZero() }

// Stuck reports whether the instance has been deleting for far longer than that takes.
func (in Instance) Stuck(now time.Time) bool {
	return in.State == Deleting && now.Sub(in.DeletingAt) >= stuckAfter
}

// Young reports whether the instance is wanted, and was ordered less than the provision timeout ago.
func (in Instance) Young(provisionTimeout time.Duration, now time.Time) bool {
	return in.State != Deleting && !in.Open() && now.Sub(in.OrderedAt) < provisionTimeout
}

func (in Instance) live() bool { return in.Listed() && in.State != Deleting }

// Undelivered reports whether this is an order without a Droplet.
func (in Instance) Undelivered() bool { return in.State == Pending && !in.HasDroplet }

// Ledger is one pool's account. There are never fewer live instances than the target.
type Ledger struct {
	poolID    string
	count     int        // the API's count, as last read or written
	instances []Instance // listed nodes, then slots from oldest to newest
	// gone lets a repeated delete succeed after the node has left the list.
	gone        map[string]time.Time
	observed    bool
	observedAt  time.Time
	restartedAt time.Time
	recent
}

// New returns the account of a pool that has not been read yet.
func New(poolID string) *Ledger {
	return &Ledger{poolID: poolID, gone: map[string]time.Time{}, recent: recent{left: map[string]time.Time{}}}
}

// Empty returns the account of a pool that is known not to exist yet.
func Empty(poolID string) *Ledger {
	l := New(poolID)
	l.observed = true
	return l
}

// Count is the API's count. It exceeds the target while it includes deleting nodes.
func (l *Ledger) Count() int { return l.count }

// Size is the number of nodes that the pool will have once it has settled, if every order is delivered.
func (l *Ledger) Size() int {
	return l.count - l.tally(func(in *Instance) bool { return in.counted })
}

// Target is that without the open orders.
func (l *Ledger) Target() int { return max(l.Size()-l.Open(), 0) }

// Occupied is the number of deleting nodes that were seen to take up room in the count.
func (l *Ledger) Occupied() int {
	return l.tally(func(in *Instance) bool { return in.counted && !in.unsettled })
}

// Live is the number of listed nodes that are not deleting. An upgrade can take it above the target.
func (l *Ledger) Live() int { return l.tally((*Instance).live) }

// Surge is how many more instances the pool has or awaits than its size.
func (l *Ledger) Surge() int { return max(len(l.instances)-l.In(Deleting)-l.Size(), 0) }

// Stuck returns the ids of the instances that are stuck deleting, and how many of them are in [Ledger.Occupied].
func (l *Ledger) Stuck(now time.Time) (ids []string, occupying int) {
	for _, in := range l.instances {
		if in.Stuck(now) {
			ids = append(ids, in.ID)
			if in.counted && !in.unsettled {
				occupying++
			}
		}
	}
	return ids, occupying
}

// In is the number of instances in a state.
func (l *Ledger) In(state State) int {
	return l.tally(func(in *Instance) bool { return in.State == state })
}

// Instances returns the ledger's own slice, which is valid until the next change.
func (l *Ledger) Instances() []Instance { return l.instances }

// Find returns the instance with an id.
func (l *Ledger) Find(id string) (Instance, bool) {
	if i := slices.IndexFunc(l.instances, func(in Instance) bool { return in.ID == id }); i >= 0 {
		return l.instances[i], true
	}
	return Instance{}, false
}

// Left reports whether a node is deleting or no longer listed.
func (l *Ledger) Left(nodeID string) bool {
	in := l.node(nodeID)
	return in == nil || in.State == Deleting
}

// LiveNodes returns the UUIDs of the listed nodes that are not deleting.
func (l *Ledger) LiveNodes() []string {
	var ids []string
	for _, in := range l.instances {
		if in.live() {
			ids = append(ids, in.NodeID)
		}
	}
	return ids
}

// Had reports whether an id was this pool's and has gone recently.
func (l *Ledger) Had(id string) bool {
	_, ok := l.gone[id]
	return ok
}

// Ordered records that the count was raised by n.
func (l *Ledger) Ordered(n int, now time.Time) {
	surge := l.Surge() > 0
	l.count += n
	l.raisedAt = now
	l.unknownSince = time.Time{}
	for range n {
		slot := l.addSlot(now)
		slot.besideSurge = surge
		slot.placed = true
	}
	l.balance(now)
}

// Deleted records that the API accepted a node's deletion.
func (l *Ledger) Deleted(nodeID string, now time.Time) {
	if in := l.node(nodeID); in != nil && in.State != Deleting {
		in.State = Deleting
		in.DeletingAt = now
		in.deletedAt = now
		in.counted = true
		in.unsettled = true
		in.countBefore = l.count
	}
	l.balance(now)
}

// Replaced records that a node is deleting and that a new one takes its place in the count. If the
// node was itself a replacement and got no Droplet either, nobody should wait for the next: it is given up at once.
func (l *Ledger) Replaced(old Instance, now time.Time) {
	if in := l.node(old.NodeID); in != nil {
		// A read has shown the new node already, and gave it another deleting node's place.
		other := slices.IndexFunc(l.instances, func(in Instance) bool { return in.displaced })
		if other >= 0 && in.counted {
			l.instances[other].counted = true
			l.instances[other].displaced = false
		}
		in.State = Deleting
		in.DeletingAt = now
		in.deletedAt = now
		in.counted = false
		in.unsettled = false
	}
	before := len(l.instances)
	l.balance(now)
	for i := before; i < len(l.instances); i++ {
		l.instances[i].Retried, l.instances[i].givenUp = true, !old.HasDroplet && (old.Retried || old.givenUp)
	}
}

// balance adds or drops slots until every node of the size is backed, and returns those that it dropped.
// The slots that were given up go first, and then the newest.
func (l *Ledger) balance(now time.Time) (dropped []Instance) {
	awaited := l.tally(func(in *Instance) bool {
		return in.slot() && in.besideSurge && now.Sub(in.OrderedAt) < doks.MaxLag
	})
	want := max(l.Size()-l.Live(), awaited)
	have := l.tally((*Instance).slot)
	for ; have > want; have-- {
		at := slices.IndexFunc(l.instances, func(in Instance) bool { return in.slot() && in.givenUp })
		if at < 0 {
			at = len(l.instances) - 1
		}
		dropped = append(dropped, l.instances[at])
		l.instances = slices.Delete(l.instances, at, at+1)
	}
	for ; have < want; have++ {
		l.addSlot(now)
	}
	return dropped
}

func (l *Ledger) addSlot(now time.Time) *Instance {
	l.instances = append(l.instances, Instance{ID: l.newPlaceholder(), OrderedAt: now})
	return &l.instances[len(l.instances)-1]
}

// newPlaceholder is random, because an id that is reused, even after a restart, takes over the autoscaler's timers.
func (l *Ledger) newPlaceholder() string { return doksnode.Placeholder(l.poolID, rand.Text()) }

func (l *Ledger) node(nodeID string) *Instance {
	if i := slices.IndexFunc(l.instances, func(in Instance) bool { return in.NodeID == nodeID }); i >= 0 {
		return &l.instances[i]
	}
	return nil
}

func (l *Ledger) tally(match func(*Instance) bool) int {
	n := 0
	for i := range l.instances {
		if match(&l.instances[i]) {
			n++
		}
	}
	return n
}
