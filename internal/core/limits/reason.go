package limits

import (
	"fmt"
	"time"
)

// Reason says why a pool is not scaled, or not over its whole range. The values appear
// in metrics and in the output of commands, so they must stay as they are.
type Reason string

// The reasons that the core finds by itself. Package nodepools describes them, and has the others.
const (
	NotEnabled    Reason = "not_enabled"
	Disabled      Reason = "disabled"
	InvalidTags   Reason = "invalid_tags"
	Conflict      Reason = "auto_scale_conflict"
	ManagedByDOKS Reason = "managed_by_doks"
	MalformedPool Reason = "malformed_pool"
	PoolGone      Reason = "pool_gone"
	ParentStopped Reason = "parent_stopped"

	Upgrade       Reason = "upgrade"
	Deleting      Reason = "deleting"
	StaleList     Reason = "stale_list"
	FamilyMax     Reason = "family_max"
	FamilyMin     Reason = "family_min"
	Budget        Reason = "budget"
	Schedule      Reason = "schedule"
	ScheduleUnmet Reason = "schedule_unmet"
	PriceUnknown  Reason = "price_unknown"
)

// These refuse one call, and are no state of the pool.
const (
	AtMin           Reason = "at_min"
	AtMax           Reason = "at_max"
	NothingToCancel Reason = "nothing_to_cancel"
	InvalidCall     Reason = "invalid_call"
	LaggingReads    Reason = "lagging_reads"
	CallEnded       Reason = "call_ended"
)

// Kind says what a note asks of its reader. The values are stored in the status ConfigMap.
type Kind string

// The kinds. Package nodepools describes them.
const (
	Choice  Kind = "choice"
	Routine Kind = "routine"
	Limit   Kind = "limit"
	Wait    Kind = "wait"
	Pause   Kind = "pause"
	Problem Kind = "problem"
)

// Note is a reason with its explanation for people.
type Note struct {
	Reason  Reason
	Kind    Kind
	Message string
	// Until is zero for a note that lasts as long as its cause.
	Until time.Time
	// Remembered is set if a fresh listing of the pools would not show the cause.
	Remembered bool
	// These two are the note's effect at the pool's present size, which [Limits.Notes] fills in.
	StopsGrowth, StopsShrinking bool
}

// Refusal is the error of a write that was not sent.
type Refusal struct {
	Reason Reason
	// Kind is empty if the call itself is at fault.
	Kind  Kind
	cause error
}

// Refuse returns a Refusal for a call that is wrong or has ended. The format may wrap errors.
func Refuse(reason Reason, format string, args ...any) error {
	return Kind("").Refuse(reason, format, args...)
}

// Refuse returns a Refusal for a state of the pool.
func (k Kind) Refuse(reason Reason, format string, args ...any) error {
	return &Refusal{Reason: reason, Kind: k, cause: fmt.Errorf(format, args...)}
}

func (r *Refusal) Error() string { return r.cause.Error() }

func (r *Refusal) Unwrap() error { return r.cause }
