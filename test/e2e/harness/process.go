package harness

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Process is a program that runs until it is stopped, or the test ends.
type Process struct {
	t             testing.TB
	name, logPath string
	cmd           *exec.Cmd
	exited        chan struct{}
}

// StartProcess starts cmd in a process group of its own, with its output in a log.
func StartProcess(t testing.TB, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	log, err := os.CreateTemp(logDir(t), name+"-*.log")
	require.NoError(t, err)
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = processAttributes()
	require.NoError(t, cmd.Start(), "starting %s", name)
	require.NoError(t, log.Close())

	p := &Process{t: t, name: name, logPath: log.Name(), cmd: cmd, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the status is in cmd.ProcessState
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("the end of the log of %s:\n%s", name, p.tail())
		}
	})
	return p
}

func logDir(t testing.TB) string {
	t.Helper()
	root := os.Getenv("E2E_LOG_DIR")
	if root == "" {
		return t.TempDir()
	}
	dir := filepath.Join(root, t.Name())
	require.NoError(t, os.MkdirAll(dir, 0o750))
	return dir
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns all that the process has written so far.
func (p *Process) Log() string {
	p.t.Helper()
	data, err := os.ReadFile(p.logPath)
	require.NoError(p.t, err)
	return string(bytes.TrimSpace(data))
}

func (p *Process) tail() string {
	lines := 60
	if p.name == "etcd" || strings.HasPrefix(p.name, "kube-") {
		lines = 8 // rarely the cause
	}
	all := strings.Split(p.Log(), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// WaitFor is [WaitFor], but fails at once if the process ends first.
func (p *Process) WaitFor(what string, done func() bool) {
	p.t.Helper()
	WaitFor(p.t, what, func() bool {
		exited := p.Exited()
		if done() {
			return true
		}
		if exited {
			p.t.Fatalf("%s ended (%v) while the test waited for %s", p.name, p.cmd.ProcessState, what)
		}
		return false
	})
}

// WaitForLog waits until the log contains text.
func (p *Process) WaitForLog(text string) {
	p.t.Helper()
	p.WaitFor(p.name+" to log "+text, func() bool { return strings.Contains(p.Log(), text) })
}

// Wait waits for the process to end and returns its exit status, or -1 if a signal ended it.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(WaitTimeout):
		p.t.Fatalf("waited %v for %s to end", WaitTimeout, p.name)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Stop sends SIGTERM to the process alone and returns what Wait does.
func (p *Process) Stop() int {
	p.t.Helper()
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has ended
	return p.Wait()
}

// Kill ends the process and its children without warning.
func (p *Process) Kill() {
	if !p.Exited() { // afterwards, the id may be someone else's
		_ = syscall.Kill(-p.PID(), syscall.SIGKILL)
	}
	<-p.exited
}
