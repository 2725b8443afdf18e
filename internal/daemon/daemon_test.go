package daemon_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/pooltags"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// setUp returns a simulator with one pool, and options that serve it on a socket.
func setUp(tb testing.TB, nodes int) (*dokstest.Simulator, daemon.Options) {
	tb.Helper()
	sim := dokstest.New()
	sim.AddPool(dokstest.PoolSpec{Name: "web", Count: nodes, Tags: []string{pooltags.Prefix + "enabled:true"}})
	api := httptest.NewServer(sim)
	tb.Cleanup(api.Close)
	// The test's own directory can be too long a path for a socket.
	dir, err := os.MkdirTemp("", "doks") //nolint:usetesting // see above
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = os.RemoveAll(dir) })
	return sim, daemon.Options{
		Config: nodepools.Config{ClusterID: dokstest.ClusterID, Token: dokstest.Token, URL: api.URL},
		Listen: "unix://" + filepath.Join(dir, "p.sock"), Log: logr.Discard(),
	}
}

func start(tb testing.TB, o daemon.Options) *daemon.Daemon {
	tb.Helper()
	svc, err := daemon.Start(tb.Context(), o)
	require.NoError(tb, err)
	tb.Cleanup(svc.Stop)
	return svc
}

func dial(tb testing.TB, target string, creds credentials.TransportCredentials) *grpc.ClientConn {
	tb.Helper()
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(creds), grpc.WithNoProxy())
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = conn.Close() })
	return conn
}

func get(t *testing.T, svc *daemon.Daemon, path string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(
		t.Context(),
		http.MethodGet,
		"http://"+svc.MetricsAddress().String()+path,
		http.NoBody,
	)
	require.NoError(t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func TestStaysAliveAndNotReadyWhileTheAPIIsDown(t *testing.T) {
	sim, o := setUp(t, 2)
	o.MetricsAddress = "127.0.0.1:0"
	mend := sim.Inject(dokstest.Fault{Status: http.StatusServiceUnavailable})
	svc := start(t, o)
	conn := dial(t, o.Listen, insecure.NewCredentials())
	health := func() string {
		reply, err := healthpb.NewHealthClient(conn).Check(t.Context(), &healthpb.HealthCheckRequest{})
		require.NoError(t, err)
		return reply.GetStatus().String()
	}
	require.Eventually(t, func() bool { return sim.RequestCount() >= 2 }, time.Minute, 10*time.Millisecond)
	assert.Equal(t, "NOT_SERVING", health())
	assert.Equal(t, "200 ok\n", get(t, svc, "/healthz"))
	assert.Contains(t, get(t, svc, "/readyz"), "503 ")

	mend()
	<-svc.Ready()
	assert.Equal(t, "SERVING", health())
	assert.Equal(t, "200 ok\n", get(t, svc, "/readyz"))
	assert.Contains(t, get(t, svc, "/metrics"), "doks_autoscaler_active 0")
	_, err := protos.NewCloudProviderClient(conn).NodeGroups(t.Context(), &protos.NodeGroupsRequest{})
	require.NoError(t, err)
	assert.Contains(t, get(t, svc, "/metrics"), "doks_autoscaler_active 1")
}

func TestStopFinishesWritesAndEndsStreams(t *testing.T) {
	sim, o := setUp(t, 2)
	svc := start(t, o)
	<-svc.Ready()
	conn := dial(t, o.Listen, insecure.NewCredentials())

	stream, err := reflectionpb.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	require.NoError(t, err)
	require.NoError(t, stream.Send(
		&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}},
	))
	services, err := stream.Recv()
	require.NoError(t, err)
	assert.Contains(t, services.String(), protos.CloudProvider_ServiceDesc.ServiceName)

	stopped := make(chan struct{})
	sim.SetHooks(dokstest.Hooks{Before: func(r dokstest.Request) {
		if r.IsWrite() {
			go func() { svc.Stop(); close(stopped) }()
			time.Sleep(300 * time.Millisecond)
		}
	}})
	_, err = protos.NewCloudProviderClient(conn).
		NodeGroupIncreaseSize(t.Context(), &protos.NodeGroupIncreaseSizeRequest{Id: sim.Pools()[0].ID(), Delta: 1})
	require.NoError(t, err)
	<-stopped
	assert.NoFileExists(t, svc.Address().String())
}

func TestSocketIsPrivateAndOnlyAStaleOneIsReplaced(t *testing.T) {
	_, o := setUp(t, 1)
	path := o.Listen[len("unix://"):]
	require.NoError(t, os.WriteFile(path, []byte("precious"), 0o600))
	_, err := daemon.Start(t.Context(), o)
	require.ErrorContains(t, err, "is not a socket")
	require.NoError(t, os.Remove(path))

	stale, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	require.NoError(t, err)
	_, err = daemon.Start(t.Context(), o)
	require.ErrorContains(t, err, "another process is serving")
	stale.SetUnlinkOnClose(false)
	require.NoError(t, stale.Close())

	start(t, o)
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode().Perm())
}

func TestBadAddressesAreRefused(t *testing.T) {
	_, o := setUp(t, 1)
	for address, want := range map[string]string{
		":0": "--insecure", "0.0.0.0:0": "--insecure", "[::]:0": "--insecure",
		"/run/p.sock": "write host:port or unix:///path", "unix:p.sock": "write host:port", "unix://p.sock": "absolute",
	} {
		o.Listen = address
		_, err := daemon.Start(t.Context(), o)
		require.ErrorContains(t, err, want, address)
	}
}

// BenchmarkCall holds NodeGroupForNode at 1,000 nodes against a call that does nothing.
func BenchmarkCall(b *testing.B) {
	_, o := setUp(b, 1000)
	<-start(b, o).Ready()
	client := protos.NewCloudProviderClient(dial(b, o.Listen, insecure.NewCredentials()))
	request := &protos.NodeGroupForNodeRequest{
		Node: &protos.ExternalGrpcNode{ProviderID: "digitalocean://600", Name: "web-abcde"},
	}
	// The two alternate, so that a change in the machine's load meets both alike.
	var empty, forNode time.Duration
	for b.Loop() {
		start := time.Now()
		_, emptyErr := client.GPULabel(b.Context(), &protos.GPULabelRequest{})
		between := time.Now()
		reply, err := client.NodeGroupForNode(b.Context(), request)
		empty += between.Sub(start)
		forNode += time.Since(between)
		if emptyErr != nil || reply.GetNodeGroup() == nil {
			b.Fatal(emptyErr, err)
		}
	}
	b.ReportMetric(float64(empty.Nanoseconds())/float64(b.N), "ns/empty")
	b.ReportMetric(float64(forNode.Nanoseconds())/float64(b.N), "ns/NodeGroupForNode")
	b.ReportMetric(float64(forNode)/float64(empty), "ratio")
}
