//go:build e2e

package bench

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

var memoryLoops = flag.Int("memory-loops", 10_000, "loops over which memory is watched")

func TestMemory(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("reads resident memory from /proc")
	}
	cloud := startCloud(t)
	cloud.SetTimings(dokstest.Timings{})
	provider := harness.StartProvider(t, cloud.WriteConfig("refresh_interval: 0s"))
	provider.WaitUntilReady()
	client := provider.Dial()
	pools := cloud.Pools()

	var report strings.Builder
	for loop := 1; loop <= *memoryLoops; loop++ {
		pool := pools[loop%len(pools)]
		readLoop(t, client, pool.ID())
		// Nodes come and go, so that whatever is kept for each would show.
		if loop%21 == 0 {
			renewNode(t, client, pool)
		}
		if loop == 1 || loop%max(1, *memoryLoops/10) == 0 {
			fmt.Fprintf(&report, "loop %5d  %5.1f MiB\n", loop, mebibytes(t, provider.PID(), "VmRSS"))
		}
	}
	require.Equal(t, *memoryLoops/21, cloud.Outcomes().Deleted)
	t.Logf("resident memory of serve, %d nodes in %d pools, %d API requests\n%speak        %5.1f MiB",
		*nodeCount, *poolCount, cloud.RequestCount(), &report, mebibytes(t, provider.PID(), "VmHWM"))
}

// readLoop makes the calls of an autoscaler's loop, but those about nodes for one pool alone.
func readLoop(t *testing.T, client protos.CloudProviderClient, id string) {
	ctx := t.Context()
	_, err := client.Refresh(ctx, &protos.RefreshRequest{})
	require.NoError(t, err)
	groups, err := client.NodeGroups(ctx, &protos.NodeGroupsRequest{})
	require.NoError(t, err)
	require.Len(t, groups.GetNodeGroups(), *poolCount)
	_, err = client.NodeGroupTargetSize(ctx, &protos.NodeGroupTargetSizeRequest{Id: id})
	require.NoError(t, err)
	_, err = client.NodeGroupTemplateNodeInfo(ctx, &protos.NodeGroupTemplateNodeInfoRequest{Id: id})
	require.NoError(t, err)
	_, err = client.NodeGroupGetOptions(ctx, &protos.NodeGroupAutoscalingOptionsRequest{
		Id:       id,
		Defaults: &protos.NodeGroupAutoscalingOptions{},
	})
	require.Contains(t, []codes.Code{codes.OK, codes.Unimplemented}, status.Code(err))
	nodes, err := client.NodeGroupNodes(ctx, &protos.NodeGroupNodesRequest{Id: id})
	require.NoError(t, err)
	for _, instance := range nodes.GetInstances() {
		_, err := client.NodeGroupForNode(
			ctx,
			&protos.NodeGroupForNodeRequest{Node: &protos.ExternalGrpcNode{ProviderID: instance.GetId()}},
		)
		require.NoError(t, err)
	}
}

func renewNode(t *testing.T, client protos.CloudProviderClient, pool *dokstest.Pool) {
	oldest := &protos.ExternalGrpcNode{ProviderID: pool.State().Nodes[0].ProviderID()}
	_, err := client.NodeGroupIncreaseSize(t.Context(), &protos.NodeGroupIncreaseSizeRequest{Id: pool.ID(), Delta: 1})
	require.NoError(t, err)
	_, err = client.NodeGroupDeleteNodes(t.Context(), &protos.NodeGroupDeleteNodesRequest{
		Id:    pool.ID(),
		Nodes: []*protos.ExternalGrpcNode{oldest},
	})
	require.NoError(t, err)
}

func mebibytes(t *testing.T, pid int, field string) float64 {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	_, rest, _ := strings.Cut(string(data), field+":")
	var kib float64
	_, err = fmt.Sscan(rest, &kib)
	require.NoError(t, err)
	return kib / 1024
}
