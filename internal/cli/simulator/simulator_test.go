package simulator_test

import (
	"bytes"
	"context"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doks-autoscaler/doks-autoscaler/internal/adapter"
	"github.com/doks-autoscaler/doks-autoscaler/internal/cli/simulator"
	"github.com/doks-autoscaler/doks-autoscaler/internal/core/nodepools"
)

type lines chan string

func (l lines) Write(p []byte) (int, error) {
	l <- string(p)
	return len(p), nil
}

func TestThePrintedConfigWorks(t *testing.T) {
	stdout := make(lines, 10)
	stderr := make(lines, 10)
	cmd := simulator.Command()
	cmd.SetArgs([]string{})
	cmd.SetOut(stdout)
	cmd.SetErr(stderr)
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- cmd.ExecuteContext(ctx) }()

	assert.Contains(t, <-stderr, "at http://127.0.0.1:")
	config, warnings, err := nodepools.ParseConfig([]byte(<-stdout))
	require.NoError(t, err)
	assert.Empty(t, warnings)
	require.Contains(t, config.URL, "http://127.0.0.1:")
	provider, err := adapter.New(config, adapter.Options{})
	require.NoError(t, err)
	require.NoError(t, provider.Refresh(ctx))

	var scaled []string
	for _, pool := range provider.Status().Pools {
		if pool.Owner == nodepools.OwnerThis {
			scaled = append(scaled, pool.Name)
		}
	}
	assert.ElementsMatch(t, []string{"web", "batch", "gpu"}, scaled)
	require.NoError(t, provider.NodeGroups()[0].IncreaseSize(ctx, 1))
	assert.Regexp(t, `PUT "\w+" .*"count".*: 202`, <-stderr)

	stop()
	require.NoError(t, <-done)
}

func TestBadFlags(t *testing.T) {
	for flag, want := range map[string]string{
		"--sold-out=huge":    `no size "huge"; choose from s-1vcpu-2gb`,
		"--latency=-1s":      "must be zero or more",
		"--listen=127.0.0.1": "--listen needs a free host:port",
	} {
		var stdout bytes.Buffer
		cmd := simulator.Command()
		cmd.SilenceUsage = true
		cmd.SetArgs([]string{flag})
		cmd.SetOut(&stdout)
		cmd.SetErr(io.Discard)
		require.ErrorContains(t, cmd.ExecuteContext(t.Context()), want)
		assert.Empty(t, stdout.String())
	}
}
