package loadgen

import (
	"context"
	"fmt"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Shape is how a send workload loads the broker.
type Shape struct {
	Connections int
	// InFlight is how many sends each connection keeps unanswered.
	InFlight int
	BodySize int
}

// The standard shapes.
var (
	Pipelined   = Shape{Connections: 4, InFlight: 64, BodySize: 1024}
	Small       = Shape{Connections: 4, InFlight: 64, BodySize: 128}
	ManySenders = Shape{Connections: 32, InFlight: 1, BodySize: 1024}
	LoneSender  = Shape{Connections: 1, InFlight: 1, BodySize: 1024}
)

const (
	maxConnections = 10_000
	// maxInFlight keeps a window's answers within what a broker buffers: a sender does not read
	// while it writes.
	maxInFlight = 1024
	maxBodySize = 4 << 20
)

// Check says what is wrong with the shape, if anything.
func (s Shape) Check() error {
	for _, part := range []struct {
		name       string
		value, max int
	}{
		{"number of connections", s.Connections, maxConnections},
		{"number of sends in flight", s.InFlight, maxInFlight},
		{"body size", s.BodySize, maxBodySize},
	} {
		if part.value < 1 || part.value > part.max {
			return fmt.Errorf("the %s is %d, and must be from 1 to %d", part.name, part.value, part.max)
		}
	}
	return nil
}

func (s Shape) String() string {
	size := fmt.Sprintf("%d B", s.BodySize)
	if s.BodySize%1024 == 0 {
		size = fmt.Sprintf("%d KiB", s.BodySize/1024)
	}
	return fmt.Sprintf("%s, %d × %d", size, s.Connections, s.InFlight)
}

// Send sends as fast as the broker answers, to the queues in turn. A refused message is not
// sent again.
func (t *Topic) Send(ctx context.Context, shape Shape, limit Limit) (Result, error) {
	return t.send(ctx, kind{}, shape, limit)
}

func (t *Topic) send(ctx context.Context, k kind, shape Shape, limit Limit) (Result, error) {
	if err := shape.Check(); err != nil {
		return Result{}, err
	}
	senders := make([]*sender, shape.Connections)
	for i := range senders {
		senders[i] = t.newSender(k, shape.BodySize, shape.InFlight)
	}
	result, err := t.run(ctx, shape.Connections, limit, func(w *worker) error {
		s := senders[w.index]
		if k.half {
			return w.keepFull(shape.InFlight, s.write, t.newCommitter(w, s).read)
		}
		if t.idSpacing > 0 && k.schedule == nil {
			s.acks.sample = w.keepIDs(s.frames, t.idSpacing)
		}
		return w.keepFull(shape.InFlight, s.write, s.read)
	})
	t.next += serial(result.Done + result.Refused.Total())
	return result, err
}

// sender holds the buffers of one sending connection. Its two halves may run side by side.
type sender struct {
	frames *sendFrames
	acks   *ackReader
	resp   remoting.Command
}

func (t *Topic) newSender(k kind, bodySize, window int) *sender {
	return &sender{frames: t.newSendFrames(k, bodySize, window), acks: newAckReader(window)}
}

// keepFull answers each batch of responses with as many new sends, in one write.
func (w *worker) keepFull(window int, write writeFunc, read func(*worker) (int, error)) error {
	for inFlight := 0; ; {
		now := time.Now()
		first, end := w.budget.claim(window-inFlight, now)
		if err := write(w, first, end, now); err != nil {
			return err
		}
		if inFlight += int(end - first); inFlight == 0 {
			return nil
		}
		answered, err := read(w)
		if err != nil {
			return err
		}
		if inFlight -= answered; inFlight < 0 {
			return fmt.Errorf("%d answers came to sends that were never made", -inFlight)
		}
	}
}

// write sends a range of the run's messages, counted from its first.
func (s *sender) write(w *worker, first, end int64, now time.Time) error {
	for n, last := s.frames.first+serial(first), s.frames.first+serial(end); n < last; {
		var batch []byte
		batch, n = s.frames.patch(n, last, now)
		if _, err := w.socket.Write(batch); err != nil {
			return err
		}
	}
	return nil
}

// read waits for responses, counts them to w, and returns how many there were.
func (s *sender) read(w *worker) (int, error) {
	acknowledged, refusals, err := s.acks.read(w.socket)
	w.done += int64(acknowledged)
	for _, resp := range refusals {
		s.countRefusal(w, resp)
	}
	return acknowledged + len(refusals), err
}

// decode is [sender.read] for those who need what an acknowledgement says.
func (s *sender) decode(w *worker, answers *remoting.Reader, acknowledged func(*remoting.Command) error) (answered int, err error) {
	if err := answers.Fill(); err != nil {
		return 0, err
	}
	for resp := &s.resp; ; {
		switch ok, err := answers.Next(resp); {
		case !ok || err != nil:
			return answered, err
		case !resp.IsResponse() || resp.Opaque < firstOpaque:
			continue // Apache answers even a one-way request, if it sheds it.
		case resp.Code != protocol.Success:
			s.countRefusal(w, resp)
		default:
			w.done++
			if err := acknowledged(resp); err != nil {
				return 0, err
			}
		}
		answered++
	}
}

func (s *sender) countRefusal(w *worker, resp *remoting.Command) {
	w.countRefusal(resp)
	w.refusedSerials = append(w.refusedSerials, s.frames.serialOf(resp))
}
