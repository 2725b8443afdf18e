package limits

import (
	"maps"
	"slices"
	"time"
)

// Restriction is a reason to hold a pool back, and what it holds back.
type Restriction struct {
	Note
	Effect Effect
}

// Effect is what a restriction does. One that holds only steers the autoscaler's plans: pods are
// evicted before we are asked to delete, so by then trying is better than refusing.
type Effect int

// The effects.
const (
	HoldScaleDown Effect = iota
	HoldScaleUp
	RefuseScaleUp
	RefuseScaleUpAboveMin
	KeepLastNode
	RefuseProvisioningDelete
	// OnlyReport holds nothing back.
	OnlyReport
)

func (e Effect) String() string {
	return [...]string{
		HoldScaleDown: "no scale-down", HoldScaleUp: "no scale-up", RefuseScaleUp: "no scale-up",
		RefuseScaleUpAboveMin: "no scale-up above min", KeepLastNode: "the last node stays",
		RefuseProvisioningDelete: "no node that is provisioning is deleted", OnlyReport: "scaling goes on",
	}[e]
}

// Scope is the pools that a restriction holds for. The zero value is the whole account.
type Scope struct {
	Pool, Size string
	// Creation stands for all the sizes that have no pool yet.
	Creation bool
}

// Store holds the restrictions that end by themselves, one for each scope and reason. The zero
// value is empty. It does no locking.
type Store struct {
	byScope map[Scope]map[Reason]Restriction
}

// Add replaces any restriction of the same scope and reason.
func (s *Store) Add(scope Scope, r Restriction) {
	if s.byScope == nil {
		s.byScope = map[Scope]map[Reason]Restriction{}
	}
	if s.byScope[scope] == nil {
		s.byScope[scope] = map[Reason]Restriction{}
	}
	s.byScope[scope][r.Reason] = r
}

// Lift ends a restriction early.
func (s *Store) Lift(scope Scope, reason Reason) { delete(s.byScope[scope], reason) }

// Forget drops all restrictions of a scope.
func (s *Store) Forget(scope Scope) { delete(s.byScope, scope) }

// For returns the restrictions of a group's own scope, its size's and the account's, and those on creation if
// the group has that set. They are in order of reason. Of two with one reason, the wider scope's stands.
func (s *Store) For(group Scope, now time.Time) []Restriction {
	inForce := map[Reason]Restriction{}
	for _, scope := range [...]Scope{{Pool: group.Pool}, {Size: group.Size}, {Creation: group.Creation}, {}} {
		for reason, r := range s.byScope[scope] {
			if now.Before(r.Until) {
				inForce[reason] = r
			}
		}
	}
	var all []Restriction
	for _, reason := range slices.Sorted(maps.Keys(inForce)) {
		all = append(all, inForce[reason])
	}
	return all
}
