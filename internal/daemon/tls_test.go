package daemon_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon"
	"github.com/doks-autoscaler/doks-autoscaler/internal/daemon/listeners"
	"github.com/doks-autoscaler/doks-autoscaler/internal/protos"
)

// issue writes a new self-signed identity for the server, and returns it for a client.
func issue(t *testing.T, s listeners.Security) *tls.Config {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	for path, content := range map[string][]byte{s.CertFile: cert, s.ClientCAFile: cert,
		s.KeyFile: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})} {
		require.NoError(t, os.WriteFile(path, content, 0o600))
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)
	return &tls.Config{
		RootCAs:      roots,
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
	}
}

func TestMutualTLSFollowsRotation(t *testing.T) {
	_, o := setUp(t, 1)
	dir := t.TempDir()
	o.Listen, o.Security = "127.0.0.1:0", listeners.Security{
		CertFile: filepath.Join(dir, "crt"),
		KeyFile:  filepath.Join(dir, "key"),
	}
	_, err := daemon.Start(t.Context(), o)
	require.ErrorContains(t, err, "needs all of")

	o.Security.ClientCAFile = filepath.Join(dir, "ca")
	first := issue(t, o.Security)
	svc := start(t, o)
	call := func(creds credentials.TransportCredentials) error {
		_, err := protos.NewCloudProviderClient(dial(t, svc.Address().String(), creds)).
			GPULabel(t.Context(), &protos.GPULabelRequest{})
		return err
	}
	require.NoError(t, call(credentials.NewTLS(first)))
	require.Error(t, call(insecure.NewCredentials()))
	require.Error(t, call(credentials.NewTLS(&tls.Config{RootCAs: first.RootCAs})))

	second := issue(t, o.Security)
	require.NoError(t, call(credentials.NewTLS(second)))
	require.Error(t, call(credentials.NewTLS(&tls.Config{RootCAs: second.RootCAs, Certificates: first.Certificates})))

	require.NoError(t, os.WriteFile(o.Security.KeyFile, nil, 0o600))
	require.NoError(t, call(credentials.NewTLS(second)), "files caught in mid-rotation do not lock the autoscaler out")
}
