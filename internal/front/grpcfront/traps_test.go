package grpcfront

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/rpc"
)

// Each test here is something that an official client breaks on; interop/README.md lists them.

func TestTrap01PythonNeedsAStatusWithItsSettings(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		producer, consumer := r.introduce(publishing(topicT)).next(), r.introduce(subscribing(rpc.Language_PYTHON, "")).next()
		r.ok(producer.Status)
		r.ok(consumer.Status)
		expect(t, "the largest body", producer.GetSettings().GetPublishing().GetMaxBodySize(), 4<<20)
		expect(t, "a producer's backoff is exponential", producer.GetSettings().BackoffPolicy.GetExponentialBackoff() != nil, true)
		sub := consumer.GetSettings().GetSubscription()
		expect(t, "the batch and the wait", fmt.Sprint(sub.GetReceiveBatchSize(), sub.LongPollingTimeout.AsDuration()), "32 10s")
	})
}

func TestTrap02NodeMissesEarlySettingsSoTheyAreRepeated(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		l, began := r.with(rpc.HeaderLanguage, "HTTP").introduce(publishing(topicT)), time.Now()
		for range 4 {
			expect(t, "the command has settings", l.next().GetSettings() != nil, true)
		}
		expect(t, "the time for three repeats", time.Since(began), 350*time.Millisecond)
	})
}

func TestTrap03NodeAndPythonNeedDifferentRetryPolicies(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		list := r.introduce(subscribing(rpc.Language_PYTHON, "5.1.2")).next().GetSettings().BackoffPolicy
		next := list.GetCustomizedBackoff().GetNext()
		expect(t, "Python's", fmt.Sprint(list.MaxAttempts, len(next), next[1].AsDuration()), "17 18 5s")
		for version, want := range map[string]string{"1.0.8": "17 1000 7200000", "1.1.0": "17 1 7200"} {
			policy := r.introduce(subscribing(rpc.Language_NODE_JS, version)).next().GetSettings().BackoffPolicy
			backoff := policy.GetExponentialBackoff()
			expect(t, "Node's "+version, fmt.Sprint(policy.MaxAttempts, backoff.GetInitial().GetSeconds(), backoff.GetMax().GetSeconds()), want)
		}
	})
}

func TestTrap04GoAndPythonReceiveWithoutSettingsAfterARestart(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.introduce(subscribing(rpc.Language_GOLANG, "")).next()
		r = r.killed()
		r.send("a")
		got := r.receives("a", pushed)
		for range 30 {
			pass(10 * time.Second)
			r.ok(r.heartbeat())
		}
		r.dial(t, "two").receives("") // It has been renewed.
		r.ok(r.ack(handleOf(got[0])).Status)
	})
}

func TestTrap05ATopicFirstUsedLaterStillGetsItsChecks(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		l := r.introduce(publishing(&rpc.Resource{Name: "other"}))
		l.next()
		half, began := r.send("a", inTransaction), time.Now()
		asked := l.next().GetRecoverOrphanedTransactionCommand()
		expect(t, "the first check's time", time.Since(began), 6*time.Second)
		expect(t, "the ids", asked.TransactionId+asked.Message.SystemProperties.MessageId, half.TransactionId+half.MessageId)
	})
}

func TestTrap06GosUnknownLeavesATransactionOpen(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		half := r.send("a", inTransaction)
		r.ok(r.end(half, rpc.TransactionResolution_TRANSACTION_RESOLUTION_UNSPECIFIED))
		r.receives("")
		r.ok(r.end(half, rpc.TransactionResolution_COMMIT))
		r.receives("a")
	})
}

func TestTrap07EveryMessageHasADigestAndAnEncoding(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		l := r.introduce(publishing(topicT))
		l.next()
		r.store(message.Message{Body: []byte("a")})
		r.send("half", inTransaction)
		for _, m := range []*rpc.Message{r.receives("a")[0], l.next().GetRecoverOrphanedTransactionCommand().Message} {
			sys := m.SystemProperties
			expect(t, string(m.Body), fmt.Sprint(sys.BodyEncoding, sys.BodyDigest.GetType()), "IDENTITY MD5")
		}
	})
}

func TestTrap08TheDigestIsUpperCaseMD5(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.send("a")
		expect(t, "the digest", r.receives("a")[0].SystemProperties.BodyDigest.Checksum, "0CC175B9C0F1B6A831C399E269772661")
	})
}

func compressed[W io.WriteCloser](text string, writer func(io.Writer) W) []byte {
	var packed bytes.Buffer
	w := writer(&packed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return packed.Bytes()
}

func TestTrap09EveryKindOfCompressionIsExpanded(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.store(message.Message{SysFlag: message.FlagCompressed, Body: compressed("zlib", zlib.NewWriter)})
		r.store(message.Message{SysFlag: message.FlagCompressed | 0x100, Body: compressed("lz4", lz4.NewWriter)})
		r.store(message.Message{SysFlag: message.FlagCompressed | 0x200, Body: compressed("zstd", func(w io.Writer) *zstd.Encoder {
			encoder, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1))
			return encoder
		})})
		r.send(string(compressed("gzip", gzip.NewWriter)), func(m *rpc.Message) { m.SystemProperties.BodyEncoding = rpc.Encoding_GZIP })
		r.receives("zlib lz4 zstd gzip")
	})
}

func TestTrap10RoutesHaveNoValueThatJavaRejects(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		check(t, r.Topics.Put(control.TopicConfig{Name: "T", ReadQueues: 1, WriteQueues: 2, Permission: control.Read | control.Write}))
		var got string
		for _, q := range append(r.route("T", nil).MessageQueues, r.assignment().Assignments[0].MessageQueue) {
			got += fmt.Sprintln(q.Id, q.Broker.Id, q.Permission, q.AcceptMessageTypes)
		}
		const all = " [NORMAL FIFO DELAY TRANSACTION]\n"
		expect(t, "the route and the assignment", got, "0 0 READ_WRITE"+all+"1 0 WRITE"+all+"-1 0 READ_WRITE"+all)
		check(t, r.Topics.Put(control.TopicConfig{Name: "T", ReadQueues: 1, WriteQueues: 1}))
		r.wants(r.route("T", nil).Status, rpc.Code_FORBIDDEN, "no queue that is open")
	})
}

func TestTrap11TheBrokerHashesMessageGroups(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		for i := range 32 {
			r.send("m", inGroup(fmt.Sprint("order-", i%8)), func(m *rpc.Message) { m.SystemProperties.QueueId = int32(i % 3) })
		}
		places, queues := make(map[string]bool), make(map[int32]bool)
		for _, m := range r.receive() {
			places[fmt.Sprint(m.SystemProperties.GetMessageGroup(), " ", m.SystemProperties.QueueId)], queues[m.SystemProperties.QueueId] = true, true
		}
		expect(t, "pairs of message group and queue", len(places), 8)
		expect(t, "several queues are used", len(queues) > 1, true)
	})
	// What Guava's consistentHash gives for the Java hash, among 8 queues and among 1,000.
	for group, want := range map[string]string{"order-1": "3 489", "order-1042": "5 237", "a": "0 346", "用户-7": "1 148", "customer-123456789": "6 483"} {
		expect(t, group, fmt.Sprint(queueOf(group, 8), queueOf(group, 1000)), want)
	}
}

func TestTrap12GosReceiveWithoutAWaitIsAnsweredBeforeItsDeadline(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithTimeout(r.context(), 8*time.Second)
		defer cancel()
		began := time.Now()
		status, _ := r.tryReceive(ctx, asking(func(req *rpc.ReceiveMessageRequest) { req.LongPollingTimeout = nil }))
		r.ok(status) // It would take "not found" for an error.
		expect(t, "the wait", time.Since(began), 6500*time.Millisecond)
	})
}

func TestTrap13ARepeatedOrStaleForwardIsOK(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.send("a")
		stale := handleOf(r.receives("a")[0])
		fresh := handleOf(r.receives("a#2", waiting(time.Minute))[0])
		r.ok(r.forward(stale))
		expect(t, "a stale forward makes no dead letter", r.Topics.Find("%DLQ%G"), nil)
		r.ok(r.forward(fresh))
		r.ok(r.forward(fresh))
		r.receives("", waiting(time.Minute))
		dead := r.receives("a", func(req *rpc.ReceiveMessageRequest) { req.MessageQueue.Topic = &rpc.Resource{Name: "%DLQ%G"} })
		expect(t, "its first topic", dead[0].SystemProperties.DeadLetterQueue.GetTopic(), "T")
	})
}

func TestTrap14ARefusedChangeEchoesItsHandle(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.send("a")
		handle := handleOf(r.receives("a")[0])
		refused := r.change(handle, 13*time.Hour)
		r.wants(refused.Status, rpc.Code_ILLEGAL_INVISIBLE_TIME, "12h")
		r.ok(r.ack(refused.ReceiptHandle).Status)
		refused = r.change(handle, time.Minute)
		r.wants(refused.Status, rpc.Code_INVALID_RECEIPT_HANDLE, "has been acknowledged")
		expect(t, "the handle", refused.ReceiptHandle, handle)
	})
}

func TestTrap15HeartbeatsDoNotWaitForTheDisk(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.send("a")
		r.ok(r.heartbeat())
		pass(0)
		stalled, sent := make(chan struct{}), make(chan *rpc.SendMessageResponse, workers+10)
		r.disk.Before(func(op disktest.Op) error {
			if disktest.IsSync(op) {
				<-stalled
			}
			return nil
		})
		for range cap(sent) {
			go func() { sent <- r.trySend(draft("b")) }()
		}
		pass(0)
		r.ok(r.heartbeat())
		expect(t, "sends answered before the disk", len(sent), 0)
		close(stalled)
		for range cap(sent) {
			r.ok((<-sent).Status)
		}
	}, "flushDiskType=SYNC_FLUSH")
}

func TestTrap16NodesNamespaceOnSendsAloneIsIgnored(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.send("a", func(m *rpc.Message) { m.Topic = &rpc.Resource{ResourceNamespace: "shop", Name: "T"} })
		r.ok(r.ack(handleOf(r.receives("a")[0])).Status)
	})
}

func TestTrap17JavasIdlePingsKeepItsConnection(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		u := r.dial(t, "java", grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, PermitWithoutStream: true}))
		u.ok(u.heartbeat())
		pass(5 * time.Minute)
		u.ok(u.heartbeat())
		expect(t, "connections", r.dials.Load(), 1)
	})
}

func TestTrap17NodeTakesNoResponseOver4MiB(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		noise, text := make([]byte, 4<<20), strings.Repeat("a", 4<<20)
		_, _ = rand.Read(noise)
		node := r.with(rpc.HeaderLanguage, "HTTP") // Our own client has the same limit.
		r.send(text)
		got := node.receive()[0]
		plain, err := plainBody(got, 4<<20)
		check(t, err)
		expect(t, "what was compressed for it", string(plain) == text, true)
		node.ok(node.ack(handleOf(got)).Status)

		r.send(string(noise), inGroup("one queue"))
		r.send("behind it", inGroup("one queue"))
		node.receives("")
		node.receives("behind it")
	})
}
