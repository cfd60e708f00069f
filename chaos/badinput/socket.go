//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"
)

// dial returns a connection that ends with ctx. Its port is bound first, since the log tells clients
// by their addresses, and Linux would give one port to connections with different servers.
func dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}).DialContext(ctx, "tcp", addr)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	return conn, err
}

// writer gives a connection its input. It need not report a failure, which a refusal may cause.
type writer func(ctx context.Context, conn net.Conn)

func atOnce(input []byte) writer {
	return func(_ context.Context, conn net.Conn) { _, _ = conn.Write(input) }
}

// dripping sends a beginning, and then a byte every 200 ms.
func dripping(beginning []byte, drop byte) writer {
	return func(ctx context.Context, conn net.Conn) {
		_, err := conn.Write(beginning)
		for ; err == nil && ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			_, err = conn.Write([]byte{drop})
		}
	}
}

// untilClosed returns all that the server says before it closes a connection, and the client's address.
func untilClosed(ctx context.Context, addr string, write writer) (said, from string, err error) {
	conn, err := dial(ctx, addr)
	if err != nil {
		return "", "", err
	}
	defer conn.Close()
	go write(ctx, conn)
	text, _ := io.ReadAll(io.LimitReader(conn, 1<<20)) // A reset is a close too.
	return fmt.Sprintf("closed, with %q", text), conn.LocalAddr().String(), ctx.Err()
}

// told gives an input to which the server answers, and closes.
func told(addr string, write writer) giver {
	return func(ctx context.Context) (string, error) {
		said, _, err := untilClosed(ctx, addr, write)
		return said, err
	}
}

// logged gives an input that leaves no way to answer, so that the cause must be in the log.
func (t *target) logged(addr string, write writer) giver {
	return func(ctx context.Context) (string, error) {
		_, from, err := untilClosed(ctx, addr, write)
		if err != nil {
			return "", err
		}
		return t.awaitWordOn(ctx, from)
	}
}
