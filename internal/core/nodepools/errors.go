package nodepools

import (
	"errors"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// What a change can fail with, for [errors.Is]. The error's own text has the cause and the fix.
var (
	// ErrAtLimit means that min, max, the budget or the account's Droplet limit forbids the size. Ask for less.
	ErrAtLimit = errors.New("the pool is at a limit")
	// ErrSoldOut means that the size is sold out or is not for this account, or was a short while ago. Try another
	// size.
	ErrSoldOut = errors.New("the size is sold out")
	// ErrPaused means that the pool is held back for another reason, which [Provider.Status] has. Try again later.
	ErrPaused = errors.New("the pool is paused")
	// ErrDenied means that the token is wrong or revoked, or lacks a scope. Waiting does not help.
	ErrDenied = errors.New("the token was refused")
	// ErrNoNodeGroup means that no opted-in pool has the name that was asked for.
	ErrNoNodeGroup = errors.New("no such node group")
)

// PartialOrderError means that an increase got only some of its nodes. Those are on order, and TargetSize counts them.
type PartialOrderError struct {
	Asked, Ordered int
	cause          error
}

func (e *PartialOrderError) Error() string { return e.cause.Error() }

func (e *PartialOrderError) Unwrap() error { return e.cause }

// classified is an error that also counts as one of the exported ones.
type classified struct {
	error
	class error
}

func (c classified) Unwrap() []error { return []error{c.error, c.class} }

func classify(err error) error {
	var refusal limits.Refusal
	if r, ok := errors.AsType[*limits.Refusal](err); ok {
		refusal = *r
	}
	switch kind, reason := doks.KindOf(err), Reason(refusal.Reason); {
	case kind.Denied():
		return classified{err, ErrDenied}
	case kind == doks.SoldOut, kind == doks.SizeRefused, reason == ReasonSoldOut, reason == ReasonSizeRefused:
		return classified{err, ErrSoldOut}
	case kind == doks.DropletLimit, refusal.Kind == limits.Limit, refusal.Kind == limits.Routine:
		return classified{err, ErrAtLimit}
	case kind == doks.RateLimited, refusal.Kind != "":
		return classified{err, ErrPaused}
	}
	return err
}
