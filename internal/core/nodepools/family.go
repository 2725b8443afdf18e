package nodepools

import (
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/ownership"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// poolFamily is a parent with its siblings, created or not. Retired siblings belong to it until they are gone.
type poolFamily struct {
	parent *pool
	// members begins with the parent.
	members []*member
}

// kinship is a member's place in a family.
type kinship struct {
	// siblingOf is the UUID in the tag of a pool that we made or would make, and empty for a user's own pool.
	siblingOf string
	// family is nil for a pool that stands alone, and for a sibling whose parent is gone.
	family *poolFamily
	// retired says why a sibling may no longer grow, if it may not.
	retired string
	// inherited is what the parent last asked for, at inheritedAt. That pool had this UUID and this name.
	inherited              ownership.OptIn
	parentUUID, parentName string
	inheritedAt            time.Time
}

// parentID is the UUID of a sibling's parent, or of the one that it last had.
func (m *member) parentID() string {
	if m.siblingOf != "" && m.family != nil {
		return m.family.parent.api.ID
	}
	return m.siblingOf
}

func (pl *pool) namesSizes() bool { return pl.siblingOf == "" && family.IsParent(pl.optIn.Settings) }

// identify decides whether a pool is a sibling. Its tag alone proves nothing, as tags get copied.
func (r *cache) identify(pl *pool) {
	parentID := family.ParentOf(pl.api)
	if parentID != "" && (r.made[pl.api.ID] == parentID || family.NamedByUs(pl.api)) {
		r.made[pl.api.ID] = parentID
		pl.siblingOf = parentID
		pl.optIn = ownership.OfSibling(pl.api, pl.parentName, pl.inherited)
		return
	}
	pl.kinship, pl.optIn = kinship{}, ownership.Of(pl.api, r.specs)
}

// link puts the families together, and hands the parents' settings down. It follows every read.
func (r *cache) link(now time.Time) {
	var parents []*pool
	r.families = nil
	for _, pl := range r.pools {
		pl.family = nil
		if pl.siblingOf != "" || pl.missing() {
			continue
		}
		parents = append(parents, pl)
		if pl.namesSizes() || pl.optIn.Settings.FamilyMin != nil {
			r.familyOf(pl)
		}
	}
	for m := range r.members() {
		if m.siblingOf == "" {
			continue
		}
		if parent := m.findParent(parents, now); parent != nil {
			m.family = r.familyOf(parent)
			m.family.members = append(m.family.members, m)
		} else {
			m.family = nil
		}
	}
	for m := range r.members() {
		if m.siblingOf != "" {
			r.inherit(m, now)
		}
	}
}

func (r *cache) familyOf(parent *pool) *poolFamily {
	if parent.family == nil {
		parent.family = &poolFamily{parent: parent, members: []*member{parent.member}}
		r.families = append(r.families, parent.family)
	}
	return parent.family
}

// findParent returns the pool in a sibling's tag or, if that was deleted, the one that was created in its place.
func (m *member) findParent(parents []*pool, now time.Time) *pool {
	for _, uuid := range [...]string{m.siblingOf, m.parentUUID} {
		if at := slices.IndexFunc(parents, func(pl *pool) bool { return pl.api.ID == uuid }); at >= 0 {
			return parents[at]
		}
	}
	if m.pool == nil || m.staysFrozen(now) {
		return nil
	}
	specs := make([]doks.Pool, len(parents))
	for i, pl := range parents {
		specs[i] = pl.api
	}
	if at := family.Successor(m.api, specs); at >= 0 {
		return parents[at]
	}
	return nil
}

// staysFrozen reports whether the parent had stopped the family a moment ago. One list that lacks it may be an old one.
func (m *member) staysFrozen(now time.Time) bool {
	return !m.inherited.Ours() && now.Sub(m.inheritedAt) < doks.MaxLag
}

func (r *cache) inherit(m *member, now time.Time) {
	m.retired = m.whyRetired()
	if m.family != nil {
		parent := m.family.parent
		m.inherited = parent.optIn
		m.parentUUID = parent.api.ID
		m.parentName = parent.api.Name
		m.inheritedAt = now
		m.inherited.Restrictions = parent.whyNotOurs()
		if m.uncreated != nil {
			m.api = family.Sibling(parent.api, m.api.Size)
		}
	} else if !m.staysFrozen(now) {
		// An orphan keeps the scale-down tags that it last had.
		m.inherited.Max = m.target()
		m.inherited.Restrictions = nil
		m.inherited.Settings.FamilyMin = nil
	}
	m.optIn = ownership.OfSibling(m.api, m.parentName, m.inherited)
}

func (m *member) whyRetired() string {
	switch {
	case m.family == nil:
		return "its parent is gone"
	case !family.Covers(m.family.parent.optIn.Settings, m.api.Size):
		return "its parent's tags no longer name its size"
	case m.family.standingFor(m.api.Size) != m:
		return "another pool already stands for its size"
	}
	return ""
}

// standingFor returns the one member that grows in a size, or nil. A pool that exists comes first, and
// of two pools the one whose group id is the size's.
func (f *poolFamily) standingFor(slug string) (first *member) {
	for _, m := range f.members {
		switch {
		case m.api.Size != slug:
		case m.siblingOf == "", m.pool != nil && m.id == family.GroupID(m.siblingOf, slug):
			return m
		case first == nil:
			first = m
		}
	}
	return first
}

// arrangeUncreated gives every size that a parent names a group, and drops those that no longer have a use.
func (r *cache) arrangeUncreated(now time.Time) {
	r.pools = slices.DeleteFunc(r.pools, func(pl *pool) bool {
		gone := pl.siblingOf != "" && pl.missing() && !pl.busy &&
			(pl.deleted || now.Sub(pl.missingSince) >= doks.MaxLag)
		if gone {
			// A list from before may still show it.
			r.deleted[pl.api.ID] = now
			delete(r.made, pl.api.ID)
			r.addUncreated(pl.member)
		}
		return gone
	})
	r.link(now)
	wanted := map[string]bool{}
	for _, f := range r.families {
		if !f.parent.ours() {
			continue
		}
		for _, slug := range r.catalog.Offers().Sizes(f.parent.optIn.Settings) {
			id := family.GroupID(f.parent.api.ID, slug)
			standing := f.standingFor(slug)
			wanted[id] = standing == nil || standing.uncreated != nil
			if wanted[id] && r.member(id) == nil {
				m := r.newMember(id)
				m.siblingOf = f.parent.api.ID
				m.api.Size = slug
				r.addUncreated(m)
			}
		}
	}
	for _, o := range r.uncreated {
		// One whose creation is in doubt stays, with its share of the budget.
		o.wanted = wanted[o.id] || o.busy || o.outcomeUnknown(now)
	}
	r.link(now)
}

func (r *cache) addUncreated(m *member) {
	m.pool = nil
	m.uncreated = &uncreated{member: m}
	m.api.ID = ""
	m.api.Err = nil
	m.parentUUID = ""
	m.reserved = 0
	r.uncreated = append(r.uncreated, m.uncreated)
}
