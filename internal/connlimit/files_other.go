//go:build !unix

package connlimit

// FileLimit returns 0, since this system has no limit on open files.
func FileLimit() int { return 0 }
