package parked

import (
	"strconv"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/topics"
	"github.com/contrailmq/contrail/internal/message"
)

// ladderMessages bounds the messages that the ladder shows; the oldest count.
const ladderMessages = 1_000_000

// Rung is a delayed message as Apache's tools look for it: in the queue of its delay level.
type Rung struct {
	Position    message.Position
	Size        int32
	StoreMillis int64
}

// Ladder returns the pending timers and retries, oldest first, for each level of delay. A timer
// counts under the first level that is as long as its delay. Unless refresh is set, the answer is
// the same as the last, so that offsets into it hold from one request to the next.
func (s *Service) Ladder(refresh bool) ([][]Rung, error) {
	s.cfg.Log.AwaitAcknowledged()
	return s.ladder.Get(refresh, func() ([][]Rung, error) {
		levels, pace := s.cfg.Schedule.Levels, s.cfg.Store.NewPace()
		ladder, count := make([][]Rung, len(levels)), 0
		err := s.eachPending(func(p *control.Parked, r *message.Record) bool {
			if pace.Step(); r != nil && p.Status == control.Scheduled {
				level, delay := 0, time.Duration(p.DueMillis-r.StoreMillis()-1)*time.Millisecond // Due times are rounded up.
				for level < len(levels)-1 && levels[level] < delay {
					level++
				}
				ladder[level], count = append(ladder[level], Rung{p.Position, p.Size, r.StoreMillis()}), count+1
			}
			return count < ladderMessages
		})
		return ladder, err
	})
}

// AppendRung appends a message of the ladder as a record of [topics.Schedule], unless it is gone.
func (s *Service) AppendRung(dst []byte, rung Rung, queue int32, offset message.QueueOffset) ([]byte, error) {
	rr := recordReader{Reader: s.cfg.Store.NewReader()}
	defer rr.Close()
	r := rr.read(&control.Parked{Position: rung.Position, Size: rung.Size})
	if r == nil {
		return dst, rr.err
	}
	m := r.Copy(topics.Schedule)
	marked := message.AppendProperty(m.Properties.AppendWithout(nil), "REAL_TOPIC", r.Topic())
	if marked = message.AppendProperty(marked, "REAL_QID", strconv.Itoa(int(m.QueueID))); len(marked) <= message.MaxPropertiesLength {
		m.Properties = marked
	}
	m.QueueID = queue
	return message.AppendRecord(dst, &m, &message.Placement{
		Position: rung.Position, QueueOffset: offset, StoreMillis: rung.StoreMillis, StoreHost: r.StoreHost(),
	}), nil
}
