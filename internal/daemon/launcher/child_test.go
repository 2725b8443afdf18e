package launcher

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// idle prints a line, to say that the traps before it are set, and waits.
const idle = "; echo; while :; do sleep 0.05; done"

// onOutput calls a function when the child prints.
type onOutput func()

func (f onOutput) Write(p []byte) (int, error) { f(); return len(p), nil }

func shell(script string) Child {
	return Child{Path: "/bin/sh", Args: []string{"-c", script}, Grace: time.Minute}
}

func requireStatus(ctx context.Context, t *testing.T, want int, child Child) {
	t.Helper()
	status, err := child.Run(ctx)
	require.NoError(t, err)
	require.Equal(t, want, status)
}

func TestChildStatus(t *testing.T) {
	for script, want := range map[string]int{"exit 0": 0, "exit 255": 255, "kill -TERM $$": 143} {
		requireStatus(t.Context(), t, want, shell(script))
	}
	_, err := Child{Path: "/no/such/file"}.Run(t.Context())
	assert.ErrorContains(t, err, "start the autoscaler")
}

func TestChildGetsSignals(t *testing.T) {
	signals := make(chan os.Signal, 1)
	child := shell("trap 'exit 7' USR1" + idle)
	child.Signals, child.Stdout = signals, onOutput(func() { signals <- syscall.SIGUSR1 })
	requireStatus(t.Context(), t, 7, child)
}

func TestChildIsAskedToExitAndThenKilled(t *testing.T) {
	polite := shell("trap 'exit 9' TERM" + idle)
	deaf := shell("trap '' TERM" + idle)
	deaf.Grace = 10 * time.Millisecond
	for want, child := range map[int]Child{9: polite, 137: deaf} {
		ctx, cancel := context.WithCancel(t.Context())
		child.Stdout = onOutput(cancel)
		requireStatus(ctx, t, want, child)
	}
}

func TestChildDoesNotGetHiddenVariables(t *testing.T) {
	t.Setenv("SECRET", "a")
	t.Setenv("SECRET_NOT", "b")
	var out strings.Builder
	child := shell(`echo "$SECRET,$SECRET_NOT"`)
	child.HiddenEnv = []string{"SECRET"}
	child.Stdout = &out
	requireStatus(t.Context(), t, 0, child)
	assert.Equal(t, ",b\n", out.String())
}
