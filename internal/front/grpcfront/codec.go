package grpcfront

import (
	"fmt"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxFields bounds the fields of a request at all depths. Two bytes on the wire can take a hundred
// times as much once they are decoded.
const maxFields = 200_000

// codec is gRPC's own, with that bound.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{encoding.GetCodecV2(grpcproto.Name)} }

// Unmarshal implements [encoding.CodecV2].
func (c codec) Unmarshal(data mem.BufferSlice, into any) error {
	m, ok := into.(proto.Message)
	if !ok || data.Len() <= 2*maxFields {
		return c.CodecV2.Unmarshal(data, into)
	}
	whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer whole.Free()
	if countFields(whole.ReadOnlyData(), m.ProtoReflect().Descriptor(), maxFields) < 0 {
		return fmt.Errorf("the request has more than %d fields; split it", maxFields)
	}
	return proto.Unmarshal(whole.ReadOnlyData(), m)
}

// countFields returns what a message leaves of a budget. It leaves malformed input to the decoder.
func countFields(wire []byte, of protoreflect.MessageDescriptor, budget int) int {
	for len(wire) > 0 && budget >= 0 {
		number, kind, size := protowire.ConsumeField(wire)
		if size < 0 {
			break
		}
		budget--
		if field := of.Fields().ByNumber(number); kind == protowire.BytesType && field != nil && field.Message() != nil {
			_, _, tagSize := protowire.ConsumeTag(wire)
			inner, _ := protowire.ConsumeBytes(wire[tagSize:])
			budget = countFields(inner, field.Message(), budget)
		}
		wire = wire[size:]
	}
	return budget
}
