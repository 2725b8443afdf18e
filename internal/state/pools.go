package state

import (
	"cmp"
	"slices"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/planning/cluster"
)

// Groups returns the pools of a status, and then the sizes that have none yet.
func Groups(status nodepools.Status) []nodepools.PoolStatus {
	return slices.Concat(status.Pools, status.Uncreated)
}

// OwnMin returns the nodes that min and min-during keep in a group, whatever its siblings have.
func OwnMin(g nodepools.PoolStatus) int {
	return max(g.ConfiguredMin, min(g.ScheduledMin, g.ConfiguredMax))
}

// Has reports whether a group has a note with a reason.
func Has(g nodepools.PoolStatus, reason nodepools.Reason) bool {
	return slices.ContainsFunc(g.Notes, func(n nodepools.Note) bool { return n.Reason == reason })
}

// Allowances returns what each of the provider's allowances leaves for some groups together. The provider enforces them
// anyway.
func Allowances(all []nodepools.Allowance, groups []nodepools.PoolStatus) (allowances []cluster.Allowance) {
	for _, a := range all {
		allowance := cluster.Allowance{Left: a.Left, Takes: make([]float64, len(groups))}
		for i, g := range groups {
			allowance.Takes[i] = a.Takes[g.GroupID]
		}
		allowances = append(allowances, allowance)
	}
	return allowances
}

// floors returns the family-min of each family among some groups.
func floors(groups []nodepools.PoolStatus) (all []cluster.Floor) {
	for _, parent := range groups {
		if parent.Parent != "" || parent.Settings.FamilyMin == nil {
			continue
		}
		floor := cluster.Floor{Nodes: *parent.Settings.FamilyMin}
		for i, g := range groups {
			if cmp.Or(g.Parent, g.ID) == parent.ID {
				floor.Offerings = append(floor.Offerings, i)
			}
		}
		// A retired sibling's nodes are replaced, so they leave the other members none to spare.
		lasting := floor
		lasting.Offerings = slices.DeleteFunc(slices.Clone(floor.Offerings), func(i int) bool {
			return Has(groups[i], nodepools.ReasonRetired)
		})
		all = append(all, floor, lasting)
	}
	return all
}

// Notes returns those of a group that meet a condition.
func Notes(g nodepools.PoolStatus, meets func(nodepools.Note) bool) []nodepools.Note {
	return slices.DeleteFunc(slices.Clone(g.Notes), func(n nodepools.Note) bool { return !meets(n) })
}

// Pauses returns the failures that hold a group back.
func Pauses(g nodepools.PoolStatus) []nodepools.Note {
	return Notes(g, func(n nodepools.Note) bool { return n.Kind == nodepools.NotePause })
}

// StopsGrowth returns what keeps a group from growing. A limit comes after all else, as raising it would not be enough.
func StopsGrowth(g nodepools.PoolStatus) (nodepools.Note, bool) {
	notes := Notes(g, func(n nodepools.Note) bool { return n.StopsGrowth })
	if len(notes) == 0 {
		return nodepools.Note{}, false
	}
	return notes[max(slices.IndexFunc(notes, func(n nodepools.Note) bool { return n.Kind != nodepools.NoteLimit }), 0)],
		true
}
