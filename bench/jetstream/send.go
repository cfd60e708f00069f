package jetstream

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/loadgen"
)

// headers carry what a RocketMQ message does. The unique key is not named Nats-Msg-Id, which
// would turn on JetStream's de-duplication.
const headers = "NATS/1.0\r\nKeys: 0000000000-000000000000\r\nUniq: 00000000000000000000000000000000\r\nTags: TagA\r\n\r\n"

// Send publishes as fast as the server acknowledges. A refusal is an error.
func (s *Stream) Send(ctx context.Context, shape loadgen.Shape, limit loadgen.Limit) (loadgen.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, limit.Time+patience)
	defer cancel()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	senders := make([]*sender, shape.Connections)
	for i := range senders {
		c, err := dial(ctx, s.addr, i)
		if err != nil {
			return loadgen.Result{}, err
		}
		senders[i] = newSender(c, shape)
	}

	var (
		running sync.WaitGroup
		claimed atomic.Int64
		start   = time.Now()
	)
	claim := func(n int) int {
		if time.Since(start) >= limit.Time && claimed.Load() > 0 {
			return 0
		}
		return max(0, n-int(max(0, claimed.Add(int64(n))-limit.Count)))
	}
	for _, s := range senders {
		running.Go(func() {
			if err := s.keepFull(shape.InFlight, claim); err != nil {
				stop(err)
			}
		})
	}
	running.Wait()
	result := loadgen.Result{Elapsed: time.Since(start)}
	for _, s := range senders {
		result.Done += s.done
	}
	return result, context.Cause(ctx)
}

// sender has a window's frames, all of one size.
type sender struct {
	*conn
	row            []byte
	size, bodySize int
	random         *rand.PCG
	sent, done     int64
}

const framePrefix = "HPUB " + name + "."

func newSender(c *conn, shape loadgen.Shape) *sender {
	frame := fmt.Appendf(nil, "%s0 %s %d %d\r\n%s%s\r\n", framePrefix, c.inbox, len(headers), len(headers)+shape.BodySize, headers, make([]byte, shape.BodySize))
	return &sender{conn: c, row: bytes.Repeat(frame, shape.InFlight), size: len(frame), bodySize: shape.BodySize, random: rand.NewPCG(rand.Uint64(), 0)}
}

// keepFull answers each batch of acknowledgements with as many new sends, in one write.
func (s *sender) keepFull(window int, claim func(int) int) error {
	for {
		if err := s.write(claim(window - int(s.sent-s.done))); err != nil || s.sent == s.done {
			return err
		}
		for first := true; s.done < s.sent && (first || s.lines.Buffered() > 0); first = false {
			answer, err := s.answer()
			if err != nil {
				return err
			}
			if bytes.Contains(answer, []byte(`"error"`)) {
				return fmt.Errorf("a send was refused: %s", answer)
			}
			s.done++
		}
	}
}

func (s *sender) write(count int) error {
	if count == 0 {
		return nil
	}
	for i := range count {
		frame := s.row[i*s.size:][:s.size-len("\r\n")]
		frame[len(framePrefix)] = '0' + byte(s.sent%subjects)
		s.sent++
		// Nothing compresses the stream, so a body need only differ from the last.
		if body := frame[len(frame)-s.bodySize:]; len(body) >= 8 {
			binary.LittleEndian.PutUint64(body, s.random.Uint64())
		}
	}
	_, err := s.socket.Write(s.row[:count*s.size])
	return err
}
