package consume

import (
	"sync"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// Rewinds protects consumers that ran through a power cut. Under ASYNC_FLUSH they may have read
// messages that were then lost, and whose offsets new messages now get; going on from where they
// were would skip those. So a group's first pull beyond a queue's recovered end is moved back.
//
// A nil Rewinds moves nothing. It is safe for concurrent use.
type Rewinds struct {
	ends       map[control.Queue]message.QueueOffset
	subscribed map[subscription]bool

	mu struct {
		sync.Mutex
		cleared map[control.GroupQueue]bool
	}
}

type subscription struct {
	group string
	topic control.TopicID
}

// NewRewinds takes each queue's recovered end, and the topics that each group had subscribed to.
func NewRewinds(ends map[control.Queue]message.QueueOffset, subscribed map[string][]control.TopicID) *Rewinds {
	r := &Rewinds{ends: ends, subscribed: make(map[subscription]bool)}
	r.mu.cleared = make(map[control.GroupQueue]bool)
	for group, topics := range subscribed {
		for _, topic := range topics {
			r.subscribed[subscription{group, topic}] = true
		}
	}
	return r
}

func (r *Rewinds) concerns(key control.GroupQueue) bool {
	return r != nil && r.subscribed[subscription{key.Group, key.Queue.Topic}]
}

// clear says that a group is in step with a queue, and reports whether that is news.
func (r *Rewinds) clear(key control.GroupQueue) bool {
	if !r.concerns(key) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	news := !r.mu.cleared[key]
	r.mu.cleared[key] = true
	return news
}

func (r *Rewinds) atPull(key control.GroupQueue, from message.QueueOffset) (end message.QueueOffset, lost bool) {
	if r.clear(key) && from > r.ends[key.Queue] {
		return r.ends[key.Queue], true
	}
	return 0, false
}

func (r *Rewinds) atCommit(key control.GroupQueue, next message.QueueOffset) message.QueueOffset {
	if !r.concerns(key) {
		return next
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mu.cleared[key] {
		return next
	}
	return min(next, r.ends[key.Queue])
}
