package clientsuite

import "net"

// DeadAddr returns an address that refuses connections until release is called. It is the near end
// of a connection, since a port that was merely closed could go to another test's server.
func DeadAddr() (addr string, release func(), _ error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	conn, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		_ = l.Close()
		return "", nil, err
	}
	return conn.LocalAddr().String(), func() { _, _ = conn.Close(), l.Close() }, nil
}
