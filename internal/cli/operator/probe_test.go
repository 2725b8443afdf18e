package operator

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/admin/probe"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/exit"
)

// requireUntouched checks that only scratch pools were written to, and that they are gone.
func (w *world) requireUntouched() {
	w.t.Helper()
	for _, write := range w.Writes() {
		require.NotContains(w.t, []string{w.web.ID(), w.system.ID()}, write.PoolID)
	}
	require.Len(w.t, w.Pools(), 2)
}

func (w *world) leaveScratchPool() {
	w.AddPool(dokstest.PoolSpec{
		Name:   "doks-autoscaler-probe-abc123",
		Count:  1,
		Taints: []dokstest.Taint{{Key: "doks-autoscaler/probe", Effect: "NoSchedule"}},
	})
}

func TestTheProbeTellsEachReadingFromTheOthers(t *testing.T) {
	type readings = map[probe.Guess]string
	usual := readings{
		probe.CancelUnlisted:     "cancels_order",
		probe.CancelListed:       "removes_running_node",
		probe.CountWhileDeleting: "excluded",
		probe.RepeatedDelete:     "accepted",
		probe.ProvisioningDelete: "accepted",
		probe.TagsAtCreation:     "kept",
		probe.TagsOnUpdate:       "kept",
		probe.EmptyTags:          "clears",
		probe.RepeatedName:       "accepted",
		probe.CountZero:          "accepted",
		probe.TemplateEndpoint:   "net",
		probe.TemplateAgainst:    "unknown",
	}
	for name, c := range map[string]struct {
		behavior dokstest.Behavior
		differs  readings
	}{
		"the defaults": {},
		"orders outlive nodes": {dokstest.Behavior{OrdersOutliveNodes: true},
			readings{probe.CancelUnlisted: "removes_running_node"}},
		"unfinished nodes go": {dokstest.Behavior{Victim: dokstest.VictimUnfinished},
			readings{probe.CancelListed: "cancels_order"}},
		"the count drops late": {dokstest.Behavior{CountDropsOnRemoval: true},
			readings{probe.CountWhileDeleting: "included"}},
		"a repeat is not found": {dokstest.Behavior{RepeatDelete: dokstest.RepeatNotFound},
			readings{probe.RepeatedDelete: "not_found"}},
		"a repeat is refused": {dokstest.Behavior{RepeatDelete: dokstest.RepeatRefused},
			readings{probe.RepeatedDelete: "refused"}},
		"a repeat decrements": {dokstest.Behavior{RepeatDelete: dokstest.RepeatDecrements},
			readings{probe.RepeatedDelete: "removes_another_node"}},
		"both of those": {
			dokstest.Behavior{RepeatDelete: dokstest.RepeatDecrements, CountDropsOnRemoval: true},
			readings{probe.RepeatedDelete: "removes_another_node", probe.CountWhileDeleting: "included"},
		},
		"provisioning nodes stay": {dokstest.Behavior{ProvisioningDeleteStatus: 422},
			readings{probe.ProvisioningDelete: "refused"}},
		"tags are dropped": {dokstest.Behavior{ReservedTags: dokstest.TagsDropped},
			readings{probe.TagsAtCreation: "dropped", probe.TagsOnUpdate: "dropped", probe.EmptyTags: "unknown"}},
		"tags are refused": {dokstest.Behavior{ReservedTags: dokstest.TagsRefused},
			readings{probe.TagsAtCreation: "refused", probe.TagsOnUpdate: "refused", probe.EmptyTags: "unknown"}},
		"only at creation": {dokstest.Behavior{ReservedTags: dokstest.TagsDroppedOnCreate},
			readings{probe.TagsAtCreation: "dropped"}},
		"empty tags are ignored": {dokstest.Behavior{EmptyTagsIgnored: true}, readings{probe.EmptyTags: "ignored"}},
		"names are unique":       {dokstest.Behavior{UniquePoolNames: true}, readings{probe.RepeatedName: "refused"}},
		"no template": {dokstest.Behavior{FixedTemplateStatus: 404},
			readings{probe.TemplateEndpoint: "refused"}},
		"a gross template": {dokstest.Behavior{TemplateIsGross: true},
			readings{probe.TemplateEndpoint: "gross"}},
	} {
		for lagReading, lag := range map[string]dokstest.Lag{"none_seen": {},
			"trails": {List: 8 * time.Second, Pool: 4 * time.Second, Flicker: true}} {
			t.Run(name+"/"+lagReading, func(t *testing.T) {
				inWorld(t, func(w *world) {
					w.SetBehavior(c.behavior)
					w.SetTimings(dokstest.Timings{
						Listed:  10 * time.Second,
						Droplet: 30 * time.Second,
						Running: 2 * time.Minute,
						Gone:    30 * time.Second,
					})
					w.SetLag(lag)
					want := maps.Clone(usual)
					maps.Copy(want, c.differs)
					want[probe.ReadLag] = lagReading
					got, r := w.probe()
					assert.Equal(w.t, want, got)
					assert.Zero(w.t, r.status, "our rules cover every switch: %s", r.stderr)
					assert.NotRegexp(w.t, `[0-9a-f]{8}-|sample|doks-autoscaler-probe|`+dokstest.Token, r.stdout)
					assert.LessOrEqual(w.t, w.Outcomes().Ordered.API, 10, "as many as it quotes a price for")
					w.requireUntouched()
				})
			})
		}
	}
}

func (w *world) probe() (map[probe.Guess]string, result) {
	w.t.Helper()
	r := w.run("probe --yes -o json")
	readings := map[probe.Guess]string{}
	var report probe.Report
	require.NoError(w.t, json.Unmarshal([]byte(r.stdout), &report), r.stderr)
	for _, f := range report.Findings {
		readings[f.Guess] = f.Reading
	}
	return readings, r
}

func TestTheProbeSaysWhatItCannotTellOrCover(t *testing.T) {
	inWorld(t, func(w *world) {
		w.web.SetAutoScale(true, 1, 5)
		w.system.SetAutoScale(true, 1, 5)
		w.DenyScopes(dokstest.ScopeTagCreate)
		w.SetLag(dokstest.Lag{List: 3 * time.Minute})
		got, r := w.probe()
		assert.Equal(t, exit.Finding, r.status, r.stderr)
		assert.Equal(t, "unknown", got[probe.CancelUnlisted], "orders are listed at once")
		assert.Equal(t, "unknown", got[probe.TagsAtCreation])
		assert.Equal(t, "trails_too_far", got[probe.ReadLag])
		assert.Equal(t, "refused_for_last_fixed_pool", got[probe.CountZero])
	})
}

func TestTheProbeCleansUpHoweverItEnds(t *testing.T) {
	for _, after := range []time.Duration{time.Millisecond, time.Minute, 3 * time.Minute, 5 * time.Minute} {
		inWorld(t, func(w *world) {
			ctx, interrupt := context.WithTimeout(w.t.Context(), after)
			defer interrupt()
			assert.Equal(t, exit.Failure, w.exec(ctx, "probe", "--yes", "--cluster=sample").status)
			w.requireUntouched()
		})
	}
	for _, fault := range []dokstest.Fault{
		{Method: http.MethodPost, Effect: dokstest.ConnectionReset, AppliedAfter: 5 * time.Second},
		{Method: http.MethodPut},
		{Method: http.MethodDelete, Times: 3},
	} {
		inWorld(t, func(w *world) {
			w.Inject(fault)
			assert.Equal(t, exit.Failure, w.run("probe --yes").status)
			time.Sleep(time.Minute)
			w.requireUntouched()
		})
	}
}

func TestTheProbeAsksFirst(t *testing.T) {
	inWorld(t, func(w *world) {
		w.leaveScratchPool()
		r := w.run("probe")
		assert.Contains(t, r.stderr, "costs $0.18 at most")
		assert.Contains(t, w.run("probe --size=s-2vcpu-4g").stderr, "did you mean s-2vcpu-4gb?")
		assert.Empty(t, w.Writes())

		w.stdin = "y\nn\n"
		assert.Equal(t, exit.Failure, w.run("probe").status)
		assert.Len(t, w.Writes(), 1)
		w.requireUntouched()
	})
}
