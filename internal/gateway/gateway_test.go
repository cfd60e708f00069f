package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/contrailmq/contrail/internal/gateway"
	"github.com/contrailmq/contrail/internal/inproc"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/replica"
)

// These tests run in synctest bubbles, over connections in memory.

var clientAddr = netip.MustParseAddrPort("10.1.2.3:4567")

// member is a gateway before a broker that notes what it is asked, and answers with its own name.
// It leaves a request with the body "hang" unanswered.
type member struct {
	*gateway.Gateway
	name     string
	server   *remoting.Server
	listener *inproc.Listener

	mu    sync.Mutex
	noted []string
	conn  *remoting.Conn // the last one
}

type group map[string]*member

func (g group) point(leader string) {
	for name, m := range g {
		if name == leader {
			m.Point(true, "")
		} else {
			m.Point(false, leader)
		}
	}
	synctest.Wait()
}

func bubble(t *testing.T, stable bool, test func(*testing.T, group)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		g, log := group{}, slog.New(slog.NewTextHandler(t.Output(), nil))
		open := func(_ context.Context, peer string, client netip.AddrPort) (net.Conn, error) {
			if g[peer] == nil || !g[peer].TakesTunnels() {
				return nil, errors.New("it does not lead")
			}
			near, far := net.Pipe()
			go g[peer].server.ServeRelayed(far, client)
			return near, nil
		}
		for _, name := range []string{"a", "b", "c"} {
			m := &member{Gateway: gateway.New(gateway.Config{Open: open, Stable: stable, Log: log}), name: name, listener: inproc.Listen()}
			m.server = remoting.NewServer(func(c *remoting.Conn) remoting.Session { return m.Session(c, &local{member: m, conn: c}) }, log)
			m.server.Serve(m.listener)
			g[name] = m
		}
		g.point("a")
		test(t, g)
		for _, m := range g {
			m.Close()
			m.server.Shutdown(t.Context())
		}
		g.point("")
		time.Sleep(time.Minute)
		for name, m := range g {
			f := m.Figures()
			expect(t, "what "+name+" still holds", [3]int64{f.PendingBytes, f.Tunnels, m.Dependents()}, [3]int64{})
		}
	})
}

type local struct {
	*member
	conn  *remoting.Conn
	pulls []remoting.Header
}

func (m *member) note(what string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.noted = append(m.noted, what)
}

// heard returns what has been noted since the last call.
func (m *member) heard() string {
	synctest.Wait()
	m.mu.Lock()
	defer m.mu.Unlock()
	defer func() { m.noted = nil }()
	return strings.Join(m.noted, " ")
}

func (l *local) Handle(req *remoting.Command) {
	if !l.Way().Here {
		l.conn.Reply(&req.Header, protocol.ServiceNotAvailable, l.name+" follows", nil, nil)
		return
	}
	l.note(string(req.Body))
	l.mu.Lock()
	l.member.conn = l.conn
	l.mu.Unlock()
	if string(req.Body) != "hang" || l.name != "a" {
		l.conn.Reply(&req.Header, protocol.Success, fmt.Sprint(l.name, " serves ", l.conn.RemoteAddr()), nil, nil)
	} else if req.Code == protocol.PullMessage {
		l.pulls = append(l.pulls, req.Header)
	}
}

func (l *local) ReturnPulls() {
	for _, pull := range l.pulls {
		l.conn.Reply(&pull, protocol.PullNotFound, "nothing new", nil, nil)
	}
	l.pulls = nil
}

func (l *local) Refuse(req *remoting.Header, err error) {
	l.conn.Reply(req, protocol.ServiceNotAvailable, err.Error(), nil, nil)
}

func (l *local) Suspend()                     { l.note("(suspended)") }
func (*local) Serves(code remoting.Code) bool { return code == protocol.GetReplicas }
func (*local) Flush()                         {}
func (*local) Close()                         {}

type client struct {
	t *testing.T
	*remoting.Client
}

func (m *member) dial(t *testing.T, serve func(*remoting.Client, *remoting.Command)) client {
	c, err := remoting.Dialer{Serve: serve, Connect: func(ctx context.Context, _ string) (net.Conn, error) { return m.listener.Dial(ctx, clientAddr) }}.Dial(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return client{t, c}
}

// fromJava returns a request as Apache's clients make it.
func fromJava(code remoting.Code, body string) *remoting.Command {
	return &remoting.Command{Header: remoting.Header{Code: code}, Body: []byte(body)}
}

// ask returns once the request has gone as far as it can without time passing.
func (c client) ask(code remoting.Code, body string) <-chan string {
	answer := make(chan string, 1)
	go func() {
		if resp, err := c.Call(c.t.Context(), fromJava(code, body)); err != nil {
			answer <- "no answer"
		} else {
			answer <- resp.Remark
		}
	}()
	synctest.Wait()
	return answer
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func serves(name string) string { return name + " serves " + clientAddr.String() }

func TestOnlyWhatIsHarmlessIsRepeatedAfterACrash(t *testing.T) {
	for _, heir := range []string{"b", "c"} {
		t.Run(heir, func(t *testing.T) {
			bubble(t, true, func(t *testing.T, g group) {
				c := g["b"].dial(t, nil)
				expect(t, "a heartbeat", <-c.ask(protocol.Heartbeat, "hello"), serves("a"))
				pull, inDoubt := c.ask(protocol.PullMessage, "hang"), c.ask(protocol.SendMessageV2, "hang")
				g["a"].Close()
				g["a"].server.Disconnect()
				expect(t, "the send in flight", <-inDoubt, replica.ErrOutcomeUnknown.Error())
				held := c.ask(protocol.SendMessageV2, "later")
				time.Sleep(time.Second)
				g.point(heir)
				expect(t, "the pull", <-pull, serves(heir))
				expect(t, "the next send", <-held, serves(heir))
				expect(t, "the new leader has", g[heir].heard(), "hello hang later")
				expect(t, "uncertain requests", g["b"].Figures().Events[gateway.Remoting][gateway.Uncertain], 1)
			})
		})
	}
}

func TestASilentLeaderIsGivenUpOnceAnotherLeads(t *testing.T) {
	bubble(t, true, func(t *testing.T, g group) {
		pull := g["b"].dial(t, nil).ask(protocol.PullMessage, "hang")
		g["c"].Point(true, "")
		g["b"].Point(false, "c")
		expect(t, "the pull", <-pull, serves("c"))
	})
}

func TestAHandOverRefusesNothingAndRepeatsNothing(t *testing.T) {
	for _, at := range []string{"a", "b", "c"} {
		t.Run(at, func(t *testing.T) {
			bubble(t, true, func(t *testing.T, g group) {
				c := g[at].dial(t, nil)
				pull := c.ask(protocol.PullMessage, "hang")
				var want []string
				var sending sync.WaitGroup
				for i := range 50 {
					want = append(want, fmt.Sprint("m", i))
					sending.Go(func() {
						req := fromJava(protocol.SendMessageV2, fmt.Sprint("m", i))
						if i%2 == 0 {
							_ = c.OneWay(t.Context(), req) // The leaders' notes show whether it came.
						} else if resp, err := c.Call(t.Context(), req); err != nil || resp.Code != protocol.Success {
							t.Errorf("send %d: %v, %v", i, resp, err)
						}
					})
				}
				_ = g["a"].Quietly(func() error {
					g["a"].Point(false, "")
					return nil
				})
				time.Sleep(100 * time.Millisecond)
				g.point("c")
				sending.Wait()
				time.Sleep(time.Second)
				got := slices.DeleteFunc(strings.Fields(g["a"].heard()+" "+g["c"].heard()), func(s string) bool { return s[0] != 'm' })
				expect(t, "stored", fmt.Sprint(slices.Sorted(slices.Values(got))), fmt.Sprint(slices.Sorted(slices.Values(want))))
				expect(t, "the held pull", <-pull, "nothing new")
			})
		})
	}
}

func TestAHoldEndsAndALongOutageHoldsNothing(t *testing.T) {
	bubble(t, false, func(t *testing.T, g group) {
		g.point("")
		c, began := g["b"].dial(t, nil), time.Now()
		expect(t, "a send", <-c.ask(protocol.SendMessageV2, "x"), "b follows")
		expect(t, "held for", time.Since(began), gateway.HoldLimit)
		time.Sleep(10 * time.Second)
		began = time.Now()
		expect(t, "a later send", <-c.ask(protocol.SendMessageV2, "x"), "b follows")
		expect(t, "held for", time.Since(began), 0)
	})
}

func TestBehindABalancerAMemberWithoutALeaderLetsItsClientsGo(t *testing.T) {
	bubble(t, true, func(t *testing.T, g group) {
		g["b"].Point(false, "unreachable")
		c := g["b"].dial(t, nil)
		expect(t, "a send", <-c.ask(protocol.SendMessageV2, "x"), "b follows")
		<-c.Done()
	})
}

func TestWithoutAStableAddressAFollowerKeepsWhatIsMeantForIt(t *testing.T) {
	bubble(t, false, func(t *testing.T, g group) {
		c := g["b"].dial(t, nil)
		expect(t, "a heartbeat", <-c.ask(protocol.Heartbeat, "hello"), "b follows")
		expect(t, "a question about itself", <-c.ask(protocol.GetReplicas, ""), "b follows")
		own, _ := g["b"].dial(t, nil).Call(t.Context(), remoting.NewRequest(protocol.SendMessageV2, nil, nil))
		expect(t, "a send of our own client", own.Remark, "b follows")
		expect(t, "dependents", g["b"].Dependents(), 0)

		expect(t, "a send", <-c.ask(protocol.SendMessageV2, "x"), serves("a"))
		expect(t, "the leader has", g["a"].heard(), "hello x")
		expect(t, "dependents", g["b"].Dependents(), 1)
	})
}

func TestTheLeaderReachesAClientThroughAFollower(t *testing.T) {
	bubble(t, true, func(t *testing.T, g group) {
		notices := make(chan remoting.Code, 2)
		c := g["b"].dial(t, func(c *remoting.Client, req *remoting.Command) {
			notices <- req.Code
			_ = c.Reply(t.Context(), &req.Header, protocol.Success, "got "+string(req.Body), nil) // The leader waits for it.
		})
		<-c.ask(protocol.SendMessageV2, "x")
		g["a"].conn.Notify(remoting.NewRequest(protocol.NotifyMembersChanged, nil, nil))
		expect(t, "the notice", <-notices, protocol.NotifyMembersChanged)
		if resp, err := g["a"].conn.Ask(t.Context(), remoting.NewRequest(protocol.PushReply, nil, []byte("it"))); err != nil || resp.Remark != "got it" {
			t.Errorf("got %v, %v", resp, err)
		}
	})
}

func TestAClientLeavesItsGroupsOnlyByItsOwnAct(t *testing.T) {
	bubble(t, true, func(t *testing.T, g group) {
		leaving, staying := g["b"].dial(t, nil), g["c"].dial(t, nil)
		<-leaving.ask(protocol.SendMessageV2, "x")
		<-leaving.ask(protocol.TunnelDone, "forged")
		leaving.Close()
		expect(t, "after a client has hung up", g["a"].heard(), "x forged")
		<-staying.ask(protocol.SendMessageV2, "y")
		g["c"].server.Dismiss(t.Context())
		expect(t, "after its member has left", g["a"].heard(), "y (suspended)")
	})
}

func TestRequestsBeyondTheRoomAreRefusedAtOnce(t *testing.T) {
	bubble(t, true, func(t *testing.T, g group) {
		const almostAll = 255 << 20
		expect(t, "room", g["b"].Reserve(almostAll), true)
		defer g["b"].Release(almostAll)
		c := g["b"].dial(t, nil)
		expect(t, "a large send", <-c.ask(protocol.SendMessageV2, strings.Repeat("x", 1<<20)), gateway.ErrFull.Error())
		expect(t, "a small one", <-c.ask(protocol.SendMessageV2, "x"), serves("a"))
	})
}

func TestAHeartbeatThatIsLargeInAnyPartIsNotKept(t *testing.T) {
	bubble(t, true, func(t *testing.T, g group) {
		large := fromJava(protocol.Heartbeat, "large")
		large.Fields = large.Fields.With("padding", strings.Repeat("x", 300<<10))
		if _, err := g["b"].dial(t, nil).Call(t.Context(), large); err != nil {
			t.Fatal(err)
		}
		<-g["b"].dial(t, nil).ask(protocol.Heartbeat, "small")
		g.point("c")
		time.Sleep(time.Second)
		expect(t, "the next leader has", g["c"].heard(), "small")
	})
}

func TestApachesGoClientGetsNoAnswerThatItWouldLeaveUnread(t *testing.T) {
	bubble(t, true, func(t *testing.T, g group) {
		for _, through := range []string{"a", "b"} {
			c := g[through].dial(t, nil)
			answered := func(code remoting.Code, version int32) bool {
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				req := remoting.NewRequest(code, nil, []byte("last"))
				req.Version = version
				_, err := c.Call(ctx, req)
				expect(t, "the leader has", g["a"].heard(), "last")
				return err == nil
			}
			const apaches = 317
			expect(t, "a tool's commit is answered", answered(protocol.UpdateConsumerOffset, apaches), true)
			expect(t, "a heartbeat is answered", answered(protocol.Heartbeat, apaches), true)
			expect(t, "a commit is answered", answered(protocol.UpdateConsumerOffset, apaches), false)
			expect(t, "a verdict is answered", answered(protocol.EndTransaction, apaches), false)
			expect(t, "our own client's commit is answered", answered(protocol.UpdateConsumerOffset, remoting.Version), true)
		}
	})
}
