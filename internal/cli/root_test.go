package cli_test

import (
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli"
)

func run(ctx context.Context, argv ...string) (status int, output string) {
	var out strings.Builder
	return cli.Main(ctx, argv, &out, &out), out.String()
}

func TestDemo(t *testing.T) {
	status, out := run(t.Context(), "doks-autoscaler", "demo")
	require.Zero(t, status, out)
	for _, part := range []string{"scaled from 2 to 5", "min 5 is above max 2", "[placeholder ", "deleting]",
		"picks s-2vcpu-4gb", "3 Droplets bought, 2 nodes deleted by name and 0 running"} {
		assert.Contains(t, out, part)
	}
}

func TestUnderTheAutoscalersNameTheProgramIsRun(t *testing.T) {
	status, out := run(t.Context(), "./cluster-autoscaler", "--help")
	assert.Zero(t, status)
	assert.Contains(t, out, "--autoscaler-binary")
}

func TestFailuresExitWith2AndNeverShowAToken(t *testing.T) {
	for want, args := range map[string][]string{
		"see doks-autoscaler serve --help": {"serve", "--token=dop_v1_secret"},
		"--cloud-config is missing":        {"serve"},
		"cannot read the cloud config":     {"serve", "--cloud-config=dop_v1_secret"},
		"Did you mean this?":               {"serv"},
	} {
		status, out := run(t.Context(), append([]string{"doks-autoscaler"}, args...)...)
		assert.Equal(t, 2, status)
		assert.Contains(t, out, want)
		assert.NotContains(t, out, "secret")
	}
}

func TestServeStopsCleanlyOnSIGTERM(t *testing.T) {
	sim := dokstest.New()
	sim.AddPool(dokstest.PoolSpec{Name: "web", Count: 1})
	sim.SetHooks(dokstest.Hooks{After: func(r dokstest.Request) {
		if r.Route == dokstest.RoutePools {
			assert.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGTERM))
		}
	}})
	api := httptest.NewServer(sim)
	defer api.Close()
	config := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(
		config,
		fmt.Appendf(nil, "cluster_id: %s\ntoken: %s\nurl: %s\n", dokstest.ClusterID, dokstest.Token, api.URL),
		0o600,
	))

	assert.Zero(t, cli.Main(
		t.Context(),
		[]string{"doks-autoscaler", "serve", "--cloud-config", config, "--listen", "127.0.0.1:0"},
		io.Discard,
		io.Discard,
	))
	assert.Positive(t, sim.RequestCount())
}
