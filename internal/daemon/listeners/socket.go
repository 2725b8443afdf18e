package listeners

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

const (
	// grpcTimeout is above the provider's own deadlines, so the child always hears how a write ended.
	grpcTimeout = "45s"
	// maxSocketPath is the shortest limit among the systems we run on.
	maxSocketPath = 103
)

// Socket is a private directory with room for the provider's socket, and the file that leads the child to it.
type Socket struct{ dir string }

// SocketParents lists where sockets can go. /dev/shm is writable in every pod, even on a read-only root.
func SocketParents() []string { return []string{os.TempDir(), "/dev/shm"} }

// ProviderFlags leads an autoscaler to the provider that a client config names.
func ProviderFlags(clientConfig string) []string {
	return []string{"--cloud-provider=externalgrpc", "--cloud-config=" + clientConfig}
}

// NewSocket uses the first of the parent directories that will do.
func NewSocket(parents ...string) (*Socket, error) {
	var failures []error
	for _, parent := range parents {
		socket, err := newSocketIn(parent)
		if err == nil {
			return socket, nil
		}
		failures = append(failures, err)
	}
	return nil, fmt.Errorf(
		"nowhere to put the provider's socket; mount an emptyDir at /tmp, or set TMPDIR to a writable directory:\n%w",
		errors.Join(failures...),
	)
}

func newSocketIn(parent string) (*Socket, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return nil, err
	}
	// The child splits the address as host:port, and then parses it as a URL.
	if !regexp.MustCompile(`^[\w./+-]+$`).MatchString(parent) {
		return nil, fmt.Errorf("%q has a character that a gRPC address cannot hold", parent)
	}
	dir, err := os.MkdirTemp(parent, "doks-autoscaler-")
	if err != nil {
		return nil, err
	}
	socket := &Socket{dir: dir}
	if len(socket.path()) > maxSocketPath {
		err = fmt.Errorf("%s is too long a path for a socket", parent)
	} else {
		err = os.WriteFile(
			socket.ClientConfig(),
			fmt.Appendf(nil, "address: %s\ngrpc_timeout: %s\n", socket.Address(), grpcTimeout),
			0o600,
		)
	}
	if err != nil {
		return nil, errors.Join(err, socket.Remove())
	}
	return socket, nil
}

func (s Socket) path() string { return filepath.Join(s.dir, "grpc.sock") }

// Address is where the provider is to listen.
func (s Socket) Address() string { return "unix://" + s.path() }

// ClientConfig is the path of the child's --cloud-config.
func (s Socket) ClientConfig() string { return filepath.Join(s.dir, "client.yaml") }

// Expander returns where the expander is to listen, on a path no longer than the provider's, and its certificate's
// file.
func (s Socket) Expander() (address, cert string) {
	return "unix://" + filepath.Join(s.dir, "exp.sock"), filepath.Join(s.dir, "expander.crt")
}

// Remove deletes the directory.
func (s Socket) Remove() error { return os.RemoveAll(s.dir) }
