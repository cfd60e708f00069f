package grpcfront

import (
	"crypto/tls"
	"sync"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/budget"
)

// maxUnsent is how much of its answers a connection may leave unread, while replies are short of
// memory, before its calls are refused.
const maxUnsent = 1 << 20

// answer is the response of a unary call, if it is large. gRPC queues it and ends the call, so it
// counts against the budget until gRPC gives its buffer back. It is that buffer's [mem.BufferPool].
type answer struct {
	mem.NopBufferPool
	wire    []byte
	release func()
}

// metered returns what a handler is to return for a response.
func (s *Server) metered(in *intake, resp any) (any, error) {
	if proto.Size(resp.(proto.Message)) <= uncountedBytes {
		return resp, nil
	}
	wire, err := proto.Marshal(resp.(proto.Message))
	if err != nil {
		return nil, err
	}
	a := &answer{wire: wire}
	hold := s.memory.Replies.Hold(func() {
		if !isForwarded(in.ctx) { // A member reads all, and its tunnel has other clients' calls.
			s.cutOff(in)
		}
		a.release()
	})
	a.release = sync.OnceFunc(func() {
		in.conn.unsent.Add(-int64(len(wire)))
		hold.Release()
	})
	in.conn.unsent.Add(int64(len(wire)))
	hold.Set(len(wire))
	return a, nil
}

// Put implements [mem.BufferPool].
func (a *answer) Put(*[]byte) { a.release() }

// codec is gRPC's own, which also takes an [answer].
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(grpcproto.Name)} }

// Marshal implements [encoding.CodecV2].
func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	if a, ok := v.(*answer); ok {
		return mem.BufferSlice{mem.NewBuffer(&a.wire, a)}, nil
	}
	return c.CodecV2.Marshal(v)
}

// cutOff closes the connection of a client that does not read. Nothing less frees what gRPC has queued for it.
func (s *Server) cutOff(in *intake) {
	if in.conn.cut.Swap(true) {
		return
	}
	s.log.Warn("closed a connection whose peer does not read its replies", "peer", newCall(in.ctx).from)
	socket := in.conn.socket
	if secured, ok := socket.(*tls.Conn); ok {
		socket = secured.NetConn() // Its farewell would wait for the peer too.
	}
	_ = socket.Close()
}

// isBehind reports whether a connection's client has to read before it may call again.
func (c *connection) isBehind(replies *budget.Pool) bool {
	return c.unsent.Load() > maxUnsent && replies.Tight()
}
