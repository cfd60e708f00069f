//go:build linux || darwin

package remoting

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// directWriter writes what a socket will take at once, so that a reply needs no goroutine.
type directWriter struct {
	raw     syscall.RawConn
	write   func(fd uintptr) bool // made once: a closure per call would allocate
	parts   [][]byte
	written int
}

func newDirectWriter(socket net.Conn) *directWriter {
	tcp, ok := socket.(syscall.Conn) // Not one with TLS.
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	d := &directWriter{raw: raw}
	d.write = func(fd uintptr) bool {
		if len(d.parts) == 1 {
			d.written, _ = unix.Write(int(fd), d.parts[0])
		} else {
			d.written, _ = unix.Writev(int(fd), d.parts)
		}
		return true
	}
	return d
}

// try returns how many bytes left. Errors are ignored: the blocking write of the rest meets them.
func (d *directWriter) try(parts [][]byte) int {
	d.parts, d.written = append(d.parts[:0], parts...), 0
	_ = d.raw.Write(d.write)
	clear(d.parts)
	return max(d.written, 0)
}
