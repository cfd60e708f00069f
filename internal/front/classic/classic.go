// Package classic serves a broker over RocketMQ's remoting protocol. It translates requests into
// calls of the core and outcomes into replies, and holds no rules.
//
// A connection's reader handles sends and small requests itself, in the order in which they came.
// Whatever reads the log runs beside it, so that a cold disk or a held pull blocks nothing.
package classic

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/core"
	"github.com/contrailmq/contrail/internal/core/directory"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Front is the front end of one broker.
type Front struct {
	core.Services
	// AwaitRoutes returns once the name servers know of every topic so far, or ctx ends.
	AwaitRoutes func(ctx context.Context)
	BrokerName  string
	Log         *slog.Logger

	// Replies to request messages go to a client id. clients has those that heartbeats gave, and
	// requesters those in the requests of connections that have sent no heartbeat yet.
	clients, requesters directory.Directory[*remoting.Conn]

	runs        sync.Pool // of *sendRun
	verdictRuns sync.Pool // of *verdictRun
	buffers     sync.Pool // of *recordBuffer
}

// Open returns the session that serves c, for [remoting.NewServer].
func (f *Front) Open(c *remoting.Conn) remoting.Session {
	s := &session{Front: f, conn: c}
	s.presence = f.Members.Connect(func(group string) {
		c.Notify(remoting.NewRequest(protocol.NotifyMembersChanged, remoting.Fields{}.With("consumerGroup", group), nil))
	})
	s.presence.Peer = "a client at " + c.RemoteAddr().Addr().String()
	return s
}

// session is one connection.
type session struct {
	*Front
	conn     *remoting.Conn
	presence *groups.Presence
	// Those of the current read; nil if it has had none.
	sends      *sendRun
	verdicts   *verdictRun
	pushBytes  atomic.Int64 // of the replies that are on their way to their requesters
	introduced bool         // it has sent a heartbeat
	holds      holds
	// unanswered counts the requests whose replies some other goroutine will write.
	unanswered sync.WaitGroup
}

// request is a command whose fields are being read.
type request struct {
	*remoting.Command
	remoting.FieldReader
}

func newRequest(c *remoting.Command) *request {
	return &request{c, remoting.FieldReader{Fields: c.Fields}}
}

// response is a success unless it says otherwise.
type response struct {
	code   remoting.Code
	remark string
	fields remoting.Fields
	body   []byte
	// later says that the handler has seen to the reply.
	later bool
}

func withField(name string, value int64) response {
	return response{fields: remoting.Fields{}.WithInt(name, value)}
}

func withJSON(body any) (response, error) {
	text, err := json.Marshal(body)
	if len(text) > maxReplyBody {
		return response{}, fault.Invalid.Errorf("the answer has %d bytes, more than a frame holds; ask for less", len(text))
	}
	return response{body: text}, err
}

type handler func(*session, *request) (response, error)

// beside runs a handler beside the reader.
func beside(handle handler) handler {
	return func(s *session, req *request) (response, error) {
		own := req.Clone()
		s.conn.Go(func() { s.serve(handle, own) })
		return response{later: true}, nil
	}
}

var handlers = map[remoting.Code]handler{
	protocol.PullMessage:          (*session).pull,
	protocol.LitePullMessage:      (*session).pull,
	protocol.Heartbeat:            (*session).heartbeat,
	protocol.UnregisterClient:     (*session).unregister,
	protocol.GetConsumerList:      (*session).listMembers,
	protocol.CheckClientConfig:    (*session).checkSubscription,
	protocol.LockQueues:           (*session).lock,
	protocol.UnlockQueues:         (*session).unlock,
	protocol.QueryConsumerOffset:  (*session).queryOffset,
	protocol.UpdateConsumerOffset: (*session).commitOffset,
	protocol.SendReply:            (*session).reply,
	protocol.SendReplyV2:          (*session).reply,
	protocol.SendBack:             beside((*session).sendBack),
	protocol.RecallMessage:        beside((*session).recall),
	protocol.GetMaxOffset:         beside((*session).queueBound),
	protocol.GetMinOffset:         beside((*session).queueBound),
	protocol.SearchOffsetByTime:   beside((*session).offsetAtTime),
	protocol.GetEarliestStoreTime: beside((*session).earliestTime),
	protocol.QueryMessage:         beside((*session).query),
	protocol.ViewMessageByID:      beside((*session).view),
	protocol.Find:                 beside((*session).find),
	protocol.Why:                  beside((*session).why),
	protocol.Redeliver:            beside((*session).redeliver),
	protocol.UpdateTopic:          beside((*session).putTopic),
	protocol.UpdateGroup:          beside((*session).putGroup),
	protocol.GetTopicConfig:       (*session).getTopic,
}

// Handle implements [remoting.Session].
func (s *session) Handle(req *remoting.Command) {
	switch req.Code {
	case protocol.SendMessageV2, protocol.SendMessage, protocol.SendBatch:
		s.send(req)
		return
	case protocol.EndTransaction:
		s.endTransaction(req)
		return
	}
	s.Flush()
	handle := handlers[req.Code]
	if handle == nil {
		handle = (*session).unsupported
	}
	s.serve(handle, req)
}

func (s *session) unsupported(req *request) (response, error) {
	return response{}, fault.Unsupported.Errorf("request code %d is not supported by Contrail's broker", req.Code)
}

func (s *session) serve(handle handler, c *remoting.Command) {
	switch r, err := handle(s, newRequest(c)); {
	case err != nil:
		s.refuse(&c.Header, err)
	case !r.later:
		s.conn.Reply(&c.Header, r.code, r.remark, r.fields, r.body)
	}
}

// Flush implements [remoting.Session].
func (s *session) Flush() {
	s.flushSends()
	s.flushVerdicts()
}

// Close implements [remoting.Session].
func (s *session) Close() {
	s.Parked.Producers.Drop(s)
	s.clients.Drop(s.conn)
	s.requesters.Drop(s.conn)
	s.releaseHolds()
	s.presence.Close()
	s.unanswered.Wait()
}
