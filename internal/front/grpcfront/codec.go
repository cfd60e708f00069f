package grpcfront

import (
	"slices"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/budget"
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

// paced is a large message. gRPC gives each of its pieces back as it has written that, which tells
// a slow client from one that has stalled.
type paced struct {
	proto.Message
	moved onPut
}

func (p paced) pieces() (all mem.BufferSlice, _ error) {
	wire, err := proto.Marshal(p.Message)
	for piece := range slices.Chunk(wire, budget.Small) {
		all = append(all, mem.NewBuffer(&piece, p.moved))
	}
	return all, err
}

// onPut is a [mem.BufferPool] that keeps nothing.
type onPut func()

func (onPut) Get(length int) *[]byte { return mem.NopBufferPool{}.Get(length) }

func (f onPut) Put(*[]byte) { f() }
