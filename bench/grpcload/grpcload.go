// Package grpcload loads one broker, Contrail or Apache's with its proxy, over the gRPC protocol.
//
// An official client, or gRPC's own, would cost more than the broker on the cores that they share.
// So it speaks HTTP/2 itself, with a goroutine for each connection. It makes the calls that the
// official clients make: one for each send, and one for each ack. Any refusal is an error.
package grpcload

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/contrailmq/contrail/internal/loadgen"
	"github.com/contrailmq/contrail/internal/rpc"
)

const (
	// patience is how long a broker may take over an answer that it owes.
	patience = 30 * time.Second
	// Connections each keep ReceiveBatch × ReceiversEach messages in hand in [Topic.Receive].
	Connections, ReceiversEach, ReceiveBatch = 4, 2, 32
	// largestRequest is above any that is made here.
	largestRequest = 16 << 10
)

// Topic is a topic that exists, on the broker with that name and gRPC address.
type Topic struct{ Addr, Broker, Name string }

// budget shares a limit among the connections of a run.
type budget struct {
	loadgen.Limit
	start         time.Time
	claimed, done atomic.Int64
}

// claim takes up to n of the count, and none once the time is up.
func (b *budget) claim(n int64) int64 {
	if time.Since(b.start) >= b.Time && b.done.Load() > 0 {
		return 0
	}
	got := max(min(n, b.Count-b.claimed.Add(n)+n), 0)
	b.claimed.Add(got - n)
	return got
}

// run introduces each connection with settings, as Apache's proxy needs, and then times the work.
func (t Topic) run(ctx context.Context, connections int, limit loadgen.Limit, settings *rpc.Settings, work func(*conn, *budget) error) (loadgen.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, limit.Time+patience)
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	settings.RequestTimeout, settings.UserAgent = durationpb.New(3*time.Second), &rpc.UA{Language: rpc.Language_JAVA}
	conns := make([]*conn, connections)
	for i := range conns {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", t.Addr)
		if err != nil {
			return loadgen.Result{}, err
		}
		context.AfterFunc(ctx, func() { _ = socket.Close() })
		if conns[i], err = introduce(socket, settings); err != nil {
			return loadgen.Result{}, fmt.Errorf("telemetry to %s: %w", t.Addr, err)
		}
	}
	b := &budget{Limit: limit, start: time.Now()}
	var running sync.WaitGroup
	for _, c := range conns {
		running.Go(func() {
			if err := work(c, b); err != nil {
				stop(err)
			}
		})
	}
	running.Wait()
	if err := context.Cause(ctx); err != nil {
		return loadgen.Result{}, fmt.Errorf("broker %s: %w", t.Addr, err)
	}
	return loadgen.Result{Done: b.done.Load(), Elapsed: time.Since(b.start)}, nil
}

func introduce(socket net.Conn, settings *rpc.Settings) (*conn, error) {
	c, err := newConn(socket, "bench@"+rand.Text())
	if err != nil {
		return nil, err
	}
	telemetry, err := c.start(pathOf("Telemetry"), &rpc.TelemetryCommand{Command: &rpc.TelemetryCommand_Settings{Settings: settings}}, nil)
	for err == nil && len(telemetry.data) <= prefixSize {
		err = c.step()
	}
	return c, err
}

// drive takes frames until only telemetry is open and next starts no more. next reports whether
// it has started a call.
func (c *conn) drive(next func() (bool, error)) (err error) {
	for err == nil {
		started := true
		for started && err == nil && c.room >= largestRequest {
			started, err = next()
		}
		if err != nil || !started && len(c.calls) == 1 {
			break
		}
		err = c.step()
	}
	return err
}

// field returns the first field of a message that has a number and a length, or nil.
func field(message []byte, number protowire.Number) []byte {
	for len(message) > 0 {
		found, kind, size := protowire.ConsumeField(message)
		if size < 0 {
			break
		}
		if found == number && kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tagSize:])
			return value
		}
		message = message[size:]
	}
	return nil
}

// checkStatus reads the first field of a response, which is its status in all.
func checkStatus(response []byte, status *rpc.Status) error {
	if err := proto.Unmarshal(field(response, 1), status); err != nil || status.Code == rpc.Code_OK {
		return err
	}
	return fmt.Errorf("refused with %v: %s", status.Code, status.Message)
}

// Send sends messages, each with a random body, an id, a key and a tag, and counts their acks.
func (t Topic) Send(ctx context.Context, shape loadgen.Shape, limit loadgen.Limit) (loadgen.Result, error) {
	topic, path := &rpc.Resource{Name: t.Name}, pathOf("SendMessage")
	settings := &rpc.Settings{ClientType: rpc.ClientType_PRODUCER.Enum(), PubSub: &rpc.Settings_Publishing{Publishing: &rpc.Publishing{Topics: []*rpc.Resource{topic}}}}
	return t.run(ctx, shape.Connections, limit, settings, func(c *conn, b *budget) error {
		sys := &rpc.SystemProperties{
			Tag: new(loadgen.FirstTag), Keys: make([]string, 1), BodyEncoding: rpc.Encoding_IDENTITY, MessageType: rpc.MessageType_NORMAL,
			BornTimestamp: timestamppb.Now(), BornHost: "bench",
		}
		m, status := &rpc.Message{Topic: topic, SystemProperties: sys, Body: make([]byte, shape.BodySize)}, new(rpc.Status)
		req, series, serial := &rpc.SendMessageRequest{Messages: []*rpc.Message{m}}, make([]byte, 16), uint64(0)
		rand.Read(m.Body)
		rand.Read(series)
		acked := func(data []byte) error {
			b.done.Add(1)
			return checkStatus(data[prefixSize:], status)
		}
		return c.drive(func() (bool, error) {
			if len(c.calls) > shape.InFlight || b.claim(1) == 0 {
				return false, nil
			}
			serial++
			binary.BigEndian.PutUint64(series[8:], serial)
			sys.MessageId = fmt.Sprintf("01%X", series)
			sys.Keys[0] = sys.MessageId[10:]
			_, err := c.start(path, req, acked)
			return true, err
		})
	})
}
