package remoting

import (
	"context"
	"time"
)

// lullInterval is the silence after which [Server.Dismiss] takes a connection for idle.
const lullInterval = 10 * time.Millisecond

// Wake has the reader call the session's Flush soon, though nothing may have arrived. So a session
// learns of outside events without a lock on the path of its requests.
func (c *Conn) Wake() {
	c.woken.Store(true)
	if !c.finishing.Load() {
		_ = c.socket.SetReadDeadline(time.Now()) // It fails on a closed socket, whose reader is awake.
	}
}

// Finish ends the connection in good order: nothing more is read, and what has been is answered.
// Only the reader may call it.
func (c *Conn) Finish() { c.finishing.Store(true) }

// Finishing reports whether it is the server that ends the connection, and not the peer.
func (c *Conn) Finishing() bool { return c.finishing.Load() }

// Busy is a [Session] that can tell whether its peer waits for an answer that is due at once.
type Busy interface{ Busy() bool }

// Dismiss stops accepting, and finishes each connection in a lull, since a request that crosses
// the close is lost, and some clients then wait out its timeout. It returns when none is left, or
// when ctx ends.
func (s *Server) Dismiss(ctx context.Context) {
	s.closeListeners()
	s.dismissing.Store(true)
	for left := true; left && ctx.Err() == nil; time.Sleep(lullInterval) {
		left = false
		s.eachConn(func(c *Conn) {
			left = true
			c.Wake()
		})
	}
}

func isBusy(session Session) bool {
	busy, ok := session.(Busy)
	return ok && busy.Busy()
}
