package remoting

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/budget"
)

const (
	// maxBacklog is how many unsent bytes a connection may have before we stop doing work for it.
	maxBacklog = 1 << 20
	// maxWorkers bounds the requests of one connection that run beside its reader.
	maxWorkers = 8
	// writeTimeout ends a connection whose peer takes longer than this over writeStep bytes.
	writeTimeout = 60 * time.Second
	writeStep    = 64 << 10
)

// Conn is the server's side of a connection. Its methods are safe for concurrent use, and
// writing never blocks: a peer that stops reading holds up nothing but its own requests.
type Conn struct {
	socket  net.Conn
	direct  *directWriter // nil where a write cannot be tried without blocking
	remote  netip.AddrPort
	opaque  atomic.Int32
	calls   calls
	slots   chan struct{}
	workers *workers
	working sync.WaitGroup
	flusher sync.WaitGroup

	memory *budget.Memory
	unsent *budget.Hold // the backlog, set under mu

	relayed          bool
	woken, finishing atomic.Bool
	// behind says that the backlog is too large for more work, and unread that it has cost the connection.
	behind, unread atomic.Bool

	mu struct {
		sync.Mutex
		queued  [][]byte // waits for the flusher, in pieces so that no large one is copied again
		backlog int      // queued, and what the flusher is writing; it runs while this is above 0
		closed  bool
	}
	drained sync.Cond // on mu: the backlog shrank
}

func newConn(socket net.Conn, workers *workers, memory *budget.Memory) *Conn {
	c := &Conn{socket: socket, direct: newDirectWriter(socket), workers: workers, memory: memory, slots: make(chan struct{}, maxWorkers)}
	c.drained.L, c.unsent = &c.mu, memory.Replies.Hold(c.cutOff)
	return c
}

// RemoteAddr returns the peer's address, which on a relayed connection is the client's.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.remote }

// LocalPort returns the port that the peer connected to, or 0 if the socket has none.
func (c *Conn) LocalPort() int {
	if addr, ok := c.socket.LocalAddr().(*net.TCPAddr); ok {
		return addr.Port
	}
	return 0
}

// Memory returns the server's budget, for what a session holds on the peer's behalf.
func (c *Conn) Memory() *budget.Memory { return c.memory }

// Closed reports whether nothing more can reach the peer.
func (c *Conn) Closed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.mu.closed
}

// Relayed reports whether the connection came by [Server.ServeRelayed].
func (c *Conn) Relayed() bool { return c.relayed }

// Write sends whole frames, given in one or more parts that the caller may reuse at once.
// After the connection has failed they are dropped.
func (c *Conn) Write(parts ...[]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.mu.closed {
		return
	}
	idle, written := c.mu.backlog == 0, 0
	if idle && c.direct != nil {
		written = c.direct.try(parts)
	}
	for _, part := range parts {
		skip := min(written, len(part))
		written -= skip
		c.enqueue(part[skip:])
	}
	if c.mu.backlog == 0 {
		return
	}
	if c.noteBacklog(); idle {
		c.flusher.Go(c.flush)
	}
}

// enqueue needs mu.
func (c *Conn) enqueue(part []byte) {
	c.mu.backlog += len(part)
	if last := len(c.mu.queued) - 1; last >= 0 && len(c.mu.queued[last])+len(part) <= writeStep {
		c.mu.queued[last] = append(c.mu.queued[last], part...)
	} else if len(part) > 0 {
		c.mu.queued = append(c.mu.queued, bytes.Clone(part))
	}
}

// noteBacklog needs mu. While replies are short of memory, any backlog is too large.
func (c *Conn) noteBacklog() {
	backlog := c.mu.backlog
	if c.mu.closed {
		backlog = 0
	}
	c.unsent.Set(backlog)
	c.behind.Store(backlog > maxBacklog || backlog > 0 && c.memory.Replies.Tight())
	c.drained.Broadcast()
}

// Behind reports whether the peer is too far behind with reading for more work to be done for it.
func (c *Conn) Behind() bool { return c.behind.Load() }

// AwaitRoom blocks while the peer is behind.
func (c *Conn) AwaitRoom() {
	if !c.behind.Load() {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.behind.Load() {
		c.drained.Wait()
	}
}

// Reply answers req, unless it is one-way.
func (c *Conn) Reply(req *Header, code Code, remark string, fields Fields, body []byte) {
	if !req.IsOneWay() {
		head := Command{Header: req.Response(code, remark), Fields: fields, Body: body}
		c.Write(head.AppendTo(make([]byte, 0, 256+len(body))))
	}
}

// Go runs a request that may be slow beside the reader, once the peer has room for its answer.
// It blocks while the connection has too many of them running. It must not be called after the
// session's Close has returned.
func (c *Conn) Go(work func()) {
	c.slots <- struct{}{}
	c.working.Add(1)
	c.workers.start(job{c, work})
}

// Do is Go on the caller's goroutine.
func (c *Conn) Do(work func()) {
	c.slots <- struct{}{}
	c.work(work)
}

func (c *Conn) work(work func()) {
	defer func() { <-c.slots }()
	c.AwaitRoom()
	work()
}

// Close drops the connection and whatever it has not sent.
func (c *Conn) Close() {
	c.stopWriting()
	socket := c.socket
	if secured, ok := socket.(*tls.Conn); ok {
		socket = secured.NetConn() // Its farewell could wait for a peer that does not read.
	}
	_ = socket.Close() // The reader sees it, and ends the session.
}

// cutOff drops a peer that does not read.
func (c *Conn) cutOff() {
	c.unread.Store(true)
	c.Close()
}

func (c *Conn) stopWriting() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mu.closed, c.mu.queued = true, nil
	c.noteBacklog()
}

func (c *Conn) awaitSent() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.mu.backlog > 0 && !c.mu.closed {
		c.drained.Wait()
	}
}

func (c *Conn) flush() {
	c.mu.Lock()
	for c.mu.backlog > 0 && !c.mu.closed {
		out := c.mu.queued[0]
		c.mu.queued[0], c.mu.queued = nil, c.mu.queued[1:]
		c.mu.Unlock()
		if err := c.writeSlowly(out); errors.Is(err, os.ErrDeadlineExceeded) {
			c.cutOff()
		} else if err != nil {
			// The peer has gone, but the requests that it sent last are still to be read.
			c.stopWriting()
		}
		c.mu.Lock()
		c.mu.backlog -= len(out)
		c.noteBacklog()
	}
	c.mu.Unlock()
}

func (c *Conn) writeSlowly(out []byte) error {
	for len(out) > 0 {
		if err := c.socket.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
			return err
		}
		n, err := c.socket.Write(out[:min(len(out), writeStep)])
		if err != nil {
			return err
		}
		c.unsent.Moved(n)
		out = out[n:]
	}
	return c.socket.SetWriteDeadline(time.Time{})
}
