package nodepools

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/catalog"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ownership"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// frozenFor is how long a group that is no longer ours stays listed. Dropped at once, its
// orders would be forgotten, and the autoscaler would buy the same nodes elsewhere.
const frozenFor = 15 * time.Minute

// cache knows the pools, whose they are, and the sizes that have no pool yet. Provider.mu covers it.
type cache struct {
	specs      []ownership.Spec
	catalog    *catalog.Catalog
	supervisor Supervisor
	log        logr.Logger
	newMember  func(id string) *member

	pools     []*pool // in the API's order
	uncreated []*uncreated
	families  []*poolFamily
	// made holds the parent's UUID by that of each sibling that has been shown to be ours.
	made map[string]string
	// deleted holds when each sibling went, by UUID.
	deleted map[string]time.Time

	listing listing
	// takeover is set from a restart until the next good listing.
	takeover bool
	// startedAt is the time of the first Refresh, or of the last Resume.
	startedAt time.Time
	// creationWait is how long after that no pool is created.
	creationWait time.Duration
	// laggedAt is when a read was last seen to trail, and prompt is set once one has shown a write within lagWatch.
	laggedAt time.Time
	prompt   bool
}

// members yields the pools, and then the sizes that have none yet.
func (r *cache) members() iter.Seq[*member] {
	return func(yield func(*member) bool) {
		for _, pl := range r.pools {
			if !yield(pl.member) {
				return
			}
		}
		for _, o := range r.uncreated {
			if !yield(o.member) {
				return
			}
		}
	}
}

func (r *cache) member(id string) *member {
	for m := range r.members() {
		if m.id == id {
			return m
		}
	}
	return nil
}

// takeIn applies a listing to every pool that no write has touched since the listing began.
func (r *cache) takeIn(listed []doks.Pool, sequence uint64, now time.Time) {
	current := func(pl *pool) bool { return !pl.busy && pl.writtenAt < sequence }
	known := make(map[string]*pool, len(r.pools))
	for _, pl := range r.pools {
		known[pl.api.ID] = pl
	}
	maps.DeleteFunc(r.deleted, func(_ string, at time.Time) bool { return now.Sub(at) >= doks.MaxLag })
	pools := make([]*pool, 0, len(listed))
	seen := make(map[*pool]bool, len(listed))
	for _, read := range listed {
		if _, deleted := r.deleted[read.ID]; deleted {
			continue
		}
		pl := known[read.ID]
		if pl == nil {
			pl = r.add(read, now)
		} else if current(pl) {
			r.observe(pl, read, now)
		}
		pools = append(pools, pl)
		seen[pl] = true
		pl.lastCount = read.Count
	}
	for _, pl := range r.pools {
		if seen[pl] {
			continue
		}
		pools = append(pools, pl)
		if current(pl) && !pl.justCreated(now) {
			pl.noteMissing(now)
		}
	}
	r.pools = pools
	r.takeover = false
	r.link(now)
}

// add takes in a pool whose UUID is new to us. A sibling joins the group that its size already has.
func (r *cache) add(read doks.Pool, now time.Time) *pool {
	id := read.ID
	var offered *uncreated
	if family.NamedByUs(read) {
		groupID := family.GroupID(family.ParentOf(read), read.Size)
		// A second pool of one size keeps its UUID, and is retired.
		if m := r.member(groupID); m == nil {
			id = groupID
		} else {
			offered = m.uncreated
		}
	}
	if offered != nil {
		return r.fill(offered, read, now)
	}
	pl := &pool{member: r.newMember(id), ledger: ledger.New(id), takeover: r.takeover}
	return r.register(pl, read, now)
}

// fill gives a size the pool that has been created for it.
func (r *cache) fill(o *uncreated, read doks.Pool, now time.Time) *pool {
	r.uncreated = slices.DeleteFunc(r.uncreated, func(other *uncreated) bool { return other == o })
	pl := &pool{member: o.member, ledger: ledger.Empty(o.id), createdAt: now, takeover: r.takeover, oursAt: now}
	if o.attempted {
		pl.ledger.Ordered(read.Count, now)
		r.made[read.ID] = o.siblingOf
		o.reserved = 0
	} else {
		// The last process may have created it, and a lagging list has hidden it so far.
		pl.takeover = pl.takeover || now.Sub(r.startedAt) < creationLag
	}
	return r.register(pl, read, now)
}

func (r *cache) register(pl *pool, read doks.Pool, now time.Time) *pool {
	pl.pool = pl
	pl.uncreated = nil
	pl.api = doks.Pool{}
	pl.unanswered = map[string]error{}
	pl.retryAt = map[job]time.Time{}
	r.pools = append(r.pools, pl)
	r.observe(pl, read, now)
	return pl
}

// observe takes in a read of the pool that no write of ours has overtaken. [cache.link] must follow.
func (r *cache) observe(pl *pool, read doks.Pool, now time.Time) {
	known := !pl.readAt.IsZero()
	before := pl.ledger.Size()
	pl.lastCount = read.Count
	if read.Err == nil {
		if pl.takeover && known && now.Sub(pl.readAt) >= doks.MaxLag {
			// The old leader's new orders must not pass for those that a standby saw long ago.
			pl.ledger = ledger.New(pl.id)
		}
		pl.readAt = now
		pl.ledger.Observe(read, now)
	} else if pl.api.Name != "" {
		// What else it says cannot be trusted either.
		pl.api.Err = read.Err
		return
	}
	read.Nodes = nil
	pl.api = read
	pl.missingSince = time.Time{}
	pl.readErr = nil
	r.identify(pl)
	pl.noteEmpty(now)
	if pl.ledger.Behind() {
		r.laggedAt = now
	}
	if pl.takeover && read.Err == nil {
		r.takeOver(pl, now)
	}

	// While a write of ours is in doubt, a change is more likely to be that write.
	if after := pl.ledger.Size(); known && after != before && pl.optIn.Ours() && pl.late.until.IsZero() {
		r.log.Info(
			"Someone else has resized the pool; its new size is now the target",
			"pool", read.Name,
			"poolID", pl.id,
			"before", before,
			"after", after,
		)
	}
	if !pl.busy && !now.Before(pl.late.until) {
		pl.reserved = 0
		pl.late = lateWrite{}
	}
}

func (r *cache) takeOver(pl *pool, now time.Time) {
	pl.takeover = false
	r.supervisor.TookOver(Entry{pl.member}, now)
}

// chooseGroups decides which pools the autoscaler should see.
func (r *cache) chooseGroups(now time.Time) {
	for _, pl := range r.pools {
		// The time runs from the Refresh that finds the group no longer ours.
		if pl.ours() || pl.wasOurs {
			pl.oursAt = now
		}
		pl.wasOurs = pl.ours()
		if now.Sub(pl.oursAt) >= frozenFor {
			// Its orders are now its owner's to wait for.
			pl.oursAt = time.Time{}
			pl.ledger.Reuse(len(pl.ledger.Instances()), now)
		}
		pl.wanted = !pl.oursAt.IsZero() || r.supervisor.NeedsGroup(Entry{pl.member})
	}
}

// showGroups carries that choice out, and returns the members that have gone. Only Refresh calls it,
// as the autoscaler crashes on a group that goes in the middle of a loop.
func (r *cache) showGroups() (gone []*member) {
	for m := range r.members() {
		if m.listed && !m.wanted && m.pool != nil {
			r.log.Info("The pool is no longer a node group", "pool", m.api.Name, "poolID", m.id)
		}
		m.listed = m.wanted
		m.forgotten = !m.listed && !m.busy && (m.pool == nil || m.pool.missing())
		if m.forgotten {
			gone = append(gone, m)
			delete(r.made, m.api.ID)
		}
	}
	r.pools = slices.DeleteFunc(r.pools, func(pl *pool) bool { return pl.forgotten })
	r.uncreated = slices.DeleteFunc(r.uncreated, func(o *uncreated) bool { return o.forgotten })
	return gone
}

// isLastFixed reports whether no other pool with auto_scale off has a node.
func (r *cache) isLastFixed(pl *pool) bool {
	return !slices.ContainsFunc(r.pools, func(other *pool) bool {
		return other != pl && !other.missing() && !other.api.AutoScale && other.ledger.Target() > 0
	})
}

// countInstances counts the instances of all pools that meet a condition.
func (r *cache) countInstances(counts func(ledger.Instance) bool) (n int) {
	for _, pl := range r.pools {
		for _, in := range pl.ledger.Instances() {
			if !pl.missing() && counts(in) {
				n++
			}
		}
	}
	return n
}
