//go:build linux

package main

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/contrailmq/contrail/internal/rpc"
)

const leaseTime = 10 * time.Second

var leasedResource = &rpc.Resource{Name: string(leased)}

// lease consumes over gRPC, from whichever node takes it. It acknowledges each batch only after the
// next receive, so that there are leases open at every failover.
func (l *load) lease(ctx context.Context) {
	ctx = metadata.NewOutgoingContext(ctx, metadata.Pairs(rpc.HeaderClientID, "chaos"))
	var open []*rpc.Message
	for turn := 0; ctx.Err() == nil; turn++ {
		conn, err := l.nodes[turn%len(l.nodes)].dialGRPC()
		if err != nil {
			l.fail(err)
			return
		}
		for err == nil {
			var fresh []*rpc.Message
			fresh, err = receive(ctx, conn, leasedResource, leasedResource)
			for _, m := range fresh {
				l.ledger.deliver(idOf(m.Body), place{leased, int(m.SystemProperties.GetQueueId()), m.SystemProperties.GetQueueOffset()}, time.Now())
			}
			if err == nil {
				open, err = l.ack(ctx, conn, open)
			}
			open = append(open, fresh...)
		}
		_ = conn.Close()
		time.Sleep(50 * time.Millisecond)
	}
}

func receive(ctx context.Context, conn *grpc.ClientConn, group, topic *rpc.Resource) (messages []*rpc.Message, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/"+rpc.Service+"/ReceiveMessage")
	if err != nil {
		return nil, err
	}
	err = errors.Join(stream.SendMsg(&rpc.ReceiveMessageRequest{
		Group: group, MessageQueue: &rpc.MessageQueue{Topic: topic}, BatchSize: 32,
		InvisibleDuration: durationpb.New(leaseTime), LongPollingTimeout: durationpb.New(200 * time.Millisecond),
	}), stream.CloseSend())
	served := false
	for err == nil {
		var resp rpc.ReceiveMessageResponse
		err = stream.RecvMsg(&resp)
		if resp.GetStatus().GetCode() == rpc.Code_OK {
			served = true
		}
		if m := resp.GetMessage(); m != nil {
			messages = append(messages, m)
		}
	}
	if served {
		return messages, nil
	}
	return messages, err
}

// ack returns the messages that are still to be acknowledged.
func (l *load) ack(ctx context.Context, conn *grpc.ClientConn, open []*rpc.Message) ([]*rpc.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for ; len(open) > 0; open = open[1:] {
		p := open[0].SystemProperties
		var resp rpc.AckMessageResponse
		if err := conn.Invoke(ctx, "/"+rpc.Service+"/AckMessage", &rpc.AckMessageRequest{
			Group: leasedResource, Topic: leasedResource, Entries: []*rpc.AckMessageEntry{{MessageId: p.GetMessageId(), ReceiptHandle: p.GetReceiptHandle()}},
		}, &resp); err != nil {
			return open, err
		}
		switch resp.GetStatus().GetCode() {
		case rpc.Code_OK:
			l.ledger.finish(idOf(open[0].Body))
		case rpc.Code_INVALID_RECEIPT_HANDLE: // Its lease has run out, so it comes again.
		default:
			return open, errors.New(resp.GetStatus().GetMessage())
		}
	}
	return nil, nil
}
