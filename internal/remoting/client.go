package remoting

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// ErrTimeout says that a request's time ran out before its response came.
var ErrTimeout = errors.New("no answer in time")

// Client is one outgoing connection, shared by any number of concurrent calls, which also share
// its writes. It does not redial: once it has failed, so does every call.
type Client struct {
	socket  net.Conn
	signer  Credentials
	serve   func(*Client, *Command)
	out     *outbox
	heard   atomic.Pointer[time.Time]
	waiters sync.Pool
	done    chan struct{} // closed when the reader and the writer have ended, after err is set
	err     error

	mu struct {
		sync.Mutex
		opaque  int32
		pending map[int32]*waiter // nil once the connection has failed
	}
}

// waiter is a call's claim on its response. Whoever takes it out of pending completes it.
type waiter struct {
	read  func(*Command)
	done  chan error
	timer *time.Timer
}

// Dialer says how to connect. The zero value speaks plain text and signs nothing.
type Dialer struct {
	TLS         *tls.Config
	Credentials Credentials
	// Connect, if set, opens connections in place of [Dialer.Open].
	Connect func(ctx context.Context, addr string) (net.Conn, error)
	// Serve is given a copy of each request that the server sends. It runs on the connection's
	// reader, and must not block. Without it, such requests are dropped.
	Serve func(*Client, *Command)
}

// Dial connects with the zero [Dialer].
func Dial(ctx context.Context, addr string) (*Client, error) { return Dialer{}.Dial(ctx, addr) }

// Open returns a socket, with TLS if that is set.
func (d Dialer) Open(ctx context.Context, addr string) (net.Conn, error) {
	if d.TLS != nil {
		return (&tls.Dialer{Config: d.TLS}).DialContext(ctx, "tcp", addr)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

// Dial connects to a broker or name server.
func (d Dialer) Dial(ctx context.Context, addr string) (*Client, error) {
	if d.Connect == nil {
		d.Connect = d.Open
	}
	socket, err := d.Connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	c := &Client{socket: socket, signer: d.Credentials, serve: d.Serve, out: newOutbox(socket), done: make(chan struct{})}
	c.mu.pending = make(map[int32]*waiter)
	c.heard.Store(new(time.Now()))
	go c.run()
	return c, nil
}

// Call sends req and waits for its response, whatever the response's code. An error means that
// none came, so the request may or may not have been carried out.
func (c *Client) Call(ctx context.Context, req *Command) (resp *Command, err error) {
	err = c.Exchange(ctx, req, 0, func(borrowed *Command) { resp = borrowed.Clone() })
	return resp, err
}

// Exchange is [Client.Call] without allocation. It lends the response to read, which runs on the
// connection's reader before Exchange returns nil, and must not block. A timeout of 0 is none.
func (c *Client) Exchange(ctx context.Context, req *Command, timeout time.Duration, read func(*Command)) error {
	w, _ := c.waiters.Get().(*waiter)
	if w == nil {
		w = &waiter{done: make(chan error, 1), timer: time.NewTimer(time.Hour)}
		w.timer.Stop()
	}
	if w.read = read; timeout > 0 {
		w.timer.Reset(timeout)
	}
	err := c.exchange(ctx, req, w)
	w.timer.Stop()
	w.read = nil
	c.waiters.Put(w)
	return err
}

func (c *Client) exchange(ctx context.Context, req *Command, w *waiter) error {
	numbered, alone, err := c.number(req, w)
	if err != nil {
		return err
	}
	if err = c.out.put(ctx, w.timer.C, &numbered, alone); err == nil {
		select {
		case err := <-w.done:
			return err
		case <-w.timer.C:
			err = ErrTimeout
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if c.claim(numbered.Opaque) == nil {
		return <-w.done
	}
	return err
}

// OneWay queues a request that gets no response. It waits only while the peer does not read.
func (c *Client) OneWay(ctx context.Context, req *Command) error {
	numbered, alone, err := c.number(req, nil)
	if err != nil {
		return err
	}
	numbered.Flags |= FlagOneWay
	return c.out.put(ctx, nil, &numbered, alone)
}

// Reply answers a request from the server, unless it is one-way.
func (c *Client) Reply(ctx context.Context, req *Header, code Code, remark string, body []byte) error {
	if req.IsOneWay() {
		return nil
	}
	return c.out.put(ctx, nil, &Command{Header: req.Response(code, remark), Body: body}, true)
}

// Flush waits until all that is queued has been written, or cannot be.
func (c *Client) Flush(ctx context.Context) { c.out.flush(ctx) }

// Silence returns for how long nothing has come from the peer.
func (c *Client) Silence() time.Duration { return time.Since(*c.heard.Load()) }

// Done is closed once the connection has failed or was closed.
func (c *Client) Done() <-chan struct{} { return c.done }

// Close ends the connection and fails the calls that wait on it.
func (c *Client) Close() {
	_ = c.socket.Close()
	<-c.done
}

// number signs a request, and files w, unless it is nil, under the request's number.
func (c *Client) number(req *Command, w *waiter) (numbered Command, alone bool, err error) {
	numbered = *req
	numbered.Fields = c.signer.Sign(req.Fields, req.Body)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.mu.pending == nil {
		return numbered, false, c.err
	}
	c.mu.opaque++
	numbered.Opaque, alone = c.mu.opaque, len(c.mu.pending) == 0
	if w != nil {
		c.mu.pending[numbered.Opaque] = w
	}
	return numbered, alone, nil
}

func (c *Client) claim(opaque int32) *waiter {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.mu.pending[opaque]
	delete(c.mu.pending, opaque)
	return w
}

func (c *Client) run() {
	var writing sync.WaitGroup
	writing.Go(c.out.write)
	err := fmt.Errorf("connection to %s ended: %w", c.socket.RemoteAddr(), c.read())
	_ = c.socket.Close()
	c.out.stop(err)
	writing.Wait()

	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
	// Before the calls fail, so that one which is tried again does not pick this connection.
	close(c.done)
	for _, w := range c.mu.pending {
		w.done <- err
	}
	c.mu.pending = nil
}

func (c *Client) read() error {
	reader := NewReader(c.socket)
	var frame Command
	for {
		switch ok, err := reader.Next(&frame); {
		case err != nil:
			return err
		case !ok:
			// They would pin a large frame while the connection idles.
			clear(frame.Fields[:cap(frame.Fields)])
			frame.Body = nil
			if err := reader.Fill(); err != nil {
				return err
			}
			c.heard.Store(new(time.Now()))
		case frame.IsResponse():
			if w := c.claim(frame.Opaque); w != nil {
				w.read(&frame)
				w.done <- nil
			}
		case c.serve != nil:
			c.serve(c, frame.Clone())
		}
	}
}
