// Package jetstream sends to a NATS JetStream server as [loadgen] sends to a broker: with a
// goroutine per connection, frames patched in place, and no allocation per message.
package jetstream

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"
)

const (
	name = "bench"
	// subjects stand for a topic's queues.
	subjects = 8
	// patience is how long the server may take over an answer that it owes.
	patience = 30 * time.Second
)

// Stream is the one stream of a server.
type Stream struct{ addr string }

// Create makes a stream on files. Unless it is durable, it has JetStream's faster persist mode,
// which answers before it has written.
func Create(ctx context.Context, addr string, durable bool) (*Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	config := map[string]any{"name": name, "subjects": []string{name + ".*"}, "storage": "file"}
	if !durable {
		config["persist_mode"] = "async"
	}
	request, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	c, err := dial(ctx, addr, 0)
	if err != nil {
		return nil, err
	}
	if _, err := fmt.Fprintf(c.socket, "PUB $JS.API.STREAM.CREATE.%s %s %d\r\n%s\r\n", name, c.inbox, len(request), request); err != nil {
		return nil, err
	}
	answer, err := c.answer()
	if err != nil {
		return nil, fmt.Errorf("create a stream: %w", err)
	}
	if !bytes.Contains(answer, []byte(`"did_create":true`)) {
		return nil, fmt.Errorf("create a stream: the server answered %s", answer)
	}
	return &Stream{addr: addr}, nil
}

// conn is a connection that is subscribed to its own inbox. It closes when its context ends.
type conn struct {
	socket net.Conn
	lines  *bufio.Reader
	inbox  string
}

func dial(ctx context.Context, addr string, number int) (*conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	c := &conn{socket: socket, lines: bufio.NewReaderSize(socket, 64<<10), inbox: "i." + strconv.Itoa(number)}
	_, err = fmt.Fprintf(socket, "CONNECT {\"verbose\":false,\"headers\":true,\"no_responders\":true}\r\nSUB %s 1\r\n", c.inbox)
	return c, err
}

// answer returns the payload of the next message in the inbox, which is valid until the next call.
func (c *conn) answer() ([]byte, error) {
	for {
		line, err := c.lines.ReadSlice('\n')
		if err != nil {
			return nil, err
		}
		switch verb, _, _ := bytes.Cut(bytes.TrimSpace(line), []byte{' '}); string(verb) {
		case "MSG":
			// The payload is JSON without line ends.
			return c.lines.ReadSlice('\n')
		case "PING":
			if _, err := io.WriteString(c.socket, "PONG\r\n"); err != nil {
				return nil, err
			}
		case "INFO":
		case "HMSG":
			return nil, errors.New("no stream took the message")
		default:
			return nil, fmt.Errorf("the server said %q", line)
		}
	}
}
