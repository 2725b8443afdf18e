package digitalocean

import (
	"errors"
	"fmt"

	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

// What a call can fail with, for [errors.Is]. The error's own text has the cause and the fix.
var (
	// ErrAtLimit means that min, max, the budget or the account's Droplet limit forbids the size. Ask for less.
	ErrAtLimit = nodepools.ErrAtLimit
	// ErrSoldOut means that the size is sold out or is not for this account, or was a short while ago. Try another
	// size.
	ErrSoldOut = nodepools.ErrSoldOut
	// ErrPaused means that the pool is held back for another reason, which [Provider.Status] has. Try again later.
	ErrPaused = nodepools.ErrPaused
	// ErrDenied means that the token is wrong or revoked, or lacks a scope. Waiting does not help.
	ErrDenied = nodepools.ErrDenied
	// ErrNoNodeGroup means that a lookup has found no group.
	ErrNoNodeGroup = nodepools.ErrNoNodeGroup
	// ErrNoTemplate means that the API does not describe the pool's nodes. Check that the token has the scope
	// sizes:read.
	ErrNoTemplate = nodepools.ErrNoTemplate
)

var errNilGroup = fmt.Errorf(
	"%w: the lookup returned nil; Provider.FindNodeGroup says why a name has no group",
	ErrNoNodeGroup,
)

// PartialOrderError is an [ErrAtLimit] after which some of the nodes are on order. TargetSize counts those.
type PartialOrderError struct {
	Asked   int
	Ordered int
	cause   error
}

func (e *PartialOrderError) Error() string { return e.cause.Error() }

func (e *PartialOrderError) Unwrap() error { return e.cause }

// exportError gives an error the type that callers can name.
func exportError(err error) error {
	if partial, ok := errors.AsType[*nodepools.PartialOrderError](err); ok {
		return &PartialOrderError{Asked: partial.Asked, Ordered: partial.Ordered, cause: err}
	}
	return err
}
