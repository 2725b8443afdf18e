package harness

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Root returns the repository's directory.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Binary returns the path of doks-autoscaler, which is built once for each test binary.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	require.NoError(t, err)
	return path
}

var build = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("DOKS_AUTOSCALER_BIN"); path != "" {
		return path, nil
	}
	return compile("./cmd/doks-autoscaler")
})

var buildStandIn = sync.OnceValues(func() (string, error) { return compile("./test/e2e/harness/standin") })

func compile(program string) (string, error) {
	// One path for each suite, as suites run side by side.
	path := filepath.Join(
		Root(),
		"bin",
		"e2e",
		strings.TrimSuffix(filepath.Base(os.Args[0]), ".test"),
		filepath.Base(program),
	)
	cmd := exec.Command("go", "build", "-o", path, program)
	cmd.Dir = Root()
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", program, err, out)
	}
	return path, nil
}

// WriteFile writes a private file that goes with the test, and returns its path.
func WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// FreeAddress returns a loopback host:port for a process to listen on. The port lies below the range of
// outgoing connections, one of which could otherwise take it first.
func FreeAddress(t testing.TB) string {
	t.Helper()
	const first, ports = 10_000, 22_000
	var address string
	WaitFor(t, "a free port", func() bool {
		address = "127.0.0.1:" + strconv.Itoa(first+rand.N(ports))
		if _, taken := handedOut.LoadOrStore(address, true); taken {
			return false
		}
		listener, err := net.Listen("tcp", address)
		return err == nil && listener.Close() == nil
	})
	return address
}

// handedOut holds addresses whose process may not have bound them yet.
var handedOut sync.Map

// Get fetches a path over plain HTTP, and reports whether the answer was 200.
func Get(address, path string) (body string, ok bool) {
	client := http.Client{Timeout: 30 * time.Second}
	response, err := client.Get("http://" + address + path)
	if err != nil {
		return "", false
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	return string(data), err == nil && response.StatusCode == http.StatusOK
}

// Metric returns one series, written as in the exposition format, from /metrics. It is zero if absent.
func Metric(address, series string) float64 {
	body, _ := Get(address, "/metrics")
	return Sample(body, series)
}

// Sample is [Metric] for a page that was already fetched.
func Sample(page, series string) float64 {
	for line := range strings.Lines(page) {
		if text, found := strings.CutPrefix(line, series+" "); found {
			value, _ := strconv.ParseFloat(strings.TrimSpace(text), 64)
			return value
		}
	}
	return 0
}
