package loadgen

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// fakeBroker keeps one topic in memory, and misbehaves on request.
type fakeBroker struct {
	// refuse returns the code with which to refuse a request, or 0 to serve it.
	refuse func(req *remoting.Command) remoting.Code
	// tamper edits the records of an answer.
	tamper func(records [][]byte) [][]byte
	// lateness is added to every due time.
	lateness time.Duration

	mu     sync.Mutex
	queues [queues][][]byte
	byKey  map[string][]byte
	held   [queues][]func()
	halves []*message.Message
	timers []*time.Timer
}

// halfSpacing makes a half message's position differ from its offset.
const halfSpacing = 1000

func open(t testing.TB, server *remoting.Server) *Topic {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server.Serve(l)
	t.Cleanup(func() { server.Shutdown(context.Background()) })
	topic, err := Open(t.Context(), Broker{Name: "broker-a", Addr: l.Addr().String()}, "load")
	if err != nil {
		t.Fatal(err)
	}
	return topic
}

func (b *fakeBroker) open(t *testing.T) *Topic {
	t.Helper()
	b.byKey = make(map[string][]byte)
	t.Cleanup(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		for _, timer := range b.timers {
			timer.Stop()
		}
	})
	return open(t, remoting.NewServer(func(conn *remoting.Conn) remoting.Session {
		return fakeSession{b, conn}
	}, slog.New(slog.DiscardHandler)))
}

type fakeSession struct {
	*fakeBroker
	conn *remoting.Conn
}

func (fakeSession) Flush() {}
func (fakeSession) Close() {}

func (s fakeSession) Handle(req *remoting.Command) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.refuse != nil {
		if code := s.refuse(req); code != protocol.Success {
			s.conn.Reply(&req.Header, code, "not now", nil, nil)
			return
		}
	}
	fields := remoting.FieldReader{Fields: req.Fields}
	switch req.Code {
	case protocol.SendMessageV2:
		s.accept(fields.Int32("e"), req.Clone())
	case protocol.EndTransaction:
		s.commit(req)
	case protocol.PullMessage:
		s.pull(req.Header, fields.Int32("queueId"), fields.Int32("queueOffset"), fields.Int32("maxMsgNums"))
	case protocol.QueryMessage:
		s.answer(&req.Header, [][]byte{s.byKey[fields.Text("key")]})
	case protocol.GetMaxOffset:
		end := int64(len(s.queues[fields.Int32("queueId")]))
		s.conn.Reply(&req.Header, protocol.Success, "", remoting.Fields{}.WithInt("offset", end), nil)
	default:
		s.answer(&req.Header, nil)
	}
}

// accept holds back a half message or a timer, and stores any other.
func (s fakeSession) accept(queue int32, req *remoting.Command) {
	m := &message.Message{Topic: string(req.Fields.Get("b")), QueueID: queue, Body: req.Body, Properties: req.Fields.Get("i")}
	var ack remoting.Fields
	switch due, _ := strconv.ParseInt(string(m.Properties.Get(message.PropertyDeliverAt)), 10, 64); {
	case string(m.Properties.Get(message.PropertyHalf)) == "true":
		offset := int64(len(s.halves))
		s.halves = append(s.halves, m)
		id := message.OffsetID{Host: s.conn.RemoteAddr(), Position: message.Position(offset * halfSpacing)}
		ack = ack.With("msgId", id.String()).WithInt("queueOffset", offset).
			With("transactionId", string(m.Properties.Get(message.PropertyUniqueKey)))
	case due > 0:
		s.timers = append(s.timers, time.AfterFunc(time.Until(time.UnixMilli(due))+s.lateness, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.store(m)
		}))
	default:
		s.store(m)
	}
	s.conn.Reply(&req.Header, protocol.Success, "", ack, nil)
}

// commit ignores a request that does not match its half message in every respect.
func (s fakeSession) commit(req *remoting.Command) {
	fields := remoting.FieldReader{Fields: req.Fields}
	offset := fields.Int64("tranStateTableOffset")
	m := s.halves[offset]
	if req.IsOneWay() && fields.Int64("commitOrRollback") == 8 && fields.Int64("commitLogOffset") == offset*halfSpacing &&
		fields.Text("producerGroup") == string(m.Properties.Get(message.PropertyProducerGroup)) &&
		fields.Text("msgId") == string(m.Properties.Get(message.PropertyUniqueKey)) {
		s.store(m)
	}
}

func (s fakeSession) store(m *message.Message) {
	queue := m.QueueID
	record := message.AppendRecord(nil, m, &message.Placement{QueueOffset: message.QueueOffset(len(s.queues[queue]))})
	s.queues[queue] = append(s.queues[queue], record)
	s.byKey[string(m.Properties.Get(message.PropertyKeys))] = record
	held := s.held[queue]
	s.held[queue] = nil
	for _, wake := range held {
		wake()
	}
}

func (s fakeSession) pull(req remoting.Header, queue, offset, count int32) {
	if rest := s.queues[queue][offset:]; len(rest) > 0 {
		s.answer(&req, rest[:min(len(rest), int(count))])
		return
	}
	s.held[queue] = append(s.held[queue], func() { s.pull(req, queue, offset, count) })
}

func (s fakeSession) answer(req *remoting.Header, records [][]byte) {
	if s.tamper != nil && len(records) > 0 {
		records = s.tamper(records)
	}
	s.conn.Reply(req, protocol.Success, "", nil, slices.Concat(records...))
}

// refuseEvery refuses each nth request that has the given code.
func refuseEvery(n int, code remoting.Code) func(*remoting.Command) remoting.Code {
	seen := 0
	return func(req *remoting.Command) remoting.Code {
		if req.Code == code {
			if seen++; seen%n == 0 {
				return systemBusy
			}
		}
		return protocol.Success
	}
}
