package daemon_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"

	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

func TestAPauseStopsTheAutoscalersScaleDown(t *testing.T) {
	const state = "ours/configmaps/doks-autoscaler-state"
	paused := &corev1.ConfigMap{Data: map[string]string{"pause-v1.json": `{"since":"2000-01-01T00:00:00Z"}`}}
	var objects sync.Map
	objects.Store(state, paused)
	sim, o := setUp(t, 3)
	o.Kubernetes = serving(t, &objects)
	o.MetricsAddress = "127.0.0.1:0"
	svc := start(t, o)
	<-svc.Ready()
	client := protos.NewCloudProviderClient(dial(t, o.Listen, insecure.NewCredentials()))
	web := sim.Pools()[0]
	minInNextLoop := func() int {
		_, err := client.Refresh(t.Context(), &protos.RefreshRequest{})
		require.NoError(t, err)
		return svc.Provider().NodeGroup(web.ID()).MinSize()
	}

	assert.Equal(t, 3, minInNextLoop(), "it holds from the first loop")
	assert.Regexp(t, `doks_autoscaler_pool_restricted\{.*reason="paused"\} 1`, get(t, svc, "/metrics"))
	objects.Delete(state)
	assert.Equal(t, 1, minInNextLoop())

	// The autoscaler has begun to drain a node when the next pause comes.
	objects.Store(state, paused)
	_, err := client.NodeGroupDeleteNodes(t.Context(), &protos.NodeGroupDeleteNodesRequest{
		Id:    web.ID(),
		Nodes: []*protos.ExternalGrpcNode{{ProviderID: web.State().Nodes[0].ProviderID()}},
	})
	require.ErrorContains(t, err, "doks-autoscaler resume ends that")
	assert.Empty(t, sim.Writes())
	metrics := get(t, svc, "/metrics")
	assert.Contains(t, metrics, `doks_autoscaler_decisions_total{kind="pause",outcome="started"} 2`)
	assert.Contains(t, metrics, `doks_autoscaler_decisions_total{kind="pause",outcome="ended"} 1`)
}
