package remoting

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/internal/budget"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 20 * time.Second

type handler func(c *Conn, req *Command)

func echo(c *Conn, req *Command) { c.Reply(&req.Header, 0, "", req.Fields, req.Body) }

type funcSession struct {
	conn   *Conn
	handle handler
}

func (s funcSession) Handle(req *Command) { s.handle(s.conn, req) }
func (s funcSession) Flush()              {}
func (s funcSession) Close()              {}

// serve starts a server, which the end of the test stops without waiting for peers.
func serve(t *testing.T, l net.Listener, handle handler) *Server {
	s := NewServer(func(c *Conn) Session { return funcSession{c, handle} }, slog.New(slog.DiscardHandler))
	s.Serve(l)
	t.Cleanup(func() { s.Shutdown(t.Context()) })
	return s
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func dialSocket(t *testing.T, l net.Listener) net.Conn {
	socket, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	_ = socket.SetDeadline(time.Now().Add(patience))
	t.Cleanup(func() { _ = socket.Close() })
	return socket
}

// pipes is a listener in memory. Its connections buffer nothing, and let fake time pass.
type pipes struct {
	conns chan net.Conn
	once  sync.Once
}

func newPipes() *pipes { return &pipes{conns: make(chan net.Conn)} }

func (p *pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (p *pipes) Close() error   { p.once.Do(func() { close(p.conns) }); return nil }
func (p *pipes) Addr() net.Addr { return nil }

func (p *pipes) dial() net.Conn {
	near, far := net.Pipe()
	p.conns <- far
	return near
}

func send(t *testing.T, socket net.Conn, frames []byte) {
	t.Helper()
	if _, err := socket.Write(frames); err != nil {
		t.Fatal(err)
	}
}

func receive(t *testing.T, reader *Reader) *Command {
	t.Helper()
	c := new(Command)
	if err := reader.Read(c); err != nil {
		t.Fatal(err)
	}
	return c
}

func ping(t *testing.T, socket net.Conn) {
	t.Helper()
	send(t, socket, frame(JSON, `{"opaque":7}`, "ping"))
	if resp := receive(t, NewReader(socket)); !resp.IsResponse() || resp.Opaque != 7 || string(resp.Body) != "ping" {
		t.Fatalf("got %s", describe(resp))
	}
}

func TestMalformedFrameClosesOnlyItsConnection(t *testing.T) {
	l := listen(t)
	serve(t, l, echo)
	bystander := dialSocket(t, l)
	for name, frame := range malformedFrames() {
		socket := dialSocket(t, l)
		ping(t, socket)
		send(t, socket, frame)
		if rest, err := io.ReadAll(socket); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%s: got %q, %v", name, rest, err)
		}
		ping(t, bystander)
	}
}

// The official Go client writes its last offsets and closes at once.
func TestGoClientsLastRequestsAreHandledAfterItCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, closed, handled := newPipes(), make(chan struct{}), 0
		serve(t, l, func(c *Conn, req *Command) { <-closed; handled++; echo(c, req) })
		socket := l.dial()
		send(t, socket, slices.Repeat(frame(JSON, "{}", ""), 3))
		_ = socket.Close()
		close(closed)
		if synctest.Wait(); handled != 3 {
			t.Errorf("%d requests were handled", handled)
		}
	})
}

func TestOnlyTwoWayRequestsAreAnsweredInTheirOwnEncoding(t *testing.T) {
	l := listen(t)
	serve(t, l, func(c *Conn, req *Command) {
		if req.IsOneWay() {
			c.Notify(NewRequest(40, nil, []byte(c.RemoteAddr().String())))
		}
		echo(c, req)
	})
	socket, stream := dialSocket(t, l), []byte(nil)
	for _, h := range []Header{{Opaque: 1, Flags: FlagResponse}, {Opaque: 2, Flags: FlagOneWay}, {Opaque: 3, Encoding: Binary}} {
		stream = (&Command{Header: h}).AppendTo(stream)
	}
	send(t, socket, stream)
	reader := NewReader(socket)
	if notice := receive(t, reader); notice.Code != 40 || !notice.IsOneWay() || string(notice.Body) != socket.LocalAddr().String() {
		t.Errorf("got %s", describe(notice))
	}
	if resp := receive(t, reader); resp.Opaque != 3 || resp.Encoding != Binary {
		t.Errorf("got %s", describe(resp))
	}
}

func TestPeerThatStopsReadingHoldsBoundedMemoryAndStallsNobody(t *testing.T) {
	const replySize = 64 << 10
	for name, run := range map[string]func(*Conn, func()){
		"on the reader": func(_ *Conn, work func()) { work() },
		"beside it":     (*Conn).Go,
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, large := newPipes(), make([]byte, replySize)
				var answered atomic.Int64
				serve(t, l, func(c *Conn, req *Command) {
					if header := req.Header; req.Code == 1 {
						run(c, func() { c.Reply(&header, 0, "", nil, large); answered.Add(1) })
						return
					}
					echo(c, req)
				})
				stuck, cutOff := l.dial(), make(chan time.Time)
				go func() {
					for err := error(nil); err == nil; {
						_, err = stuck.Write(frame(JSON, `{"code":1}`, ""))
					}
					cutOff <- time.Now()
				}()
				start := time.Now()
				synctest.Wait()
				if held := answered.Load() * replySize; held > maxBacklog+(maxWorkers+1)*replySize {
					t.Errorf("%d bytes wait for the peer", held)
				}
				ping(t, l.dial())
				if waited := (<-cutOff).Sub(start); waited != writeTimeout {
					t.Errorf("the peer was cut off after %v", waited)
				}
			})
		})
	}
}

func TestNoticesToAStuckPeerAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, far := net.Pipe()
		c, notice := newConn(far, newWorkers(), budget.ForProcess()), NewRequest(40, nil, make([]byte, 1<<20))
		for range 20 {
			c.Notify(notice)
		}
		if synctest.Wait(); c.mu.backlog > MaxFrameSize+len(notice.Body) {
			t.Errorf("%d bytes wait for the peer", c.mu.backlog)
		}
		c.Close()
		c.flusher.Wait()
	})
}

// Together the frames overfill the socket, so some leave at once, some in part and some later.
func TestConcurrentWritesKeepFramesWholeAndInOrder(t *testing.T) {
	const writers, each = 4, 40
	body := func(writer, i int) []byte { return bytes.Repeat([]byte{byte(writer), byte(i)}, 1+i*3000) }
	l, written := listen(t), make(chan struct{})
	serve(t, l, func(c *Conn, _ *Command) {
		var running sync.WaitGroup
		for writer := range writers {
			running.Go(func() {
				for i := range each {
					tail := body(writer, i)
					w := BeginFrame(nil, &Header{Code: Code(writer)})
					c.Write(w.EndBefore(w.EndHeader(), len(tail)), nil, tail)
					clear(tail)
				}
			})
		}
		running.Wait()
		close(written)
	})
	socket := dialSocket(t, l)
	send(t, socket, frame(JSON, "{}", ""))
	<-written
	reader, next := NewReader(socket), [writers]int{}
	for range writers * each {
		c := receive(t, reader)
		if !bytes.Equal(c.Body, body(int(c.Code), next[c.Code])) {
			t.Fatalf("frame %d of writer %d is wrong", next[c.Code], c.Code)
		}
		next[c.Code]++
	}
}

func TestIdleConnectionLetsGoOfALargeFrame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newPipes()
		var body weak.Pointer[byte]
		serve(t, l, func(_ *Conn, req *Command) { body = weak.Make(&req.Body[0]) })
		send(t, l.dial(), frame(JSON, javaSend, strings.Repeat("x", 2*keptReadBuffer)))
		synctest.Wait()
		if runtime.GC(); body.Value() != nil {
			t.Error("the frame is still in memory")
		}
	})
}

func TestOnlyASilentConnectionIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newPipes()
		serve(t, l, echo)
		socket := l.dial()
		for range 5 {
			time.Sleep(idleTimeout - time.Second)
			ping(t, socket)
		}
		start := time.Now()
		if _, err := io.ReadAll(socket); err != nil || time.Since(start) < idleTimeout || time.Since(start) > 2*idleTimeout {
			t.Errorf("it was closed after %v, with %v", time.Since(start), err)
		}
	})
}

func TestShutdownAnswersWhatWasRead(t *testing.T) {
	const requests = maxWorkers
	l, read, release := listen(t), make(chan struct{}, requests), make(chan struct{})
	s := serve(t, l, func(c *Conn, req *Command) {
		kept := req.Clone()
		c.Go(func() { <-release; echo(c, kept) })
		read <- struct{}{}
	})
	socket, idle := dialSocket(t, l), dialSocket(t, l)
	send(t, socket, slices.Repeat(frame(JSON, "{}", "body"), requests))
	for range requests {
		<-read
	}
	var stopping sync.WaitGroup
	stopping.Go(func() { s.Shutdown(context.Background()) })
	_, _ = io.ReadAll(idle) // It ends once the shutdown has begun.
	_ = idle.Close()
	send(t, socket, []byte{0}) // Unread input must not turn the close into a reset.
	close(release)
	reader := NewReader(socket)
	for range requests {
		receive(t, reader)
	}
	if err := reader.Read(new(Command)); !errors.Is(err, io.EOF) {
		t.Errorf("the connection ended with %v", err)
	}
	_ = socket.Close()
	stopping.Wait()
}

func TestShutdownGivesUpOnAStuckPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newPipes()
		s := serve(t, l, echo)
		send(t, l.dial(), frame(JSON, "{}", ""))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		if s.Shutdown(ctx); time.Since(start) != time.Second {
			t.Errorf("it took %v", time.Since(start))
		}
	})
}

func TestServeAfterShutdownClosesTheListener(t *testing.T) {
	s, late := serve(t, newPipes(), echo), listen(t)
	s.Shutdown(t.Context())
	if s.Serve(late); !errors.Is(late.Close(), net.ErrClosed) {
		t.Error("the listener was left open")
	}
}

func dialClient(t *testing.T, handle handler) *Client {
	l := listen(t)
	serve(t, l, handle)
	client, err := Dial(t.Context(), l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func TestClientMatchesAnswersInAnyOrder(t *testing.T) {
	const calls = 50
	var held []*Command
	client := dialClient(t, func(c *Conn, req *Command) {
		c.Notify(NewRequest(40, nil, nil)) // Its number is that of a call, but it answers none.
		if held = append(held, req.Clone()); len(held) == calls {
			for _, req := range slices.Backward(held) {
				echo(c, req)
			}
		}
	})
	var running sync.WaitGroup
	for i := range calls {
		running.Go(func() {
			body := fmt.Append(nil, i)
			if resp, err := client.Call(t.Context(), NewRequest(1, nil, body)); err != nil || !bytes.Equal(resp.Body, body) {
				t.Errorf("call %d got %v, %v", i, resp, err)
			}
		})
	}
	running.Wait()
}

func TestClientFailures(t *testing.T) {
	const ignored, fatal = 1, 2
	client := dialClient(t, func(c *Conn, req *Command) {
		switch req.Code {
		case ignored:
		case fatal:
			c.Close()
		default:
			echo(c, req)
		}
	})
	if _, err := client.Call(t.Context(), NewRequest(0, nil, make([]byte, MaxFrameSize))); err == nil {
		t.Error("an oversized request was sent")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := client.Call(ctx, NewRequest(ignored, nil, nil)); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("an unanswered call got %v", err)
	}
	if _, err := client.Call(t.Context(), NewRequest(0, nil, nil)); err != nil {
		t.Errorf("the connection did not outlast those two: %v", err)
	}
	for _, code := range []Code{fatal, 0} {
		if _, err := client.Call(t.Context(), NewRequest(code, nil, nil)); err == nil {
			t.Error("a call succeeded on a closed connection")
		}
		<-client.Done()
	}
}
