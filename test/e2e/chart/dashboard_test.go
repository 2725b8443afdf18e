//go:build e2e

package chart

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

func TestEveryQueryOfTheDashboardReturnsData(t *testing.T) {
	mustRun(t, "prometheus", "--version")
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	stored := find[corev1.ConfigMap](
		t,
		render(t, "metrics.enabled=true", "metrics.dashboard.enabled=true"),
		"ConfigMap/"+name+"-dashboard",
	)
	require.NoError(t, json.Unmarshal([]byte(stored.Data[name+".json"]), &dashboard))
	require.NotEmpty(t, dashboard.Panels)

	c := startCluster(t, harness.ClusterOptions{})
	cloud := harness.StartCloud(t)
	cloud.SetRateLimit(100_000, 0) // for its headers
	web := cloud.AddPool(dokstest.PoolSpec{Name: "web", Count: 1, Tags: harness.Tags("enabled:true")})
	c.JoinNodes(cloud, harness.NodeOptions{})
	provider := harness.StartProvider(
		t,
		cloud.WriteConfig("max_hourly_cost: 1", "refresh_interval: 1s"),
		"--kubeconfig="+c.Kubeconfig,
	)
	provider.WaitUntilReady()
	client := provider.Dial()
	_, err := client.NodeGroupIncreaseSize(t.Context(), &protos.NodeGroupIncreaseSizeRequest{Id: web.ID(), Delta: 1})
	require.NoError(t, err)

	address := harness.FreeAddress(t)
	config := fmt.Sprintf(
		`scrape_configs: [{job_name: ours, scrape_interval: 1s, static_configs: [{targets: [%q], labels: {namespace: `+
			`%s}}]}]`,
		provider.MetricsAddress,
		name,
	)
	prometheus := harness.StartProcess(t, "prometheus", exec.Command(
		"prometheus",
		"--config.file="+harness.WriteFile(t, "prometheus.yaml", config),
		"--storage.tsdb.path="+t.TempDir(),
		"--web.listen-address="+address,
	))
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			prometheus.WaitFor("data for "+target.Expr, func() bool {
				_, err := client.Refresh(t.Context(), &protos.RefreshRequest{})
				require.NoError(t, err)
				reply, _ := harness.Get(address, "/api/v1/query?query="+url.QueryEscape(target.Expr))
				return strings.Contains(reply, `"value"`) && !strings.Contains(reply, "NaN")
			})
		}
	}
}
