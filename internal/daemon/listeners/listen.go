package listeners

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/doks-autoscaler/doks-autoscaler/internal/doks"
)

// listen opens the gRPC address. Whoever reaches it can delete nodes.
func listen(address string, security Security) (net.Listener, error) {
	if path, ok := strings.CutPrefix(address, "unix://"); ok {
		return listenUnix(path)
	}
	if _, _, err := net.SplitHostPort(address); err != nil || strings.HasPrefix(address, "unix:") {
		return nil, fmt.Errorf("--listen=%s is not an address; write host:port or unix:///path", address)
	}
	if !IsLocal(address) && !security.mutualTLS() && !security.Insecure {
		return nil, fmt.Errorf(
			"--listen=%s is open to other hosts, and whoever reaches it can delete nodes; use a socket or a loopback "+
				"address, set --tls-cert, --tls-key and --tls-client-ca for mutual TLS, or accept the risk with "+
				"--insecure",
			address,
		)
	}
	return new(net.ListenConfig).Listen(context.Background(), "tcp", address)
}

// IsLocal reports whether an address can be reached from this host alone.
func IsLocal(address string) bool {
	host, _, err := net.SplitHostPort(address)
	return strings.HasPrefix(address, "unix://") || err == nil && doks.IsLoopback(host)
}

func listenUnix(path string) (net.Listener, error) {
	if !filepath.IsAbs(path) || strings.ContainsAny(path, ":[]") {
		return nil, fmt.Errorf(
			"the autoscaler cannot reach a socket at %q; write unix:///an/absolute/path, without colons or brackets",
			path,
		)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the socket's directory: %w", err)
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	// Linux gives the file the descriptor's mode, so the socket is never open to others.
	// Elsewhere this may fail, and the chmod below does it.
	config := net.ListenConfig{Control: func(_, _ string, conn syscall.RawConn) error {
		return conn.Control(func(fd uintptr) { _ = syscall.Fchmod(int(fd), 0o600) })
	}}
	listener, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, fmt.Errorf("%w; the directory must be writable, and the path shorter than about 100 bytes", err)
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// removeStale clears the socket that a killed process left, and nothing else.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%s exists and is not a socket; choose another path", path)
	}
	if conn, err := new(net.Dialer).DialContext(context.Background(), "unix", path); err == nil {
		return errors.Join(
			fmt.Errorf("another process is serving on %s; stop it, or choose another path", path),
			conn.Close(),
		)
	}
	return os.Remove(path)
}
