//go:build !linux && !darwin

package remoting

import "net"

// directWriter does not exist here: every reply goes through the connection's flusher.
type directWriter struct{}

func newDirectWriter(net.Conn) *directWriter { return nil }

func (*directWriter) try([][]byte) int { return 0 }
