package interop

import (
	"testing"

	"github.com/contrailmq/contrail/interop/internal/wire"
)

// An outcome is what came of a request.
type outcome struct {
	reply string
	err   error
}

// request starts a request, and returns where its outcome will be.
func (p producer) request(body string) <-chan outcome {
	done := make(chan outcome, 1)
	go func() {
		reply, err := p.Request(p.scene.message(body))
		done <- outcome{string(reply), err}
	}()
	return done
}

// expectReply has a tapped producer ask, and another answer what a member received.
func expectReply(requester producer, m *member, responder producer, reply string) {
	t := requester.scene.t
	t.Helper()
	if apacheDiffers(t, "it knows a requester only by its heartbeat, which needs a route first") {
		hello := uniqueName("hello")
		requester.sendBodies(hello)
		m.await(hello)
		await(t, "the requester's heartbeat", func() bool {
			heartbeats := requester.scene.requests(wire.Heartbeat)
			return len(heartbeats) > 0 && heartbeats[0].Response != nil
		})
	}
	question := uniqueName("question")
	done := requester.request(question)
	check(t, responder.Reply(m.awaitCopies(question, 1)[0], []byte(reply)))
	got := <-done
	check(t, got.err)
	if got.reply != reply {
		t.Errorf("the reply is %.40q (%d bytes), want %.40q (%d bytes)", got.reply, len(got.reply), reply, len(reply))
	}
}

func TestRequestGetsItsReplyFromEveryClient(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		requester := s.tapped().producer(lib)
		for _, other := range libraries {
			expectReply(requester, s.withNewGroup().pushConsumer(other), s.producer(other), "answer from "+other.name)
		}
	})
}

func TestReplyToNobodyIsAnError(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		s.rawSendWith("CORRELATION_ID\x011\x02REPLY_TO_CLIENT\x01gone\x02TTL\x013000\x02", "0", "question")
		if err := s.producer(lib).Reply(s.pushConsumer(lib).awaitOnly("question")[0], []byte("answer")); err == nil {
			s.t.Error("the reply succeeded")
		}
	})
}
