package interop

// The traps that lie in what clients send, and in what they do with an answer.

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/target"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// Go hashes a tag's bytes, and Java its UTF-16 code units.
func TestTrapGoNonASCIITagsAreFilteredByTheirText(t *testing.T) {
	eachShared(t, []library{golang}, 1, func(s *scene, lib library) {
		s.producer(java5).send(s.tagged("已创建", "unwanted"), s.tagged("已支付🚀", "beyond ASCII"), s.tagged("plain", "end"))
		s = s.tapped()
		m := s.consumer(lib, client.ConsumerConfig{Filter: "已支付🚀 || plain"})
		if apacheDiffers(s.t, "it trusts Go's hashes, and the message is lost") {
			m.awaitOnly("end")
		} else {
			m.awaitOnly("beyond ASCII", "end")
		}
		expect(s.t, "the broker sent another tag", s.brokerSent("unwanted"), false)
	})
}

// Go copies tags into its JSON unescaped, so \t there reads as a tab.
func TestTrapGoUnescapedTagsAreFilteredByTheirText(t *testing.T) {
	eachShared(t, []library{golang}, 1, func(s *scene, lib library) {
		expectFiltered(s, lib, client.ConsumerConfig{Filter: `c:\temp`}, "c:\temp", `c:\temp`)
	})
}

func TestTrapGoUnknownStartIsAccepted(t *testing.T) {
	eachShared(t, []library{golang}, 1, func(s *scene, lib library) {
		s.producer(lib).sendBodies("backlog")
		s.awaitReadable(0)
		s = s.tapped()
		s.consumer(lib, client.ConsumerConfig{Start: client.Unknown}).awaitOnly("backlog")
		expectContains(s.t, "the heartbeat", string(s.answered(wire.Heartbeat)[0].Request.Body), `"consumeFromWhere":"UNKNOWN"`)
	})
}

func TestTrapGoNanosecondSubVersionDoesNotOverruleJava(t *testing.T) {
	eachShared(t, javaLibraries, 2, func(s *scene, lib library) {
		javaServed := !apacheDiffers(s.t, "Go's version is always the higher, even against a later member")
		expect(s.t, "Go and Java were served", disagree(s, [2]library{golang, lib}), [2]bool{true, javaServed})
	})
}

// With many queues, the client closes its connection before its kernel has sent all the offsets.
// An answer to one of the first would reset the connection, and drop the rest.
func TestTrapGoOffsetsWrittenAtShutdownAreKept(t *testing.T) {
	const queues = 64
	eachShared(t, []library{golang}, queues, func(s *scene, lib library) {
		sent := numbered("m", 2*queues)
		s.producer(lib).sendBodies(sent...)
		m := s.pushConsumer(lib)
		m.awaitOnly(sent...)
		check(s.t, m.Finish())
		s.awaitCommitted(queues, 2*queues)
	})
}

func TestTrapGoOneWaySendsBeforeShutdownAreKept(t *testing.T) {
	eachShared(t, []library{golang}, 4, func(s *scene, lib library) {
		p := s.producer(lib)
		// They must fit TCP's first window. The client closes with replies unread, which resets the
		// connection and drops what its own kernel has not sent yet.
		sent := numbered("last words", 4)
		for _, body := range sent {
			_, err := p.Send(client.OneWay, nil, s.message(body))
			check(s.t, err)
		}
		check(s.t, p.Close())
		s.pushConsumer(lib).awaitOnly(sent...)
	})
}

func TestTrapJava4OffsetQueryNeverFails(t *testing.T) {
	n := ownNode(t, target.Config{})
	s := n.newScene(t, 1)
	p := s.producer(golang)
	p.sendBodies("consumed")
	m := s.pushConsumer(java4)
	m.awaitOnly("consumed")
	check(t, m.Finish())
	s.awaitCommitted(1, 1)
	p.sendBodies("backlog")
	check(t, n.Stop())
	n.restart(t)
	n.awaitRoute(t, s.topic, brokerA)

	// Any error would send the consumer to the end of the queue.
	s = s.tapped()
	s.consumer(java4, client.ConsumerConfig{Start: client.Last}).awaitOnly("backlog")
	responses := []*wire.Frame{call(t, n.broker, wire.QueryOffset, wire.Fields{"consumerGroup": "never-seen", "topic": s.topic, "queueId": "0"}, "")}
	for _, e := range s.answered(wire.QueryOffset) {
		responses = append(responses, e.Response)
	}
	for _, response := range responses {
		if response.Code != wire.Success && response.Code != wire.QueryNotFound {
			t.Errorf("an offset query got %v", response)
		}
	}
}

func TestTrapLastOffsetGetsAYoungTopicsBacklog(t *testing.T) {
	eachStyle(t, 2, func(s *scene, lib library, style client.Style) {
		backlog := numbered("backlog", 4)
		s.producer(lib).sendTo(queue(0), s.messages(backlog...)...)
		s.awaitReadable(3)
		s.consumer(lib, client.ConsumerConfig{Style: style, Start: client.Last}).awaitOnly(backlog...)
	})
}

// crashBetweenHeartbeats starts a consumer of the tag "wanted" for each
// library, on a topic of its own, and then kills and restarts the broker,
// which hears no more heartbeats.
func crashBetweenHeartbeats(t *testing.T, libs []library) []*member {
	n := ownNode(t, target.Config{})
	var members []*member
	for _, lib := range libs {
		s := n.newScene(t, 1).tapped()
		m := s.consumer(lib, client.ConsumerConfig{Filter: "wanted"})
		s.producer(golang).send(s.tagged("wanted", "before"))
		m.await("before")
		members = append(members, m)
	}
	for _, m := range members {
		m.scene.withholdHeartbeats()
	}
	check(t, n.Kill())
	n.restart(t)
	for _, m := range members {
		n.awaitRoute(t, m.scene.topic, brokerA)
	}
	return members
}

func TestTrapGoKeepsItsQueuesThroughARestart(t *testing.T) {
	m := crashBetweenHeartbeats(t, []library{golang})[0]
	s, restarted := m.scene, time.Now()
	var list *wire.Frame
	await(t, "the next rebalance", func() bool {
		for _, e := range s.answered(wire.ConsumerList) {
			if e.Sent.After(restarted) {
				list = e.Response
			}
		}
		return list != nil
	})
	if apacheDiffers(t, "it has forgotten the member, which drops its queues") {
		expect(t, "the code of the member list", list.Code, wire.SystemError)
		m.awaitShare(0)
		return
	}
	expect(t, "the member list", memberList(t, list), memberList(t, s.answered(wire.ConsumerList)[0].Response))
	expect(t, "the member's share", m.share(), []client.Queue{*queue(0)})
}

func TestTrapPullsAfterARestartNeedNoHeartbeat(t *testing.T) {
	for i, m := range crashBetweenHeartbeats(t, libraries) {
		t.Run(libraries[i].name, func(t *testing.T) {
			s := m.scene.in(t)
			m.scene = s
			s.producer(golang).send(s.tagged("other", "unwanted"), s.tagged("wanted", "after"))
			if apacheDiffers(t, "it refuses the pull, or the member gives up its queue first") {
				await(t, "the consumer to be shut out", func() bool { return s.pullGot(wire.NoSubscription) || len(m.share()) == 0 })
				expect(t, "a message arrived", m.has("after"), false)
				return
			}
			m.await("after")
			expect(t, "a pull was refused", s.pullGot(wire.NoSubscription), false)
			expect(t, "the filter was forgotten", s.brokerSent("unwanted"), false)
		})
	}
}

func TestTrapVIPConnectionNeedsNoHeartbeat(t *testing.T) {
	eachShared(t, javaLibraries, 1, func(s *scene, lib library) {
		s.connection.VIP = true
		s = s.tour(lib)
		for _, code := range []int16{wire.SendShort, wire.SendBatch, wire.QueryOffset, wire.ConsumerList, wire.Lock} {
			expect(s.t, "the port of "+s.answered(code)[0].Request.String(), s.answered(code)[0].Port, wire.VIPPort)
		}
		for _, e := range s.answered(wire.Heartbeat, wire.Pull) {
			expect(s.t, "the port of "+e.Request.String(), e.Port, wire.BrokerPort)
		}
	})
}

func TestTrapHeldPullsNeitherBlockTheConnectionNorSpin(t *testing.T) {
	const (
		queues       = 16
		shortestHold = 10 * time.Second // clients ask for 15 s or more
	)
	eachShared(t, libraries, queues, func(s *scene, lib library) {
		idle := s.tapped()
		idle.connection.Instance = uniqueName("instance")
		busy := idle.withNewGroup().withTopic(uniqueName("topic"), 1)
		idle.pushConsumer(lib)
		for id := range queues {
			idle.awaitPull(queue(id), 0)
		}
		busy.producer(lib).sendBodies("past the pulls")
		expect(s.t, "the connection of the send", busy.answered(wire.Send, wire.SendShort)[0].Conn, idle.pulls()[0].Conn)

		for _, e := range idle.pulls() {
			if held := e.Answered.Sub(e.Sent); e.Response != nil && e.Response.Code == wire.PullNotFound && held < shortestHold {
				s.t.Errorf("an idle pull was held for only %v", held)
			}
		}
		if pulls := len(idle.pulls()); pulls > 4*queues {
			s.t.Errorf("%d pulls from %d idle queues", pulls, queues)
		}
	})
}

func TestTrapOrdinaryPullsNeverGetOffsetMoved(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		// The tour starts on an empty queue; the next member starts at its end.
		s = s.tour(lib)
		m := s.pushConsumer(lib)
		s.producer(lib).sendBodies("later")
		m.awaitOnly("later")
		for _, e := range s.answered(wire.Pull) {
			if e.Response.Code == wire.PullOffsetMoved {
				s.t.Errorf("%v got %v", e.Request, e.Response)
			}
		}
	})
}

func TestTrapRetriedSendIsStoredTwiceUnderOneUniqueKey(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		tapped := s.tapped()
		failed := false
		tapped.tap.SetHooks(wire.Hooks{Replace: func(request, _ *wire.Frame) *wire.Frame {
			if failed || request.Code != wire.Send && request.Code != wire.SendShort {
				return nil
			}
			failed = true
			return wire.ReplyTo(request, wire.SystemError)
		}})
		receipt := tapped.producer(lib).sendTo(nil, s.message("twice"))
		expect(s.t, "the queue offset of the retry", receipt.QueueOffset, 1)
		s.awaitIndexed()
		expectBodies(s.t, "by unique key", s.admin(java5).find(client.ByUniqueKey, receipt.UniqueKey), "twice", "twice")
	})
}

// subVersionIn returns the version of a heartbeat's subscription to the
// scene's topic, or 0 if it has none.
func (s *scene) subVersionIn(heartbeat *wire.Frame) int64 {
	s.t.Helper()
	var body struct {
		Consumers []struct {
			Subscriptions []struct {
				Topic   string `json:"topic"`
				Version int64  `json:"subVersion"`
			} `json:"subscriptionDataSet"`
		} `json:"consumerDataSet"`
	}
	check(s.t, json.Unmarshal(heartbeat.Body, &body))
	for _, consumer := range body.Consumers {
		for _, subscription := range consumer.Subscriptions {
			if subscription.Topic == s.topic {
				return subscription.Version
			}
		}
	}
	return 0
}

func TestTrapJavaPullAheadOfItsHeartbeatIsServed(t *testing.T) {
	eachShared(t, javaLibraries, 1, func(s *scene, lib library) {
		p := s.producer(golang)
		s = s.tapped()
		// Only the first heartbeat passes, so the broker never hears of the
		// version that the first rebalance raises.
		heard := false
		s.tap.SetHooks(wire.Hooks{Answer: func(request *wire.Frame) *wire.Frame {
			if request.Code != wire.Heartbeat {
				return nil
			}
			if heard {
				return wire.ReplyTo(request, wire.Success)
			}
			heard = true
			return nil
		}})
		m := s.pushConsumer(lib)
		m.awaitShare(1)
		known := s.subVersionIn(s.answered(wire.Heartbeat)[0].Request)

		var sent []string
		var answer *wire.Frame
		await(s.t, "an answer to a pull with a newer version", func() bool {
			sent = append(sent, uniqueName("m"))
			p.sendBodies(sent[len(sent)-1])
			for _, e := range s.pulls() {
				if e.Response != nil && e.Request.Fields.Int("subVersion") > known {
					answer = e.Response
				}
			}
			return answer != nil
		})
		if apacheDiffers(s.t, "it refuses pulls until the next heartbeat") {
			expect(s.t, "the answer", answer.Code, wire.SubscriptionNotLatest)
			return
		}
		expect(s.t, "the answer", answer.Code, wire.Success)
		m.awaitOnly(sent...)
	})
}
