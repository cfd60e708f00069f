package grpcfront

import (
	"context"
	"errors"
	"sync/atomic"

	"google.golang.org/grpc"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/inflate"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/rpc"
)

// outlet is a stream that carries messages to a client, within the budget for replies. A usual
// receive needs no room while there is plenty. One goroutine uses it, and closes it.
type outlet struct {
	grpc.ServerStream
	pool *budget.Pool
	hold *budget.Hold
	size int
	// sending says that a stall would be the client's doing.
	sending atomic.Bool
}

func (s *Server) newOutlet(stream grpc.ServerStream, in *intake) *outlet {
	out := &outlet{ServerStream: stream, pool: s.memory.Replies}
	out.hold = out.pool.Hold(func() {
		if !out.sending.Load() {
			return
		}
		if isForwarded(in.ctx) { // The member cuts its client off, and the tunnel has other clients' calls.
			_ = in.wire.WriteStatus(grpcstatus.Convert(exhausted("the answer was not sent", budget.ErrStalled)))
			return
		}
		s.cutOff(in)
	})
	return out
}

// reserve waits for room for records of some size, and for their copies on the way out. 0 gives it back.
func (o *outlet) reserve(records int) error {
	switch {
	case records == 0:
		o.release()
		return nil
	case 2*records <= o.size, 2*records <= budget.Small && !o.pool.Tight():
		return nil
	case 2*records > budget.Small && o.size > 0:
		records = max(records, lease.MaxBytes) // So that it does not ask again for each.
	}
	return o.await(max(2*records, budget.Small))
}

// await gives up the room that it has first, or many that had some would wait for each other.
func (o *outlet) await(size int) error {
	o.release()
	if err := o.hold.Await(context.WithoutCancel(o.Context()), size); err != nil {
		return refuse(rpc.Code_TOO_MANY_REQUESTS, "the messages were not read: %w", err)
	}
	o.size = size
	return nil
}

func (o *outlet) release() {
	if o.size > 0 {
		o.size = 0
		o.hold.Release()
	}
}

// plainBody expands a record's body, since the clients read different kinds of compression, and all
// read none. One that is marked compressed and cannot be expanded goes as it is.
func (o *outlet) plainBody(r message.Record) ([]byte, error) {
	body, err := r.PlainBodyWithin(budget.Small)
	if _, large := errors.AsType[inflate.TooLargeError](err); large {
		had := o.size
		if err := o.await(message.MaxPlainBody); err != nil {
			return nil, err
		}
		body, err = r.PlainBody()
		o.size = max(had, 2*len(body), 1)
		o.hold.Set(o.size)
	}
	if err != nil {
		return r.Body(), nil
	}
	return body, nil
}

// SendMsg returns once gRPC has written most of the message before this one.
func (o *outlet) SendMsg(m any) error {
	// What a leader has sent is there already, and counts whether or not there is room.
	if size := proto.Size(m.(proto.Message)); size > o.size && (size > requestWindow || o.pool.Tight()) {
		o.size = size
		o.hold.Set(size)
	}
	if o.size > 0 {
		o.hold.Moved(budget.Small)
		o.sending.Store(true)
		defer o.sending.Store(false)
	}
	return o.ServerStream.SendMsg(m)
}
