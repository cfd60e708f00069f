package process

import (
	"os/exec"
	"syscall"
)

// DieWithParent has the kernel kill cmd when this process ends, so that a
// panic or a test timeout leaves no server behind.
func DieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
