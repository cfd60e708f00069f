package grpcfront

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	grpccodes "google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/rpc"
)

// FuzzRequests gives each method any bytes, on a broker that has a leased message and an open transaction.
func FuzzRequests(f *testing.F) {
	settings, _, err := config.Load("", []string{"storePathRootDir=/data", "maxHashSlotNum=100", "flushIntervalCommitLog=1h"})
	if err != nil {
		f.Fatal(err)
	}
	const halfID = "01HALF"
	dialled := &rpc.Endpoints{Addresses: []*rpc.Address{{Host: "127.0.0.1", Port: 8081}}}
	timer := draft("a", func(m *rpc.Message) {
		m.SystemProperties.DeliveryTimestamp = timestamppb.New(time.Unix(946_688_400, 0))
	})
	methods := []struct {
		name   string
		sample proto.Message
	}{
		{"QueryRoute", &rpc.QueryRouteRequest{Topic: topicT, Endpoints: dialled}},
		{"QueryAssignment", &rpc.QueryAssignmentRequest{Topic: topicT, Group: groupG, Endpoints: dialled}},
		{"Heartbeat", &rpc.HeartbeatRequest{Group: groupG, ClientType: rpc.ClientType_PUSH_CONSUMER}},
		{"NotifyClientTermination", &rpc.NotifyClientTerminationRequest{Group: groupG}},
		{"SendMessage", &rpc.SendMessageRequest{Messages: []*rpc.Message{draft("a", inGroup("g")), draft("b", inGroup("g"))}}},
		{"SendMessage", &rpc.SendMessageRequest{Messages: []*rpc.Message{timer}}},
		{"EndTransaction", &rpc.EndTransactionRequest{Topic: topicT, MessageId: halfID, TransactionId: halfID, Resolution: rpc.TransactionResolution_COMMIT}},
		{"RecallMessage", &rpc.RecallMessageRequest{Topic: topicT, RecallHandle: "djEgVCBiIDEgaw=="}},
		{"ReceiveMessage", asking(func(r *rpc.ReceiveMessageRequest) {
			r.FilterExpression, r.AttemptId = &rpc.FilterExpression{Type: rpc.FilterType_SQL, Expression: "a IS NULL"}, new("1")
		})},
		{"AckMessage", &rpc.AckMessageRequest{Group: groupG, Topic: topicT, Entries: []*rpc.AckMessageEntry{{ReceiptHandle: leasedHandle}}}},
		{"ChangeInvisibleDuration", &rpc.ChangeInvisibleDurationRequest{Group: groupG, Topic: topicT, ReceiptHandle: leasedHandle, InvisibleDuration: durationpb.New(time.Minute)}},
		{"ForwardMessageToDeadLetterQueue", &rpc.ForwardMessageToDeadLetterQueueRequest{Group: groupG, Topic: topicT, ReceiptHandle: leasedHandle}},
		{"Telemetry", &rpc.TelemetryCommand{Command: &rpc.TelemetryCommand_Settings{Settings: subscribing(rpc.Language_JAVA, "5.0.7")}}},
		{"Telemetry", &rpc.TelemetryCommand{Command: &rpc.TelemetryCommand_Settings{Settings: publishing(topicT)}}},
	}
	for i, m := range methods {
		wire, _ := proto.Marshal(m.sample)
		f.Add(uint8(i), wire)
	}
	f.Fuzz(func(t *testing.T, pick uint8, wire []byte) {
		synctest.Test(t, func(t *testing.T) {
			r, m := open(t, settings, disktest.New()), methods[int(pick)%len(methods)]
			r.send("leased")
			r.send("half", inTransaction, func(m *rpc.Message) { m.SystemProperties.MessageId = halfID })
			handle := handleOf(r.receives("leased")[0])
			r.send("waiting")

			req := m.sample.ProtoReflect().New().Interface()
			if proto.Unmarshal(wire, req) == nil {
				useHandle(req, handle)
			} else {
				req = new(emptypb.Empty)
				req.ProtoReflect().SetUnknown(wire)
			}
			ctx, cancel := context.WithTimeout(r.context(), time.Second)
			defer cancel()
			stream, err := r.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/"+rpc.Service+"/"+m.name)
			check(t, err)
			_ = stream.SendMsg(req) // Reading tells.
			for err == nil {
				err = stream.RecvMsg(new(emptypb.Empty))
			}
			if !errors.Is(err, io.EOF) && (status.Code(err) == grpccodes.Unknown || status.Code(err) == grpccodes.Unavailable) {
				t.Errorf("%s ended with %v", m.name, err)
			}
			r.send("after")
		})
	})
}

// leasedHandle stands for a handle that the broker has given out, which no fuzzer would guess.
const leasedHandle = "leased"

func useHandle(req proto.Message, handle string) {
	var places []*string
	switch req := req.(type) {
	case *rpc.AckMessageRequest:
		for _, e := range req.Entries {
			places = append(places, &e.ReceiptHandle)
		}
	case *rpc.ChangeInvisibleDurationRequest:
		places = append(places, &req.ReceiptHandle)
	case *rpc.ForwardMessageToDeadLetterQueueRequest:
		places = append(places, &req.ReceiptHandle)
	}
	for _, place := range places {
		if *place == leasedHandle {
			*place = handle
		}
	}
}
