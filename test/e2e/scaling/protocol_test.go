//go:build e2e

package scaling

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
	"github.com/doks-autoscaler/doks-autoscaler/test/e2e/harness"
)

// This test plays the autoscaler's part itself, so it runs where no such binary is at hand.
func TestServeOnARealControlPlane(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	cluster := harness.StartCluster(t, harness.ClusterOptions{})
	cloud := harness.StartCloud(t)
	cloud.AddPool(dokstest.PoolSpec{Name: "system", Count: 1})
	pool := cloud.AddPool(dokstest.PoolSpec{
		Name:   "gpu",
		Size:   nvidia,
		Labels: map[string]string{"team": "ml"},
		Tags:   harness.Tags("enabled:true", "min:0", "scale-to-zero:true"),
	})
	cluster.JoinNodes(cloud, harness.NodeOptions{})

	endOutage := cloud.Inject(dokstest.Fault{Status: http.StatusServiceUnavailable})
	provider := harness.StartProvider(t, cloud.WriteConfig(quickRefresh))
	provider.WaitFor("a second attempt", func() bool { return cloud.RequestCount() > 1 })
	assert.False(t, provider.Ready())
	endOutage()
	provider.WaitUntilReady()
	client := provider.Dial()

	// Whatever the template promises, a pod must find on the real node, beside the system pods.
	reply, err := client.NodeGroupTemplateNodeInfo(ctx, &protos.NodeGroupTemplateNodeInfoRequest{Id: pool.ID()})
	require.NoError(t, err)
	var template corev1.Node
	require.NoError(t, template.Unmarshal(reply.GetNodeBytes()))
	delete(template.Labels, corev1.LabelHostname)
	delete(template.Labels, "doks.digitalocean.com/node-id")
	require.Equal(t, "ml", template.Labels["team"])
	cluster.CreatePods(harness.Pods{
		Name: "train", Count: 2, GPU: "nvidia.com/gpu", Selector: template.Labels,
		CPU:     fmt.Sprintf("%dm", template.Status.Allocatable.Cpu().MilliValue()-harness.SystemMilliCPU),
		Memory:  fmt.Sprint(template.Status.Allocatable.Memory().Value() - harness.SystemMiB<<20),
		Storage: template.Status.Allocatable.StorageEphemeral().String(),
	})
	_, err = client.NodeGroupIncreaseSize(ctx, &protos.NodeGroupIncreaseSizeRequest{Id: pool.ID(), Delta: 2})
	require.NoError(t, err)
	cluster.WaitForPods("train", 2)

	// Of the registered Nodes, exactly the pool's map to its group.
	var ours []*protos.ExternalGrpcNode
	provider.WaitFor("the new Nodes to have a group", func() bool {
		_, err := client.Refresh(ctx, &protos.RefreshRequest{})
		require.NoError(t, err)
		ours = slices.DeleteFunc(registered(t, cluster), func(node *protos.ExternalGrpcNode) bool {
			reply, err := client.NodeGroupForNode(ctx, &protos.NodeGroupForNodeRequest{Node: node})
			require.NoError(t, err)
			return reply.GetNodeGroup().GetId() != pool.ID()
		})
		return len(ours) == 2
	})
	_, err = client.NodeGroupDeleteNodes(ctx, &protos.NodeGroupDeleteNodesRequest{Id: pool.ID(), Nodes: ours[:1]})
	require.NoError(t, err)
	harness.WaitFor(t, "the Node and its pod to go", func() bool { return len(cluster.RunningPods("train")) == 1 })

	assert.Equal(t, ours[1].GetName(), cluster.RunningPods("train")[0].Spec.NodeName)
	two := dokstest.Tally{API: 2}
	assert.Equal(t, dokstest.Outcomes{Ordered: two, Bought: two, Deleted: 1}, cloud.Outcomes())
	assert.Zero(t, provider.Stop())
	assert.NotContains(t, provider.Log(), dokstest.Token)
}

func registered(t *testing.T, cluster *harness.Cluster) []*protos.ExternalGrpcNode {
	list, err := cluster.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	var nodes []*protos.ExternalGrpcNode
	for _, node := range list.Items {
		nodes = append(nodes, &protos.ExternalGrpcNode{
			Name:       node.Name,
			ProviderID: node.Spec.ProviderID,
			Labels:     node.Labels,
		})
	}
	return nodes
}
