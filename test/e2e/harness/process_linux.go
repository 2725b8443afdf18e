package harness

import "syscall"

// processAttributes also ties the process to the test binary, whose clean-ups do not run after a timeout.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
