package classic

import (
	"context"
	"runtime"

	"github.com/contrailmq/contrail/internal/budget"
	"github.com/contrailmq/contrail/internal/fault"
)

// searchBytes is what the answer to a search is taken to need while replies are short of memory.
const searchBytes = 4 << 20

// replyRoom is the memory of a reply that is being read from the log.
type replyRoom struct {
	pool *budget.Pool
	hold *budget.Hold // nil until there is need
	size int
}

// Reserve waits for room for a reply that begins with a record of some size. A usual one needs
// none while there is plenty.
func (r *replyRoom) Reserve(size int) error {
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
var lookups, scans = newTurns(), newTurns()

type turns chan struct{}

func newTurns() turns { return make(turns, max(4, runtime.GOMAXPROCS(0))) }

// take makes a handler wait for its turn.
func (t turns) take(handle handler) handler {
	return func(s *session, req *request) (response, error) {
		t <- struct{}{}
		if pool := s.conn.Memory().Replies; pool.Tight() {
			<-t // A wait for room must not keep a turn.
			room := replyRoom{pool: pool}
			if err := room.Reserve(searchBytes); err != nil {
				return response{}, err
			}
			defer room.release()
			t <- struct{}{}
		}
		defer func() { <-t }()
		if s.conn.Closed() {
			return response{later: true}, nil
		}
		return handle(s, req)
	}
}
