package grpcfront

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	grpccodes "google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/gateway"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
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
	stream     *outlet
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

// telemetry is a client's stream, which outlasts leaders.
type telemetry struct {
	*outlet
	settings <-chan *rpc.Settings
	ended    <-chan error
	// last is what the client last said of itself, which each new leader is told.
	last *rpc.Settings
}

// conversing returns the handler of Telemetry.
func (s *Server) conversing(needs func(*rpc.Settings) need) grpc.StreamHandler {
	return func(_ any, stream grpc.ServerStream) error {
		in, err := s.newIntake(stream.Context())
		if err != nil {
			return err
		}
		t := &telemetry{outlet: s.newOutlet(stream, in)}
		defer t.Release()
		t.settings, t.ended = listen(in)
		err = s.run(stream.Context(), &errand{
			lasts: true,
			here:  func(way *gateway.Way) error { return s.converse(way, t, needs) },
			there: func(conn *grpc.ClientConn) error { return s.forwardTelemetry(conn, t) },
		})
		switch _, refused := errors.AsType[refusal](err); {
		case refused:
			return s.hangUp(stream, err)
		case errors.Is(err, io.EOF):
			return nil
		}
		return err
	}
}

func (s *Server) converse(way *gateway.Way, t *telemetry, needs func(*rpc.Settings) need) error {
	c, err := s.identify(t.Context())
	var known *client
	if err == nil {
		known, err = s.client(c)
	}
	if err != nil {
		return s.hangUp(t, err)
	}
	talk := &conversation{call: c, stream: t.outlet, checks: make(chan message.Record, maxChecks)}
	defer func() { s.detach(known, talk) }()
	var reply *rpc.TelemetryCommand
	var repeat <-chan time.Time
	pause := firstRepeat
	answer := func() (err error) {
		if err = s.admit(c, needs(t.last)); err == nil {
			known, reply, err = s.adopt(known, talk, t.last)
		}
		switch {
		case errors.Is(err, replica.ErrNotLeader), errors.Is(err, replica.ErrOutcomeUnknown):
			return replica.ErrNotLeader
		case err != nil:
			return s.hangUp(t, err)
		case pause == firstRepeat && isNode(c, t.last):
			repeat = time.After(pause)
		}
		return t.SendMsg(reply)
	}
	if t.last != nil {
		err = answer()
	}
	for ; err == nil; t.Release() {
		select {
		case <-s.stopping.Done():
			return farewell(c)
		case <-way.Done():
			return replica.ErrNotLeader
		case err = <-t.ended:
		case half := <-talk.checks:
			err = talk.ask(half)
		case <-repeat:
			if repeat, pause = nil, 2*pause; pause <= lastRepeat {
				repeat = time.After(pause)
			}
			err = t.SendMsg(reply)
		case t.last = <-t.settings:
			err = answer()
		}
	}
	return err
}

// farewell ends a stream because the broker stops.
func farewell(c *call) error {
	if c.fromNode() && c.passed == nil {
		return nil // It opens another stream either way, and an error on one that it has just let go ends its process.
	}
	return grpcstatus.Error(grpccodes.Unavailable, "the broker is stopping")
}

// forwardTelemetry has the leader converse with the client.
func (s *Server) forwardTelemetry(conn *grpc.ClientConn, t *telemetry) error {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	leader, err := s.stream(ctx, conn, "Telemetry")
	if err != nil {
		return err
	}
	tell := func() {
		_ = leader.SendMsg(&rpc.TelemetryCommand{Command: &rpc.TelemetryCommand_Settings{Settings: t.last}}) // The next receive says what went wrong.
	}
	if t.last != nil {
		tell()
	}
	said, lost := make(chan *rpc.TelemetryCommand), make(chan error, 1)
	go func() {
		for ctx.Err() == nil {
			command := new(rpc.TelemetryCommand)
			if err := leader.RecvMsg(command); err != nil {
				lost <- err
				return
			}
			select {
			case said <- command:
			case <-ctx.Done():
			}
		}
	}()
	for ; err == nil; t.Release() {
		select {
		case <-s.stopping.Done():
			return farewell(newCall(ctx))
		case err = <-t.ended:
		case t.last = <-t.settings:
			tell()
		case command := <-said:
			err = t.SendMsg(command)
		case err = <-lost:
			if isLost(err) {
				return replica.ErrNotLeader
			}
		}
	}
	return err
}

// listen reads a stream until it ends, which it does when its handler returns. It closes in.
func listen(in *intake) (<-chan *rpc.Settings, <-chan error) {
	settings, ended := make(chan *rpc.Settings), make(chan error, 1)
	go func() {
		defer in.close()
		for {
			command := new(rpc.TelemetryCommand)
			err := in.next(command, false)
			if err == nil {
				err = in.keep()
			}
			if err != nil {
				ended <- err
				return
			}
			if command.GetSettings() != nil {
				select {
				case settings <- command.GetSettings():
				case <-in.ctx.Done():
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
		if code = grpccodes.Unavailable; isForwarded(stream.Context()) {
			code = grpccodes.Internal // Or the member would take its leader for lost.
		}
	}
	return grpcstatus.Error(code, st.Message)
}

func (talk *conversation) ask(half message.Record) error {
	defer talk.checkBytes.Add(-int64(len(half.Bytes())))
	body, err := talk.stream.plainBody(half)
	if err != nil {
		return nil // It is asked about again.
	}
	m := describe(half, body, &rpc.Resource{Name: string(half.Topic())})
	if talk.fromNode() && !fitForNode(m) {
		setBody(m, nil, rpc.Encoding_IDENTITY) // Its id and keys may do, where a broken stream would not.
	}
	return talk.stream.SendMsg(&rpc.TelemetryCommand{Status: statusOK, Command: &rpc.TelemetryCommand_RecoverOrphanedTransactionCommand{
		RecoverOrphanedTransactionCommand: &rpc.RecoverOrphanedTransactionCommand{Message: m, TransactionId: half.OffsetID().String()},
	}})
}
