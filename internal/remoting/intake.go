package remoting

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/contrailmq/contrail/internal/budget"
)

const (
	// freeReadBuffer is what a server's reader may have without asking the budget.
	freeReadBuffer = 16 << 10
	// codeUnavailable is the status on which every official client tries again.
	codeUnavailable Code = 14
)

var errNoRoom = errors.New("no room")

// intake is a server's [Reader], whose buffer counts against the budget for requests. A request
// that gets no room, or loses it, is refused and skipped, and its connection goes on.
type intake struct {
	Reader
	conn *Conn
	hold *budget.Hold
	held int
	// skip is how much of a refused frame has yet to arrive.
	skip int
	// reclaimed is set, and the reader woken, when others want the room.
	reclaimed atomic.Bool
}

func newIntake(c *Conn) *intake {
	in := &intake{Reader: Reader{src: c.socket}, conn: c}
	in.hold = c.memory.Requests.Hold(func() {
		if c.behind.Load() && c.unsent.Stalled() { // The reader waits for the peer to read, and would not wake.
			c.cutOff()
		}
		in.reclaimed.Store(true)
		c.Wake()
	})
	return in
}

// fill is [Reader.Fill]. A connection whose frames are small never reaches the budget.
func (in *intake) fill() error {
	size := in.nextSize()
	if size > freeReadBuffer || in.held > 0 {
		var err error
		if size, err = in.afford(size); err != nil {
			return err
		}
	}
	fresh := in.start > 0 || in.end == 0 // The last frame has ended, which is progress.
	in.resize(size)
	n, err := in.read()
	if in.held > 0 && n > 0 {
		if fresh {
			n = budget.Small
		}
		in.hold.Moved(n)
	}
	if in.skip > 0 {
		in.start = min(in.skip, in.end)
		in.skip -= in.start
	}
	return err
}

// afford returns the size of buffer that the budget allows, in place of one that is wanted.
func (in *intake) afford(size int) (int, error) {
	rest, tight := in.end-in.start, in.conn.memory.Requests.Tight()
	reclaimed := in.reclaimed.Load() && in.reclaimed.Swap(false) && in.held > 0
	switch {
	case in.need <= freeReadBuffer && (tight || reclaimed):
		size = freeReadBuffer // What is left is a part of one frame, so it fits.
	case reclaimed && in.start == 0: // No frame has ended since.
		return freeReadBuffer, in.refuse(budget.ErrStalled)
	case tight:
		size = min(size, in.need)
	}
	// A frame takes all its room at once, or many that had half of theirs would wait for each other.
	room := size
	if size <= freeReadBuffer {
		room = 0
	} else if rest > 0 {
		room = max(size, in.need)
	}
	switch {
	case room > in.held:
		if err := in.hold.Await(context.Background(), room); err != nil {
			return freeReadBuffer, in.refuse(err)
		}
	case room < in.held:
		in.hold.Set(room)
	}
	in.held = room
	return size, nil
}

// refuse drops the frame that has begun. If it cannot be answered, the connection has to end.
func (in *intake) refuse(cause error) error {
	rest := in.buf[in.start:in.end]
	in.hold.Release()
	if in.held = 0; in.need <= freeReadBuffer {
		return nil // It was only a larger buffer that was wanted.
	}
	end := prefixSize + headerSize(rest)
	if end > len(rest) && end <= freeReadBuffer {
		return nil // The rest of its header needs no room, and with that it can be answered.
	}
	cause = fmt.Errorf("a request of %d bytes was not read: %w", in.need, cause)
	var req Command
	if end > len(rest) || req.decode(rest[:end]) != nil {
		return fmt.Errorf("%w: %w", errNoRoom, cause)
	}
	if !req.IsResponse() {
		in.conn.Reply(&req.Header, codeUnavailable, cause.Error(), nil, nil)
	}
	in.skip, in.need, in.start = in.need-len(rest), 0, in.end
	return nil
}
