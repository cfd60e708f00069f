package gateway

import (
	"context"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// farEnd is a leader's end of a tunnel. It lasts for one way: a request is never forwarded twice.
type farEnd struct {
	*Gateway
	conn    *remoting.Conn
	local   Local
	way     *Way
	unwatch func() bool
	// last is the number of the last request that was taken up.
	last int32
	// done says that the client's connection is ending, and clientGone that the client has ended it.
	done, clientGone bool
}

func (g *Gateway) newFarEnd(conn *remoting.Conn, local Local) *farEnd {
	e := &farEnd{Gateway: g, conn: conn, local: local, way: g.Way()}
	e.way.riders.Add(1)
	e.unwatch = context.AfterFunc(e.way, conn.Wake)
	return e
}

func (e *farEnd) stands() bool {
	return e.way == e.Way() && e.Serves(e.way) && !e.conn.Finishing()
}

// Handle implements [remoting.Session].
func (e *farEnd) Handle(req *remoting.Command) {
	switch {
	case req.Code == protocol.TunnelDone && req.Opaque == 0: // A client's own would have a number.
		e.done, e.clientGone = true, string(req.Fields.Get(protocol.GoneField)) == "true"
		e.conn.Finish()
	case e.stands():
		e.last = req.Opaque
		e.local.Handle(req)
	default:
		e.conn.Finish()
	}
}

// Flush implements [remoting.Session].
func (e *farEnd) Flush() {
	if e.local.Flush(); !e.stands() {
		e.conn.Finish()
	}
}

// Close implements [remoting.Session].
func (e *farEnd) Close() {
	e.unwatch()
	e.way.riders.Add(-1)
	e.conn.Notify(remoting.NewRequest(protocol.TunnelRefused, remoting.Fields{}.WithInt(protocol.LastField, int64(e.last)), nil))
	if !e.clientGone {
		e.local.Suspend()
	}
	if !e.done {
		e.local.ReturnPulls()
	}
	e.local.Close()
}
