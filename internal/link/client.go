// Package link sends to and reads from a RocketMQ cluster, Contrail's or Apache's, over the
// remoting protocol. It imports no server code.
//
// A [Client] knows the name servers and keeps one connection to each server that it has talked
// to. A [Producer] sends to one topic through it, and [Client.Follow] reads one without joining a
// group. The only addresses ever dialled are the name servers and the brokers that they list.
package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// exchange returns the response to req whatever its code.
func (c *Client) exchange(ctx context.Context, addr string, req *remoting.Command, timeout time.Duration) (*remoting.Command, error) {
	conn, err := c.pool.get(ctx, addr, min(timeout, connectTimeout))
	if err != nil {
		return nil, err
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	resp, err := conn.Call(bounded, req)
	switch {
	case err == nil:
		return resp, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case bounded.Err() != nil:
		conn.Close() // A peer that vanished without a reset would time out every later call too.
		return nil, fmt.Errorf("no answer within %v", timeout)
	case errors.Is(err, remoting.ErrMalformed):
		return nil, errors.New("it does not speak RocketMQ's protocol")
	case errors.Is(err, io.EOF):
		return nil, errors.New("it closed the connection")
	}
	return nil, rootCause(err)
}

func succeeded(resp *remoting.Command, err error) (*remoting.Command, error) {
	if err == nil && resp.Code != protocol.Success {
		return nil, &ResponseError{resp.Code, resp.Remark}
	}
	return resp, err
}

// pause waits for d, and reports false if ctx ended first.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
