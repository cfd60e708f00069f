package grpcfront

import (
	"bytes"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	grpccodes "google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/rpc"
)

const (
	// Questions about transactions wait for a slow client up to these bounds, and then go to another.
	maxChecks     = 256
	maxCheckBytes = 16 << 20
	// The Node.js client misses settings that come before its last route, and then waits for the next.
	// So they are repeated for it, at doubling intervals between these two.
	firstRepeat, lastRepeat = 50 * time.Millisecond, 30 * time.Second
)

// conversation is a telemetry stream. Its handler alone writes to it.
type conversation struct {
	*call
	stream     grpc.ServerStream
	checks     chan message.Record
	checkBytes atomic.Int64
}

// CheckBack implements [parked.Producer].
func (c *client) CheckBack(half message.Record) bool {
	c.talk.Lock()
	defer c.talk.Unlock()
	talk := c.talk.conversation
	// A producer group of the other protocol may happen to have the name of this client's topic.
	if talk == nil || len(talk.checks) == maxChecks || talk.checkBytes.Load() > maxCheckBytes ||
		!bytes.Equal(half.Topic(), half.Properties().Get(message.PropertyProducerGroup)) ||
		!talk.caller.May(access.Pub, access.Topic(string(half.Topic()))) {
		return false
	}
	own, _ := message.ParseRecord(bytes.Clone(half.Bytes())) // It has been parsed before.
	talk.checkBytes.Add(int64(len(own.Bytes())))
	talk.checks <- own
	return true
}

// conversing returns the handler of Telemetry.
func (s *Server) conversing(needs func(*rpc.Settings) need) grpc.StreamHandler {
	return func(_ any, stream grpc.ServerStream) error {
		c, err := s.identify(stream.Context())
		var known *client
		if err == nil {
			known, err = s.client(c)
		}
		if err != nil {
			return s.hangUp(stream, err)
		}
		talk := &conversation{call: c, stream: stream, checks: make(chan message.Record, maxChecks)}
		defer func() { s.detach(known, talk) }()
		settings, ended := listen(stream)
		var reply *rpc.TelemetryCommand
		var repeat <-chan time.Time
		for pause := firstRepeat; err == nil; {
			select {
			case <-s.stopping.Done():
				if c.fromNode() {
					return nil // It opens another stream either way, and an error on one that it has just let go ends its process.
				}
				return grpcstatus.Error(grpccodes.Unavailable, "the broker is stopping")
			case err = <-ended:
			case half := <-talk.checks:
				err = talk.ask(half)
			case <-repeat:
				if repeat, pause = nil, 2*pause; pause <= lastRepeat {
					repeat = time.After(pause)
				}
				err = stream.SendMsg(reply)
			case asked := <-settings:
				if err = s.admit(c, needs(asked)); err == nil {
					known, reply, err = s.adopt(known, talk, asked)
				}
				if err != nil {
					return s.hangUp(stream, err)
				}
				if pause == firstRepeat && isNode(c, asked) {
					repeat = time.After(pause)
				}
				err = stream.SendMsg(reply)
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
}

// listen reads a stream until it ends, which it does when its handler returns.
func listen(stream grpc.ServerStream) (<-chan *rpc.Settings, <-chan error) {
	settings, ended := make(chan *rpc.Settings), make(chan error, 1)
	go func() {
		for {
			command := new(rpc.TelemetryCommand)
			if err := stream.RecvMsg(command); err != nil {
				ended <- err
				return
			}
			if command.GetSettings() != nil {
				select {
				case settings <- command.GetSettings():
				case <-stream.Context().Done():
				}
			}
		}
	}()
	return settings, ended
}

// adopt takes a client's settings, and makes the stream the one on which it is asked.
func (s *Server) adopt(known *client, talk *conversation, asked *rpc.Settings) (*client, *rpc.TelemetryCommand, error) {
	now, err := s.client(talk.call) // It may have been swept since the stream began.
	if err != nil {
		return known, nil, err
	}
	answer, err := s.settle(talk.call, now, asked)
	if err != nil {
		return known, nil, err
	}
	now.talk.Lock()
	now.talk.conversation = talk
	now.talk.Unlock()
	s.setHungUp(now, false)
	// Python ignores a command without a status.
	return now, &rpc.TelemetryCommand{Status: statusOK, Command: &rpc.TelemetryCommand_Settings{Settings: answer}}, nil
}

func (s *Server) detach(known *client, talk *conversation) {
	known.talk.Lock()
	defer known.talk.Unlock()
	if known.talk.conversation == talk {
		known.talk.conversation = nil
		s.setHungUp(known, true)
	}
}

// hangUp gives the reason both ways, since each client shows only one of them.
func (s *Server) hangUp(stream grpc.ServerStream, err error) error {
	st, code := s.status(err), grpccodes.InvalidArgument
	_ = stream.SendMsg(&rpc.TelemetryCommand{Status: st}) // The stream ends either way.
	switch st.Code {
	case rpc.Code_UNAUTHORIZED, rpc.Code_FORBIDDEN:
		code = grpccodes.PermissionDenied
	case rpc.Code_INTERNAL_SERVER_ERROR, rpc.Code_HA_NOT_AVAILABLE, rpc.Code_TOO_MANY_REQUESTS:
		code = grpccodes.Unavailable
	}
	return grpcstatus.Error(code, st.Message)
}

func (talk *conversation) ask(half message.Record) error {
	defer talk.checkBytes.Add(-int64(len(half.Bytes())))
	m := describe(half, &rpc.Resource{Name: string(half.Topic())})
	if talk.fromNode() && !fitForNode(m) {
		setBody(m, nil, rpc.Encoding_IDENTITY) // Its id and keys may do, where a broken stream would not.
	}
	return talk.stream.SendMsg(&rpc.TelemetryCommand{Status: statusOK, Command: &rpc.TelemetryCommand_RecoverOrphanedTransactionCommand{
		RecoverOrphanedTransactionCommand: &rpc.RecoverOrphanedTransactionCommand{Message: m, TransactionId: half.OffsetID().String()},
	}})
}
