package provider_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
)

func (f *fixture) scrape() string {
	f.Helper()
	families, err := f.registry.Gather()
	require.NoError(f, err)
	var text strings.Builder
	for _, family := range families {
		_, err := expfmt.MetricFamilyToText(&text, family)
		require.NoError(f, err)
	}
	return text.String()
}

func TestMetrics(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.config.MaxHourlyCost = new(50.0)
		q := f.sim.AddPool(dokstest.PoolSpec{Name: "Q", Count: 1})
		g := f.start()
		f.grow(g, 2)
		f.sim.SetSoldOut(small, true)
		require.Error(f, g.IncreaseSize(f.Context(), 1))
		time.Sleep(7 * time.Second)

		p := fmt.Sprintf(`pool="P",pool_id=%q`, f.p.ID())
		for _, line := range []string{
			`pool_target_nodes{` + p + `} 5`, `pool_min_nodes{` + p + `} 1`, `pool_max_nodes{` + p + `} 5`,
			`pool_instances{` + p + `,state="pending"} 2`, `pool_restricted{` + p + `,reason="sold_out"} 1`,
			`pool_restricted{pool="Q",pool_id="` + q.ID() + `",reason="not_enabled"} 1`,
			`changes_total{operation="increase",outcome="applied",` + p + `} 1`,
			`changes_total{operation="increase",outcome="sold_out",` + p + `} 1`,
			`api_requests_total{code="422",method="PUT",route="/v2/kubernetes/clusters/{}/node_pools/{}"} 1`,
			fmt.Sprint("api_rate_limit_remaining ", 5000-f.sim.RequestCount()), "listing_age_seconds 7",
			"max_hourly_cost_dollars 50",
		} {
			assert.Contains(f, f.scrape(), "doks_autoscaler_"+line+"\n")
		}
		problems, err := testutil.GatherAndLint(f.registry)
		require.NoError(f, err)
		assert.Empty(f, problems)

		f.p.Delete()
		f.run(20 * time.Minute)
		assert.NotContains(f, f.scrape(), f.p.ID())
	})
}
