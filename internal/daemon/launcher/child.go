package launcher

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Child is a process to run and supervise.
type Child struct {
	Path           string
	Args           []string
	Stdout, Stderr io.Writer
	// HiddenEnv names the variables of our environment that the child does not get.
	HiddenEnv []string
	// Signals are passed on.
	Signals <-chan os.Signal
	// Grace is how long the child has between SIGTERM and SIGKILL once the context has ended.
	Grace time.Duration
}

// Run returns the child's exit status, which is 128 plus the signal's number if one killed it.
func (c Child) Run(ctx context.Context) (int, error) {
	// Linux sends the parent-death signal when the starting thread ends, so that thread has to last.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	cmd := exec.CommandContext(ctx, c.Path, c.Args...)
	cmd.Stdout = c.Stdout
	cmd.Stderr = c.Stderr
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(c.HiddenEnv, name)
	})
	cmd.SysProcAttr = dieWithParent()
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = c.Grace
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("start the autoscaler: %w", err)
	}

	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case signal := <-c.Signals:
			_ = cmd.Process.Signal(signal) // It fails only if the child is gone, which done reports.
		case err := <-done:
			if cmd.ProcessState == nil {
				return 0, fmt.Errorf("wait for the autoscaler: %w", err)
			}
			return statusOf(cmd.ProcessState), nil
		}
	}
}

func statusOf(state *os.ProcessState) int {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return state.ExitCode()
}
