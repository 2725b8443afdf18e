// Package leader tells whether this daemon serves the autoscaler that holds the Lease.
//
// The autoscaler names itself in the Lease by its hostname, so one in our pod is known by ours. One that runs elsewhere
// is known by its loops: a standby runs none, and an autoscaler that loses the Lease exits.
package leader

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	typedv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"
)

const (
	// pollEvery is how often the autoscaler renews its Lease by default.
	pollEvery = 2 * time.Second
	// readValidFor is less than the 15 s for which a Lease lasts by default.
	readValidFor = 12 * time.Second
	// leastLoops tells an autoscaler from someone who calls by hand.
	leastLoops = 3
	// longestGap is the longest time between two loops that is taken for the scan interval.
	longestGap = 2 * time.Minute
)

// Election follows one Lease and the calls of our autoscaler. It is safe for concurrent use.
type Election struct {
	// Leases is nil if there is no election, so that the calls decide.
	Leases   typedv1.LeaseInterface
	Name     string
	Hostname string
	// Local is set if our autoscaler is known to have our hostname, and to take part in this election.
	Local bool
	// Silence is how long after the start of a loop the autoscaler counts as running.
	Silence time.Duration
	// Calling reports whether its calls show it to be running all the same, as in a long loop.
	Calling func() bool

	mu sync.Mutex
	// lease is nil if the last good read, which began at readAt, found none or was forbidden.
	lease  *coordinationv1.LeaseSpec
	readAt time.Time
	// loops counts those that have run under the present holder, from firstLoop to lastLoop.
	loops               int
	firstLoop, lastLoop time.Time
	lastGap             time.Duration
}

// Run reads the Lease until ctx ends. It polls, as the autoscaler's role does not allow a watch.
func (e *Election) Run(ctx context.Context) {
	// A failure shows as a read that has become too old.
	wait.UntilWithContext(ctx, func(ctx context.Context) { _ = e.read(ctx) }, pollEvery)
}

// Looped notes that the autoscaler has begun a loop.
func (e *Election) Looped() {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	gap := now.Sub(e.lastLoop)
	// After a break, another replica may have been called.
	if e.loops == 0 || gap > max(e.Silence, 3*e.lastGap) {
		e.loops = 0
		e.firstLoop = now
	}
	e.loops++
	e.lastLoop = now
	e.lastGap = min(gap, longestGap)
}

// Exited notes that the autoscaler has said that it exits.
func (e *Election) Exited() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.loops = 0
	e.lastLoop = time.Time{}
}

// Leading reports whether we lead, by the last read of the Lease.
func (e *Election) Leading() bool { return e.whyNot() == nil }

// Active is Leading, except that the calls decide while the Lease cannot be read, as scaling goes on meanwhile.
func (e *Election) Active() bool {
	err := e.whyNot()
	return err == nil || errors.Is(err, errUnread)
}

// Confirm reads the Lease afresh, and returns why we do not lead, or nil.
func (e *Election) Confirm(ctx context.Context) error {
	if err := e.read(ctx); err != nil {
		return fmt.Errorf("cannot read the autoscaler's Lease: %w", err)
	}
	return e.whyNot()
}

var errUnread = errors.New("the autoscaler's Lease has not been read lately")

func (e *Election) whyNot() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case time.Since(e.lastLoop) >= e.Silence && !e.Calling():
		return errors.New("no autoscaler calls this replica")
	case e.Leases == nil, e.lease == nil && !e.readAt.IsZero():
		return nil
	case time.Since(e.readAt) >= readValidFor:
		return errUnread
	case e.isOurs():
		return nil
	case e.Local:
		return errors.New("this replica's autoscaler does not hold the Lease")
	// By then, any other replica that the autoscaler called before has stood down.
	case e.loops < leastLoops || e.lastLoop.Sub(e.firstLoop) < e.Silence:
		return errors.New("the caller is not known to hold the Lease")
	}
	return nil
}

// isOurs reports whether our hostname holds the Lease, with a fifth of its duration to spare. Such a holder has
// written the time of the renewal by our own clock.
func (e *Election) isOurs() bool {
	if e.lease == nil || holder(e.lease) != e.Hostname || e.lease.RenewTime == nil {
		return false
	}
	duration := time.Duration(ptr.Deref(e.lease.LeaseDurationSeconds, 0)) * time.Second
	return time.Since(e.lease.RenewTime.Time) < duration*4/5
}

func (e *Election) read(ctx context.Context) error {
	if e.Leases == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, readValidFor/2)
	defer cancel()
	began := time.Now()
	var lease *coordinationv1.LeaseSpec
	found, err := e.Leases.Get(ctx, e.Name, metav1.GetOptions{})
	if err == nil {
		lease = &found.Spec
	} else if !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return err
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if began.Before(e.readAt) {
		return nil // a later read has overtaken this one
	}
	// Loops that our own Lease accounts for say nothing of what follows it.
	if holder(lease) != holder(e.lease) || e.isOurs() {
		e.loops = 0
	}
	e.lease = lease
	e.readAt = began
	return nil
}

func holder(lease *coordinationv1.LeaseSpec) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.HolderIdentity, "")
}
