// Package classic serves a broker over RocketMQ's remoting protocol. It translates requests into
// calls of the core and outcomes into replies, and holds no rules.
//
// A connection's reader handles sends and small requests itself, in the order in which they came.
// Whatever reads the log runs beside it, so that a cold disk or a held pull blocks nothing.
package classic

import (
	"context"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/core"
	"github.com/contrailmq/contrail/internal/core/directory"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/gateway"
	"github.com/contrailmq/contrail/internal/permit"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Front is the front end of one broker.
type Front struct {
	core.Services
	// AwaitRoutes returns once the name servers know of every topic so far, or ctx ends.
	AwaitRoutes func(ctx context.Context)
	Gateway     *gateway.Gateway
	BrokerName  string
	// Addr is where clients reach the broker.
	Addr netip.AddrPort
	Log  *slog.Logger

	// Replies to request messages go to a client id. clients has those that heartbeats gave, and
	// requesters those in the requests of connections that have sent no heartbeat yet.
	clients, requesters directory.Directory[*remoting.Conn]
	greetings           greetings
	seated              sync.Map // the *seats of each *remoting.Conn that has joined a group

	runs        sync.Pool // of *sendRun
	verdictRuns sync.Pool // of *verdictRun
	buffers     sync.Pool // of *recordBuffer
}

// Open returns the session that serves c, for [remoting.NewServer].
func (f *Front) Open(c *remoting.Conn) remoting.Session {
	s := f.open(c)
	s.presence.Detour = f.Gateway.IsDetour(c)
	return f.Gateway.Session(c, s)
}

func (f *Front) open(c *remoting.Conn) *session {
	s := &session{Front: f, conn: c, door: permit.NewDoor(f.Guard, c.RemoteAddr()), waits: c.Memory().Waits.Tab()}
	s.caller.Store(f.Guard.Anonymous(c.RemoteAddr().Addr()))
	s.mayWrite = s.writes
	s.presence = f.Members.Connect(func(group string) {
		c.Notify(remoting.NewRequest(protocol.NotifyMembersChanged, remoting.Fields{}.With("consumerGroup", group), nil))
	})
	s.presence.Addr = c.RemoteAddr().String()
	s.presence.Peer = "a client at " + c.RemoteAddr().Addr().String()
	s.unwatch = f.Guard.Watch(s.review)
	return s
}

// session is one connection.
type session struct {
	*Front
	conn     *remoting.Conn
	presence *groups.Presence
	door     *permit.Door
	// caller sent the last request that was admitted. Only the reader changes it.
	caller   atomic.Pointer[access.Caller]
	mayWrite func(topic []byte) bool // writes, made once: a closure per verdict would allocate
	seats    seats
	unwatch  func()
	// Those of the current read; nil if it has had none.
	sends      *sendRun
	verdicts   *verdictRun
	pushBytes  atomic.Int64 // of the replies that are on their way to their requesters
	introduced bool         // it has sent a heartbeat
	holds      holds
	waits      *budget.Tab // of held pulls, and of those replies
	// unanswered counts the requests whose replies some other goroutine will write.
	unanswered sync.WaitGroup
}

// Handle implements [remoting.Session].
func (s *session) Handle(req *remoting.Command) {
	if err := s.CheckLeads(); err != nil && s.handleAsFollower(req, err) {
		return
	}
	switch req.Code {
	case protocol.SendMessageV2, protocol.SendMessage, protocol.SendBatch:
		if s.admit(req, permit.Account()) {
			s.send(req)
		}
	case protocol.EndTransaction:
		if s.admit(req, permit.Account()) {
			s.endTransaction(req)
		}
	default:
		s.Flush()
		s.follow(routeOf(req.Code), req)
	}
}

// follow serves a request by a route, if its sender meets the route's need.
func (s *session) follow(r route, req *remoting.Command) {
	if s.admit(req, r.need) {
		s.serve(r.handle, &request{Command: req, FieldReader: remoting.FieldReader{Fields: req.Fields}, caller: s.caller.Load(), need: r.need})
	}
}

func (s *session) unsupported(req *request) (response, error) {
	if isPop(req.Code) {
		return response{}, errPop
	}
	return response{}, fault.Unsupported.Errorf("request code %d is not supported by Contrail's broker", req.Code)
}

// serve runs a handler, audits the request if its need says so, and answers it.
func (s *session) serve(handle handler, req *request) {
	r, err := handle(s, req)
	if !r.moved {
		req.need.Audit(req.caller, req.Command, err)
	}
	switch {
	case err != nil:
		s.refuse(&req.Header, err)
	case !r.later:
		s.conn.Reply(&req.Header, r.code, r.remark, r.fields, r.body)
	}
}

// Flush implements [remoting.Session].
func (s *session) Flush() {
	s.flushSends()
	s.flushVerdicts()
}

// Close implements [remoting.Session].
func (s *session) Close() {
	s.unwatch()
	s.Parked.Producers.Drop(s)
	s.clients.Drop(s.conn)
	s.requesters.Drop(s.conn)
	s.greetings.Delete(s.conn)
	s.seated.Delete(s.conn)
	s.releaseHolds()
	s.presence.Close()
	s.unanswered.Wait()
}
