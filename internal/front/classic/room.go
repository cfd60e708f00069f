package classic

import (
	"context"
	"runtime"

	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/fault"
)

// replyRoom is the memory of a reply that is being read from the log.
type replyRoom struct {
	pool *budget.Pool
	hold *budget.Hold // nil until there is need
	size int
}

// reserve waits for room for a reply that begins with a record of some size. A usual one needs
// none while there is plenty.
func (r *replyRoom) reserve(size int) error {
	if size <= r.size || size <= budget.Small && !r.pool.Tight() {
		return nil
	}
	if r.release(); r.hold == nil {
		r.hold = r.pool.Hold(nil)
	}
	size = max(size, budget.Small)
	if err := r.hold.Await(context.Background(), size); err != nil {
		return fault.Unavailable.Errorf("the answer was not made: %w", err)
	}
	r.size = size
	return nil
}

func (r *replyRoom) release() {
	if r.size > 0 {
		r.size = 0
		r.hold.Release()
	}
}

// The size of a search's answer is not known until it has been made, so only a few are made at a
// time in a process. Those that may scan the log have turns of their own, and delay no lookup by key.
var lookups, scans = newTurns(maxReplyBody), newTurns(4 << 20)

type turns struct {
	taken chan struct{}
	// answerBytes is the room that each needs too, while replies are short of memory.
	answerBytes int
}

func newTurns(answerBytes int) turns {
	return turns{make(chan struct{}, max(4, runtime.GOMAXPROCS(0))), answerBytes}
}

// take makes a handler wait for its turn. No turn is kept during a wait for room, or for the peer.
func (t turns) take(handle handler) handler {
	return func(s *session, req *request) (response, error) {
		room := replyRoom{pool: s.conn.Memory().Replies}
		defer room.release()
		for t.taken <- struct{}{}; s.conn.Behind() || room.size == 0 && room.pool.Tight(); t.taken <- struct{}{} {
			<-t.taken
			room.release()
			if s.conn.AwaitRoom(); s.conn.Closed() {
				return response{later: true}, nil
			}
			if err := room.reserve(t.answerBytes); err != nil {
				return response{}, err
			}
		}
		defer func() { <-t.taken }()
		if s.conn.Closed() {
			return response{later: true}, nil
		}
		return handle(s, req)
	}
}
