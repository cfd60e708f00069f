package consume

import (
	"github.com/contrailmq/contrail/internal/core/parked"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/store"
)

// Delayed shows the pending timers as the queues of a topic, which holds no message of its own.
type Delayed interface {
	Ladder(refresh bool) ([][]parked.Rung, error)
	AppendRung(dst []byte, rung parked.Rung, queue int32, offset message.QueueOffset) ([]byte, error)
}

func (s *Service) rungs(id int32, refresh bool) ([]parked.Rung, error) {
	ladder, err := s.Delayed.Ladder(refresh)
	if err != nil || int(id) >= len(ladder) {
		return nil, err
	}
	return ladder[id], nil
}

func (p *Pull) readDelayed(dst []byte, count int) ([]byte, Result, error) {
	id, start := p.key.Queue.ID, len(dst)
	rungs, err := p.service.rungs(id, p.from == 0)
	bounds := store.Bounds{End: message.QueueOffset(len(rungs))}
	for left := min(max(count, 1), maxMessages); err == nil && left > 0 && 0 <= p.from && p.from < bounds.End && len(dst)-start < maxBytes; left-- {
		dst, err = p.service.Delayed.AppendRung(dst, rungs[p.from], id, p.from)
		p.from++
	}
	// Its queue never grows, so a held pull waits out its time.
	return dst, p.result(bounds, len(dst) > start), err
}
