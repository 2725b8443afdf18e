//go:build unix

package cli_test

import (
	"bufio"
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/cloudprovider/digitalocean/dokstest"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli"
)

const asProgram = "RUN_TEST_AS_PROGRAM"

// TestMain lets the test binary be the program, which needs a process of its own to be ended by a signal.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) == "" {
		os.Exit(m.Run())
	}
	os.Exit(cli.Main(context.Background(), os.Args, os.Stdout, os.Stderr))
}

func TestTheProbeCleansUpAfterAHangUpAndAClosedPipe(t *testing.T) {
	for name, end := range map[string]func(*exec.Cmd, *os.File) error{
		"a hang-up":     func(cmd *exec.Cmd, _ *os.File) error { return cmd.Process.Signal(syscall.SIGHUP) },
		"a closed pipe": func(_ *exec.Cmd, output *os.File) error { return output.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			sim := dokstest.New()
			created := make(chan struct{}, 2)
			sim.SetTimings(dokstest.Timings{Running: 500 * time.Millisecond})
			sim.AddPool(dokstest.PoolSpec{Name: "web", Count: 1})
			sim.SetHooks(dokstest.Hooks{After: func(r dokstest.Request) {
				if r.Method == http.MethodPost && r.Applied {
					created <- struct{}{}
				}
			}})
			api := httptest.NewServer(sim)
			defer api.Close()

			output, input, err := os.Pipe()
			require.NoError(t, err)
			cmd := exec.CommandContext(
				t.Context(),
				os.Args[0],
				"probe",
				"--yes",
				"--cluster="+dokstest.ClusterID,
				"--api-url="+api.URL,
			)
			cmd.Env = []string{asProgram + "=1", "HOME=" + t.TempDir(), "DIGITALOCEAN_ACCESS_TOKEN=" + dokstest.Token}
			cmd.Stdout = input
			cmd.Stderr = input
			require.NoError(t, cmd.Start())
			require.NoError(t, input.Close())
			line := ""
			for lines := bufio.NewScanner(output); !strings.HasPrefix(line, "Creating"); line = lines.Text() {
				require.True(t, lines.Scan(), line)
			}
			<-created
			require.NoError(t, end(cmd, output))
			_ = cmd.Wait()
			assert.True(t, cmd.ProcessState.Exited(), "it was killed: %s", cmd.ProcessState)
			assert.Len(t, sim.Pools(), 1)
		})
	}
}
