package pooledit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

const (
	// A write can show late, so a difference counts only once it has lasted this many reads.
	readBacks    = 3
	readBackWait = 500 * time.Millisecond
	// unknownWait is how long reads get to show a write that failed, and may have been applied all the same.
	unknownWait = 30 * time.Second
)

var (
	errNotKept     = errors.New("DigitalOcean accepted the change but did not keep it")
	errUnconfirmed = errors.New("it could not be read back")
)

// Outcome is what a plan came to.
type Outcome struct {
	// State differs from the plan's in the prefix, if DigitalOcean turned the planned one down.
	State    State
	Warnings []string
}

// Apply carries out a plan, and reads every write back. If it fails, it puts the pool back as it was.
// At every step exactly one autoscaler acts: the provider leaves a pool alone while auto_scale is on.
func Apply(ctx context.Context, client *doks.Client, cluster string, plan Plan) (Outcome, error) {
	if err := ctx.Err(); err != nil || !plan.Changes() {
		return Outcome{State: plan.Before}, err
	}
	// An interrupt must not stop a handover halfway. Each request has a deadline of its own.
	ctx = context.WithoutCancel(ctx)
	w := writer{client: client, cluster: cluster, pool: plan.Pool}

	err := w.reach(ctx, plan)
	if errors.Is(err, errUnconfirmed) {
		return Outcome{}, fmt.Errorf(
			"pool %q may have changed: %w\nRun the same command again; it writes only what is missing",
			plan.Pool.Name,
			err,
		)
	}
	if err != nil {
		return Outcome{}, w.restore(ctx, plan.Before, err)
	}
	if lost := slices.DeleteFunc(Missing(plan.Pool.Tags, w.pool.Tags), pooltags.Ours); len(lost) > 0 {
		w.warnings = append(w.warnings, fmt.Sprintf(
			"The tags %q were sent but are gone: DigitalOcean dropped them, or someone else removed them.",
			lost,
		))
	}
	return Outcome{State: stateOf(w.pool), Warnings: w.warnings}, nil
}

type writer struct {
	client  *doks.Client
	cluster string
	pool    doks.Pool // as last read
	// omitOwn is set once the API has refused a list that holds DOKS's own tags.
	omitOwn  bool
	warnings []string
}

func (w *writer) reach(ctx context.Context, plan Plan) error {
	if plan.Before.Managed.On && !plan.After.Managed.On {
		// The managed autoscaler keeps the pool until the tags are known to stay.
		if err := w.writeEitherPrefix(ctx, State{Tags: plan.After.Tags, Managed: plan.Before.Managed}); err != nil {
			return err
		}
		return w.write(ctx, State{Tags: stateOf(w.pool).Tags})
	}
	return w.writeEitherPrefix(ctx, plan.After)
}

func (w *writer) writeEitherPrefix(ctx context.Context, want State) error {
	err := w.write(ctx, want)
	if len(want.Tags) == 0 || !errors.Is(err, errNotKept) && doks.KindOf(err) != doks.Refused {
		return err
	}
	from := pooltags.AliasPrefix
	to := pooltags.Prefix
	if hasPrefix(want.Tags, pooltags.Prefix) {
		from, to = to, from
	}
	other := State{Managed: want.Managed}
	for _, tag := range want.Tags {
		other.Tags = append(other.Tags, Missing([]string{respell(tag, to)}, other.Tags)...)
	}
	if err := w.write(ctx, other); err != nil {
		return err
	}
	w.warnings = append(w.warnings, fmt.Sprintf(
		"DigitalOcean did not keep tags that begin with %s, so the pool has %s tags, which mean the same.",
		from,
		to,
	))
	return nil
}

// write returns nil once a read shows the wanted state.
func (w *writer) write(ctx context.Context, want State) error {
	before := stateOf(w.pool)
	if before.equal(want) {
		return nil
	}
	reply, sent := w.send(ctx, want)
	if sent != nil && !doks.KindOf(sent).Unknown() {
		return sent
	}
	// The reply outranks reads that do not show it yet.
	replied := sent == nil && reply.Err == nil
	deadline := time.Now().Add(unknownWait)
	if replied {
		deadline = time.Now().Add(doks.MaxLag)
	}
	var readErr error
	poll := wait.Backoff{Duration: readBackWait, Factor: 1.5, Cap: 5 * time.Second, Steps: math.MaxInt}
	for final := 0; final < readBacks; time.Sleep(poll.Step()) {
		readErr = w.read(ctx)
		if readErr == nil && stateOf(w.pool).equal(want) {
			return nil
		}
		if readErr != nil || replied && stateOf(w.pool).equal(stateOf(reply)) || time.Now().After(deadline) {
			final++
		}
	}
	switch {
	case readErr != nil:
		return fmt.Errorf("%w: %w", errUnconfirmed, readErr)
	case sent != nil && stateOf(w.pool).equal(before):
		return sent
	}
	return errNotKept
}

func (w *writer) send(ctx context.Context, want State) (doks.Pool, error) {
	reply, err := w.client.UpdatePool(ctx, w.cluster, w.pool.ID, w.update(want))
	if doks.KindOf(err) == doks.Refused && !w.omitOwn {
		// DOKS adds its own tags again, and may refuse them as reserved.
		w.omitOwn = true
		return w.client.UpdatePool(ctx, w.cluster, w.pool.ID, w.update(want))
	}
	return reply, err
}

// update always holds the tags, so that a change of owner that lands late still leaves the pool one.
func (w *writer) update(want State) doks.PoolUpdate {
	others := slices.DeleteFunc(slices.Clone(w.pool.Tags), func(tag string) bool {
		return pooltags.Ours(tag) || w.omitOwn && (tag == "k8s" || strings.HasPrefix(tag, "k8s:"))
	})
	update := doks.PoolUpdate{Tags: append(others, want.Tags...)}
	if len(update.Tags) == 0 {
		update.Tags = []string{"k8s"} // an empty list is not sent
	}
	if want.Managed != stateOf(w.pool).Managed {
		update.AutoScale = &want.Managed.On
		if want.Managed.On {
			update.MinNodes = &want.Managed.Min
			update.MaxNodes = &want.Managed.Max
		}
	}
	return update
}

func (w *writer) read(ctx context.Context) error {
	pool, err := w.client.Pool(ctx, w.cluster, w.pool.ID)
	if err == nil {
		w.pool = pool
	}
	return err
}

// restore undoes what was written, and returns cause with what became of the pool.
func (w *writer) restore(ctx context.Context, before State, cause error) error {
	if stateOf(w.pool).equal(before) {
		if doks.KindOf(cause) == doks.Timeout {
			return fmt.Errorf("pool %q has not changed so far, but the write may still arrive: %w", w.pool.Name, cause)
		}
		return fmt.Errorf("pool %q was not changed: %w", w.pool.Name, cause)
	}
	// This sits out a short rate limit. A read that lags must not hide what is to be undone.
	if pool, err := w.client.Pool(ctx, w.cluster, w.pool.ID); err == nil && !stateOf(pool).equal(before) {
		w.pool = pool
	}
	if err := w.writeEitherPrefix(ctx, before); err != nil {
		now := stateOf(w.pool)
		return fmt.Errorf(
			"%w\nPool %q could not be put back: %w\n"+
				"It had the tags %q, and now has %q with auto_scale=%t. Run the same command again",
			cause,
			w.pool.Name,
			err,
			before.Tags,
			now.Tags,
			now.Managed.On,
		)
	}
	return fmt.Errorf("pool %q was put back as it was: %w", w.pool.Name, cause)
}

// AwaitListing returns once the list of pools, which may lag apart from the pool itself, shows a state.
func AwaitListing(ctx context.Context, client *doks.Client, cluster, pool string, state State) error {
	return wait.PollUntilContextTimeout(ctx, 2*time.Second, unknownWait, true, func(ctx context.Context) (bool, error) {
		pools, err := client.Pools(ctx, cluster)
		return slices.ContainsFunc(pools, func(p doks.Pool) bool {
			return p.ID == pool && stateOf(p).equal(state)
		}), err
	})
}
