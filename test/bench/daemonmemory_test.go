//go:build e2e

package bench

import (
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// TestDaemonMemory measures `serve` while it consolidates a large cluster. It needs no autoscaler.
func TestDaemonMemory(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("reads resident memory from /proc")
	}
	c := startLargeCluster(t, clusterSize{nodes: 1000, pods: 30_000, budgets: 1000}.percent(*commandsPercent))
	for _, pool := range c.cloud.Pools() {
		pool.SetTags(append(pool.State().Tags, harness.Tags("consolidate-after:5s", "spare:auto")...)...)
	}
	provider := harness.StartProvider(t, c.cloud.WriteConfig(), "--kubeconfig="+c.kubeconfig)
	provider.WaitUntilReady()
	client := provider.Dial()
	const loops, scanInterval = 18, 10 * time.Second
	for range loops {
		_, err := client.Refresh(t.Context(), &protos.RefreshRequest{})
		require.NoError(t, err)
		time.Sleep(scanInterval)
	}
	moves := strings.Count(provider.Log(), "Starting a move")
	require.Positive(t, moves, "the daemon has begun no move:\n%s", provider.Log())
	t.Logf("resident memory of serve after %d moves have begun: %.0f MiB, with a peak of %s", moves,
		mebibytes(t, provider.PID(), "VmRSS"), target(300).beside("%.0f MiB", mebibytes(t, provider.PID(), "VmHWM")))
}
