//go:build !linux

package process

import "os/exec"

// DieWithParent does nothing: only Linux can tie a child to its parent.
func DieWithParent(*exec.Cmd) {}
