package remoting

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/contrailmq/contrail/internal/budget"
)

const poolSize = 4 << 20

// serveWithin starts a server whose pools have room for one frame of 2 MiB.
func serveWithin(t *testing.T, handle handler) (*pipes, *budget.Memory) {
	l, s := newPipes(), NewServer(func(c *Conn) Session { return funcSession{c, handle} }, slog.New(slog.DiscardHandler))
	s.Memory = budget.New(poolSize)
	s.Serve(l)
	t.Cleanup(func() {
		s.Shutdown(t.Context())
		for name, pool := range s.Memory.All() {
			if used := pool.Figures().Used; used != 0 {
				t.Errorf("%d bytes of %s were not given back", used, name)
			}
		}
	})
	return l, s.Memory
}

func acknowledge(c *Conn, req *Command) {
	c.Reply(&req.Header, 0, "", nil, req.Body[:min(len(req.Body), 4)])
}

func sized(size int) []byte { return frame(JSON, `{"opaque":9}`, strings.Repeat("x", size)) }

func wantRefusal(t *testing.T, resp *Command, cause error) {
	t.Helper()
	if resp.Opaque != 9 || resp.Code != codeUnavailable || !strings.Contains(resp.Remark, cause.Error()) {
		t.Errorf("got %s, want %v", describe(resp), cause)
	}
}

func TestAStalledFrameGivesWayAndItsConnectionGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := serveWithin(t, acknowledge)
		stalled, next, large := l.dial(), l.dial(), sized(2<<20)
		send(t, stalled, large[:1<<20])
		began := time.Now()
		send(t, next, large)
		if resp := receive(t, NewReader(next)); resp.Code != 0 || time.Since(began) != budget.Patience {
			t.Errorf("got %s after %v", describe(resp), time.Since(began))
		}
		wantRefusal(t, receive(t, NewReader(stalled)), budget.ErrStalled)
		send(t, stalled, large[1<<20:])
		ping(t, stalled)
	})
}

func TestOnlyALargeFrameWaitsForRoomAndIsRefusedWithoutIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, memory := serveWithin(t, acknowledge)
		others, socket, began := memory.Requests.Hold(nil), l.dial(), time.Now()
		others.Set(poolSize)
		defer others.Release()
		send(t, socket, sized(freeReadBuffer-100))
		if resp := receive(t, NewReader(socket)); resp.Code != 0 || time.Since(began) != 0 {
			t.Errorf("got %s after %v", describe(resp), time.Since(began))
		}
		send(t, socket, sized(100<<10))
		wantRefusal(t, receive(t, NewReader(socket)), budget.ErrFull)
		ping(t, socket)
		_, _ = socket.Write(frame(JSON, strings.Repeat(" ", 100<<10)+"{}", ""))
		if said, err := io.ReadAll(socket); len(said) > 0 || err != nil {
			t.Errorf("a header without room got %q, %v", said, err)
		}
	})
}

func TestAFrameThatLosesItsRoomWithinItsHeaderKeepsItsConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, memory := serveWithin(t, acknowledge)
		socket, large := l.dial(), sized(2<<20)
		send(t, socket, sized(100<<10))
		receive(t, NewReader(socket))
		others := memory.Requests.Hold(nil)
		others.Set(poolSize)
		defer others.Release()
		send(t, socket, large[:prefixSize+1])
		send(t, socket, large[prefixSize+1:])
		wantRefusal(t, receive(t, NewReader(socket)), budget.ErrFull)
		ping(t, socket)
	})
}

// Whatever the sizes and however short the memory, each request is answered once, whole and in order.
func TestEveryFrameIsServedOrRefused(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{0, 3000, freeReadBuffer - 90, freeReadBuffer, 70_000, 300_000}), 1, 8).Draw(r, "sizes")
		piece, taken := rapid.IntRange(1000, 200_000).Draw(r, "piece"), rapid.SampledFrom([]int{0, poolSize / 2, poolSize - 100_000, poolSize}).Draw(r, "taken")
		synctest.Test(t, func(t *testing.T) {
			l, memory := serveWithin(t, func(c *Conn, req *Command) {
				if !bytes.Equal(req.Body, bytes.Repeat([]byte{byte(req.Opaque)}, sizes[req.Opaque])) {
					t.Errorf("the body of request %d is wrong", req.Opaque)
				}
				acknowledge(c, req)
			})
			others, socket := memory.Requests.Hold(nil), l.dial()
			others.Set(taken)
			defer others.Release()
			var stream []byte
			for i, size := range sizes {
				stream = (&Command{Header: Header{Opaque: int32(i)}, Body: bytes.Repeat([]byte{byte(i)}, size)}).AppendTo(stream)
			}
			go func() {
				for part := range slices.Chunk(stream, piece) {
					_, _ = socket.Write(part)
				}
			}()
			answers := NewReader(socket)
			for i, size := range sizes {
				if resp := receive(t, answers); resp.Opaque != int32(i) || resp.Code != 0 && (size < freeReadBuffer || taken <= poolSize/2) {
					t.Errorf("request %d of %v got %s", i, sizes, describe(resp))
				}
			}
		})
	})
}

func TestAPeerThatDoesNotReadIsCutOffOnceOthersNeedTheMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var answered atomic.Int64
		l, memory := serveWithin(t, func(c *Conn, req *Command) {
			c.Reply(&req.Header, 0, "", nil, make([]byte, 2<<20))
			answered.Add(1)
		})
		stuck := l.dial()
		send(t, stuck, slices.Repeat(frame(JSON, "{}", ""), 10))
		if time.Sleep(10 * budget.Patience); answered.Load() != 1 {
			t.Errorf("%d requests of one read were answered", answered.Load())
		}
		other := memory.Replies.Hold(nil)
		defer other.Release()
		if err := other.Await(t.Context(), 2<<20); err != nil {
			t.Error(err)
		}
		if _, err := stuck.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("the peer reads on, with %v", err)
		}
	})
}
