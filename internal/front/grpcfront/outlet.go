package grpcfront

import (
	"errors"
	"sync/atomic"

	"google.golang.org/grpc"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/inflate"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/rpc"
)

const (
	// writeQuota is how much gRPC queues for a stream before it makes the next send wait.
	writeQuota = 64 << 10
	// usualPlain is enough for nearly every compressed body, and leaves most of a small pool to others.
	usualPlain = 8 << 20
)

// outlet is a stream that carries messages to a client, within the budget for replies. A usual
// receive waits for no room while there is plenty. One goroutine uses it, and releases it.
type outlet struct {
	grpc.ServerStream
	conn *connection
	pool *budget.Pool
	hold *budget.Hold
	// size is that of the hold, and sent the bytes since it was last released.
	size, sent int
	// sending says that a stall would be the client's doing.
	sending atomic.Bool
	// last is the hold of a receive's [answer], which waits behind its messages.
	last atomic.Pointer[budget.Hold]
}

func (s *Server) newOutlet(stream grpc.ServerStream, in *intake) *outlet {
	out := &outlet{ServerStream: stream, conn: in.conn, pool: s.memory.Replies}
	out.hold = out.pool.Hold(func() {
		switch {
		case !out.sending.Load():
		case in.conn.isTunnel():
			_ = in.wire.WriteStatus(grpcstatus.Convert(exhausted("the answer was not sent", budget.ErrStalled))) // The send fails either way.
		default:
			in.conn.cutOff()
		}
	})
	return out
}

// lacks returns the room for records and their copies on the way out, or 0 if no more is needed.
// It goes in steps, so that the pool is not asked for each record.
func (o *outlet) lacks(records int) int {
	size := 2 * records
	if size <= o.size || size <= budget.Small && !o.pool.Tight() {
		return 0
	}
	return (size + budget.Small - 1) / budget.Small * budget.Small
}

// Try implements lease.Room.
func (o *outlet) Try(records int) bool {
	if size := o.lacks(records); size > 0 {
		if !o.hold.Try(size) {
			return false
		}
		o.size = size
	}
	return true
}

// Await implements lease.Room.
func (o *outlet) Await(records int) error {
	if size := o.lacks(records); size > 0 {
		return o.await(size)
	}
	return nil
}

// await gives up the room that it has first, or many that had some would wait for each other.
func (o *outlet) await(size int) error {
	o.resize(0)
	if err := o.hold.Await(o.Context(), size); err != nil {
		return refuse(rpc.Code_TOO_MANY_REQUESTS, "the messages were not read: %w", err)
	}
	o.size = size
	return nil
}

// Release implements lease.Room.
func (o *outlet) Release() {
	o.sent = 0
	o.resize(0)
}

func (o *outlet) resize(size int) {
	if size != o.size {
		o.size = size
		o.hold.Set(size)
	}
}

// plainBody expands a record's body, since the clients read different kinds of compression, and all
// read none. One that is marked compressed and cannot be expanded goes as it is.
func (o *outlet) plainBody(r message.Record) ([]byte, error) {
	body, err := r.PlainBodyWithin(budget.Small)
	// A codec's window may be as large as the limit, and both have to fit the pool.
	for _, limit := range [...]int{usualPlain, min(message.MaxPlainBody, int(o.pool.Figures().Limit/2))} {
		if _, large := errors.AsType[inflate.TooLargeError](err); !large {
			break
		}
		had := o.size
		if err := o.await(2 * limit); err != nil {
			return nil, err
		}
		body, err = r.PlainBodyWithin(limit)
		o.resize(max(had, 2*len(body)))
	}
	if err != nil {
		return r.Body(), nil
	}
	return body, nil
}

// SendMsg returns once gRPC has no more than [writeQuota] of the messages before this one.
func (o *outlet) SendMsg(m any) (err error) {
	size := proto.Size(m.(proto.Message))
	switch part, _ := m.(*rpc.ReceiveMessageResponse); {
	case len(part.GetMessage().GetBody()) > budget.Small: // So it is in no buffer that is used again.
		m = paced{part.GetMessage(), o.moved}
	case part.GetDeliveryTimestamp() != nil: // It ends a receive that has messages.
		if m, err = o.conn.metered(o.pool, part, min(o.sent, writeQuota)); err != nil {
			return err
		}
		if a, ok := m.(*answer); ok {
			o.last.Store(a.hold)
		}
	}
	// From here on the client may keep it waiting. What is there already counts, whether or not there is room.
	if o.sent += size; o.sent > writeQuota {
		o.resize(max(o.size, size, budget.Small))
	}
	if o.size > 0 {
		o.moved()
		o.sending.Store(true)
		defer o.sending.Store(false)
	}
	return o.ServerStream.SendMsg(m)
}

// moved notes the client's progress. gRPC's writer calls it too.
func (o *outlet) moved() {
	o.hold.Moved(budget.Small)
	if last := o.last.Load(); last != nil {
		last.Moved(budget.Small)
	}
}
