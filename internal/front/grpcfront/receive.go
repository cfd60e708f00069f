package grpcfront

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/gateway"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/rpc"
)

const (
	minInvisible = 10 * time.Second
	maxWait      = time.Minute
	// pushWait is how long push consumers are told to wait, and the wait of a receive that gives no hint.
	pushWait = 10 * time.Second
	// answerMargin is how long before its deadline a receive is answered at the latest.
	answerMargin = 1500 * time.Millisecond
	// recordBuffer holds a usual batch of records.
	recordBuffer = 64 << 10
)

func filterOf(f *rpc.FilterExpression) control.Filter {
	switch f.GetType() {
	case rpc.FilterType_SQL:
		return control.Filter{Language: filter.SQL92, Expression: f.Expression}
	case rpc.FilterType_TAG, rpc.FilterType_FILTER_TYPE_UNSPECIFIED:
		return control.Filter{Language: filter.Tags, Expression: f.GetExpression()}
	}
	return control.Filter{Language: f.Type.String()}
}

// receiving returns the handler of ReceiveMessage. Its stream always has a status, and that is OK
// when there is no message, since Go's simple consumer takes "not found" for an error.
func (s *Server) receiving(needs func(*rpc.ReceiveMessageRequest) need) grpc.StreamHandler {
	return func(_ any, stream grpc.ServerStream) error {
		in, err := s.newIntake(stream.Context())
		if err != nil {
			return err
		}
		defer in.close()
		req := new(rpc.ReceiveMessageRequest)
		if err := in.only(req); err != nil {
			return err
		}
		if err := in.keep(); err != nil {
			return err
		}
		out := s.newOutlet(stream, in)
		defer out.Release()
		err = s.run(stream.Context(), &errand{
			size: proto.Size(req), lasts: true,
			here:  func(way *gateway.Way) error { return s.answerReceive(way, req, needs(req), out) },
			there: func(conn *grpc.ClientConn) error { return s.forwardReceive(conn, req, out) },
		})
		if _, refused := errors.AsType[refusal](err); refused {
			return stream.SendMsg(receiveStatus(s.status(err)))
		}
		return err
	}
}

func receiveStatus(st *rpc.Status) *rpc.ReceiveMessageResponse {
	return &rpc.ReceiveMessageResponse{Content: &rpc.ReceiveMessageResponse_Status{Status: st}}
}

// answerReceive returns [replica.ErrNotLeader], and has sent nothing, if the lead passes on meanwhile.
func (s *Server) answerReceive(way *gateway.Way, req *rpc.ReceiveMessageRequest, n need, stream *outlet) error {
	// The buffer is taken only once there is a message, so a receive that waits holds none.
	var buffer *[recordBuffer]byte
	defer func() {
		if buffer != nil {
			s.buffers.Put(buffer)
		}
	}()
	var got []lease.Delivery
	c, err := s.identify(stream.Context())
	if err == nil {
		err = s.admit(c, n)
	}
	if err == nil {
		got, err = s.receive(c, way, req, stream, func() []byte {
			if buffer == nil {
				buffer = s.buffers.Get().(*[recordBuffer]byte)
			}
			return buffer[:0]
		})
	}
	if len(got) == 0 && (way.Err() != nil || errors.Is(err, replica.ErrNotLeader)) {
		return replica.ErrNotLeader
	}
	if err == nil || len(got) > 0 {
		// The account may have lost its permission during the wait.
		if err = s.admit(c, n); err != nil && len(got) > 0 {
			s.services.Leases.Undo(req.Group.Name, got)
			got = nil
		}
	}
	err = stream.SendMsg(receiveStatus(s.status(err)))
	if len(got) == 0 {
		return err
	}
	if err == nil {
		err = s.deliver(c, req, got, stream)
	}
	if err != nil { // Clients use nothing of a stream that does not end well.
		s.services.Leases.Undo(req.Group.Name, got)
	}
	return err
}

func (s *Server) receive(c *call, way *gateway.Way, req *rpc.ReceiveMessageRequest, room lease.Room, buffer func() []byte) ([]lease.Delivery, error) {
	asked := lease.Request{
		Reader: control.Reader{Group: req.Group.Name, Client: c.clientID, Filter: filterOf(req.FilterExpression)},
		Topic:  req.MessageQueue.Topic.Name, Count: int(req.BatchSize), Invisible: req.InvisibleDuration.AsDuration(),
		Renew: req.AutoRenew, Attempt: req.GetAttemptId(), Buffer: buffer, Room: room,
	}
	if !asked.Renew && (asked.Invisible < minInvisible || asked.Invisible > lease.MaxInvisible) {
		return nil, refuse(rpc.Code_ILLEGAL_INVISIBLE_TIME, "the invisible time is %v; give %v to %v", asked.Invisible, minInvisible, lease.MaxInvisible)
	}
	if asked.Count < 1 {
		return nil, refuse(rpc.Code_BAD_REQUEST, "the batch size is %d; ask for 1 to %d messages", asked.Count, lease.MaxBatch)
	}
	wait, err := waitOf(c, req)
	if err == nil {
		err = s.services.Filters.Get(asked.Filter).Err
	}
	if err == nil {
		_, err = s.topic(c, asked.Topic)
	}
	if err != nil {
		return nil, err
	}
	consumer, err := s.client(c)
	if err != nil {
		return nil, err
	}
	present, err := consumer.receives(&asked)
	if present == nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c, wait)
	defer cancel()
	defer context.AfterFunc(present, cancel)()
	defer context.AfterFunc(way, cancel)()
	return s.services.Leases.Receive(ctx, &asked)
}

// waitOf ends a wait before the call's deadline, which is all that Go's simple consumer gives.
func waitOf(c *call, req *rpc.ReceiveMessageRequest) (time.Duration, error) {
	deadline, hasDeadline := c.Deadline()
	wait := req.LongPollingTimeout.AsDuration()
	switch {
	case wait < 0:
		return 0, refuse(rpc.Code_ILLEGAL_POLLING_TIME, "the time to wait is %v; give 0 to %v", wait, maxWait)
	case req.LongPollingTimeout != nil:
	case hasDeadline:
		wait = maxWait
	default:
		wait = pushWait
	}
	if left := time.Until(deadline); hasDeadline {
		wait = min(wait, max(left-answerMargin, left/2))
	}
	return min(wait, maxWait), nil
}

func (s *Server) deliver(c *call, req *rpc.ReceiveMessageRequest, got []lease.Delivery, stream *outlet) error {
	forNode := c.fromNode()
	for _, d := range got {
		body, err := stream.plainBody(d.Record)
		if err != nil {
			return exhausted("a body was not expanded", err)
		}
		m := describe(d.Record, body, req.MessageQueue.Topic)
		sys := m.SystemProperties
		sys.ReceiptHandle, sys.DeliveryAttempt, sys.InvisibleDuration = new(d.Handle.String()), new(d.Attempt), durationpb.New(d.Invisible)
		if forNode && !fitForNode(m) {
			// Sending it would cost the client the whole batch. The attempt counts, so it ends as a dead letter.
			s.log.Warn("a message is too large for the Node.js client, which takes 4 MiB with its properties",
				"topic", m.Topic.Name, "group", req.Group.Name, "uniqueKey", sys.MessageId)
			_, _ = s.services.Leases.Defer(req.Group.Name, d.Handle, minInvisible, false) // It expires otherwise.
			continue
		}
		if err := stream.SendMsg(&rpc.ReceiveMessageResponse{Content: &rpc.ReceiveMessageResponse_Message{Message: m}}); err != nil {
			return err
		}
	}
	return stream.SendMsg(&rpc.ReceiveMessageResponse{Content: &rpc.ReceiveMessageResponse_DeliveryTimestamp{DeliveryTimestamp: timestamppb.Now()}})
}
