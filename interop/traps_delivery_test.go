package interop

// The traps in retries, transactions and replies.

import (
	"cmp"
	"errors"
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

func TestTrapSendBackFindsEveryKindOfMessageByItsOffset(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		m := s.failingConsumer(lib, client.ConsumerConfig{Failures: 1, RetryLevel: 1})
		p := s.producer(lib)
		p.sendTo(nil, s.message("first in a batch"), s.poison("inside a batch"), s.message("last in a batch"))
		p.send(s.with("delayed", "TAGS", client.Poison, "DELAY", "1"), s.with("timed", "TAGS", client.Poison, "TIMER_DELAY_SEC", "1"))
		s.transactor(lib, client.Undecided).send(s.poison("committed"), client.Commit)
		want := []string{"first in a batch", "last in a batch"}
		for _, body := range []string{"inside a batch", "delayed", "timed", "committed"} {
			got := m.awaitCopies(body, 2)
			// The plain send that follows a failed send-back names the unique key here.
			expect(s.t, "ORIGIN_MESSAGE_ID of "+body, got[1].Properties["ORIGIN_MESSAGE_ID"], got[0].OffsetID)
			want = append(want, body, body)
		}
		m.awaitOnly(want...)
	})
}

func TestTrapHalfMessageHasARealOffsetID(t *testing.T) {
	eachQuick(t, libraries, 1, func(s *scene, lib library) {
		x := s.transactor(lib, client.Undecided)
		end := x.sendBody("undecided", client.Undecided).end.Fields
		offsetID := x.scene.answered(wire.Send, wire.SendShort)[0].Response.Fields["msgId"]
		expect(s.t, "the address in the id", addressIn(s.t, offsetID).String(), s.node.broker)
		id, err := primitive.UnmarshalMsgID([]byte(offsetID))
		check(s.t, err)
		expect(s.t, "the offset in the verdict", end.Int("commitLogOffset"), id.Offset)

		x.checks.awaitCopies("undecided", 2)
		moves := apacheDiffers(s.t, "it stores the half message again for each check")
		for _, e := range x.scene.requests(wire.CheckTransaction) {
			for _, name := range []string{"commitLogOffset", "tranStateTableOffset"} {
				expect(s.t, name+" differs from the send's", e.Request.Fields[name] != end[name], moves)
			}
		}
	})
}

// noSuchOffset is far beyond the end of any log.
var noSuchOffset = strconv.FormatInt(1<<50, 10)

// Go 2.1.2 takes any answer for success, and would drop the message.
func TestTrapSendBackThatCannotBeStoredGetsNoAnswer(t *testing.T) {
	eachQuick(t, libraries, 1, func(s *scene, lib library) {
		p := s.producer(lib)
		s = s.tapped()
		s.tap.SetHooks(wire.Hooks{Rewrite: func(request *wire.Frame) *wire.Frame {
			if request.Code == wire.SendBack {
				return request.With("offset", noSuchOffset)
			}
			return nil
		}})
		m := s.failingConsumer(lib, client.ConsumerConfig{Failures: 1})
		p.send(s.poison("not lost"))
		m.awaitCopies("not lost", 2)

		answer, err := wire.Call(s.node.broker, wire.SendBack, s.requests(wire.SendBack)[0].Request.Fields, nil)
		if apacheDiffers(s.t, "it answers with an error") {
			check(s.t, err)
			expect(s.t, "the code", answer.Code, wire.SystemError)
		} else if !errors.Is(err, io.EOF) {
			s.t.Errorf("got %v and %v, want the connection closed", answer, err)
		}
	})
}

func TestTrapNewGroupsFirstRetryIsOnTime(t *testing.T) {
	const level3, routeRefresh = 10 * time.Second, 30 * time.Second
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		// Another group's, since the question itself may make the topic.
		expect(s.t, "a new group's retry topic has a route", s.node.routes(s.t, s.withNewGroup().retryTopic(), brokerA),
			!apacheDiffers(s.t, "the route follows the first heartbeat, so the first retry takes 40 s"))
		s.producer(lib).send(s.poison("again"))
		start := time.Now()
		got := s.failingConsumer(lib, client.ConsumerConfig{Failures: 1}).awaitCopies("again", 2)
		expectNotBefore(s.t, got[1], start.Add(level3))
		if apacheDiffers(s.t, "it may refuse Java's pulls until the next heartbeat") {
			return
		}
		if wait := got[1].Arrived.Sub(got[0].Arrived); wait > (level3+routeRefresh)/2 {
			s.t.Errorf("the first retry came after %v", wait)
		}
	})
}

func TestTrapTraceTopicHasARouteFromTheStart(t *testing.T) {
	n := ownNode(t, target.Config{})
	expect(t, "the trace topic has a route", n.routes(t, traceTopic, brokerA), !apacheDiffers(t, "it needs traceTopicEnable"))
}

func TestTrapCheckFindsAProducerBeforeItsHeartbeat(t *testing.T) {
	eachQuick(t, libraries, 1, func(s *scene, lib library) {
		silent := s.tapped()
		silent.withholdHeartbeats()
		x := silent.transactorOnTap(lib, client.Commit)
		x.sendBody("undecided", client.Undecided)
		if apacheDiffers(s.t, "it knows a producer only by its heartbeat") {
			s.outlastChecks()
			expect(s.t, "checks", len(x.checks.records()), 0)
			return
		}
		s.pushConsumer(lib).awaitOnly("undecided")
	})
}

func TestTrapReplyFindsARequesterBeforeItsHeartbeat(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		m, responder := s.pushConsumer(lib), s.producer(lib)
		silent := s.tapped()
		silent.withholdHeartbeats()
		requester := silent.producer(lib)
		if apacheDiffers(s.t, "it knows a requester only by its heartbeat") {
			requester.request("question")
			expect(s.t, "the reply failed", responder.Reply(m.await("question")[0], []byte("answer")) != nil, true)
			return
		}
		expectReply(requester, m, responder, "answer")
	})
}

func TestTrapVerdictOfACheckMayComeOnANewConnection(t *testing.T) {
	eachQuick(t, libraries, 1, func(s *scene, lib library) {
		x := s.transactor(lib, client.Commit)
		verdicts := make(chan *wire.Frame, 1)
		x.scene.tap.SetHooks(wire.Hooks{Answer: func(request *wire.Frame) *wire.Frame {
			if request.Code != wire.EndTransaction || request.Fields["fromTransactionCheck"] != "true" {
				return nil
			}
			select {
			case verdicts <- request:
			default:
			}
			return wire.ReplyTo(request, wire.Success)
		}})
		x.sendBody("undecided", client.Undecided)
		await(s.t, "the answer to a check", func() bool { return len(verdicts) > 0 })
		s.commit(<-verdicts)
		s.pushConsumer(lib).awaitOnly("undecided")
	})
}

// The broker answers a reply once the requester has acknowledged it, which
// here happens on the very connection that brought the reply.
func TestTrapPendingReplyDoesNotBlockItsConnection(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		m := s.pushConsumer(lib)
		s = s.tapped()
		p := s.producer(lib)
		expectReply(p, m, p, "to myself")
		reply := s.answered(wire.Reply, wire.ReplyShort)[0]
		expect(s.t, "the code of the first attempt", reply.Response.Code, wire.Success)
		expect(s.t, "the connection of the push", s.requests(wire.PushReply)[0].Conn, reply.Conn)
	})
}

func TestTrapGoSendWithNoReconsumesAllowedIsStillRetried(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		m := s.failingConsumer(lib, client.ConsumerConfig{Failures: 1, RetryLevel: 1})
		sent := s.producer(golang).send(s.poison("again"))[0]
		s.expectAttempts(m.awaitCopies("again", 2), 2, sent)
	})
}

func TestTrapGoLargeReplyIsMarkedCompressedButIsNot(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		expectReply(s.tapped().producer(lib), s.pushConsumer(golang), s.producer(golang), padded("answer", 8<<10))
	})
}

func TestTrapReplyTopicIsNamedAfterTheCluster(t *testing.T) {
	n := ownNode(t, target.Config{Settings: []string{"brokerClusterName=Elsewhere"}})
	for _, lib := range libraries {
		s := n.newScene(t, 1)
		responder := s.tapped().producer(lib)
		expectReply(s.tapped().producer(lib), s.pushConsumer(lib), responder, "answer")
		fields := responder.scene.answered(wire.Reply, wire.ReplyShort)[0].Request.Fields
		expect(t, lib.name+"'s reply topic", cmp.Or(fields["topic"], fields["b"]), "Elsewhere_REPLY_TOPIC")
	}
	expect(t, "the reply topic has a route", n.routes(t, "Elsewhere_REPLY_TOPIC", brokerA), true)
}
