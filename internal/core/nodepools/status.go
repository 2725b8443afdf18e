package nodepools

import (
	"slices"
	"time"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/limits"
)

// Status is what the provider knows, and why it acts as it does.
type Status struct {
	// Pools holds every pool of the cluster, ours or not.
	Pools []PoolStatus
	// Uncreated holds the groups of the sizes that have no pool yet, and so no ID.
	Uncreated []PoolStatus
	// ListedAt is the time of the last good listing, and ListError why the latest one failed, if it did.
	ListedAt  time.Time
	ListError error
	// Warnings are about the cluster or the flags, not about one pool.
	Warnings   []Note
	Allowances []Allowance
}

// PoolStatus is one pool's part of a Status.
type PoolStatus struct {
	ID, Name, Size string
	// GroupID is that of [NodeGroup.ID]. Parent is a UUID, and empty for a user's own pool.
	GroupID, Parent string
	Owner           Owner
	// OptedIn says whether a tag or a flag enables the pool, and Listed whether the autoscaler sees it.
	OptedIn, Listed bool
	// FromFlag says whether a --nodes flag names the pool, and so overrides its min and max tags.
	FromFlag bool
	Settings pooltags.Settings
	// ConfiguredMin and ConfiguredMax are the owner's limits, and the target for a fixed pool. A sibling has its
	// parent's max.
	ConfiguredMin, ConfiguredMax int
	// ScheduledMin is what min-during asks for now, or 0.
	ScheduledMin int
	// MovesFrom is when the next window of consolidate-during opens. It is zero in a window, and without that tag.
	MovesFrom time.Time
	// Min and Max are the limits that hold for this autoscaler now.
	Min, Max, Target int
	// Failed nodes are overdue, and not counted as pending.
	Running, Pending, Failed, Deleting int
	// Open counts the orders that were given up. They are outside the target, and DigitalOcean may still deliver them.
	Open int
	// Young counts the running and pending nodes that were ordered within the provision timeout, and are no second
	// attempt.
	Young int
	// YoungIDs holds their [Instance] IDs.
	YoungIDs []string
	// InFlight counts the nodes from before a restart that the next increases get without buying.
	InFlight int
	// HourlyPrice and MonthlyPrice are those of one node in the size list, in USD, and 0 if they are unknown.
	HourlyPrice, MonthlyPrice float64
	// Notes says why the pool is not scaled, or not over its whole range.
	Notes []Note
	// OrderedAt is when the newest node was ordered, and zero if that is not known.
	OrderedAt time.Time
}

// Owner is who scales a pool.
type Owner string

// The owners.
const (
	OwnerThis    Owner = "doks-autoscaler"
	OwnerManaged Owner = "managed"
	OwnerNone    Owner = "none"
)

// Note is a reason, with its cause and fix for people, and its effect for programs.
type Note struct {
	Reason  Reason
	Message string
	Kind    NoteKind
	// These say whether this is what keeps the pool from growing, or from shrinking, at its present size.
	StopsGrowth, StopsShrinking bool
	// Until is when it ends by itself, or zero.
	Until time.Time
	// Remembered is set if only this process knows the cause, which a fresh listing of the pools would not show.
	Remembered bool
}

// Pauses reports whether a failure or the budget holds the pool back.
func (n Note) Pauses() bool { return n.Kind == NotePause || n.Reason == ReasonBudget && n.StopsGrowth }

// NoteKind says what a note asks of its reader.
type NoteKind string

// The kinds.
const (
	NoteChoice  = NoteKind(limits.Choice)  // the pool's owner wants it so
	NoteRoutine = NoteKind(limits.Routine) // part of a change that is under way
	NoteLimit   = NoteKind(limits.Limit)   // a limit is reached
	NoteWait    = NoteKind(limits.Wait)    // the pool waits for something that takes a while
	NotePause   = NoteKind(limits.Pause)   // a failure holds the pool back
	NoteProblem = NoteKind(limits.Problem) // someone should look at it
)

// Reason is the stable name of a note.
type Reason string

// Why a pool is not ours.
const (
	ReasonNotEnabled    = Reason(limits.NotEnabled)    // no tag or flag opts it in
	ReasonDisabled      = Reason(limits.Disabled)      // tagged enabled:false
	ReasonInvalidTags   = Reason(limits.InvalidTags)   // its tags, or its --nodes flags, are wrong
	ReasonConflict      = Reason(limits.Conflict)      // opted in, with auto_scale on
	ReasonManagedByDOKS = Reason(limits.ManagedByDOKS) // auto_scale on
	ReasonPoolGone      = Reason(limits.PoolGone)      // the API no longer lists it
	ReasonMalformedPool = Reason(limits.MalformedPool) // the API lists it with impossible values
	ReasonParentStopped = Reason(limits.ParentStopped) // a sibling whose parent is not ours
)

// Why a pool is restricted.
const (
	ReasonUpgrade              = Reason(limits.Upgrade)      // more live nodes than the count
	ReasonDeleting             = Reason(limits.Deleting)     // deleting nodes still take up room below max
	ReasonStaleList     Reason = "stale_list"                // the API cannot be read
	ReasonRateLimited   Reason = "rate_limited"              // the API asked for a pause
	ReasonDeleteRefused Reason = "delete_refused"            // a delete failed just now
	ReasonLastFixedPool Reason = "last_fixed_pool"           // DOKS refused to empty it
	ReasonSoldOut       Reason = "sold_out"                  // its size is sold out
	ReasonSizeRefused   Reason = "size_refused"              // the account may not buy its size
	ReasonOpenOrders    Reason = "open_orders"               // see PoolStatus.Open
	ReasonDropletLimit  Reason = "droplet_limit"             // the account is full
	ReasonNeverJoined   Reason = "never_joined"              // its nodes keep failing to join
	ReasonBudget               = Reason(limits.Budget)       // max_hourly_cost
	ReasonPriceUnknown         = Reason(limits.PriceUnknown) // a budget, and no price to check it by
	// the autoscaler would misjudge a node that is starting
	ReasonYoungNodes        Reason = "young_nodes"
	ReasonStuckProvisioning Reason = "stuck_provisioning" // DOKS refused to delete a provisioning node
	ReasonStuckDeleting     Reason = "stuck_deleting"     // a node has been deleting for ten minutes
	ReasonUnusedNodes       Reason = "unused_nodes"       // its new nodes stay unused
	ReasonFamilyMax                = Reason(
		limits.FamilyMax,
	) // a parent and its siblings cost what the parent's max allows
	ReasonFamilyMin            = Reason(limits.FamilyMin)     // they have no node to spare
	ReasonSchedule             = Reason(limits.Schedule)      // a window of min-during is open, or about to be
	ReasonScheduleUnmet        = Reason(limits.ScheduleUnmet) // a limit or a pause keeps the pool from those nodes
	ReasonRetired       Reason = "retired"                    // a sibling that its parent no longer asks for
	ReasonCreating      Reason = "creating"                   // a sibling's creation is in doubt, or was refused
	ReasonMoving        Reason = "moving"                     // a move needs the pool's nodes
	ReasonPaused        Reason = "paused"                     // the user has paused scale-down
	ReasonSpot          Reason = "spot"                       // a spot pool cannot grow
	ReasonGPUPluginOff  Reason = "gpu_plugin_off"             // its nodes are not known to offer their GPUs
)

// The reasons in Status.Warnings.
const (
	ReasonNoPools       Reason = "no_pools"        // no pool is ours
	ReasonTagsHidden    Reason = "tags_hidden"     // the token lacks tag:read
	ReasonUnmatchedSpec Reason = "unmatched_nodes" // a --nodes flag names no pool
	// a size tag brings in nothing for this account, or in this region
	ReasonSizeNotOffered   Reason = "size_not_offered"
	ReasonProvisionTimeout Reason = "provision_timeout" // a provision-timeout tag is longer than the flag
	ReasonWindowUnused     Reason = "window_unused"     // consolidate-during, without consolidate-after
	ReasonStateNotStored   Reason = "state_not_stored"  // the Store cannot be read or written
)

// Status returns the state that the last Refresh or change left. Treat what it points to as read-only.
func (p *Provider) Status() Status {
	s := p.publisher.latest.Load().status
	s.Pools = slices.Clone(s.Pools)
	s.Uncreated = slices.Clone(s.Uncreated)
	s.Warnings = slices.Clone(s.Warnings)
	return s
}
