package interop

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/contrailmq/contrail/interop/internal/client"
	"github.com/contrailmq/contrail/interop/internal/grpcclient"
	"github.com/contrailmq/contrail/interop/internal/wire"
)

// losingReplies returns the scene behind a tap that turns the answer to every other send into an
// error, so that the client's own retry sends each message twice.
func (s *scene) losingReplies() *scene {
	tapped, sends := s.tapped(), 0
	tapped.tap.SetHooks(wire.Hooks{Replace: func(request, _ *wire.Frame) *wire.Frame {
		if request.Code != wire.Send && request.Code != wire.SendShort && request.Code != wire.SendBatch {
			return nil
		}
		if sends++; sends%2 == 0 {
			return nil
		}
		return wire.ReplyTo(request, wire.SystemError)
	}})
	return tapped
}

func (s *scene) deduplicate() {
	s.t.Helper()
	s.mustContrail("topic", "update", s.topic, "--dedup-window", "10m")
}

func TestDedupStoresAClientsRetryOnce(t *testing.T) {
	onlyOnContrail(t)
	eachQuick(t, libraries, 4, func(s *scene, lib library) {
		tool{s, java5}.prints("updateTopic -c $CLUSTER -t $TOPIC -r 4 -w 4 -a +dedup.window=10m", "success")
		lossy, large := s.losingReplies(), strings.Repeat("compressed ", 1000)
		p := lossy.producer(lib)
		order := s.with("paid", "a", "1", "b", "2", "c", "3")
		order.Keys = []string{"order-1"}
		receipt := p.send(order, s.message(large), s.with("delayed", "DELAY", "5"))[0]
		attempts := lossy.requests(wire.Send, wire.SendShort)
		expect(s.t, "the attempts", len(attempts), 6)
		expect(s.t, "the retry's offset id", receipt.OffsetID, attempts[0].Response.Fields["msgId"])
		expect(s.t, "the retry's queue", int64(receipt.Queue.ID), attempts[0].Response.Fields.Int("queueId"))

		want, m := []string{"paid", large, "delayed", "batch-0", "batch-1"}, s.pushConsumer(lib)
		if p.sendTo(nil, s.messages("batch-0", "batch-1")...); lib.isGo() { // Its batches have no unique keys.
			want = append(want, "batch-0", "batch-1")
			m.awaitCopies("batch-0", 2)
			m.awaitCopies("batch-1", 2)
		}
		m.awaitOnly(want...)
		expect(s.t, "the messages stored", s.stored(), len(want))
		expectContains(s.t, "why", s.mustContrail("why", "order-1", "--topic", s.topic), "acknowledged, and not stored again")
	})
}

func TestDedupDeliversARetriedTransactionOnce(t *testing.T) {
	onlyOnContrail(t)
	eachQuick(t, libraries, 4, func(s *scene, lib library) {
		s.deduplicate()
		s.losingReplies().transactorOnTap(lib, client.Commit).send(s.keyed("paid", "order-1"), client.Commit)
		await(s.t, "the check to commit the first attempt too", func() bool {
			return strings.Contains(s.mustContrail("why", "order-1", "--topic", s.topic), "made no second copy")
		})
		expect(s.t, "the messages stored", s.stored(), 1)
		s.pushConsumer(lib).awaitOnly("paid")
	})
}

// stored counts the messages in the queues of the scene's topic.
func (s *scene) stored() int {
	s.t.Helper()
	var topic struct{ Messages int }
	check(s.t, json.Unmarshal([]byte(s.mustContrail("topic", "show", s.topic, "--json")), &topic))
	return topic.Messages
}

// A cutter forwards connections. The first to carry so many bytes to the server gets nothing more
// back, and is handed over to be closed.
type cutter struct {
	after int64
	cut   chan net.Conn
	spent atomic.Bool
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (c *cutter) relay(near, far net.Conn) {
	var carried int64
	var muted atomic.Bool
	go func() {
		defer far.Close()
		_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
			if carried += int64(len(p)); carried >= c.after && !c.spent.Swap(true) {
				muted.Store(true)
				c.cut <- near
			}
			return far.Write(p)
		}), near)
	}()
	defer near.Close()
	_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
		if muted.Load() {
			return len(p), nil
		}
		return near.Write(p)
	}), far)
}

func TestGRPCDedupStoresAClientsRetryOnce(t *testing.T) {
	eachLanguage(t, sharedNode, func(s *grpcScene) {
		s.createTopic(4)
		s.deduplicate()
		// The body fits HTTP/2's first window, so its sending needs nothing back.
		const size = 40 << 10
		l, err := net.Listen("tcp", "127.0.0.1:0")
		check(s.t, err)
		s.closeAtEnd(l)
		c, server := &cutter{after: size, cut: make(chan net.Conn, 1)}, s.endpoint
		// Java's client renews its telemetry a second after the cut, even while it is closing, and
		// then waits for that stream for ever. The test's context ends before the client is closed.
		sever := func(c io.Closer) {
			if s.name == grpcJava.name {
				context.AfterFunc(s.t.Context(), func() { _ = c.Close() })
			}
		}
		go func() {
			for near, err := l.Accept(); err == nil; near, err = l.Accept() {
				sever(near)
				if far, err := net.Dial("tcp", server); err == nil {
					go c.relay(near, far)
				}
			}
		}()
		s.endpoint = l.Addr().String()
		p, sent := s.client(grpcclient.Producer), make(chan error, 1)
		order := s.with(incompressible(size), "a", "1", "b", "2", "c", "3")
		order.Keys = []string{"order-1"}
		go func() {
			_, err := p.Send(grpcclient.Message{Message: order}, grpcclient.NoTransaction)
			sent <- err
		}()
		await(s.t, "the first attempt to be stored", func() bool { return s.stored() > 0 })
		_ = (<-c.cut).Close() // The client may have given it up already.
		check(s.t, <-sent)
		expect(s.t, "the messages stored", s.stored(), 1)
		expectContains(s.t, "why", s.mustContrail("why", "order-1", "--topic", s.topic), "acknowledged, and not stored again")
	})
}
