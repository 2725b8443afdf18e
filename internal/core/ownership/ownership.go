// Package ownership decides, from a pool's tags, its auto_scale switch and the --nodes
// flags, whether the pool is ours to scale and within which limits.
package ownership

import (
	"fmt"
	"slices"
	"strings"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// OptIn is what the user has asked of a pool.
type OptIn struct {
	// OptedIn is true if a tag or a flag enables the pool, even if something else is wrong.
	OptedIn  bool
	FromFlag bool
	Settings pooltags.Settings
	Min, Max int
	// Restrictions says why the pool is not ours. It is empty if it is.
	Restrictions []limits.Note
}

// Ours reports whether the pool may be scaled.
func (o OptIn) Ours() bool { return len(o.Restrictions) == 0 }

// Frozen returns the note of a pool that is not ours.
func Frozen(reason limits.Reason, kind limits.Kind, message string) limits.Note {
	return limits.Note{Reason: reason, Kind: kind, Message: message, StopsGrowth: true, StopsShrinking: true}
}

// Of reads what the user has asked of a pool that we did not make.
func Of(pool doks.Pool, specs []Spec) OptIn {
	o := read(pool, specs)
	if o.Settings.SiblingOf != nil {
		// Its other tags may be a copy too, so none of them is acted on.
		o.Restrictions = slices.Insert(slices.DeleteFunc(o.Restrictions, notEnabled), 0, Frozen(
			limits.InvalidTags,
			limits.Problem,
			"the pool has the tag sibling-of, but not a name that we give a sibling, so we did not create it and "+
				"leave it alone; remove that tag",
		))
		o.Restrictions = slices.CompactFunc(o.Restrictions, func(a, b limits.Note) bool { return a.Reason == b.Reason })
	}
	return o
}

func notEnabled(n limits.Note) bool { return n.Reason == limits.NotEnabled }

func read(pool doks.Pool, specs []Spec) OptIn {
	var flags []Spec
	for _, s := range specs {
		if s.Matches(pool) {
			flags = append(flags, s)
		}
	}
	tags := pool.Tags
	if len(flags) > 0 {
		tags = slices.DeleteFunc(slices.Clone(tags), isLimitTag)
	}
	settings, tagErr := pooltags.Parse(tags)
	o := OptIn{Settings: settings, OptedIn: len(flags) > 0, FromFlag: len(flags) > 0}
	if settings.Enabled != nil {
		o.OptedIn = *settings.Enabled
	}
	disabled := settings.Enabled != nil && !o.OptedIn

	o.Min, o.Max = settings.Limits()
	var invalid []string
	if tagErr != nil {
		invalid = append(invalid, tagErr.Error())
	}
	for _, s := range flags {
		o.Min = flags[0].Min
		o.Max = flags[0].Max
		if s.Min != o.Min || s.Max != o.Max {
			invalid = append(invalid, fmt.Sprintf("%s conflicts with %s; remove one of the two", s, flags[0]))
		}
	}

	restrict := func(reason limits.Reason, kind limits.Kind, message string) {
		o.Restrictions = append(o.Restrictions, Frozen(reason, kind, message))
	}
	if len(invalid) > 0 && !disabled {
		restrict(limits.InvalidTags, limits.Problem, strings.Join(invalid, ". "))
	}
	switch {
	case pool.AutoScale && o.OptedIn:
		restrict(
			limits.Conflict,
			limits.Problem,
			"the pool is opted in, but auto_scale is on, so DOKS's managed autoscaler owns it; "+
				"turn auto_scale off (doks-autoscaler pools set POOL --adopt), or opt the pool out",
		)
	case pool.AutoScale:
		restrict(limits.ManagedByDOKS, limits.Choice, "auto_scale is on, so DOKS's managed autoscaler owns the pool")
	case disabled:
		restrict(limits.Disabled, limits.Choice, "the pool is tagged enabled:false")
	case !o.OptedIn && len(invalid) == 0:
		restrict(limits.NotEnabled, limits.Choice, "the pool has no tag "+pooltags.Prefix+"enabled:true")
	}
	return o
}

// OfSibling returns the opt-in of a pool that we have created, given its parent's. What stops the parent stops it
// too. Of its own settings, only those that keep us away count: enabled:false, auto_scale, or a mistake.
func OfSibling(pool doks.Pool, parentName string, parent OptIn) OptIn {
	own := read(pool, nil)
	s := parent.Settings
	o := OptIn{
		OptedIn: own.Settings.Enabled == nil ||
			own.OptedIn,
		Max:          parent.Max,
		Restrictions: slices.DeleteFunc(own.Restrictions, notEnabled),
		Settings: pooltags.Settings{
			SiblingOf:               own.Settings.SiblingOf,
			FamilyMin:               s.FamilyMin,
			Priority:                s.Priority,
			ProvisionTimeout:        s.ProvisionTimeout,
			ConsolidateAfter:        s.ConsolidateAfter,
			ConsolidateVolumes:      s.ConsolidateVolumes,
			ConsolidateDuring:       s.ConsolidateDuring,
			RepairAfter:             s.RepairAfter,
			EvictLocalStorage:       s.EvictLocalStorage,
			Spare:                   s.Spare,
			ScaleDownUnneededTime:   s.ScaleDownUnneededTime,
			ScaleDownUnreadyTime:    s.ScaleDownUnreadyTime,
			ScaleDownUtilization:    s.ScaleDownUtilization,
			ScaleDownGPUUtilization: s.ScaleDownGPUUtilization,
		},
	}
	if o.Ours() && !parent.Ours() {
		why := parent.Restrictions[0]
		o.OptedIn = parent.OptedIn
		o.Restrictions = []limits.Note{
			Frozen(
				limits.ParentStopped,
				why.Kind,
				fmt.Sprintf("its parent %q is not scaled (%s): %s", parentName, why.Reason, why.Message),
			),
		}
	}
	return o
}

func isLimitTag(tag string) bool {
	_, key, _ := pooltags.Split(tag)
	return key == pooltags.Min || key == pooltags.Max
}
