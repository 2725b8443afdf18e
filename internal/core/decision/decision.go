// Package decision is the one record of something that we did to a cluster, or stopped doing. Its log line, its Event,
// its metrics and its entry in the history all come from it.
package decision

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Decision is stored and printed with its JSON names. The details of its kind are not.
type Decision struct {
	At      time.Time `json:"at"`
	Kind    Kind      `json:"kind"`
	Outcome Outcome   `json:"outcome"`
	// Pool is a name, and PoolID the id of its node group.
	Pool   string   `json:"pool,omitempty"`
	PoolID string   `json:"poolID,omitempty"`
	Nodes  []string `json:"nodes,omitempty"`
	What   string   `json:"what"`
	Why    string   `json:"why"`
	// HourlyChange is what it adds to the bill, in USD an hour. A saving is negative.
	HourlyChange float64 `json:"hourlyChange"`

	// At most one of these is set.
	Write  *WriteDetails  `json:"-"`
	Choice *ChoiceDetails `json:"-"`
	Move   *MoveDetails   `json:"-"`
	Pause  *PauseDetails  `json:"-"`
}

// Kind is what a decision is about.
type Kind string

// The kinds.
const (
	Order   Kind = "order"   // nodes are ordered, or their order is given up
	Removal Kind = "removal" // a node is deleted, or DOKS is asked to replace it
	Sibling Kind = "sibling" // a sibling pool is created with its first order, edited or deleted
	Choice  Kind = "choice"  // the expander picks the nodes to order
	Move    Kind = "move"
	Pause   Kind = "pause"           // a failure or the budget holds a pool back, or the user all pools
	Tags    Kind = "tags"            // a pool that we scaled is no longer tagged
	Breaker Kind = "circuit_breaker" // moves stop evicting serving pods, or go on
)

// Outcome is how it went. Writes and choices have further ones, which are those of their metrics.
type Outcome string

// The outcomes.
const (
	Applied   Outcome = "applied"
	Failed    Outcome = "failed"
	Started   Outcome = "started"
	Finished  Outcome = "finished"
	CalledOff Outcome = "called_off"
	Ended     Outcome = "ended"
	Lost      Outcome = "lost"
	// Simulated is the outcome of all that a dry run decides.
	Simulated Outcome = "foreseen"
)

// WriteDetails are those of an attempt to change a pool.
type WriteDetails struct {
	Operation, NodeID string
	// Before and After are the pool's target.
	Before, After int
	Cause         string
	Err           error
}

// ChoiceDetails are the expander's order, the plan that it is a part of, and the best other option. Prices are in USD
// an hour.
type ChoiceDetails struct {
	Order, Plan, RunnerUp    string
	PlanPrice, RunnerUpPrice float64
	Pods                     int
	// PassedOver names a cheaper option and says why it was not taken, or is empty.
	PassedOver string
}

// MoveDetails are those of a move that starts or ends.
type MoveDetails struct {
	Kind, Buys string
	Pods       int
	// UIDs holds those of its Nodes, by name.
	UIDs         map[string]types.UID
	Took         time.Duration
	BackOffUntil time.Time
}

// PauseDetails are those of a restriction that starts or ends.
type PauseDetails struct {
	Reason string
	// Failure is set unless a limit is the cause, and Last if no other pause remains.
	Failure, Last bool
}

// Money spells the change of the bill, or is empty if there is none.
func (d Decision) Money() string {
	switch {
	case d.HourlyChange > 0:
		return fmt.Sprintf("adds $%.4f an hour to the bill", d.HourlyChange)
	case d.HourlyChange < 0:
		return fmt.Sprintf("saves $%.4f an hour", -d.HourlyChange)
	}
	return ""
}

// String returns the sentence of its Event.
func (d Decision) String() string {
	return strings.TrimSuffix(d.What+": "+d.Why+"; that "+d.Money(), "; that ")
}
