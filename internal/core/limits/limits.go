// Package limits is the one place that decides how far a pool may grow and shrink: a pure
// function from its state to the limits that the autoscaler sees, each restriction with its
// reason. Writes, logs, metrics and commands all read that answer.
package limits

import (
	"math"
	"slices"
)

// Limits is the range in which the autoscaler may plan.
type Limits struct {
	Min, Max int
	// Offered is the max to show the autoscaler. It is above Max only while a full pool has orders
	// that the autoscaler has forgotten: it must be able to ask for them here, or it buys elsewhere.
	Offered int

	ownMin, ownMax, target int
	bounds                 []bound
}

// bound is one restriction's effect on the range.
type bound struct {
	Note
	effect         Effect
	floor, ceiling int
	// An advisory bound does not stop a write.
	advisory bool
	// noRemoval also stops replacements, which leave the size as it is.
	noRemoval bool
	// A quiet bound has no note.
	quiet bool
}

const unbounded = math.MaxInt

// Of returns a pool's limits.
func Of(s State) Limits {
	if s.NotOurs.Reason != "" {
		frozen := bound{Note: s.NotOurs, floor: s.Target, ceiling: s.Target, noRemoval: true}
		return Limits{
			Min:     s.Target,
			Max:     s.Target,
			Offered: s.Target,
			ownMax:  unbounded,
			target:  s.Target,
			bounds:  []bound{frozen},
		}
	}
	l := Limits{Min: s.owedMin(), Max: s.Max, ownMin: s.Min, ownMax: s.Max, target: s.Target, bounds: s.bounds()}
	for _, b := range l.bounds {
		l.Min = max(l.Min, b.floor)
		l.Max = min(l.Max, b.ceiling)
	}
	l.schedule(s)
	if l.Min > l.Max {
		// The pool is outside its own range and may not move towards it.
		l.Min = min(l.Min, max(l.Max, s.Target))
		l.Max = l.Min
	}
	l.Offered = l.Max
	if s.InFlight > 0 {
		l.Offered = max(l.Max, s.Target+s.InFlight)
	}
	return l
}

// Notes explains each reason in force, once, with its effect at the pool's present size.
func (l Limits) Notes() []Note {
	var notes []Note
	for _, b := range l.bounds {
		if b.quiet {
			continue
		}
		at := slices.IndexFunc(notes, func(n Note) bool { return n.Reason == b.Reason })
		if at < 0 {
			at = len(notes)
			notes = append(notes, b.Note)
		}
		n := &notes[at]
		n.StopsGrowth = n.StopsGrowth || b.ceiling <= l.target
		n.StopsShrinking = n.StopsShrinking || b.floor >= max(l.target, 1)
	}
	return notes
}

// MayGrowTo returns why the pool may not grow to a size, or nil.
func (l Limits) MayGrowTo(size int) error {
	if size > l.ownMax {
		return Limit.Refuse(AtMax, "%d nodes would be above its max of %d; raise max to allow more", size, l.ownMax)
	}
	return l.refusal(func(b bound) bool { return size > b.ceiling })
}

// MayRemove returns why no node may be removed or replaced, or nil.
func (l Limits) MayRemove() error { return l.refusal(func(b bound) bool { return b.noRemoval }) }

// MayShrinkTo returns why the pool may not shrink to a size, or nil.
func (l Limits) MayShrinkTo(size int) error {
	if size < l.ownMin {
		return Limit.Refuse(AtMin, "%d nodes would be below its min of %d; lower min to allow fewer", size, l.ownMin)
	}
	return l.refusal(func(b bound) bool { return size < b.floor })
}

// Refusal returns the restriction that has a refusing effect, or nil.
func (l Limits) Refusal(effect Effect) error {
	return l.refusal(func(b bound) bool { return b.effect == effect })
}

// Floor is the smallest size that MayShrinkTo allows.
func (l Limits) Floor() int {
	floor := l.ownMin
	for _, b := range l.bounds {
		if !b.advisory {
			floor = max(floor, b.floor)
		}
	}
	return floor
}

// Ceiling is the largest size that MayGrowTo allows.
func (l Limits) Ceiling() int {
	ceiling := l.ownMax
	for _, b := range l.bounds {
		if !b.advisory {
			ceiling = min(ceiling, b.ceiling)
		}
	}
	return ceiling
}

func (l Limits) refusal(applies func(bound) bool) error {
	for _, b := range l.bounds {
		if !b.advisory && applies(b) {
			return b.Kind.Refuse(b.Reason, "%s (%s)", b.Message, b.Reason)
		}
	}
	return nil
}
