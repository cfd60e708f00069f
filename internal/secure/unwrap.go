package secure

import "net"

// NetConn returns the connection underneath, as [crypto/tls.Conn] does.
func (c *peekedConn) NetConn() net.Conn { return c.Conn }
