//go:build !linux || !(amd64 || arm64)

package disk

// mapping is absent here, so every read is a system call.
type mapping struct{}

func newMapping(File) *mapping           { return nil }
func (*mapping) read([]byte, int64) bool { return false }
func (*mapping) close()                  {}
