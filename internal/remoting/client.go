package remoting

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
)

// Client is one outgoing connection, shared by any number of concurrent calls. It does not
// redial: once it has failed, so does every call.
type Client struct {
	socket  net.Conn
	signer  Credentials
	writing chan struct{} // holds a token while a call writes
	done    chan struct{} // closed when the reader has ended, after err is set
	err     error

	mu struct {
		sync.Mutex
		opaque  int32
		pending map[int32]chan *Command
	}
}

// Dialer says how to connect. The zero value speaks plain text and signs nothing.
type Dialer struct {
	TLS         *tls.Config
	Credentials Credentials
}

// Dial connects with the zero [Dialer].
func Dial(ctx context.Context, addr string) (*Client, error) { return Dialer{}.Dial(ctx, addr) }

// Dial connects to a broker or name server.
func (d Dialer) Dial(ctx context.Context, addr string) (*Client, error) {
	dial := new(net.Dialer).DialContext
	if d.TLS != nil {
		dial = (&tls.Dialer{Config: d.TLS}).DialContext
	}
	socket, err := dial(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &Client{socket: socket, signer: d.Credentials, writing: make(chan struct{}, 1), done: make(chan struct{})}
	c.mu.pending = make(map[int32]chan *Command)
	go c.read()
	return c, nil
}

// Call sends req and waits for its response, whatever the response's code. An error means that
// none came, so the request may or may not have been carried out.
func (c *Client) Call(ctx context.Context, req *Command) (*Command, error) {
	numbered, answer := *req, make(chan *Command, 1)
	numbered.Fields = c.signer.Sign(req.Fields, req.Body)
	c.mu.Lock()
	c.mu.opaque++
	numbered.Opaque = c.mu.opaque
	c.mu.pending[numbered.Opaque] = answer
	c.mu.Unlock()
	defer c.claim(numbered.Opaque)

	if err := c.write(ctx, numbered.AppendTo(nil)); err != nil {
		return nil, err
	}
	select {
	case resp := <-answer:
		return resp, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.done:
		if len(answer) > 0 {
			return <-answer, nil
		}
		return nil, c.err
	}
}

// Done is closed once the connection has failed or was closed.
func (c *Client) Done() <-chan struct{} { return c.done }

// Close ends the connection and fails the calls that wait on it.
func (c *Client) Close() {
	_ = c.socket.Close()
	<-c.done
}

func (c *Client) write(ctx context.Context, frame []byte) error {
	if len(frame) > MaxFrameSize {
		return fmt.Errorf("a request of %d bytes is over the protocol's limit of %d", len(frame), MaxFrameSize)
	}
	select {
	case c.writing <- struct{}{}:
		defer func() { <-c.writing }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// Half a frame spoils the stream, so giving up during a write ends the connection.
	defer context.AfterFunc(ctx, func() { _ = c.socket.Close() })()
	_, err := c.socket.Write(frame)
	return err
}

func (c *Client) claim(opaque int32) chan *Command {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := c.mu.pending[opaque]
	delete(c.mu.pending, opaque)
	return answer
}

func (c *Client) read() {
	defer close(c.done)
	reader := NewReader(c.socket)
	for {
		var resp Command // One that was reused would pin a large frame while the connection idles.
		if err := reader.Read(&resp); err != nil {
			c.err = fmt.Errorf("connection to %s ended: %w", c.socket.RemoteAddr(), err)
			_ = c.socket.Close()
			return
		}
		if !resp.IsResponse() {
			continue
		}
		if answer := c.claim(resp.Opaque); answer != nil {
			answer <- resp.Clone()
		}
	}
}
