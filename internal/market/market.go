// Package market puts the provider's groups and the objects of Kubernetes in the planners' terms.
// The daemon and the commands share it, so that what they say and do cannot differ.
package market

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/moves"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/pack"
)

// Market is what can be bought.
type Market struct {
	Provider *digitalocean.Provider
	// Budget is max_hourly_cost, or nil.
	Budget *float64
}

// Groups returns the pools of a status, and then the sizes that have none yet.
func Groups(status digitalocean.Status) []digitalocean.PoolStatus {
	return slices.Concat(status.Pools, status.Uncreated)
}

// Has reports whether a group has a note with a reason.
func Has(g digitalocean.PoolStatus, reason digitalocean.Reason) bool {
	return slices.ContainsFunc(g.Notes, func(n digitalocean.Note) bool { return n.Reason == reason })
}

// Price is a high estimate for a size that has none.
func (m Market) Price(group digitalocean.PoolStatus) float64 {
	node := digitalocean.Node{Labels: map[string]string{corev1.LabelInstanceTypeStable: group.Size}}
	return m.Provider.NodePrice(node, time.Time{}, time.Time{}.Add(time.Hour))
}

// Limit returns what an allowance leaves for the offered groups together. The provider enforces it anyway.
func Limit(a digitalocean.Allowance, offered []digitalocean.PoolStatus) pack.Limit {
	limit := pack.Limit{Left: a.Left, Takes: make([]float64, len(offered))}
	for i, g := range offered {
		limit.Takes[i] = a.Takes[g.GroupID]
	}
	return limit
}

// Limits returns that of each allowance.
func Limits(all []digitalocean.Allowance, offered []digitalocean.PoolStatus) (limits []pack.Limit) {
	for _, a := range all {
		limits = append(limits, Limit(a, offered))
	}
	return limits
}

// Floors returns the family-min of each family among some groups.
func Floors(groups []digitalocean.PoolStatus) (floors []moves.Floor) {
	for _, parent := range groups {
		if parent.Parent != "" || parent.Settings.FamilyMin == nil {
			continue
		}
		floor := moves.Floor{Nodes: *parent.Settings.FamilyMin}
		for i, g := range groups {
			if cmp.Or(g.Parent, g.ID) == parent.ID {
				floor.Groups = append(floor.Groups, i)
			}
		}
		floors = append(floors, floor)
	}
	return floors
}

// Notes returns those of a group that meet a condition.
func Notes(g digitalocean.PoolStatus, meets func(digitalocean.Note) bool) []digitalocean.Note {
	return slices.DeleteFunc(slices.Clone(g.Notes), func(n digitalocean.Note) bool { return !meets(n) })
}

// Pauses returns the failures that hold a group back.
func Pauses(g digitalocean.PoolStatus) []digitalocean.Note {
	return Notes(g, func(n digitalocean.Note) bool { return n.Kind == digitalocean.NotePause })
}

// StopsGrowth returns what keeps a group from growing. A limit comes after all else, as raising it would not be enough.
func StopsGrowth(g digitalocean.PoolStatus) (digitalocean.Note, bool) {
	notes := Notes(g, func(n digitalocean.Note) bool { return n.StopsGrowth })
	if len(notes) == 0 {
		return digitalocean.Note{}, false
	}
	return notes[max(slices.IndexFunc(notes, func(n digitalocean.Note) bool { return n.Kind != digitalocean.NoteLimit }), 0)], true
}
