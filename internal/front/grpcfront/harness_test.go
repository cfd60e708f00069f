package grpcfront

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/core"
	"github.com/contrailmq/contrail/internal/core/produce"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/gateway"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/rpc"
)

// These tests run in synctest bubbles, over connections in memory: a sleep takes no time.

var (
	topicT, groupG = &rpc.Resource{Name: "T"}, &rpc.Resource{Name: "G"}
	lastID         atomic.Int64
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// rig is a broker with this front end, and a first client of it.
type rig struct {
	*core.Broker
	*user
	settings config.Settings
	disk     *disktest.Disk
	listener *bufconn.Listener
	gateway  *gateway.Gateway
	memory   *budget.Memory
	dials    atomic.Int32
	stop     func()
	// shares is what the name servers say of any topic.
	shares []protocol.Share
}

func (r *rig) listShares(context.Context, string) []protocol.Share { return r.shares }

// dialSelf is where every other broker's address leads.
func (r *rig) dialSelf(ctx context.Context, _ string) (net.Conn, error) {
	if r.dials.Add(1) > 100 {
		return nil, errors.New("the broker calls itself without end")
	}
	return r.listener.DialContext(ctx)
}

func bubble(t *testing.T, test func(*testing.T, *rig), sets ...string) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		settings, _, err := config.Load("", append([]string{
			"storePathRootDir=/data", "maxHashSlotNum=100", "defaultTopicQueueNums=4", "flushIntervalCommitLog=1h",
		}, sets...))
		check(t, err)
		test(t, open(t, settings, disktest.New()))
	})
}

func open(t *testing.T, settings config.Settings, disk *disktest.Disk) *rig {
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	broker, err := core.Open(core.Config{Settings: settings, FS: disk, Addr: netip.MustParseAddrPort("127.0.0.1:10911"), Log: log})
	check(t, err)
	r := &rig{Broker: broker, settings: settings, disk: disk, listener: bufconn.Listen(1 << 20), gateway: gateway.New(gateway.Config{}), memory: budget.New(48 << 20)}
	server := NewServer(broker.Services, r.gateway, Cluster{Shares: r.listShares, Dial: r.dialSelf}, func() *config.Settings { return &settings }, r.memory, log)
	server.Serve(r.listener)
	r.stop = sync.OnceFunc(func() {
		broker.Members.Stop()
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		server.Shutdown(ctx)
		check(t, broker.Close())
	})
	t.Cleanup(r.stop)
	r.user = r.dial(t, "one")
	return r
}

func (r *rig) killed() *rig {
	crashed := r.disk.Kill()
	r.stop()
	return open(r.t, r.settings, crashed)
}

// store sends to the topic T as the other protocol does.
func (r *rig) store(m message.Message) {
	r.t.Helper()
	m.BornHost = netip.MustParseAddrPort("10.0.0.7:5")
	run, done := r.Producer.NewRun(), make(replica.Outcome, 1)
	check(r.t, run.Add(&produce.Send{Message: m, TopicName: []byte("T"), Template: []byte(message.TemplateTopic), TemplateQueues: 1}))
	run.Submit(done)
	check(r.t, <-done)
}

// user makes calls by hand.
type user struct {
	t       *testing.T
	conn    *grpc.ClientConn
	headers metadata.MD
}

func (r *rig) dial(t *testing.T, id string, options ...grpc.DialOption) *user {
	conn, err := grpc.NewClient("passthrough:///broker.test:8081", append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithIdleTimeout(0),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			r.dials.Add(1)
			return r.listener.DialContext(ctx)
		}),
	}, options...)...)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &user{t, conn, metadata.Pairs(rpc.HeaderClientID, id)}
}

// with returns the user with headers, given as names and values in turn, in place of its own.
func (u user) with(pairs ...string) *user {
	u.headers = u.headers.Copy()
	for name, values := range metadata.Pairs(pairs...) {
		u.headers[name] = values
	}
	return &u
}

func (u *user) context() context.Context {
	return metadata.NewOutgoingContext(u.t.Context(), u.headers)
}

func invoke[Response any](u *user, method string, req any) *Response {
	u.t.Helper()
	resp := new(Response)
	check(u.t, u.conn.Invoke(u.context(), "/"+rpc.Service+"/"+method, req, resp))
	return resp
}

// wants checks a status's code, and that its message has some text.
func (u *user) wants(got *rpc.Status, code rpc.Code, text string) {
	u.t.Helper()
	if got.GetCode() != code || !strings.Contains(got.GetMessage(), text) {
		u.t.Fatalf("got %v, want %v with %q", got, code, text)
	}
}

func (u *user) ok(got *rpc.Status) {
	u.t.Helper()
	u.wants(got, rpc.Code_OK, "")
}

func (u *user) route(topic string, endpoints *rpc.Endpoints) *rpc.QueryRouteResponse {
	u.t.Helper()
	return invoke[rpc.QueryRouteResponse](u, "QueryRoute", &rpc.QueryRouteRequest{Topic: &rpc.Resource{Name: topic}, Endpoints: endpoints})
}

func (u *user) assignment() *rpc.QueryAssignmentResponse {
	u.t.Helper()
	return invoke[rpc.QueryAssignmentResponse](u, "QueryAssignment", &rpc.QueryAssignmentRequest{Topic: topicT, Group: groupG})
}

func (u *user) heartbeat() *rpc.Status {
	u.t.Helper()
	return invoke[rpc.HeartbeatResponse](u, "Heartbeat", &rpc.HeartbeatRequest{Group: groupG, ClientType: rpc.ClientType_PUSH_CONSUMER}).Status
}

// draft returns a message for the topic T.
func draft(body string, edits ...func(*rpc.Message)) *rpc.Message {
	m := &rpc.Message{Topic: topicT, Body: []byte(body), SystemProperties: &rpc.SystemProperties{
		MessageId: fmt.Sprintf("01%032X", lastID.Add(1)), BodyEncoding: rpc.Encoding_IDENTITY,
	}}
	for _, edit := range edits {
		edit(m)
	}
	return m
}

func inGroup(group string) func(*rpc.Message) {
	return func(m *rpc.Message) { m.SystemProperties.MessageGroup = &group }
}

func inTransaction(m *rpc.Message) { m.SystemProperties.MessageType = rpc.MessageType_TRANSACTION }

func (u *user) trySend(messages ...*rpc.Message) *rpc.SendMessageResponse {
	u.t.Helper()
	return invoke[rpc.SendMessageResponse](u, "SendMessage", &rpc.SendMessageRequest{Messages: messages})
}

func (u *user) send(body string, edits ...func(*rpc.Message)) *rpc.SendResultEntry {
	u.t.Helper()
	resp := u.trySend(draft(body, edits...))
	u.ok(resp.Status)
	return resp.Entries[0]
}

func (u *user) end(half *rpc.SendResultEntry, resolution rpc.TransactionResolution) *rpc.Status {
	u.t.Helper()
	return invoke[rpc.EndTransactionResponse](u, "EndTransaction", &rpc.EndTransactionRequest{
		Topic: topicT, MessageId: half.MessageId, TransactionId: half.TransactionId, Resolution: resolution,
	}).Status
}

// asking returns a simple consumer's receive from T that does not wait.
func asking(edits ...func(*rpc.ReceiveMessageRequest)) *rpc.ReceiveMessageRequest {
	req := &rpc.ReceiveMessageRequest{
		Group: groupG, MessageQueue: &rpc.MessageQueue{Topic: topicT}, BatchSize: 32,
		InvisibleDuration: durationpb.New(minInvisible), LongPollingTimeout: durationpb.New(0),
	}
	for _, edit := range edits {
		edit(req)
	}
	return req
}

func pushed(req *rpc.ReceiveMessageRequest) { req.AutoRenew, req.InvisibleDuration = true, nil }

func waiting(d time.Duration) func(*rpc.ReceiveMessageRequest) {
	return func(req *rpc.ReceiveMessageRequest) { req.LongPollingTimeout = durationpb.New(d) }
}

func (u *user) tryReceive(ctx context.Context, req *rpc.ReceiveMessageRequest) (status *rpc.Status, messages []*rpc.Message) {
	u.t.Helper()
	stream, err := u.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, "/"+rpc.Service+"/ReceiveMessage")
	check(u.t, err)
	check(u.t, errors.Join(stream.SendMsg(req), stream.CloseSend()))
	for {
		resp := new(rpc.ReceiveMessageResponse)
		if err := stream.RecvMsg(resp); errors.Is(err, io.EOF) {
			return status, messages
		} else if check(u.t, err); resp.GetStatus() != nil {
			status = resp.GetStatus()
		} else if resp.GetMessage() != nil {
			messages = append(messages, resp.GetMessage())
		}
	}
}

func (u *user) receive(edits ...func(*rpc.ReceiveMessageRequest)) []*rpc.Message {
	u.t.Helper()
	status, messages := u.tryReceive(u.context(), asking(edits...))
	u.ok(status)
	return messages
}

// receives wants bodies, each with its attempt unless that is the first.
func (u *user) receives(want string, edits ...func(*rpc.ReceiveMessageRequest)) []*rpc.Message {
	u.t.Helper()
	messages := u.receive(edits...)
	var names []string
	for _, m := range messages {
		names = append(names, strings.TrimSuffix(fmt.Sprintf("%s#%d", m.Body, m.SystemProperties.GetDeliveryAttempt()), "#1"))
	}
	if got := strings.Join(names, " "); got != want {
		u.t.Fatalf("received %.200q, want %.200q", got, want)
	}
	return messages
}

func handleOf(m *rpc.Message) string { return m.SystemProperties.GetReceiptHandle() }

func (u *user) ack(handles ...string) *rpc.AckMessageResponse {
	u.t.Helper()
	req := &rpc.AckMessageRequest{Group: groupG, Topic: topicT}
	for _, handle := range handles {
		req.Entries = append(req.Entries, &rpc.AckMessageEntry{ReceiptHandle: handle})
	}
	return invoke[rpc.AckMessageResponse](u, "AckMessage", req)
}

func (u *user) change(handle string, invisible time.Duration) *rpc.ChangeInvisibleDurationResponse {
	u.t.Helper()
	return invoke[rpc.ChangeInvisibleDurationResponse](u, "ChangeInvisibleDuration", &rpc.ChangeInvisibleDurationRequest{
		Group: groupG, Topic: topicT, ReceiptHandle: handle, InvisibleDuration: durationpb.New(invisible),
	})
}

func (u *user) forward(handle string) *rpc.Status {
	u.t.Helper()
	return invoke[rpc.ForwardMessageToDeadLetterQueueResponse](u, "ForwardMessageToDeadLetterQueue",
		&rpc.ForwardMessageToDeadLetterQueueRequest{Group: groupG, Topic: topicT, ReceiptHandle: handle}).Status
}

// line is a client's end of a telemetry stream.
type line struct {
	t      *testing.T
	stream grpc.ClientStream
	cut    context.CancelFunc
}

func (u *user) introduce(settings *rpc.Settings) *line {
	u.t.Helper()
	ctx, cancel := context.WithCancel(u.context())
	u.t.Cleanup(cancel)
	stream, err := u.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, "/"+rpc.Service+"/Telemetry")
	check(u.t, err)
	_ = stream.SendMsg(&rpc.TelemetryCommand{Command: &rpc.TelemetryCommand_Settings{Settings: settings}}) // Reading tells.
	return &line{u.t, stream, cancel}
}

func (l *line) next() *rpc.TelemetryCommand {
	l.t.Helper()
	command := new(rpc.TelemetryCommand)
	check(l.t, l.stream.RecvMsg(command))
	return command
}

func publishing(topics ...*rpc.Resource) *rpc.Settings {
	return &rpc.Settings{ClientType: rpc.ClientType_PRODUCER.Enum(), PubSub: &rpc.Settings_Publishing{Publishing: &rpc.Publishing{Topics: topics}}}
}

func subscribing(language rpc.Language, version string) *rpc.Settings {
	return &rpc.Settings{
		ClientType: rpc.ClientType_PUSH_CONSUMER.Enum(), UserAgent: &rpc.UA{Language: language, Version: version},
		PubSub: &rpc.Settings_Subscription{Subscription: &rpc.Subscription{Group: groupG, Subscriptions: []*rpc.SubscriptionEntry{{Topic: topicT}}}},
	}
}
