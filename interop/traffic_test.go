package interop

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// tapped returns the scene with a new tap between its clients and the node.
func (s scene) tapped() *scene {
	s.t.Helper()
	var err error
	s.tap, err = wire.NewTap(s.node.nameServer, s.node.broker)
	check(s.t, err)
	s.closeAtEnd(s.tap)
	s.connection.NameServer = s.tap.NameServer()
	return &s
}

// requests returns the tapped requests with one of the codes.
func (s *scene) requests(codes ...int16) []wire.Exchange {
	return s.tap.Exchanges(func(e wire.Exchange) bool { return e.Is(codes...) })
}

// answered is requests, for those that have been answered. There must be some,
// or a loop over them would check nothing.
func (s *scene) answered(codes ...int16) []wire.Exchange {
	s.t.Helper()
	all := slices.DeleteFunc(s.requests(codes...), func(e wire.Exchange) bool { return e.Response == nil })
	if len(all) == 0 {
		s.t.Fatalf("no request with a code among %v was answered", codes)
	}
	return all
}

// pulls returns the tapped pulls from the scene's topic.
func (s *scene) pulls() []wire.Exchange {
	return s.tap.Exchanges(func(e wire.Exchange) bool {
		return e.Is(wire.Pull, wire.LitePull) && e.Request.Fields["topic"] == s.topic
	})
}

// pullGot reports whether some pull was answered with a code.
func (s *scene) pullGot(code int16) bool {
	return slices.ContainsFunc(s.pulls(), func(e wire.Exchange) bool { return e.Response != nil && e.Response.Code == code })
}

// awaitPull waits until a pull is outstanding at an offset, which shows that
// the consumer has settled on its position there.
func (s *scene) awaitPull(q *client.Queue, offset int64) {
	s.t.Helper()
	await(s.t, fmt.Sprintf("a pull at offset %d of queue %d", offset, q.ID), func() bool {
		return slices.ContainsFunc(s.pulls(), func(e wire.Exchange) bool {
			fields := e.Request.Fields
			return e.Response == nil && fields.Int("queueId") == int64(q.ID) && fields.Int("queueOffset") == offset
		})
	})
}

// withholdHeartbeats keeps further heartbeats from the broker, as if the
// client's timer had not come round yet.
func (s *scene) withholdHeartbeats() {
	s.tap.SetHooks(wire.Hooks{Answer: func(request *wire.Frame) *wire.Frame {
		if request.Code == wire.Heartbeat {
			return wire.ReplyTo(request, wire.Success)
		}
		return nil
	}})
}

// tour takes a library through an ordinary life on a topic of one queue, and
// returns the scene whose tap saw it.
func (s *scene) tour(lib library) *scene {
	s.t.Helper()
	s = s.tapped()
	m := s.consumer(lib, client.ConsumerConfig{Style: client.Orderly, Filter: "wanted"})
	s.awaitPull(queue(0), 0)
	p := s.producer(lib)
	p.send(s.tagged("wanted", "single"), s.tagged("other", "filtered"))
	p.sendTo(nil, s.tagged("wanted", "batch-0"), s.tagged("wanted", "batch-1"))
	m.awaitOnly("single", "batch-0", "batch-1")
	s.awaitPull(queue(0), 4)
	check(s.t, m.Finish())
	s.awaitCommitted(1, 4)
	return s
}

// brokerSent reports whether some pull brought a body, whatever the client
// then did with it.
func (s *scene) brokerSent(body string) bool {
	return slices.ContainsFunc(s.pulls(), func(e wire.Exchange) bool {
		return e.Response != nil && bytes.Contains(e.Response.Body, []byte(body))
	})
}
