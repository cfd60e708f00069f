package admin_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/clientsuite"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/rpc"
	"github.com/contrailmq/contrail/internal/server"
)

// backlog is a group that has read none of its topic's two queues, and a wider topic.
type backlog struct {
	*clientsuite.Scene
	server *server.Server
	admin  *admin.Service
	bodies []string
}

func newBacklog(t *testing.T, messages int) *backlog {
	t.Parallel()
	settings, _, err := config.Load("", []string{"storePathRootDir=/data", "maxHashSlotNum=1000"})
	if err != nil {
		t.Fatal(err)
	}
	srv, err := server.Start(server.Config{Settings: settings, Role: server.RoleAll, FreePorts: true, FS: disktest.New(), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = srv.Close() })
	s := clientsuite.NewScene(t, clientsuite.Cluster{NameServer: srv.NameServerAddr().String(), Broker: srv.BrokerAddr().String()})
	b := &backlog{s, srv, admin.New(s.Link()), clientsuite.Numbered("m", messages)}
	b.CreateTopic(b.Topic, 2)
	b.CreateTopic("wide", 4)
	producer := b.Producer()
	for i, body := range b.bodies {
		key := fmt.Sprint(i % 7)
		b.Send(producer, client.Message{Topic: b.Topic, Keys: []string{key}, ShardingKey: key, Body: []byte(body)})
	}
	_, err = b.admin.CreateGroup(t.Context(), b.Group, admin.GroupSettings{})
	b.Check(err)
	b.reset(b.Topic, protocol.ResetToStart)
	return b
}

func (b *backlog) reset(topic, to string) {
	b.Helper()
	_, err := b.admin.Reset(b.Context(), protocol.ResetRequest{Group: b.Group, Topic: topic, To: to})
	b.Check(err)
}

func (b *backlog) move(ctx context.Context, cluster *link.Client, progress func()) error {
	c, err := b.admin.PlanCopy(ctx, b.Group, b.Topic, "wide")
	if err != nil {
		return err
	}
	return admin.New(cluster).Copy(ctx, c, progress)
}

func (b *backlog) finish() error { return b.move(b.Context(), b.Link(), func() {}) }

// moved returns all that a consumer of the wide topic gets, though it starts from the last offset.
func (b *backlog) moved() []*client.Delivery {
	b.Helper()
	g, err := b.admin.Group(b.Context(), b.Group, "wide")
	b.Check(err)
	in := b.Inbox()
	b.Push(in.Handle, client.Subscribe("wide"), client.Ordered())
	return in.Await(int(g.Lag.Messages))
}

func (b *backlog) expectRefusal(err error, words string) {
	b.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		b.Fatalf("got the error %v, want one with %q", err, words)
	}
}

func TestAnInterruptedCopyMovesEachMessageOnceAndInOrder(t *testing.T) {
	b := newBacklog(t, 200)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	b.ExpectError("the first run", b.move(ctx, b.Link(), interrupt), context.Canceled)
	b.Check(b.finish())
	moved, last := b.moved(), make(map[string]string)
	b.Expect("the bodies", slices.Sorted(slices.Values(clientsuite.Bodies(moved))), b.bodies)
	for _, d := range moved {
		b.Expect("in order: "+string(d.Body), last[d.Keys[0]] < string(d.Body), true)
		last[d.Keys[0]] = string(d.Body)
	}
}

func TestAKilledCopyLosesNothing(t *testing.T) {
	b := newBacklog(t, 200)
	doomed := b.Link()
	b.Expect("the first run failed", b.move(t.Context(), doomed, doomed.Close) != nil, true)
	b.Check(b.finish())
	bodies := slices.Sorted(slices.Values(clientsuite.Bodies(b.moved())))
	b.Expect("at most a step of the other queue is repeated", len(bodies) <= 200+32, true)
	b.Expect("the bodies", slices.Compact(bodies), b.bodies)
}

func TestACopyDoesNotSkipWhatItsTargetHolds(t *testing.T) {
	b := newBacklog(t, 2)
	b.Send(b.Producer(), client.Message{Topic: "wide", Body: []byte("sent since")})
	b.expectRefusal(b.finish(), "group reset "+b.Group+" --topic wide --to start")
	b.reset("wide", protocol.ResetToStart)
	b.Check(b.finish())
	b.Expect("the bodies", slices.Sorted(slices.Values(clientsuite.Bodies(b.moved()))), append(b.bodies, "sent since"))
}

func TestACopyStopsIfTheGroupsOffsetsMove(t *testing.T) {
	b := newBacklog(t, 2)
	late, err := b.admin.PlanCopy(t.Context(), b.Group, b.Topic, "wide")
	b.Check(err)
	b.Check(b.finish())
	b.expectRefusal(b.admin.Copy(t.Context(), late, func() {}), "a consumer, a reset or another copy")
	b.Expect("the copies", len(b.moved()), 2)
}

func TestACopyDoesNotRepeatWhatWasAcknowledgedOutOfOrder(t *testing.T) {
	b := newBacklog(t, 7)
	conn, err := grpc.NewClient("passthrough:///"+b.server.GRPCAddr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	b.Check(err)
	defer conn.Close()
	ctx, group, topic := metadata.AppendToOutgoingContext(t.Context(), rpc.HeaderClientID, "c"), &rpc.Resource{Name: b.Group}, &rpc.Resource{Name: b.Topic}
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/"+rpc.Service+"/ReceiveMessage")
	b.Check(err)
	b.Check(stream.SendMsg(&rpc.ReceiveMessageRequest{Group: group, MessageQueue: &rpc.MessageQueue{Topic: topic}, BatchSize: 7, InvisibleDuration: durationpb.New(time.Hour)}))
	var got rpc.ReceiveMessageResponse
	for got.GetMessage().GetSystemProperties().GetQueueOffset() != 1 {
		b.Check(stream.RecvMsg(&got))
	}
	second := []*rpc.AckMessageEntry{{ReceiptHandle: got.GetMessage().GetSystemProperties().GetReceiptHandle()}}
	b.Check(conn.Invoke(ctx, "/"+rpc.Service+"/AckMessage", &rpc.AckMessageRequest{Group: group, Topic: topic, Entries: second}, new(rpc.AckMessageResponse)))
	b.Check(conn.Invoke(ctx, "/"+rpc.Service+"/NotifyClientTermination", &rpc.NotifyClientTerminationRequest{Group: group}, new(rpc.NotifyClientTerminationResponse)))
	b.expectRefusal(b.finish(), "any number of its consumers")
}
