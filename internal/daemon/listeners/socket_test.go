package listeners

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSocket(t *testing.T) {
	root := t.TempDir()
	missing := filepath.Join(root, "missing")
	colon := filepath.Join(root, "a:b")
	long := filepath.Join(root, strings.Repeat("x", 100))
	require.NoError(t, os.Mkdir(colon, 0o700))
	require.NoError(t, os.Mkdir(long, 0o700))

	_, err := NewSocket(missing, colon, long)
	for _, want := range []string{"mount an emptyDir", "no such file", "cannot hold", "too long"} {
		require.ErrorContains(t, err, want)
	}
	left, err := os.ReadDir(long)
	require.NoError(t, err)
	assert.Empty(t, left)

	socket, err := NewSocket(missing, colon, long, "/tmp")
	require.NoError(t, err)
	info, err := os.Stat(socket.dir)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
	config, err := os.ReadFile(socket.ClientConfig())
	require.NoError(t, err)
	assert.Equal(t, "address: unix://"+socket.dir+"/grpc.sock\ngrpc_timeout: 45s\n", string(config))

	require.NoError(t, socket.Remove())
	assert.NoDirExists(t, socket.dir)
}
