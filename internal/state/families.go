package state

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Family is a pool that consolidates, with its siblings.
type Family struct {
	// ID and Name are those of that pool.
	ID, Name         string
	ConsolidateAfter time.Duration
	Spare            pooltags.SpareRoom
	// Offerings holds the indexes of its groups.
	Offerings []int
}

// Has reports whether a node belongs to the family.
func (f Family) Has(n *cluster.Node) bool { return slices.Contains(f.Offerings, n.Offering) }

// AnyHas reports whether a node belongs to one of some families.
func AnyHas(families []Family, n *cluster.Node) bool {
	return slices.ContainsFunc(families, func(f Family) bool { return f.Has(n) })
}

// FamilyID returns the id of an offering's pool, or of its parent.
func (s *State) FamilyID(offering int) string {
	return cmp.Or(s.Status[offering].Parent, s.Status[offering].ID)
}

// NeedsAutoscalers reports whether a pool's spare room depends on the HorizontalPodAutoscalers.
func NeedsAutoscalers(pool nodepools.PoolStatus) bool {
	return pool.Settings.Spare != nil && pool.Settings.Spare.Auto
}

// Families returns those that consolidate.
func (s *State) Families() (all []Family) {
	for i, g := range s.Status {
		if !s.Offerings[i].Consolidates {
			continue
		}
		id := s.FamilyID(i)
		at := slices.IndexFunc(all, func(f Family) bool { return f.ID == id })
		if at < 0 {
			at = len(all)
			all = append(all, Family{
				ID:               id,
				Name:             g.Name,
				ConsolidateAfter: *g.Settings.ConsolidateAfter,
				Spare:            ptr.Deref(g.Settings.Spare, pooltags.SpareRoom{}),
			})
		}
		if g.Parent == "" {
			all[at].Name = g.Name
		}
		all[at].Offerings = append(all[at].Offerings, i)
	}
	return all
}
