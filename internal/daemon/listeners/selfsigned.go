package listeners

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"k8s.io/client-go/util/cert"
)

// SelfSigned returns TLS for a client on this host that trusts the certificate at path, whose key is at
// path.key. It makes both if the certificate is missing. They are kept, as the autoscaler reads its copy only once.
func SelfSigned(path string) (grpc.ServerOption, error) {
	keyPath := path + ".key"
	pair, err := tls.LoadX509KeyPair(path, keyPath)
	if _, statErr := os.Stat(path); errors.Is(statErr, fs.ErrNotExist) {
		pair, err = selfSign(path, keyPath)
	}
	if err != nil {
		return nil, fmt.Errorf(
			"%w; name a file in a writable directory that does not exist yet, or put its key in %s",
			err,
			keyPath,
		)
	}
	return grpc.Creds(
		credentials.NewTLS(&tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{pair}}),
	), nil
}

func selfSign(path, keyPath string) (tls.Certificate, error) {
	// gRPC asks a socket for the name localhost.
	chain, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{
		Host:         "localhost",
		AlternateIPs: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		MaxAge:       100 * 365 * 24 * time.Hour,
	})
	if err == nil {
		err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(keyPath, key, 0o600))
	}
	if err == nil {
		err = cert.WriteCert(path, chain)
	}
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(chain, key)
}
