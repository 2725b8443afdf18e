package externalgrpc_test

import (
	"context"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter/externalgrpc"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// fixture is a served provider in virtual time, with one pool of three nodes.
type fixture struct {
	*testing.T
	protos.CloudProviderClient
	conn     *grpc.ClientConn
	listener *bufconn.Listener
	sim      *dokstest.Simulator
	pool     *dokstest.Pool
	id       string
	provider *adapter.Provider
	server   *externalgrpc.Server
}

func simulate(t *testing.T, test func(f *fixture), settings ...string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, sim: dokstest.New(), listener: bufconn.Listen(1 << 20)}
		tags := []string{pooltags.Prefix + "enabled:true"}
		for _, s := range settings {
			tags = append(tags, pooltags.Prefix+s)
		}
		f.pool = f.sim.AddPool(dokstest.PoolSpec{Name: "web", Count: 3, Tags: tags})
		f.id = f.pool.ID()
		var err error
		f.provider, err = adapter.New(
			nodepools.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: dokstest.URL},
			adapter.Options{},
			nodepools.WithTransport(f.sim.Transport()),
			nodepools.WithLogger(logr.Discard()),
		)
		require.NoError(t, err)

		server := grpc.NewServer()
		f.server = externalgrpc.Register(server, f.provider)
		go func() { _ = server.Serve(f.listener) }()
		defer server.Stop()
		f.connect()
		defer func() { _ = f.conn.Close() }()
		test(f)
	})
}

func (f *fixture) load() { require.NoError(f, f.provider.Refresh(f.Context())) }

func (f *fixture) connect() {
	if f.conn != nil {
		require.NoError(f, f.conn.Close())
	}
	var err error
	f.conn, err = grpc.NewClient(
		"passthrough:///provider",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return f.listener.DialContext(ctx)
		}),
	)
	require.NoError(f, err)
	f.CloudProviderClient = protos.NewCloudProviderClient(f.conn)
}

func must[T any](reply T, err error) T {
	if err != nil {
		panic(err)
	}
	return reply
}

func (f *fixture) target() int {
	return int(must(f.NodeGroupTargetSize(f.Context(), &protos.NodeGroupTargetSizeRequest{Id: f.id})).GetTargetSize())
}

func (f *fixture) increase(delta int32) error {
	_, err := f.NodeGroupIncreaseSize(f.Context(), &protos.NodeGroupIncreaseSizeRequest{Id: f.id, Delta: delta})
	return err
}

func TestCallsFailUntilLoaded(t *testing.T) {
	simulate(t, func(f *fixture) {
		_, err := f.NodeGroups(f.Context(), &protos.NodeGroupsRequest{})
		assert.Equal(f, codes.Unavailable, status.Code(err))
		assert.Equal(
			f,
			"doks.digitalocean.com/gpu-brand",
			must(f.GPULabel(f.Context(), &protos.GPULabelRequest{})).GetLabel(),
		)
		assert.False(f, f.server.Active())
	})
}

func TestScaling(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.load()
		ctx := f.Context()
		group := must(f.NodeGroups(ctx, &protos.NodeGroupsRequest{})).GetNodeGroups()[0]
		assert.Equal(f, f.id, group.GetId())
		assert.Equal(f, [2]int32{2, 9}, [2]int32{group.GetMinSize(), group.GetMaxSize()})
		assert.Contains(f, group.GetDebug(), "web")
		assert.Nil(f, must(f.NodeGroupForNode(ctx, &protos.NodeGroupForNodeRequest{})).GetNodeGroup())
		assert.Len(f, must(f.GetAvailableGPUTypes(ctx, &protos.GetAvailableGPUTypesRequest{})).GetGpuTypes(), 2)

		f.pool.Stall(dokstest.All, dokstest.NeverListed)
		require.NoError(f, f.increase(2))
		require.ErrorContains(f, f.increase(9), "above its max")
		must(f.NodeGroupDecreaseTargetSize(ctx, &protos.NodeGroupDecreaseTargetSizeRequest{Id: f.id, Delta: -1}))
		must(f.NodeGroupDeleteNodes(ctx, &protos.NodeGroupDeleteNodesRequest{
			Id:    f.id,
			Nodes: []*protos.ExternalGrpcNode{{ProviderID: "digitalocean://101"}},
		}))
		assert.Equal(f, 3, f.target())
		nodes := func() []*protos.Instance {
			return must(f.NodeGroupNodes(ctx, &protos.NodeGroupNodesRequest{Id: f.id})).GetInstances()
		}
		var states []string
		for _, in := range nodes() {
			states = append(states, in.GetStatus().GetInstanceState().String())
		}
		assert.Equal(f, []string{"instanceDeleting", "instanceRunning", "instanceRunning", "instanceCreating"}, states)

		time.Sleep(15 * time.Minute)
		must(f.Refresh(ctx, &protos.RefreshRequest{}))
		late := nodes()[2]
		assert.Equal(f, "NotDelivered", late.GetStatus().GetErrorInfo().GetErrorCode())
		assert.EqualValues(f, 1, late.GetStatus().GetErrorInfo().GetInstanceErrorClass())
		request := &protos.NodeGroupForNodeRequest{Node: &protos.ExternalGrpcNode{ProviderID: late.GetId()}}
		assert.Equal(f, f.id, must(f.NodeGroupForNode(ctx, request)).GetNodeGroup().GetId())

		_, err := f.NodeGroupNodes(ctx, &protos.NodeGroupNodesRequest{Id: "other"})
		assert.Equal(f, codes.NotFound, status.Code(err))
		must(f.Cleanup(ctx, &protos.CleanupRequest{}))
		require.NoError(f, f.increase(1), "a sidecar outlives its autoscaler")
	}, "min:2", "max:9")
}

func TestStandbyReloadsBeforeItsFirstAnswer(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.load()
		time.Sleep(3 * time.Hour)
		f.pool.Resize(5) // the old leader's last order
		assert.Equal(f, 5, f.target())
		assert.True(f, f.server.Active())
		require.NoError(f, f.increase(2))
		assert.Empty(f, f.sim.Writes())
	})
}

func TestRestartedAutoscalerIsToldFromAReconnectedOne(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.load()
		require.NoError(f, f.increase(1))
		must(f.GPULabel(f.Context(), &protos.GPULabelRequest{}))
		require.NoError(f, f.increase(1))
		f.connect()
		require.NoError(f, f.increase(1))
		assert.Equal(f, 6, f.target())

		f.connect()
		must(f.GPULabel(f.Context(), &protos.GPULabelRequest{}))
		require.NoError(f, f.increase(4))
		assert.Equal(f, 7, f.target())
	})
}

func TestFirstCallEndsWithin30SecondsWhenTheAPIHangs(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.load()
		time.Sleep(2 * time.Hour)
		f.sim.Inject(dokstest.Fault{Route: dokstest.RoutePools, Effect: dokstest.Hang})
		f.sim.Inject(dokstest.Fault{Method: http.MethodPut, Effect: dokstest.Hang})
		start := time.Now()
		require.Error(f, f.increase(1))
		assert.LessOrEqual(f, time.Since(start), 30*time.Second)
	})
}

func TestMissingTemplateIsUnimplemented(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.sim.Inject(dokstest.Fault{Route: dokstest.RouteTemplate})
		f.sim.Inject(dokstest.Fault{Route: dokstest.RouteSizes})
		f.load()
		_, err := f.NodeGroupTemplateNodeInfo(f.Context(), &protos.NodeGroupTemplateNodeInfoRequest{Id: f.id})
		assert.Equal(f, codes.Unimplemented, status.Code(err))
	})
}

func TestLeadershipEndsAndReturns(t *testing.T) {
	simulate(t, func(f *fixture) {
		f.load()
		loops := func(every time.Duration) {
			for range 3 {
				must(f.Refresh(f.Context(), &protos.RefreshRequest{}))
				time.Sleep(every)
			}
		}
		loops(10 * time.Second)
		assert.True(f, f.server.Active())
		time.Sleep(40 * time.Second)
		assert.False(f, f.server.Active(), "it has died")

		f.pool.Resize(5) // by the other replica
		f.connect()
		assert.Equal(f, 5, f.target())
		require.NoError(f, f.increase(2))
		assert.Empty(f, f.sim.Writes())

		loops(2 * time.Minute)
		assert.True(f, f.server.Active(), "a long scan interval is no silence")
		must(f.Cleanup(f.Context(), &protos.CleanupRequest{}))
		assert.False(f, f.server.Active())
	})
}
