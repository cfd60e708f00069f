//go:build unix

package connlimit

import (
	"math"
	"syscall"
)

// FileLimit returns how many files the process may have open, or 0 if that is not known.
func FileLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 0
	}
	return int(min(limit.Cur, math.MaxInt32))
}
