package client_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/contrailmq/contrail/client"
	"github.com/contrailmq/contrail/internal/clientsuite"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/namesrv"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/server"
)

var quiet = slog.New(slog.DiscardHandler)

// stage is a scene with a name server of its own, at which the test puts brokers, real or fake.
type stage struct {
	*clientsuite.Scene
	names     *namesrv.Table
	stopNames func()
}

func newStage(t *testing.T) stage {
	t.Parallel()
	names := namesrv.NewTable(quiet)
	t.Cleanup(names.Close)
	addr, stop := listen(t, names.Open)
	return stage{clientsuite.NewScene(t, clientsuite.Cluster{NameServer: addr}), names, stop}
}

func listen(t *testing.T, open func(*remoting.Conn) remoting.Session) (addr string, stop func()) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	srv := remoting.NewServer(open, quiet)
	srv.Serve(l)
	stop = func() {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		srv.Shutdown(ctx)
	}
	t.Cleanup(stop)
	return l.Addr().String(), stop
}

type fakeBroker func(*remoting.Conn, *remoting.Command)

type fakeSession struct {
	conn   *remoting.Conn
	handle fakeBroker
}

func (s fakeSession) Handle(req *remoting.Command) { s.handle(s.conn, req) }
func (fakeSession) Flush()                         {}
func (fakeSession) Close()                         {}

// fake gives the scene's topic two queues on a broker that misbehaves as a real one cannot be made to.
func (s stage) fake(name string, handle fakeBroker) (stop func()) {
	addr, stop := listen(s.T, func(c *remoting.Conn) remoting.Session { return fakeSession{c, handle} })
	s.register(name, addr)
	return stop
}

func (s stage) register(name, addr string) {
	s.names.RegisterLocal(namesrv.Broker{Cluster: "fakes", Name: name, Addr: addr}, protocol.TopicConfig{
		TopicName: s.Topic, ReadQueueNums: 2, WriteQueueNums: 2, Perm: protocol.PermRead | protocol.PermWrite,
	})
}

func answering(code remoting.Code) fakeBroker {
	return func(c *remoting.Conn, req *remoting.Command) {
		c.Reply(&req.Header, code, "", remoting.Fields{}.With("msgId", "id").With("queueId", string(req.Fields.Get("e"))).WithInt("queueOffset", 0), nil)
	}
}

func silent(*remoting.Conn, *remoting.Command) {}

// real starts a broker, at a new address each time.
func (s stage) real(name string, d *disktest.Disk) *server.Server {
	s.Helper()
	settings, _, err := config.Load("", []string{"storePathRootDir=/data", "maxHashSlotNum=1000", "brokerName=" + name, "namesrvAddr=" + s.NameServer})
	s.Check(err)
	srv, err := server.Start(server.Config{Settings: settings, Role: server.RoleBroker, FreePorts: true, FS: d, Log: quiet})
	s.Check(err)
	s.Cleanup(func() { _ = srv.Close() })
	s.Broker = srv.BrokerAddr().String()
	return srv
}

func TestSendAvoidsBrokersThatFail(t *testing.T) {
	s := newStage(t)
	var refused atomic.Int32
	dead, release, err := clientsuite.DeadAddr()
	s.Check(err)
	defer release()
	s.register("dead", dead)
	s.fake("full", func(c *remoting.Conn, req *remoting.Command) {
		refused.Add(1)
		answering(protocol.ServiceNotAvailable)(c, req)
	})
	s.fake("good", answering(protocol.Success))
	for _, r := range s.SendBodies(s.Producer(), clientsuite.Numbered("m", 12)...) {
		s.Expect("the broker", r.Queue.Broker, "good")
	}
	s.Expect("sends to the full broker", refused.Load(), int32(1))
}

func TestSilentBrokerLeavesTimeForAnother(t *testing.T) {
	s := newStage(t)
	s.fake("good", answering(protocol.Success))
	s.fake("silent", silent)
	for _, r := range s.SendBodies(s.Producer(client.SendTimeout(6*time.Second)), "1", "2", "3", "4") {
		s.Expect("the broker", r.Queue.Broker, "good")
	}
}

func TestRetryKeepsTheUniqueKeyAndTheQueueOfAShardingKey(t *testing.T) {
	s := newStage(t)
	attempts := make(chan string, 10)
	for _, name := range []string{"a", "b"} {
		s.fake(name, func(c *remoting.Conn, req *remoting.Command) {
			attempts <- name + string(req.Fields.Get("e")) + string(req.Fields.Get("i"))
			answering(protocol.SystemError)(c, req)
		})
	}
	m := s.Message("x")
	m.ShardingKey = "key"
	r, err := s.Producer().Send(t.Context(), m)
	s.ExpectError("the send", err, client.ErrUncertain)
	s.Expect("attempts", len(attempts), 3)
	if first := <-attempts; r.UniqueKey == "" || !strings.Contains(first, r.UniqueKey) || <-attempts != first || <-attempts != first {
		t.Errorf("the attempts differ from %q, or lack the unique key %q", first, r.UniqueKey)
	}
}

func TestNoDuplicatesNeverRepeatsWhatMayBeStored(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]fakeBroker{
		"closed":       func(c *remoting.Conn, _ *remoting.Command) { c.Close() },
		"silent":       silent,
		"system error": answering(protocol.SystemError),
		"no ids":       func(c *remoting.Conn, req *remoting.Command) { c.Reply(&req.Header, protocol.Success, "", nil, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			var requests atomic.Int32
			s.fake("a", func(c *remoting.Conn, req *remoting.Command) {
				requests.Add(1)
				fail(c, req)
			})
			options := []client.Option{client.NoDuplicates()}
			if name == "silent" {
				options = append(options, client.SendTimeout(2*time.Second))
			}
			p := s.Producer(options...)
			s.Await("the route", func() bool {
				_, err := p.Queues(t.Context(), s.Topic)
				return err == nil
			})
			_, err := p.Send(t.Context(), s.Message("x"))
			s.ExpectError("the send", err, client.ErrUncertain)
			s.Expect("requests", requests.Load(), int32(1))
		})
	}
}

func TestSendOutlivesTheNameServerAndPassesOnWarnings(t *testing.T) {
	s := newStage(t)
	const flushDiskTimeout = 10
	s.fake("a", answering(flushDiskTimeout))
	p := s.Producer(client.RouteRefresh(time.Millisecond))
	s.SendBodies(p, "before")
	s.stopNames()
	_, err := p.Queues(t.Context(), "other")
	s.ExpectError("a new topic", err, client.ErrNoNameServer)
	s.Expect("the warning", s.SendBodies(p, "after")[0].Warning, "the broker did not get it onto its disk in time")
	_, err = client.NewPullConsumer(t.Context(), s.Group, append(s.Options, client.Subscribe(s.Topic))...)
	s.ExpectError("a new consumer", err, client.ErrNoNameServer)
}

func TestFullBufferHoldsTheCallerAndCloseFailsWhatIsLeft(t *testing.T) {
	s := newStage(t)
	s.fake("a", silent)
	p, results := s.Producer(client.SendBuffer(2, 1<<20)), make(chan error, 3)
	send := func(ctx context.Context) error {
		return p.SendAsync(ctx, s.Message("x"), func(_ client.Receipt, err error) { results <- err })
	}
	s.Check(errors.Join(send(t.Context()), send(t.Context())))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	s.ExpectError("a third send", send(ctx), context.DeadlineExceeded)
	s.ExpectError("Close", p.Close(ctx), context.DeadlineExceeded)
	s.Expect("results", len(results), 2)
	s.ExpectError("a result", <-results, client.ErrClosed)
}

func TestClientsFollowABrokerThroughACrash(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]client.Option{"concurrent": nil, "ordered": {client.Ordered()}} {
		t.Run(name, func(t *testing.T) {
			s, d := newStage(t), disktest.New()
			broker := s.real("a", d)
			s.CreateTopic(s.Topic, 2)
			// Only an error can make them look for the new address in time.
			s.Options = append(s.Options, client.RouteRefresh(time.Hour))
			in, p := s.Inbox(), s.Producer(client.SendAttempts(100))
			c := s.Push(in.Handle, append(options, client.Subscribe(s.Topic))...)
			s.SendBodies(p, "1", "2")
			in.AwaitOnly("1", "2")

			d = d.Kill()
			s.Check(broker.Close())
			s.Await("the consumer to notice", func() bool { return c.Err() != nil })
			s.real("a", d)
			s.SendBodies(p, "3", "4")
			in.AwaitOnly("1", "2", "3", "4")
			s.Await("the recovery", func() bool { return c.Err() == nil })
			s.Check(c.Close(t.Context()))
			s.Expect("the offsets", s.Committed(), int64(4))
		})
	}
}

func TestConsumerNoticesASilentBrokerAndServesTheOther(t *testing.T) {
	s := newStage(t)
	s.real("a", disktest.New())
	s.CreateTopic(s.Topic, 1)
	s.SendBodies(s.Producer(), "x")
	s.Options = append(s.Options, client.RouteRefresh(10*time.Millisecond))
	in := s.Inbox()
	c := s.Push(in.Handle, client.Subscribe(s.Topic), client.StartFromFirst())
	stop := s.fake("b", silent)
	s.Await("the trouble", func() bool { return c.Err() != nil && strings.Contains(c.Err().Error(), "reach the broker b") })
	s.SendBodies(s.Producer(client.Selector(func(client.Message, []client.Queue) int { return 0 })), "y")
	in.AwaitOnly("x", "y")
	stop()
}

func TestFailedMessageStaysWhileItsBrokerIsAway(t *testing.T) {
	s, d := newStage(t), disktest.New()
	broker := s.real("a", d)
	s.CreateTopic(s.Topic, 1)
	s.SendBodies(s.Producer(), "x")
	in := s.Inbox()
	c := s.Push(client.Each(func(_ context.Context, m *client.Delivery) error {
		if in.Add(m); m.Retries > 0 {
			return nil
		}
		return errors.Join(broker.Close(), errors.New("this cannot be sent back"))
	}), client.Subscribe(s.Topic), client.StartFromFirst())
	s.Expect("the topic of the second attempt", in.AwaitOnly("x", "x")[1].Queue.Topic, s.Topic)
	s.real("a", d)
	s.Await("the commit", func() bool { return s.Committed() == 1 })
	s.Await("the recovery", func() bool { return c.Err() == nil })
	s.Check(c.Close(t.Context()))
}

func TestPrefetchBoundsWhatIsHeld(t *testing.T) {
	t.Parallel()
	// A pull brings at most 32 messages, and may pass the bytes.
	for most, option := range map[int]client.Option{10: client.Prefetch(10, 1<<20), 32: client.Prefetch(1000, 1)} {
		t.Run("", func(t *testing.T) {
			s := newStage(t)
			broker := s.real("a", disktest.New())
			s.CreateTopic(s.Topic, 1)
			_, err := s.Producer().SendBatch(t.Context(), slices.Repeat([]client.Message{s.Message("x")}, 100))
			s.Check(err)
			c := s.Pull(client.Subscribe(s.Topic), client.StartFromFirst(), client.BatchSize(1), option)
			s.Poll(c, 1)
			s.Committed() // Meanwhile an unbounded consumer would fetch the rest.
			s.Check(broker.Close())
			s.Poll(c, most-1)
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			_, err = c.Poll(ctx)
			s.ExpectError("a poll of one more", err, context.DeadlineExceeded)
			_ = c.Close(t.Context()) // It cannot say goodbye.
		})
	}
}
