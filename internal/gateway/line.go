package gateway

import (
	"context"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/replica"
)

const (
	// maxGreeting is the largest heartbeat that is kept for the next leader.
	maxGreeting = 256 << 10
	// regreetPause is between attempts to introduce a client that has no request waiting.
	regreetPause = 200 * time.Millisecond
	// maxRepeats ends a request on which the leader hangs up by design.
	maxRepeats = 2
)

// emptyFrame makes a Java client close the connection itself. Only then does Java 4 give up, and send
// again, a request that has crossed our close; otherwise that send fails by its timeout.
var emptyFrame = []byte{0, 0, 0, 0}

// Local is a connection's session with this node's own broker, which on a follower refuses most.
type Local interface {
	remoting.Session
	// Refuse answers a request with an error, in the way that its client can bear.
	Refuse(req *remoting.Header, err error)
	// Suspend gives up the client's seats without its leaving any group.
	Suspend()
	// ReturnPulls answers the held pulls with nothing new. That brings them straight back, where an
	// error would cost their clients 3 s.
	ReturnPulls()
	// Serves reports whether a follower can answer a request, when it is the one that is meant.
	Serves(remoting.Code) bool
}

// repeatable lists the requests that may reach a leader twice. A send-back can then cause one
// delivery too many, as it would if its client sent it again.
var repeatable = map[remoting.Code]bool{
	protocol.PullMessage: true, protocol.LitePullMessage: true, protocol.Heartbeat: true, protocol.UnregisterClient: true,
	protocol.GetConsumerList: true, protocol.CheckClientConfig: true, protocol.LockQueues: true, protocol.UnlockQueues: true,
	protocol.QueryConsumerOffset: true, protocol.UpdateConsumerOffset: true, protocol.SendBack: true, protocol.EndTransaction: true,
	protocol.GetMaxOffset: true, protocol.GetMinOffset: true, protocol.SearchOffsetByTime: true, protocol.GetEarliestStoreTime: true,
	protocol.QueryMessage: true, protocol.ViewMessageByID: true, protocol.Find: true, protocol.Why: true, protocol.GetTopicConfig: true,
	protocol.RecallMessage: true, protocol.GetReplicas: true, protocol.ShowBroker: true,
}

// request is one that has yet to be answered. It has room reserved, and owns its memory.
type request struct {
	*remoting.Command
	size    int
	repeats int
}

func (r *request) isPull() bool {
	return r.Code == protocol.PullMessage || r.Code == protocol.LitePullMessage
}

// line is one client's connection. Only its reader uses it, so it has no lock: whatever happens
// elsewhere wakes that reader. Requests are held by not reading on, which bounds them.
type line struct {
	*Gateway
	conn  *remoting.Conn
	local Local

	way     *Way // nil before the first request
	direct  *Way // way, while requests go straight to local
	unwatch func() bool
	tunnel  *tunnel
	queue   []*request // oldest first

	// greeting is the last heartbeat, which each new leader is given: the official Go client would
	// send none for 30 s.
	greeting *remoting.Command
	greeted  bool
	// served says that a leader has served the client by this connection.
	served bool
	// followsRoutes is as [protocol.FollowsRoutes].
	followsRoutes bool
	oldJava       bool
}

// IsDetour reports whether a connection comes through another member, though its client's routes
// name the leader. A Java client keeps such a one to an earlier leader, beside its direct one.
func (g *Gateway) IsDetour(conn *remoting.Conn) bool { return conn.Relayed() && !g.cfg.Stable }

// Session returns what serves a connection, wherever the leader is.
func (g *Gateway) Session(conn *remoting.Conn, local Local) remoting.Session {
	if conn.Relayed() {
		return g.newFarEnd(conn, local)
	}
	return &line{Gateway: g, conn: conn, local: local}
}

// Handle implements [remoting.Session].
func (l *line) Handle(req *remoting.Command) {
	// That client writes its last offsets and closes. An answer left unread would reset the connection,
	// and drop those that its kernel has yet to send. A tool sends no heartbeat, and may want the answer.
	if protocol.IgnoresAnswer(&req.Header) && l.greeting != nil {
		req.Flags |= remoting.FlagOneWay
	}
	if l.direct != l.Gateway.way.Load() || !l.cfg.Leading() {
		if l.way == nil {
			l.followsRoutes = protocol.FollowsRoutes(&req.Header)
			l.oldJava = req.Language == remoting.LanguageJava && req.Version < remoting.Version
		}
		if l.align(); len(l.queue) > 0 || !l.Serves(l.way) {
			l.divert(req)
			return
		}
		l.ride()
	}
	l.remember(req)
	l.local.Handle(req)
}

func (l *line) remember(req *remoting.Command) {
	switch {
	case req.Code == protocol.Heartbeat && req.Size() <= maxGreeting:
		l.greeting = req.Clone()
		l.greeting.Flags |= remoting.FlagOneWay
	case req.Code == protocol.Heartbeat || req.Code == protocol.UnregisterClient:
		l.greeting = nil
	}
}

// divert takes a request that cannot go straight to a leader in this process.
func (l *line) divert(req *remoting.Command) {
	l.direct = nil
	if l.remember(req); l.keeps(req.Code) {
		l.local.Handle(req)
	} else if r := l.reserve(req); r != nil {
		l.queue = append(l.queue, r)
	} else {
		l.Count(Remoting, Full, 1)
		l.local.Refuse(&req.Header, ErrFull)
	}
}

// keeps reports whether a follower answers a request itself.
func (l *line) keeps(code remoting.Code) bool {
	switch {
	case l.cfg.Stable: // No client can mean one member.
		return l.local.Serves(code) && l.way.Peer == "" && !l.way.Here
	case l.followsRoutes: // A refusal sends it to the leader, which is better than a detour.
		return !l.way.Here
	case code == protocol.Heartbeat || code == protocol.UnregisterClient: // They go to every member in a route.
		return !l.served && len(l.queue) == 0
	}
	return l.local.Serves(code)
}

func (l *line) reserve(req *remoting.Command) *request {
	size := req.Size()
	if !l.Reserve(size) {
		return nil
	}
	return &request{Command: req.Clone(), size: size}
}

// Flush implements [remoting.Session].
func (l *line) Flush() {
	if l.way != nil && l.direct != l.Gateway.way.Load() {
		l.deliver()
	}
	l.local.Flush()
}

// Busy implements [remoting.Busy].
func (l *line) Busy() bool { return l.tunnel != nil && l.tunnel.busy() }

// deliver empties the queue, and introduces the client to a new leader.
func (l *line) deliver() {
	for hold := new(Hold); ; {
		switch l.align(); {
		case l.Serves(l.way):
			l.ride()
			l.handleQueue()
			return
		case len(l.queue) == 0 && !l.owesGreeting(), l.way.Peer != "" && l.forward():
			return
		case len(l.queue) == 0:
			if l.way.Leaderless() == 0 {
				time.AfterFunc(regreetPause, l.conn.Wake)
			}
			return
		case !l.Wait(context.Background(), hold, l.way, Remoting, len(l.queue)):
			l.GiveUp(Remoting, len(l.queue), l.way)
			if l.handleQueue(); l.cfg.Stable {
				l.conn.Finish() // This member may be the one that is cut off, and a balancer chooses only for new connections.
			}
			return
		}
	}
}

func (l *line) owesGreeting() bool {
	return l.greeting != nil && !l.greeted && (l.cfg.Stable || l.served && !l.followsRoutes)
}

func (l *line) handleQueue() {
	for _, r := range l.queue {
		l.local.Handle(r.Command)
		l.Release(r.size)
	}
	l.queue = nil
}

// align takes the present way, after it has wound up what went the old one.
func (l *line) align() {
	if l.tunnel != nil && (l.way.Err() != nil || l.tunnel.closing()) {
		l.reclaim()
	}
	if l.way != nil && l.way == l.Gateway.way.Load() {
		return
	}
	if l.way != nil {
		if l.tunnel != nil {
			l.reclaim()
		}
		if l.way.Here {
			l.local.Flush()
			l.local.Suspend()
			l.local.ReturnPulls()
		}
		l.leaveWay()
	}
	// The count comes before any check that the way still stands, so a hand-over misses no rider.
	l.way, l.direct, l.greeted = l.Gateway.way.Load(), nil, false
	if l.way.Here {
		l.way.riders.Add(1)
	}
	l.unwatch = context.AfterFunc(l.way, l.conn.Wake)
	l.align()
}

func (l *line) leaveWay() {
	if l.unwatch(); l.way.Here {
		l.way.riders.Add(-1)
	}
}

// ride sends requests straight to local from now on.
func (l *line) ride() {
	if l.greeting != nil && !l.greeted {
		l.local.Handle(l.greeting)
	}
	l.direct = l.way
	l.noteServed()
}

func (l *line) noteServed() {
	if !l.served && !l.followsRoutes {
		l.dependents.Add(1)
	}
	l.served, l.greeted = true, true
}

// forward reports whether the queue has gone into a tunnel.
func (l *line) forward() bool {
	if l.tunnel == nil {
		socket, err := l.Open(l.way, l.conn.RemoteAddr())
		if err != nil {
			return false
		}
		l.tunnel = l.newTunnel(l.way, socket, l.conn)
	}
	if l.greeting != nil && !l.greeted {
		if r := l.reserve(l.greeting); r != nil {
			r.repeats = maxRepeats // The next tunnel gets the heartbeat that is the last by then.
			l.queue = slices.Insert(l.queue, 0, r)
		}
	}
	if l.noteServed(); !l.tunnel.send(l.queue) {
		return false
	}
	l.Count(Remoting, Forwarded, len(l.queue))
	l.queue = nil
	return true
}

// reclaim waits for the tunnel's end, and takes back what it has left unanswered.
func (l *line) reclaim() {
	doubtful, untouched := l.tunnel.wait()
	l.tunnel, l.greeted = nil, false
	doubtful = slices.DeleteFunc(doubtful, func(r *request) bool {
		if r.repeats++; repeatable[r.Code] && r.repeats <= maxRepeats {
			return false
		}
		if !r.IsOneWay() || r.Code != protocol.Heartbeat {
			l.Count(Remoting, Uncertain, 1)
			l.local.Refuse(&r.Header, replica.ErrOutcomeUnknown)
		}
		l.Release(r.size)
		return true
	})
	l.queue = slices.Concat(doubtful, untouched, l.queue)
}

// Close implements [remoting.Session].
func (l *line) Close() {
	if l.tunnel != nil {
		l.tunnel.end(!l.conn.Finishing())
		l.reclaim()
	}
	for _, r := range l.queue {
		l.local.Refuse(&r.Header, replica.ErrNotLeader)
		l.Release(r.size)
	}
	if l.way != nil {
		l.leaveWay()
	}
	if l.served && !l.followsRoutes {
		l.dependents.Add(-1)
	}
	if l.local.Close(); l.oldJava && l.direct == nil && l.conn.Finishing() {
		l.conn.Write(emptyFrame)
	}
}
