package connlimit

import (
	"net"
	"net/netip"
)

// share is where a connection counts.
type share struct {
	limit *Limit
	from  netip.Addr
}

func (s *share) release() {
	if s != nil && s.limit != nil {
		s.limit.release(s.from)
	}
}

// Adopt counts a connection under this limit and another address from now on, for when it turns
// out to be made on a client's behalf. It may be wrapped, by types with a NetConn method. Adopt
// reports false if there is no room, and the caller must then close it.
func (m *Limit) Adopt(socket net.Conn, from netip.Addr) bool {
	for {
		wrapper, ok := socket.(interface{ NetConn() net.Conn })
		if !ok {
			break
		}
		socket = wrapper.NetConn()
	}
	c, ok := socket.(*conn)
	if !ok {
		return true
	}
	left := new(share) // It counts nowhere, and tells that the connection is open.
	old := c.share.Load()
	if old == nil || !c.share.CompareAndSwap(old, left) {
		return false
	}
	old.release()
	next := &share{m, from.Unmap()}
	if !m.take(next.from) {
		return false
	}
	if !c.share.CompareAndSwap(left, next) {
		next.release()
		return false
	}
	return true
}
