// Package link sends to and reads from a RocketMQ cluster, Contrail's or Apache's, over the
// remoting protocol. It imports no server code.
//
// A [Client] knows the name servers and keeps one connection to each server that it has talked
// to. [Routes] keeps topics' queues up to date, and [Client.Follow] reads a topic without joining
// a group. The only addresses ever dialled are the name servers and the brokers that they list.
// The packages below this one are the machinery of the public client.
package link

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

const (
	defaultTimeout = 10 * time.Second
	// connectTimeout bounds a dial, and a whole request to a name server, which has no slow work.
	connectTimeout = 3 * time.Second
	// flushTimeout is how long Close waits for peers to take one-way requests.
	flushTimeout = time.Second
)

// Config is what a [Client] needs.
type Config struct {
	// NameServers are "host:port" addresses; see [ParseNameServers].
	NameServers []string
	// Timeout bounds the wait for a broker's answer. The default is 10 s.
	Timeout time.Duration
	Dialer  remoting.Dialer
}

// Client is safe for concurrent use. It connects on first use, and again after a failure.
type Client struct {
	nameServers []string
	preferred   atomic.Int32 // the name server that last had a route
	timeout     time.Duration
	pool        pool
}

// New returns a client, which must be closed.
func New(cfg Config) (*Client, error) {
	if len(cfg.NameServers) == 0 {
		return nil, errors.New("no name server is given")
	}
	return &Client{nameServers: cfg.NameServers, timeout: cmp.Or(cfg.Timeout, defaultTimeout), pool: pool{dialer: cfg.Dialer}}, nil
}

// Close ends every connection, and fails the calls that wait on them.
func (c *Client) Close() { c.pool.close() }

// Call sends req to a broker. A response whose code is not success becomes a [*ResponseError].
func (c *Client) Call(ctx context.Context, b Broker, req *remoting.Command) (*remoting.Command, error) {
	return succeeded(c.exchange(ctx, b.Addr, req, c.timeout))
}

// Connection identifies the present connection to b, and is nil if there is none.
func (c *Client) Connection(b Broker) *remoting.Client { return c.pool.open(b.Addr) }

// Config returns what the client was made with.
func (c *Client) Config() Config {
	return Config{NameServers: c.nameServers, Timeout: c.timeout, Dialer: c.pool.dialer}
}

// exchange returns the response to req whatever its code.
func (c *Client) exchange(ctx context.Context, addr string, req *remoting.Command, timeout time.Duration) (resp *remoting.Command, err error) {
	err = c.Exchange(ctx, addr, req, timeout, func(borrowed *remoting.Command) { resp = borrowed.Clone() })
	return resp, err
}

// Exchange lends the response to req, whatever its code, to read; see [remoting.Client.Exchange].
// The timeout includes connecting.
func (c *Client) Exchange(ctx context.Context, addr string, req *remoting.Command, timeout time.Duration, read func(*remoting.Command)) error {
	conn, waited, err := c.pool.get(ctx, addr, timeout)
	if err != nil {
		return err
	}
	err = conn.Exchange(ctx, req, max(timeout-waited, time.Millisecond), read)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, remoting.ErrTimeout):
		if conn.Silence() >= c.timeout {
			conn.Close() // A peer that vanished without a reset would time out every later call too.
		}
		return timeoutError(timeout)
	case errors.Is(err, remoting.ErrMalformed):
		return errors.New("it does not speak RocketMQ's protocol")
	case errors.Is(err, io.EOF):
		return errors.New("it closed the connection")
	}
	return rootCause(err)
}

// OneWay queues a request that gets no response. [Client.Close] writes what is still queued.
func (c *Client) OneWay(ctx context.Context, addr string, req *remoting.Command, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, _, err := c.pool.get(ctx, addr, timeout)
	if err == nil {
		err = conn.OneWay(ctx, req)
	}
	if err != nil {
		return &dialError{rootCause(err)}
	}
	return nil
}

func succeeded(resp *remoting.Command, err error) (*remoting.Command, error) {
	if err == nil && resp.Code != protocol.Success {
		return nil, Refusal(resp)
	}
	return resp, err
}

// Pause waits for d, and reports false if ctx ended first.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
