package nodepools

import (
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ledger"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// Entry is the cache's record of one node group, as a [Supervisor] sees it. Its methods need the provider's lock.
type Entry struct{ m *member }

// Locked runs work under the provider's lock, with every group.
func (p *Provider) Locked(work func(groups []Entry, now time.Time)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	work(p.cache.entries(), time.Now())
}

// Update is [Provider.Locked] for work whose result readers are to see at once.
func (p *Provider) Update(work func(groups []Entry, now time.Time)) {
	p.update(func(now time.Time) { work(p.cache.entries(), now) })
}

func (r *cache) entries() []Entry {
	all := make([]Entry, 0, len(r.pools)+len(r.uncreated))
	for m := range r.members() {
		all = append(all, Entry{m})
	}
	return all
}

// Group returns the node group, which stays the same for as long as the cache has the entry.
func (e Entry) Group() *NodeGroup { return e.m.group }

// Pool returns the pool without its nodes, as it was last read or as it would be created.
func (e Entry) Pool() doks.Pool { return e.m.api }

// Settings returns what the pool's tags say, or its parent's.
func (e Entry) Settings() pooltags.Settings { return e.m.optIn.Settings }

// Ledger returns the account of the pool's nodes. It is nil for a size that has no pool yet.
func (e Entry) Ledger() *ledger.Ledger {
	if e.m.pool == nil {
		return nil
	}
	return e.m.pool.ledger
}

// Instances returns those of the ledger, if there is one.
func (e Entry) Instances() []ledger.Instance {
	if e.m.pool == nil {
		return nil
	}
	return e.m.pool.ledger.Instances()
}

// Target returns the number of nodes that the group has or awaits.
func (e Entry) Target() int { return e.m.target() }

// Ours reports whether the group is opted in and may be changed.
func (e Entry) Ours() bool { return e.m.ours() }

// RecentlyOurs reports whether the group has a pool that is ours, or was until a short while ago.
func (e Entry) RecentlyOurs() bool { return e.m.pool != nil && !e.m.pool.oursAt.IsZero() }

// Missing reports whether the API no longer lists the group's pool.
func (e Entry) Missing() bool { return e.m.pool != nil && e.m.pool.missing() }

// IsSibling reports whether the group stands for another size of a user's pool.
func (e Entry) IsSibling() bool { return e.m.siblingOf != "" }

// Scheduled reports whether a window of min-during asks for nodes now.
func (e Entry) Scheduled() bool { return e.m.pool != nil && e.m.pool.scheduled.Nodes > 0 }

// Family returns the parent and then its siblings, or the group alone if it has no family.
func (e Entry) Family() []Entry {
	if e.m.family == nil {
		return []Entry{e}
	}
	members := make([]Entry, len(e.m.family.members))
	for i, m := range e.m.family.members {
		members[i] = Entry{m}
	}
	return members
}

// Nodes returns the Nodes of the whole cluster.
func (e Entry) Nodes() Registered { return e.m.group.provider.kube.nodes }

// DeliveryTimeout returns how long an order may go without a Droplet before it is reported as failed.
func (e Entry) DeliveryTimeout() time.Duration { return e.m.deliveryTimeout() }

// Restrict holds the group back until a time.
func (e Entry) Restrict(reason Reason, kind limits.Kind, effect limits.Effect, until time.Time, cause string) {
	e.m.group.provider.limiter.restrict(e.m.scope(), reason, kind, effect, until, cause)
}

// Lift ends a restriction early.
func (e Entry) Lift(reason Reason) { e.m.group.provider.limiter.lift(e.m.scope(), reason) }
