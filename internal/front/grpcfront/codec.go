package grpcfront

import (
	"slices"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/rpc"
)

// codec is gRPC's own, which also takes an [answer] and a [paced] message.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(grpcproto.Name)} }

// Marshal implements [encoding.CodecV2].
func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	switch v := v.(type) {
	case *answer:
		return mem.BufferSlice{mem.NewBuffer(&v.wire, v)}, nil
	case paced:
		return v.pieces()
	}
	return c.CodecV2.Marshal(v)
}

// paced is a response with a large message, whose body is not copied and must not change. gRPC gives
// each piece of that back as it has written it, which tells a slow client from one that has stalled.
type paced struct {
	message *rpc.Message
	moved   onPut
}

// The numbers of ReceiveMessageResponse.message and Message.body.
const messageField, bodyField = 2, 4

func (p paced) pieces() (mem.BufferSlice, error) {
	body := p.message.Body
	p.message.Body = nil
	rest, err := proto.Marshal(p.message)
	p.message.Body = body
	rest = appendLength(rest, bodyField, len(body))
	all := mem.BufferSlice{mem.SliceBuffer(append(appendLength(nil, messageField, len(rest)+len(body)), rest...))}
	for piece := range slices.Chunk(body, budget.Small) {
		all = append(all, mem.NewBuffer(&piece, p.moved))
	}
	return all, err
}

func appendLength(wire []byte, field protowire.Number, length int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(wire, field, protowire.BytesType), uint64(length))
}

// onPut is a [mem.BufferPool] that keeps nothing.
type onPut func()

func (onPut) Get(length int) *[]byte { return mem.NopBufferPool{}.Get(length) }

func (f onPut) Put(*[]byte) { f() }
