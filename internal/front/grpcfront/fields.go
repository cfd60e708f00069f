package grpcfront

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// maxFields bounds the fields of a request at all depths, since two bytes on the wire can take
	// fieldBytes once they are decoded. Those of a request of up to uncountedBytes are not counted.
	maxFields      = 200_000
	fieldBytes     = 128
	uncountedBytes = 2 << 10
)

// countFields returns what a message leaves of an allowance. It leaves malformed input to the decoder.
func countFields(wire []byte, of protoreflect.MessageDescriptor, left int) int {
	for len(wire) > 0 && left >= 0 {
		number, kind, size := protowire.ConsumeField(wire)
		if size < 0 {
			break
		}
		left--
		if field := of.Fields().ByNumber(number); kind == protowire.BytesType && field != nil && field.Message() != nil {
			_, _, tagSize := protowire.ConsumeTag(wire)
			inner, _ := protowire.ConsumeBytes(wire[tagSize:])
			left = countFields(inner, field.Message(), left)
		}
		wire = wire[size:]
	}
	return left
}
