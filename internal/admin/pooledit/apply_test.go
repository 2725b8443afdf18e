package pooledit_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/pooledit"
	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

type world struct {
	*dokstest.Simulator
	pool *dokstest.Pool
}

func newWorld(reserved dokstest.ReservedTags, short string, autoScale bool) world {
	sim := dokstest.New()
	pool := sim.AddPool(dokstest.PoolSpec{Name: "web", Count: 3, Tags: tags("team:a " + short)})
	if autoScale {
		pool.SetAutoScale(true, 2, 6)
	}
	sim.SetBehavior(dokstest.Behavior{ReservedTags: reserved})
	return world{sim, pool}
}

func (w world) apply(ctx context.Context, t *testing.T, r request) (pooledit.Outcome, error) {
	t.Helper()
	client, err := doks.New(doks.Options{URL: dokstest.URL, Token: dokstest.Token, Transport: w.Transport()})
	require.NoError(t, err)
	pool, err := client.Pool(ctx, dokstest.ClusterID, w.pool.ID())
	require.NoError(t, err)
	plan, err := pooledit.NewPlan(pool, r)
	require.NoError(t, err)
	return pooledit.Apply(ctx, client, dokstest.ClusterID, plan)
}

// owners counts the autoscalers that claim the pool.
func (w world) owners() (n int) {
	state := w.pool.State()
	if settings, err := pooltags.Parse(state.Tags); err == nil && settings.Enabled != nil && *settings.Enabled {
		n++
	}
	if state.AutoScale {
		n++
	}
	return n
}

func TestADroppedOrRefusedPrefixGivesWayToTheOther(t *testing.T) {
	for _, reserved := range []dokstest.ReservedTags{dokstest.TagsDropped, dokstest.TagsRefused} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(reserved, "", true)
			w.SetHooks(dokstest.Hooks{After: func(dokstest.Request) { assert.NotZero(t, w.owners()) }})

			outcome, err := w.apply(t.Context(), t, request{Adopt: true})
			require.NoError(t, err)
			assert.ElementsMatch(t, tags("team:a a/enabled:true a/min:2 a/max:6"), w.pool.State().Tags)
			assert.False(t, w.pool.State().AutoScale)
			require.Len(t, outcome.Warnings, 1)
			assert.Contains(t, outcome.Warnings[0], "did not keep tags that begin with k8s-")
		})
	}
}

// Each write of a handover fails in turn, in each way that a write can.
func TestAHandoverLeavesOneOwnerWhateverFails(t *testing.T) {
	faults := []dokstest.Fault{
		{Status: 403}, {Status: 422}, {Status: 429, RetryAfter: 2 * time.Second}, {}, {Applied: true},
		{Effect: dokstest.ConnectionReset, Applied: true}, {Effect: dokstest.MalformedBody, Applied: true},
		{Effect: dokstest.EmptyObject}, {Effect: dokstest.Hang}, {Effect: dokstest.Hang, Applied: true},
	}
	for _, adopt := range []bool{true, false} {
		for _, reserved := range []dokstest.ReservedTags{dokstest.TagsKept, dokstest.TagsDropped,
			dokstest.TagsRefused} {
			for i, fault := range faults {
				for nth := 1; nth <= 4; nth++ {
					t.Run(
						fmt.Sprintf("adopt=%t,reserved=%d,fault=%d,write=%d", adopt, reserved, i, nth),
						func(t *testing.T) {
							synctest.Test(t, func(t *testing.T) { handOver(t, adopt, reserved, fault, nth) })
						},
					)
				}
			}
		}
	}
}

func handOver(t *testing.T, adopt bool, reserved dokstest.ReservedTags, fault dokstest.Fault, nth int) {
	t.Helper()
	w := newWorld(reserved, map[bool]string{false: "k/enabled:true k/min:2 k/max:6"}[adopt], adopt)
	nodes := w.pool.State().Nodes
	fault.Method = http.MethodPut
	fault.Times = 1
	w.SetHooks(dokstest.Hooks{Before: func(r dokstest.Request) {
		assert.NotZero(t, w.owners(), "at no moment is the pool nobody's")
		assert.Nil(t, r.Count)
		if r.IsWrite() {
			nth--
			if nth == 0 {
				w.Inject(fault)
			}
		}
	}})

	_, err := w.apply(t.Context(), t, request{Adopt: adopt, Release: !adopt})

	state := w.pool.State()
	assert.Equal(t, 1, w.owners(), "%v", err)
	assert.Equal(t, err == nil, state.AutoScale != adopt, "success is reported exactly when the owner changed: %v", err)
	assert.Contains(t, state.Tags, "team:a")
	assert.Equal(t, nodes, state.Nodes)
}

func TestAWriteThatLandsAfterTheRollbackStillLeavesOneOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(dokstest.TagsKept, "", true)
		w.SetHooks(dokstest.Hooks{After: func(r dokstest.Request) {
			if r.IsWrite() {
				w.SetHooks(dokstest.Hooks{})
				w.Inject(dokstest.Fault{
					Method:       http.MethodPut,
					Times:        1,
					Effect:       dokstest.Hang,
					AppliedAfter: time.Minute,
				})
			}
		}})
		_, err := w.apply(t.Context(), t, request{Adopt: true})
		require.ErrorContains(t, err, "put back as it was")

		time.Sleep(2 * time.Minute)
		assert.False(t, w.pool.State().AutoScale)
		assert.Equal(t, 1, w.owners())
	})
}

func TestAnInterruptDoesNotStopAHandoverHalfway(t *testing.T) {
	w := newWorld(dokstest.TagsKept, "", true)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	w.SetHooks(dokstest.Hooks{After: func(r dokstest.Request) {
		if r.IsWrite() {
			cancel()
		}
	}})
	_, err := w.apply(ctx, t, request{Adopt: true})
	require.NoError(t, err)
	assert.False(t, w.pool.State().AutoScale)
}

func TestAnOutageHalfwayIsSaidAndARerunFinishes(t *testing.T) {
	for want, outage := range map[string]dokstest.Fault{"may have changed": {},
		"could not be put back": {Method: http.MethodPut}} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(dokstest.TagsKept, "", true)
			w.SetHooks(dokstest.Hooks{After: func(r dokstest.Request) {
				if r.IsWrite() {
					w.SetHooks(dokstest.Hooks{})
					w.Inject(outage)
				}
			}})
			_, err := w.apply(t.Context(), t, request{Adopt: true})
			require.ErrorContains(t, err, want)
			assert.True(t, w.pool.State().AutoScale, "the managed autoscaler goes on")

			w.ClearFaults()
			_, err = w.apply(t.Context(), t, request{Adopt: true})
			require.NoError(t, err)
			assert.False(t, w.pool.State().AutoScale)
			assert.Equal(t, 1, w.owners())
		})
	}
}

func TestATagAddedBetweenTwoWritesStays(t *testing.T) {
	w := newWorld(dokstest.TagsKept, "", true)
	w.SetHooks(dokstest.Hooks{After: func(r dokstest.Request) {
		if r.IsWrite() {
			w.SetHooks(dokstest.Hooks{})
			w.pool.SetTags(slices.Concat(w.pool.State().Tags, []string{"new"})...)
		}
	}})
	_, err := w.apply(t.Context(), t, request{Adopt: true})
	require.NoError(t, err)
	assert.Contains(t, w.pool.State().Tags, "new")
}

func TestAForeignTagThatDigitalOceanDropsIsReported(t *testing.T) {
	w := newWorld(dokstest.TagsDropped, "k8s-node-dmz a/enabled:true", false)
	outcome, err := w.apply(t.Context(), t, request{Set: values{"max": "4"}})
	require.NoError(t, err)
	require.Len(t, outcome.Warnings, 1)
	assert.Contains(t, outcome.Warnings[0], "k8s-node-dmz")
}

func TestAnEditIsTrulyReportedWhileReadsLag(t *testing.T) {
	for _, lag := range []dokstest.Lag{{Pool: 3 * time.Second}, {Pool: time.Minute},
		{Pool: 25 * time.Second, Flicker: true}} {
		for _, reserved := range []dokstest.ReservedTags{dokstest.TagsKept, dokstest.TagsDropped} {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(reserved, "", true)
				w.SetLag(lag)
				_, err := w.apply(t.Context(), t, request{Adopt: true, Set: values{"max": "50"}})
				require.NoError(t, err)
				settings, err := pooltags.Parse(w.pool.State().Tags)
				require.NoError(t, err)
				assert.Equal(t, new(50), settings.Max)
				assert.False(t, w.pool.State().AutoScale)
			})
		}
	}
}
