package reporter

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/record"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/decision"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	workers "github.com/doks-autoscaler/doks-autoscaler/internal/daemon/drain"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/journal"
	"github.com/doks-autoscaler/doks-autoscaler/internal/history"
	"github.com/doks-autoscaler/doks-autoscaler/internal/kube/view"
	"github.com/doks-autoscaler/doks-autoscaler/internal/logtest"
)

func TestEachDecisionGivesOneLineOneEventOneCountAndOneEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sim := dokstest.New()
		kube := fake.NewSimpleClientset()
		events := record.NewFakeRecorder(100)
		registry := prometheus.NewRegistry()
		web := sim.AddPool(dokstest.PoolSpec{
			Name:  "web",
			Count: 2,
			Tags:  []string{"cluster-autoscaler-enabled:true", "cluster-autoscaler-size:c-4"},
		})
		var log logtest.Log
		j := journal.New(registry, log.Logger(0))
		provider, err := adapter.New(
			nodepools.Config{
				ClusterID:     dokstest.ClusterID,
				Token:         dokstest.Token,
				URL:           dokstest.URL,
				MaxHourlyCost: new(0.5),
			},
			adapter.Options{},
			nodepools.WithTransport(sim.Transport()),
			nodepools.WithLogger(log.Logger(0)),
			nodepools.WithDecisions(j.Keep),
		)
		require.NoError(t, err)
		defer provider.Cleanup()
		r := &Reporter{
			Provider:      provider,
			ClusterID:     dokstest.ClusterID,
			Consolidation: func() workers.Status { return workers.Status{} },
			View:          view.Once(kube),
			ConfigMaps: kube.CoreV1().
				ConfigMaps("ours"),
			Events:    events,
			Decisions: j.Subscribe(),
			Check:     func(context.Context) error { return nil },
		}
		all := 0
		reasonsWithin := func(d time.Duration) (reasons []string) {
			for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(10 * time.Second) {
				require.NoError(t, provider.Refresh(t.Context()))
				r.Sync(t.Context())
			}
			for len(events.Events) > 0 {
				reasons = append(reasons, strings.Fields(<-events.Events)[1])
				all++
			}
			return reasons
		}
		assert.Empty(t, reasonsWithin(time.Minute))
		group := provider.NodeGroup(web.ID())
		sibling := provider.NodeGroup(web.ID() + "-c-4")
		first := web.State().Nodes[0]

		require.NoError(t, group.DeleteNodes(t.Context(), []adapter.Node{{ProviderID: first.ProviderID()}}))
		assert.Equal(t, []string{"PoolChanged"}, reasonsWithin(time.Minute))

		sim.SetSoldOut("c-4", true)
		require.Error(t, sibling.IncreaseSize(t.Context(), 1))
		assert.Equal(
			t,
			[]string{"ChangeFailed", "SizeSoldOut"},
			reasonsWithin(time.Minute),
			"a size without a pool is paused too",
		)
		sim.SetSoldOut("c-4", false)
		assert.Equal(t, []string{"PoolFreed"}, reasonsWithin(10*time.Minute))

		require.NoError(t, sibling.IncreaseSize(t.Context(), 3))
		assert.Equal(
			t,
			[]string{"SiblingCreated", "BudgetReached"},
			reasonsWithin(5*time.Minute),
			"web can still afford a node",
		)
		sim.Pools()[1].Resize(0)
		assert.Equal(t, []string{"PoolFreed", "SiblingDeleted"}, reasonsWithin(90*time.Minute))

		j.Record(decision.Decision{
			Kind:    decision.Move,
			Outcome: decision.Failed,
			Nodes:   []string{"a"},
			Move:    &decision.MoveDetails{Kind: "repack", UIDs: map[string]types.UID{"a": "1"}},
		})
		assert.Equal(t, []string{"MoveFailed"}, reasonsWithin(time.Minute))

		stored := history.Find(t.Context(), kube, "ours", dokstest.ClusterID).Decisions.All
		require.Len(t, stored, all)
		assert.Equal(t, decision.Decision{
			At:           stored[0].At,
			Kind:         decision.Removal,
			Outcome:      decision.Applied,
			Pool:         "web",
			PoolID:       web.ID(),
			Nodes:        []string{first.Name},
			What:         "Delete node " + first.Name + " of pool web",
			Why:          stored[0].Why,
			HourlyChange: -0.03571,
		}, stored[0])
		assert.Len(t, log.Lines("Changed the pool"), 3)
		assert.Len(t, log.Lines("restricted", "sold_out"), 1)
		assert.NoError(t, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP doks_autoscaler_decisions_total Decisions, as report lists them.
# TYPE doks_autoscaler_decisions_total counter
doks_autoscaler_decisions_total{kind="move",outcome="failed"} 1
doks_autoscaler_decisions_total{kind="pause",outcome="ended"} 2
doks_autoscaler_decisions_total{kind="pause",outcome="started"} 2
doks_autoscaler_decisions_total{kind="removal",outcome="applied"} 1
doks_autoscaler_decisions_total{kind="sibling",outcome="applied"} 2
doks_autoscaler_decisions_total{kind="sibling",outcome="sold_out"} 1
`), "doks_autoscaler_decisions_total"))
	})
}
