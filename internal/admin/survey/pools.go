package survey

import (
	"cmp"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/family"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doksnode"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube"
)

// Pools is the provider's view of a cluster.
type Pools struct {
	All []Pool
	// Uncreated holds the sizes that have no pool yet, each with the pool that it would get.
	Uncreated []Pool
	Daemon    Daemon
	// Budget is max_hourly_cost, or nil.
	Budget *float64
	// TimeZone is the name of that of the windows, or empty for UTC.
	TimeZone   string
	Warnings   []nodepools.Note
	Allowances []nodepools.Allowance
	// ListError is why the view could not be brought up to date, if it could not.
	ListError error
}

// Pool is the provider's judgement of a pool, beside what the API said when the session opened.
type Pool struct {
	nodepools.PoolStatus
	API doks.Pool
	// OtherSizes are those of a parent's siblings, created or not, and SiblingNodes their targets' sum.
	OtherSizes   []string
	SiblingNodes int
	// Used is what a parent's family takes of its max, in nodes of the parent's size.
	Used float64
	// Capped is set on a sibling whose cost counts towards its parent's max.
	Capped bool
}

func join(status nodepools.Status, listed []doks.Pool, daemon Daemon) Pools {
	pools := Pools{
		Warnings:   status.Warnings,
		Allowances: status.Allowances,
		ListError:  status.ListError,
		Daemon:     daemon,
	}
	for _, s := range status.Pools {
		pool := Pool{PoolStatus: daemon.merge(s)}
		if i := slices.IndexFunc(listed, func(p doks.Pool) bool { return p.ID == s.ID }); i >= 0 {
			pool.API = listed[i]
		}
		for _, other := range slices.Concat(status.Pools, status.Uncreated) {
			pool.Capped = pool.Capped || s.Parent != "" && other.ID == s.Parent && other.Owner == nodepools.OwnerThis
			if other.Parent == s.ID {
				pool.OtherSizes = append(pool.OtherSizes, other.Size)
				pool.SiblingNodes += other.Target
			}
		}
		pool.Used = float64(pool.Target)
		i := slices.IndexFunc(status.Allowances, func(a nodepools.Allowance) bool { return a.Parent == s.ID })
		if i >= 0 && s.Owner == nodepools.OwnerThis {
			pool.Used = float64(s.ConfiguredMax) - status.Allowances[i].Left
		}
		slices.Sort(pool.OtherSizes)
		pools.All = append(pools.All, pool)
	}
	for _, s := range status.Uncreated {
		if i := slices.IndexFunc(listed, func(p doks.Pool) bool { return p.ID == s.Parent }); i >= 0 {
			pools.Uncreated = append(pools.Uncreated, Pool{
				PoolStatus: daemon.merge(s),
				API:        family.Sibling(listed[i], s.Size),
				Capped:     true,
			})
		}
	}
	return pools
}

// TagsHidden reports whether the token cannot read tags, so that our pools pass for fixed ones.
func (p Pools) TagsHidden() bool {
	return slices.ContainsFunc(p.Warnings, func(n nodepools.Note) bool {
		return n.Reason == nodepools.ReasonTagsHidden
	})
}

// Note returns the message of the pool's note with a reason.
func (p Pool) Note(reason nodepools.Reason) (string, bool) {
	for _, note := range p.Notes {
		if note.Reason == reason {
			return note.Message, true
		}
	}
	return "", false
}

// Largest is the most nodes that the pool can have. No autoscaler shrinks it just for being above its max.
// A family counts once, in its parent.
func (p Pool) Largest() int {
	switch {
	case p.Capped:
		return 0
	case p.Parent != "":
		return p.Target
	}
	return max(p.ConfiguredMax, p.Target)
}

// MaxInForce is the owner's max, or what the budget leaves of it.
func (p Pool) MaxInForce() int {
	if _, limited := p.Note(nodepools.ReasonBudget); limited {
		return min(p.ConfiguredMax, p.Max+max(int(p.Used)-p.Target, 0))
	}
	return p.ConfiguredMax
}

// Index finds the pool of a Node.
type Index struct{ byID, byProviderID map[string]string }

// NewIndex indexes pools by their own ids and by those of their Droplets.
func NewIndex(pools []doks.Pool) Index {
	index := Index{byID: map[string]string{}, byProviderID: map[string]string{}}
	for _, pool := range pools {
		index.byID[pool.ID] = pool.ID
		for _, node := range pool.Nodes {
			if node.DropletID != "" {
				index.byProviderID[doksnode.ProviderID(node.DropletID)] = pool.ID
			}
		}
	}
	return index
}

// PoolID goes by provider ID, as the autoscaler does, and by label for a node that the API does not list.
func (x Index) PoolID(node kube.Node) (string, bool) {
	if id, ok := x.byProviderID[node.ProviderID]; ok {
		return id, true
	}
	id, ok := x.byID[node.Labels[doksnode.LabelPoolID]]
	return id, ok
}

// Head returns the pool whose tags count for one: a sibling's parent, or the pool itself.
func (p Pools) Head(pool Pool) Pool {
	if i := slices.IndexFunc(p.All, func(other Pool) bool { return other.ID == pool.Parent }); i >= 0 {
		return p.All[i]
	}
	return pool
}

// Least returns the nodes that a pool and its siblings keep together.
func (p Pool) Least() int { return max(p.ConfiguredMin, *cmp.Or(p.Settings.FamilyMin, new(0))) }
