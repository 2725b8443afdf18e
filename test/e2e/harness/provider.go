package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// Provider is a running `doks-autoscaler serve`.
type Provider struct {
	*Process
	Address        string // for gRPC: a unix socket
	MetricsAddress string
	ExpanderFlags  []string // the autoscaler's, if it serves the expander
}

// StartProvider starts `serve` with a cloud config and further flags. It does not wait for it.
func StartProvider(t testing.TB, cloudConfig string, flags ...string) *Provider {
	t.Helper()
	dir, err := os.MkdirTemp("", "doks") //nolint:usetesting // a path under t.TempDir can be too long for a socket
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })

	p := &Provider{Address: "unix://" + filepath.Join(dir, "provider.sock"), MetricsAddress: FreeAddress(t)}
	args := append(
		[]string{
			"serve",
			"--cloud-config=" + cloudConfig,
			"--listen=" + p.Address,
			"--metrics-address=" + p.MetricsAddress,
		},
		flags...)
	cmd := exec.Command(Binary(t), args...)
	// Tests may themselves run in a pod, whose cluster is none of theirs.
	cmd.Env = append(os.Environ(), "KUBERNETES_SERVICE_HOST=", "KUBECONFIG="+os.DevNull)
	p.Process = StartProcess(t, "provider", cmd)
	return p
}

// Ready reports whether the provider has loaded its state.
func (p *Provider) Ready() bool {
	_, ok := Get(p.MetricsAddress, "/readyz")
	return ok
}

// WaitUntilReady waits until the provider has loaded its state.
func (p *Provider) WaitUntilReady() {
	p.t.Helper()
	p.WaitFor("the provider to be ready", p.Ready)
}

// Dial returns a client such as the autoscaler has.
func (p *Provider) Dial() protos.CloudProviderClient {
	p.t.Helper()
	conn, err := grpc.NewClient(p.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(p.t, err)
	p.t.Cleanup(func() { require.NoError(p.t, conn.Close()) })
	return protos.NewCloudProviderClient(conn)
}
