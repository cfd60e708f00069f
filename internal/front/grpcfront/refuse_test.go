package grpcfront

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/rpc"
)

func TestABadMessageGetsItsOwnCodeAndStoresNothing(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		type system = rpc.SystemProperties
		many := make(map[string]string)
		for i := range maxUserProperties + 1 {
			many[fmt.Sprint("p", i)] = "v"
		}
		for i, test := range []struct {
			code rpc.Code
			edit func(*rpc.Message, *system)
		}{
			{rpc.Code_BAD_REQUEST, func(m *rpc.Message, _ *system) { m.Topic = &rpc.Resource{Name: "second"} }},
			{rpc.Code_ILLEGAL_MESSAGE_ID, func(m *rpc.Message, _ *system) { m.SystemProperties = nil }},
			{rpc.Code_ILLEGAL_MESSAGE_ID, func(_ *rpc.Message, s *system) { s.MessageId = "" }},
			{rpc.Code_MESSAGE_BODY_EMPTY, func(m *rpc.Message, _ *system) { m.Body = nil }},
			{rpc.Code_MESSAGE_BODY_TOO_LARGE, func(m *rpc.Message, _ *system) { m.Body = make([]byte, 1025) }},
			{rpc.Code_MESSAGE_BODY_TOO_LARGE, func(m *rpc.Message, s *system) {
				m.Body, s.BodyEncoding = compressed(strings.Repeat("a", 1025), gzip.NewWriter), rpc.Encoding_GZIP
			}},
			{rpc.Code_MESSAGE_CORRUPTED, func(_ *rpc.Message, s *system) { s.BodyEncoding = rpc.Encoding_GZIP }},
			{rpc.Code_ILLEGAL_MESSAGE_TAG, func(_ *rpc.Message, s *system) { s.Tag = new("a|b") }},
			{rpc.Code_ILLEGAL_MESSAGE_KEY, func(_ *rpc.Message, s *system) { s.Keys = []string{"a\x02DELAY\x019"} }},
			{rpc.Code_ILLEGAL_MESSAGE_GROUP, func(_ *rpc.Message, s *system) { s.MessageGroup = new(strings.Repeat("g", 64)) }},
			{rpc.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, func(m *rpc.Message, _ *system) { m.UserProperties = map[string]string{"DELAY": "3"} }},
			{rpc.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, func(m *rpc.Message, _ *system) { m.UserProperties = map[string]string{"CONTRAIL_COPIED_FOR": "G"} }},
			{rpc.Code_ILLEGAL_MESSAGE_PROPERTY_KEY, func(m *rpc.Message, _ *system) { m.UserProperties = map[string]string{"a": "\x02"} }},
			{rpc.Code_MESSAGE_PROPERTIES_TOO_LARGE, func(m *rpc.Message, _ *system) { m.UserProperties = many }},
			{rpc.Code_MESSAGE_PROPERTIES_TOO_LARGE, func(_ *rpc.Message, s *system) { s.Keys = []string{strings.Repeat("k", 17<<10)} }},
			{rpc.Code_ILLEGAL_DELIVERY_TIME, func(_ *rpc.Message, s *system) { s.DeliveryTimestamp = timestamppb.New(time.Now().AddDate(2, 0, 0)) }},
			{rpc.Code_ILLEGAL_DELIVERY_TIME, func(_ *rpc.Message, s *system) { s.DeliveryTimestamp = &timestamppb.Timestamp{Seconds: 1 << 60} }},
			{rpc.Code_UNSUPPORTED, func(_ *rpc.Message, s *system) { s.LiteTopic = new("lite") }},
			{rpc.Code_UNSUPPORTED, func(_ *rpc.Message, s *system) { s.MessageType = rpc.MessageType_PRIORITY }},
		} {
			resp := r.trySend(draft("good"), draft("bad", func(m *rpc.Message) { test.edit(m, m.SystemProperties) }))
			if resp.Status.Code != test.code || len(resp.Entries) != 2 {
				t.Errorf("case %d: got %v, want %v for each message", i, resp, test.code)
			}
		}
		r.wants(r.trySend().Status, rpc.Code_BAD_REQUEST, "0 messages")
		for _, topic := range []string{"", "a b", "TBW102", "SCHEDULE_TOPIC_XXXX", "%RETRY%G"} {
			r.wants(r.trySend(draft("a", func(m *rpc.Message) { m.Topic = &rpc.Resource{Name: topic} })).Status, rpc.Code_ILLEGAL_TOPIC, "")
		}
		r.receives("")
	}, "maxMessageSize=1KiB")
}

func TestABadReceiveGetsItsOwnCodeAndLeasesNothing(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		type request = rpc.ReceiveMessageRequest
		r.send("a")
		for code, edit := range map[rpc.Code]func(*request){
			rpc.Code_ILLEGAL_CONSUMER_GROUP: func(req *request) { req.Group = nil },
			rpc.Code_ILLEGAL_TOPIC:          func(req *request) { req.MessageQueue = nil },
			rpc.Code_BAD_REQUEST:            func(req *request) { req.BatchSize = 0 },
			rpc.Code_ILLEGAL_INVISIBLE_TIME: func(req *request) { req.InvisibleDuration = durationpb.New(13 * time.Hour) },
			rpc.Code_ILLEGAL_POLLING_TIME:   waiting(-time.Second),
			rpc.Code_ILLEGAL_FILTER_EXPRESSION: func(req *request) {
				req.FilterExpression = &rpc.FilterExpression{Type: rpc.FilterType_SQL, Expression: "a >"}
			},
		} {
			status, _ := r.tryReceive(r.context(), asking(edit))
			expect(t, status.Message, status.Code, code)
		}
		handle := handleOf(r.receives("a")[0])
		mixed := r.ack("nonsense", handle)
		r.wants(mixed.Status, rpc.Code_MULTIPLE_RESULTS, "")
		r.wants(mixed.Entries[0].Status, rpc.Code_INVALID_RECEIPT_HANDLE, "did not issue it")
		r.ok(mixed.Entries[1].Status)
		r.wants(r.ack().Status, rpc.Code_BAD_REQUEST, "")
	})
}

func TestOtherBadRequests(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.wants(r.with(rpc.HeaderClientID, "").heartbeat(), rpc.Code_CLIENT_ID_REQUIRED, rpc.HeaderClientID)
		r.wants(r.route("T", nil).Status, rpc.Code_TOPIC_NOT_FOUND, "contrail topic create")
		r.wants(r.heartbeat(), rpc.Code_CONSUMER_GROUP_NOT_FOUND, "contrail group create")
		r.wants(r.end(&rpc.SendResultEntry{}, rpc.TransactionResolution_COMMIT), rpc.Code_INVALID_TRANSACTION_ID, "blank")
		r.wants(r.end(&rpc.SendResultEntry{TransactionId: "x"}, rpc.TransactionResolution_COMMIT), rpc.Code_INVALID_TRANSACTION_ID, "no half message")
		r.wants(invoke[rpc.SyncLiteSubscriptionResponse](r.user, "SyncLiteSubscription", new(rpc.SyncLiteSubscriptionRequest)).Status, rpc.Code_UNSUPPORTED, "lite")

		lite := subscribing(rpc.Language_JAVA, "")
		lite.ClientType = rpc.ClientType_LITE_PUSH_CONSUMER.Enum()
		for reason, settings := range map[string]*rpc.Settings{"contrail group create": subscribing(rpc.Language_JAVA, ""), "lite topics": lite} {
			l := r.introduce(settings)
			if said, ended := l.next().Status.Message, l.stream.RecvMsg(new(rpc.TelemetryCommand)); !strings.Contains(said, reason) || !strings.Contains(fmt.Sprint(ended), reason) {
				t.Errorf("want %q in both %q and %v", reason, said, ended)
			}
		}
	}, "autoCreateTopicEnable=false", "autoCreateSubscriptionGroup=false")
}

// FuzzMessage checks that whatever a send accepts can be stored, and delivered with its labels.
func FuzzMessage(f *testing.F) {
	seed, _ := proto.Marshal(draft("a", inGroup("g"), func(m *rpc.Message) { m.UserProperties, m.SystemProperties.Tag = map[string]string{"a": "b"}, new("t") }))
	f.Add(seed)
	f.Fuzz(func(t *testing.T, wire []byte) {
		m := new(rpc.Message)
		countFields(wire, m.ProtoReflect().Descriptor(), maxFields)
		parseAuthorization(string(wire))
		if proto.Unmarshal(wire, m) != nil || m.SystemProperties == nil {
			return
		}
		properties, err := appendProperties(nil, m)
		body, bodyErr := plainBody(m, 1<<10)
		if err != nil || bodyErr != nil {
			return
		}
		r, err := message.ParseRecord(message.AppendRecord(nil, &message.Message{Topic: "T", Body: body, Properties: properties}, new(message.Placement)))
		check(t, err)
		got := describe(r, r.Body(), topicT)
		_, err = proto.Marshal(got)
		check(t, err)
		expect(t, "the id", got.SystemProperties.MessageId, m.SystemProperties.MessageId)
		expect(t, "the tag", got.SystemProperties.GetTag(), m.SystemProperties.GetTag())
	})
}
