package grpcfront

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/rpc"
)

func TestAPacedMessageIsTheSameOnTheWire(t *testing.T) {
	m, moved := draft(string(bytes.Repeat([]byte("abc"), budget.Small))), 0
	pieces, err := newCodec().Marshal(paced{m, func() { moved++ }})
	check(t, err)
	got := new(rpc.ReceiveMessageResponse)
	check(t, proto.Unmarshal(pieces.Materialize(), got))
	expect(t, "whether it is the same", proto.Equal(got.GetMessage(), m), true)
	pieces.Free()
	expect(t, "the steps of progress", moved, 3)
}
