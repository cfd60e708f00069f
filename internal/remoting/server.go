package remoting

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/budget"
)

const (
	// idleTimeout is the default of [Server.IdleTimeout]. Clients send a heartbeat every 30 s.
	idleTimeout = 120 * time.Second
	// lingerTimeout is how long a closing connection waits for its peer to close too.
	lingerTimeout = 200 * time.Millisecond
	acceptPause   = 100 * time.Millisecond
)

var errDripping = errors.New("no whole request came within serverChannelMaxIdleTimeSeconds")

// Session serves one connection. All three methods are called by the connection's reader.
type Session interface {
	// Handle takes one request. req is reused when Handle returns, but the bytes that it points
	// to stay valid until Flush returns. Nothing more is read while Handle runs.
	Handle(req *Command)
	// Flush says that every request that has arrived so far was handled. It also follows [Conn.Wake].
	Flush()
	// Close says that no more will come. Replies written before it returns are still sent.
	Close()
}

// Server accepts connections and gives each a [Session].
type Server struct {
	// IdleTimeout ends a connection that completes no frame for one to two such periods, so a
	// trickle of bytes keeps none alive. It may be changed before Serve.
	IdleTimeout time.Duration
	// Memory bounds unfinished requests and unsent replies. It may be replaced before Serve, by one
	// that the servers of a process share.
	Memory *budget.Memory

	open     func(*Conn) Session
	log      *slog.Logger
	stopping atomic.Bool
	running  sync.WaitGroup
	workers  *workers

	dismissing atomic.Bool

	mu struct {
		sync.Mutex
		listeners []net.Listener
		conns     map[*Conn]struct{}
	}
}

// NewServer returns a server that calls open for each new connection.
func NewServer(open func(*Conn) Session, log *slog.Logger) *Server {
	s := &Server{IdleTimeout: idleTimeout, Memory: budget.ForProcess(), open: open, log: log, workers: newWorkers()}
	s.mu.conns = make(map[*Conn]struct{})
	return s
}

// Serve accepts from l in the background, until Shutdown closes it.
func (s *Server) Serve(l net.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Load() {
		_ = l.Close()
		return
	}
	s.mu.listeners = append(s.mu.listeners, l)
	s.running.Go(func() { s.accept(l) })
}

// ServeRelayed serves a connection on which another server passes on the requests of a client at
// some address. It returns when that has ended.
func (s *Server) ServeRelayed(socket net.Conn, client netip.AddrPort) {
	c := newConn(socket, s.workers, s.Memory)
	c.remote, c.relayed = client, true
	s.mu.Lock()
	if s.stopping.Load() {
		s.mu.Unlock()
		c.Close()
		return
	}
	s.mu.conns[c] = struct{}{}
	s.running.Add(1)
	s.mu.Unlock()
	defer s.running.Done()
	s.serve(c)
}

// Shutdown stops reading, lets the sessions answer what they have read, and closes every
// connection. When ctx ends it stops waiting for peers. It may be called more than once.
func (s *Server) Shutdown(ctx context.Context) {
	s.stopping.Store(true)
	s.closeListeners()
	s.eachConn((*Conn).Wake)
	defer context.AfterFunc(ctx, func() { s.eachConn((*Conn).Close) })()
	s.running.Wait()
	s.workers.stop()
}

func (s *Server) closeListeners() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.mu.listeners {
		_ = l.Close()
	}
}

// Disconnect closes the connections that there are, and goes on accepting new ones.
func (s *Server) Disconnect() { s.eachConn((*Conn).Close) }

func (s *Server) eachConn(visit func(*Conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.mu.conns {
		visit(c)
	}
}

func (s *Server) accept(l net.Listener) {
	for failing := false; ; {
		socket, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			if !failing {
				s.log.Error("cannot accept connections; if files ran out, raise ulimit -n", "error", err)
			}
			failing = true
			time.Sleep(acceptPause)
			continue
		}
		failing = false
		c := newConn(socket, s.workers, s.Memory)
		s.mu.Lock()
		s.mu.conns[c] = struct{}{}
		s.mu.Unlock()
		s.running.Go(func() {
			// Behind a balancer, the address has to be read first.
			if tcp, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
				c.remote = netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
			}
			s.serve(c)
		})
	}
}

func (s *Server) serve(c *Conn) {
	session := s.open(c)
	switch err := s.read(c, session); {
	case errors.Is(err, ErrMalformed):
		s.log.Warn("closing a connection that does not speak RocketMQ remoting", "peer", c.remote, "error", err)
	case errors.Is(err, errNoRoom), errors.Is(err, errDripping):
		s.log.Warn("closing a connection in the middle of a request", "peer", c.remote, "error", err)
	}
	if s.stopping.Load() {
		c.Finish()
	}
	c.calls.end()
	session.Close()
	c.working.Wait()
	c.awaitSent()
	if c.Finishing() {
		linger(c.socket)
	}
	c.Close()
	if c.flusher.Wait(); c.unread.Load() {
		s.log.Warn("closed a connection whose peer does not read its replies", "peer", c.remote)
	}
	s.mu.Lock()
	delete(s.mu.conns, c)
	s.mu.Unlock()
}

// read moves the deadline once a period and not once a read, which would cost a lone sender.
func (s *Server) read(c *Conn, session Session) error {
	reader := newIntake(c)
	defer reader.hold.Release()
	// active is whether a frame has come in this period, and lull whether none has since the last wake.
	for until, active, lull := time.Now().Add(s.IdleTimeout), false, false; ; {
		if err := c.socket.SetReadDeadline(until); err != nil {
			return err
		}
		if c.woken.Swap(false) { // After the deadline was set, so that no wake is missed.
			if session.Flush(); lull && s.dismissing.Load() && !isBusy(session) {
				c.Finish()
			}
			lull = true
		}
		heard, err := s.readUntilDeadline(c, reader, session)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		active, lull = active || heard, lull && !heard
		if now := time.Now(); !now.Before(until) {
			switch {
			case !active && (reader.start < reader.end || reader.skip > 0):
				return errDripping
			case !active:
				return nil
			}
			until, active = now.Add(s.IdleTimeout), false
		}
	}
}

func (s *Server) readUntilDeadline(c *Conn, reader *intake, session Session) (heard bool, err error) {
	var req Command
	for ; !s.stopping.Load() && !c.Finishing(); heard = heard || reader.start > 0 && reader.skip == 0 {
		c.AwaitRoom()
		if err = reader.fill(); err == nil {
			err = c.handleBatch(&reader.Reader, &req, session)
		}
		if err != nil {
			return heard, err
		}
		if reader.held > 0 { // It points into a buffer that the reader may let go.
			clear(req.Fields[:cap(req.Fields)])
			req.Body = nil
		}
	}
	return heard, nil
}

func (c *Conn) handleBatch(reader *Reader, req *Command, session Session) error {
	defer session.Flush()
	for {
		if ok, err := reader.Next(req); !ok {
			return err
		}
		if c.behind.Load() { // One read can bring thousands of requests with large answers.
			session.Flush()
			c.AwaitRoom()
		}
		if !req.IsResponse() {
			session.Handle(req)
		} else if answer := c.calls.claim(req.Opaque); answer != nil {
			answer <- req.Clone()
		}
	}
}

// linger lets the peer read our last replies: closing with unread input would reset the
// connection, and could take them along.
func linger(socket net.Conn) {
	if half, ok := socket.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil &&
		socket.SetReadDeadline(time.Now().Add(lingerTimeout)) == nil {
		_, _ = io.Copy(io.Discard, socket)
	}
}
