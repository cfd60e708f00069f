package grpcfront

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/rpc"
)

func TestRoutesKeepWhatTheClientDialled(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		at := func(scheme rpc.AddressScheme, host string, port int32) *rpc.Endpoints {
			return &rpc.Endpoints{Scheme: scheme, Addresses: []*rpc.Address{{Host: host, Port: port}}}
		}
		for _, test := range [][2]*rpc.Endpoints{
			{at(rpc.AddressScheme_IPv4, "192.0.2.1", 18081), at(rpc.AddressScheme_IPv4, "192.0.2.1", 18081)},
			{at(rpc.AddressScheme_IPv6, "::1", 1), at(rpc.AddressScheme_IPv6, "::1", 1)},
			{at(rpc.AddressScheme_ADDRESS_SCHEME_UNSPECIFIED, "mq.test", 443), at(rpc.AddressScheme_DOMAIN_NAME, "mq.test", 443)},
			{nil, at(rpc.AddressScheme_DOMAIN_NAME, "broker.test", 8081)},
		} {
			queues := r.route("T", test[0]).MessageQueues
			if len(queues) != 4 || !proto.Equal(queues[3].Broker.Endpoints, test[1]) {
				t.Errorf("for %v, got %v", test[0], queues)
			}
		}
		r.wants(r.route("T", at(rpc.AddressScheme_IPv4, "192.0.2.1", 0)).Status, rpc.Code_ILLEGAL_ACCESS_POINT, "HOST:PORT")
	})
}

func TestAMessageComesBackAsItWasSent(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		sent := draft("\x00\xff body", inGroup("用户-7"), func(m *rpc.Message) {
			sys := m.SystemProperties
			sys.Tag, sys.Keys, sys.MessageType = new("付款"), []string{"order-1", "order-2"}, rpc.MessageType_FIFO
			sys.BornHost, sys.BornTimestamp, sys.TraceContext = "shop-3", timestamp(5000), new("00-ab-01")
			m.UserProperties = map[string]string{"region": "eu west", "金额": "12"}
		})
		r.ok(r.trySend(sent).Status)
		got := r.receive()[0]
		sys := got.SystemProperties
		sys.BodyDigest, sys.StoreTimestamp, sys.ReceiptHandle, sys.QueueOffset, sys.InvisibleDuration, sys.DeliveryAttempt = nil, nil, nil, nil, nil, nil
		if sys.StoreHost, sys.QueueId = "", 0; !proto.Equal(got, sent) {
			t.Errorf("got %v, want %v", got, sent)
		}
	})
}

func TestTextThatIsNotUTF8DoesNotStopAQueue(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.store(message.Message{Body: []byte("a"), BornMillis: -1 << 62, Properties: message.Properties("TAGS\x01t\xff\x02KEYS\x01k\xff\x02n\xff\x01v\xff\x02")})
		m := r.receives("a")[0]
		sys := m.SystemProperties
		expect(t, "the labels", fmt.Sprint(sys.GetTag(), sys.Keys, m.UserProperties, sys.BornTimestamp.IsValid()), "t\uFFFD[k\uFFFD] map[n\uFFFD:v\uFFFD] true")
	})
}

func TestFiltersByTagAndBySQL(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		for _, tag := range []string{"a", "b", "c"} {
			r.send(tag, inGroup("one queue"), func(m *rpc.Message) { m.SystemProperties.Tag, m.UserProperties = &tag, map[string]string{"p": tag} })
		}
		by := func(group string, kind rpc.FilterType, expression string) func(*rpc.ReceiveMessageRequest) {
			return func(req *rpc.ReceiveMessageRequest) {
				req.Group, req.FilterExpression = &rpc.Resource{Name: group}, &rpc.FilterExpression{Type: kind, Expression: expression}
			}
		}
		r.receives("a c", by("tags", rpc.FilterType_TAG, "a || c"))
		r.receives("b", by("sql", rpc.FilterType_SQL, "p = 'b'"))
	})
}

func TestADelayedMessageComesOnTimeUnlessItIsRecalled(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		due := time.Now().Add(30 * time.Second)
		delayed := func(m *rpc.Message) { m.SystemProperties.DeliveryTimestamp = timestamppb.New(due) }
		kept, recalled := r.send("kept", delayed), r.send("recalled", delayed)
		recall := func(e *rpc.SendResultEntry) *rpc.RecallMessageResponse {
			return invoke[rpc.RecallMessageResponse](r.user, "RecallMessage", &rpc.RecallMessageRequest{Topic: topicT, RecallHandle: e.RecallHandle})
		}
		expect(t, "the recalled id", recall(recalled).MessageId, recalled.MessageId)
		sys := r.receives("kept", waiting(time.Minute))[0].SystemProperties
		expect(t, "the arrival", time.Since(due), 0)
		expect(t, "its kind", fmt.Sprint(sys.MessageType, sys.DeliveryTimestamp.AsTime().Equal(due)), "DELAY true")
		r.wants(recall(kept).Status, rpc.Code_PRECONDITION_FAILED, "already been delivered")
		r.receives("")
	})
}

func TestTheFirstVerdictIsFinalAcrossACrash(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		yes, no := r.send("yes", inTransaction), r.send("no", inTransaction)
		r = r.killed()
		yes.TransactionId = yes.MessageId // As Apache has it, and so as some application may have stored it.
		for range 2 {
			r.ok(r.end(yes, rpc.TransactionResolution_COMMIT))
		}
		r.ok(r.end(no, rpc.TransactionResolution_ROLLBACK))
		r.wants(r.end(no, rpc.TransactionResolution_COMMIT), rpc.Code_PRECONDITION_FAILED, "already rolled back")
		expect(t, "its kind", r.receives("yes")[0].SystemProperties.MessageType, rpc.MessageType_TRANSACTION)
	})
}

func TestAProducerIsNotAskedAboutAnotherTopicsTransaction(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		other := &rpc.Resource{Name: "other"}
		l := r.introduce(publishing(other))
		l.next()
		r.store(message.Message{Body: []byte("foreign"), Properties: message.Properties("TRAN_MSG\x01true\x02PGROUP\x01other\x02")})
		pass(time.Second)
		r.send("own", inTransaction, func(m *rpc.Message) { m.Topic = other })
		expect(t, "the first check", string(l.next().GetRecoverOrphanedTransactionCommand().Message.Body), "own")
	})
}

func TestAnOrderedGroupIsToldSo(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		g := groups.Defaults("G")
		g.Ordered, g.MaxRetries = true, 2
		check(t, r.Groups.Put(g))
		settings := r.introduce(subscribing(rpc.Language_JAVA, "")).next().GetSettings()
		expect(t, "fifo, attempts and assignments",
			fmt.Sprint(settings.GetSubscription().GetFifo(), settings.BackoffPolicy.MaxAttempts, len(r.assignment().Assignments)), "true 3 4")
	})
}

func TestAClientsMessagesReturnWhenItGoes(t *testing.T) {
	for name, test := range map[string]struct {
		goes   func(*rig, *line)
		within time.Duration
	}{
		"says goodbye": {func(r *rig, _ *line) {
			invoke[rpc.NotifyClientTerminationResponse](r.user, "NotifyClientTermination", &rpc.NotifyClientTerminationRequest{Group: groupG})
		}, time.Second},
		"is killed":    {func(_ *rig, l *line) { l.cut() }, hangUpLimit + sweepInterval + time.Second},
		"falls silent": {func(*rig, *line) {}, silenceLimit + sweepInterval + time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				l := r.introduce(subscribing(rpc.Language_JAVA, ""))
				l.next()
				r.send("a")
				r.receives("a", pushed)
				test.goes(r, l)
				two := r.dial(t, "two")
				pass(test.within - sweepInterval - time.Second)
				two.receives("")
				pass(sweepInterval + time.Second)
				two.receives("a#2")
				expect(t, "the members", strings.Join(r.Members.List("G"), " "), "two")
			})
		})
	}
}

func TestAStopAnswersTheReceivesThatWait(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		began := time.Now()
		time.AfterFunc(time.Second, r.stop)
		r.receives("", waiting(time.Minute))
		expect(t, "the wait", time.Since(began), time.Second)
	})
}

func TestATypedTopicTakesOnlyItsKind(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		typed := func(kind string) {
			check(t, r.Topics.Put(control.TopicConfig{
				Name: "T", ReadQueues: 1, WriteQueues: 1, Permission: control.Read | control.Write, Attributes: map[string]string{typeAttribute: kind},
			}))
		}
		typed("FIFO")
		r.send("a", inGroup("g"))
		r.wants(r.trySend(draft("b")).Status, rpc.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, "MIXED")
		typed("MIXED")
		r.send("c")
		for _, kind := range []string{"LITE", "PRIORITY"} {
			typed(kind)
			r.wants(r.route("T", nil).Status, rpc.Code_UNSUPPORTED, "not supported")
		}
	})
}
