//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/contrailmq/contrail/internal/rpc"
)

// newHTTP2 speaks gRPC by hand, since a gRPC client sends nothing wrong. It has one connection.
func newHTTP2() *http.Transport {
	t := &http.Transport{Protocols: new(http.Protocols), MaxConnsPerHost: 1, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}}
	t.Protocols.SetUnencryptedHTTP2(true)
	return t
}

func framed(m proto.Message) []byte {
	wire, _ := proto.Marshal(m) // Its text is valid.
	return append(prefix(len(wire)), wire...)
}

func prefix(size int) []byte { return binary.BigEndian.AppendUint32([]byte{0}, uint32(size)) }

func sendRequest(topic, key string, body []byte, encoding rpc.Encoding) *rpc.SendMessageRequest {
	return &rpc.SendMessageRequest{Messages: []*rpc.Message{{
		Topic: &rpc.Resource{Name: topic}, Body: body, SystemProperties: &rpc.SystemProperties{MessageId: key, Keys: []string{key}, BodyEncoding: encoding},
	}}}
}

var lastGroup atomic.Int64

// receiveRequest is a new group's, so that it gets every message.
func receiveRequest(topic string) []byte {
	return framed(&rpc.ReceiveMessageRequest{
		Group: &rpc.Resource{Name: fmt.Sprint("group-", lastGroup.Add(1))}, MessageQueue: &rpc.MessageQueue{Topic: &rpc.Resource{Name: topic}},
		BatchSize: 32, InvisibleDuration: durationpb.New(time.Minute), LongPollingTimeout: durationpb.New(0),
	})
}

func (t *target) open(ctx context.Context, via *http.Transport, method string, body io.Reader, header ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+t.grpc+"/"+rpc.Service+"/"+method, body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/grpc")
	req.Header.Set(rpc.HeaderClientID, fmt.Sprint("client-", lastGroup.Add(1)))
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	return via.RoundTrip(req)
}

// outcome returns gRPC's status, the size of the answer, and the text at its start.
func outcome(resp *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	start, _ := io.ReadAll(io.LimitReader(resp.Body, 300)) // The rest meets its error.
	rest, err := io.Copy(io.Discard, resp.Body)
	return fmt.Sprintf("%s%s %d MiB %q", resp.Header.Get("Grpc-Message"), resp.Trailer.Get("Grpc-Message"), rest>>20, start), err
}

// call makes one on a connection of its own.
func (t *target) call(ctx context.Context, method string, body io.Reader, header ...string) (string, error) {
	via := newHTTP2()
	defer via.CloseIdleConnections()
	return outcome(t.open(ctx, via, method, body, header...))
}

// unfinished is a body that goes silent after some bytes, until it is closed.
type unfinished struct {
	rest *bytes.Reader
	ctx  context.Context
	end  context.CancelFunc
}

func stopAfter(ctx context.Context, start []byte) io.ReadCloser {
	ctx, end := context.WithCancel(ctx)
	return &unfinished{bytes.NewReader(start), ctx, end}
}

func (u *unfinished) Read(p []byte) (int, error) {
	if u.rest.Len() == 0 {
		<-u.ctx.Done()
		return 0, u.ctx.Err()
	}
	return u.rest.Read(p)
}

func (u *unfinished) Close() error {
	u.end()
	return nil
}

func grpcInputs(t *target) []input {
	sent := func(wire func() []byte, header ...string) giver {
		wire = sync.OnceValue(wire)
		return func(ctx context.Context) (string, error) {
			return t.call(ctx, "SendMessage", bytes.NewReader(wire()), header...)
		}
	}
	pieces := func(piece string, count int) func() []byte {
		return func() []byte { return append(prefix(len(piece)*count), strings.Repeat(piece, count)...) }
	}
	half, shared := append(prefix(16<<20), make([]byte, 8<<20)...), newHTTP2()
	const startOfGroup = "\x7B" // of a field that no message has
	return []input{
		{name: "gRPC: a request of 1 GiB", want: `request has \d+ bytes, and the limit`, give: sent(func() []byte { return prefix(1 << 30) })},
		{name: "gRPC: a header of 1 MiB", want: `header list (size )?larger|ErrCode=|connection reset|broken pipe|EOF`, give: func(ctx context.Context) (string, error) {
			said, err := t.call(ctx, "SendMessage", bytes.NewReader(prefix(0)), "x-padding", strings.Repeat("x", 1<<20))
			return fmt.Sprint(said, err), nil // HTTP/2 states that limit in its settings, and has no words for a breach.
		}},
		{name: "gRPC: a body of 15 MiB", want: `more than the \d+ bytes of maxMessageSize|` + noRoom, crowd: 30,
			give: sent(func() []byte {
				return framed(sendRequest(largeTopic, "k", make([]byte, 15<<20), rpc.Encoding_IDENTITY))
			})},
		{name: "gRPC: 8,000,000 messages", want: `more than \d+ fields|` + noRoom, crowd: 8, give: sent(pieces("\x0A\x00", 8_000_000))},
		{name: "gRPC: 190,000 messages", want: `the topic name is empty|` + noRoom, crowd: 50, give: sent(pieces("\x0A\x00", 190_000))},
		{name: "gRPC: protobuf nested 200,000 deep", want: `cannot be decoded`, crowd: 50, give: sent(pieces(startOfGroup, 200_000))},
		{name: "gRPC: a body that is a bomb", want: `more than the \d+ bytes of maxMessageSize|` + noRoom, crowd: 200,
			give: sent(func() []byte { return framed(sendRequest(largeTopic, "k", gzipBomb(), rpc.Encoding_GZIP)) })},
		{name: "gRPC: a request that is a bomb", want: `not installed for grpc-encoding`,
			give: sent(func() []byte { return append(append([]byte{1}, prefix(len(gzipBomb()))[1:]...), gzipBomb()...) }, "grpc-encoding", "gzip")},
		{name: "gRPC: half of a largest request, on one connection", want: noRoom, crowd: 1000, spared: 1, give: func(ctx context.Context) (string, error) {
			return outcome(t.open(ctx, shared, "SendMessage", stopAfter(ctx, half)))
		}},
		{name: "gRPC: half of a largest request", want: noRoom, crowd: 100, spared: 1, long: true, give: func(ctx context.Context) (string, error) {
			return t.call(ctx, "Telemetry", stopAfter(ctx, half))
		}},
		// They come as they are stored, which is under 3 MiB together.
		{name: "gRPC: receives of bombs", want: `^ [0-2] MiB .*OK|` + noRoom, crowd: 10, give: func(ctx context.Context) (string, error) {
			return t.call(ctx, "ReceiveMessage", bytes.NewReader(receiveRequest(bombTopic)))
		}},
		// They are served, which takes longer than a refusal.
		{name: "gRPC: receives of bodies with wide windows", want: `^ 2 MiB .*OK|` + noRoom, crowd: 300, within: 3 * quickly, give: func(ctx context.Context) (string, error) {
			return t.call(ctx, "ReceiveMessage", bytes.NewReader(receiveRequest(wideTopic)))
		}},
		{name: "gRPC: receives of 4 MiB that are never read", want: notRead + "|" + noRoom, crowd: 100, spared: 8, give: t.unreadReceive(largeTopic)},
		{name: "gRPC: receives of 23 MiB that are never read", want: notRead + "|" + noRoom, crowd: 40, spared: 4, long: true, give: t.unreadReceive(hugeTopic)},
		{name: "gRPC: answers that are never read", want: notRead + "|" + noRoom, give: t.unreadAnswers},
	}
}

func (t *target) unreadReceive(topic string) giver {
	return func(ctx context.Context) (string, error) {
		var from net.Addr
		via := newHTTP2()
		defer via.CloseIdleConnections()
		traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { from = got.Conn.LocalAddr() }})
		resp, err := t.open(traced, via, "ReceiveMessage", bytes.NewReader(receiveRequest(topic)))
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		// The status comes first, and may be a refusal.
		status := make([]byte, 200)
		if n, _ := resp.Body.Read(status); n > 0 && !bytes.Contains(status, []byte("OK")) {
			return fmt.Sprintf("%q", status[:n]), nil
		}
		if line := t.sitStill(ctx, from); line != "" {
			return line, nil
		}
		said, err := outcome(resp, nil)
		if err != nil {
			return t.awaitWordOn(ctx, from.String())
		}
		return said, nil
	}
}

// unreadAnswers makes calls of 8 KiB whose refusals are far larger, on one connection, until it is turned away.
func (t *target) unreadAnswers(ctx context.Context) (string, error) {
	req, via := sendRequest(largeTopic, "", nil, rpc.Encoding_IDENTITY), newHTTP2()
	defer via.CloseIdleConnections()
	req.Messages[0].Topic.Name = strings.Repeat("?", 127) // Each entry repeats what is wrong with it.
	req.Messages = append(req.Messages, make([]*rpc.Message, 4095)...)
	wire := framed(req)
	for range 4000 {
		resp, err := t.open(ctx, via, "SendMessage", bytes.NewReader(wire))
		if err != nil {
			return "", err
		}
		defer resp.Body.Close()
		if said := resp.Header.Get("Grpc-Message"); said != "" {
			return said, nil
		}
	}
	return "served", nil
}
