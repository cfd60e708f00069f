package remoting

import "net"

// LocalPort returns the port that the peer connected to, or 0 if the socket has none.
func (c *Conn) LocalPort() int {
	if addr, ok := c.socket.LocalAddr().(*net.TCPAddr); ok {
		return addr.Port
	}
	return 0
}
