package consume

import (
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// readingMillis is how long after a pull its sender is taken to hold an offset still.
const readingMillis = 60_000

// Reset moves a group's offsets in a topic, whether or not its consumers run, or only says what
// that would do. Consumers that share the queues follow at their next pull. Those that broadcast
// keep their own offsets, and have to be told by their front end. Leases end.
func (s *Service) Reset(req *protocol.ResetRequest) (resp protocol.ResetResponse, err error) {
	t, err := s.Topics.Get(req.Topic)
	if err != nil {
		return resp, err
	}
	if _, err := s.Groups.Existing(req.Group); err != nil {
		return resp, err
	}
	first, end := int32(0), t.ReadQueues
	if req.Queue != nil {
		if _, err := s.Topics.Queue(t.Name, *req.Queue); err != nil {
			return resp, err
		}
		first, end = *req.Queue, *req.Queue+1
	}
	s.AwaitAcknowledged()
	record := control.Reset{Group: req.Group}
	resp.Queues = []protocol.QueueReset{}
	for id := first; id < end; id++ {
		key := control.GroupQueue{Group: req.Group, Queue: t.Queue(id)}
		move, stays, err := s.plan(key, req)
		if err != nil {
			return resp, err
		}
		resp.Queues, resp.Online = append(resp.Queues, move), resp.Online || s.inUse(key, t.Name)
		if !stays {
			record.Moves = append(record.Moves, control.Move{Queue: key.Queue, Next: move.To})
		}
	}
	sub, _ := s.Subscribed(req.Group, t.Name)
	if resp.Broadcasts, record.Online = sub.Broadcasting, resp.Online && !sub.Broadcasting && !sub.Leases; req.DryRun {
		return resp, nil
	}
	if err := s.Offsets.Reset(&record); err != nil {
		return resp, err
	}
	for _, o := range record.Offsets() {
		s.Rewinds.clear(o.GroupQueue)
		s.Store.Wake(o.Queue)
	}
	return resp, nil
}

// plan sets stays for a queue that must be left out, since even a move to its own offset ends its leases.
func (s *Service) plan(key control.GroupQueue, req *protocol.ResetRequest) (move protocol.QueueReset, stays bool, err error) {
	_, b, err := s.Store.Entries(nil, key.Queue, 0)
	if err != nil {
		return move, stays, err
	}
	move = protocol.QueueReset{Queue: key.Queue.ID, First: b.First, End: b.End}
	switch req.To {
	case protocol.ResetToStart:
		move.To = b.First
	case protocol.ResetToEnd:
		move.To = b.End
	case protocol.ResetToTime:
		move.To, err = s.Store.OffsetAt(key.Queue, req.Millis)
	case protocol.ResetToOffset:
		if move.To = req.Offset; move.To < b.First || move.To > b.End {
			err = fault.Invalid.Errorf("queue %d has no offset %d; give %d to %d", key.Queue.ID, move.To, b.First, b.End)
		}
	default:
		err = fault.Invalid.Errorf("a reset goes to start, end, time or offset, and not to %.40q", req.To)
	}
	from, ok := s.Offsets.Get(key)
	if from = min(max(from, b.First), b.End); ok {
		if move.From = &from; req.OnlyBack {
			stays, move.To = s.passesCursor(key, move.To), min(move.To, from)
		}
	}
	move.Skipped, move.Replayed = int64(max(move.To-from, 0)), int64(max(from-move.To, 0))
	if !stays {
		s.countLeases(key, &move)
	}
	return move, stays, err
}

// inUse reports whether some consumer may hold an offset in a queue. Not all send heartbeats.
func (s *Service) inUse(key control.GroupQueue, topic string) bool {
	pull, ok := s.Offsets.LastPull(key)
	sub, _ := s.Subscribed(key.Group, topic)
	return sub.Until == 0 && len(s.Members.List(key.Group)) > 0 ||
		ok && time.Now().UnixMilli()-pull.Millis < readingMillis && pull.Millis > s.Habits(key.Group).LeftMillis
}

// heedReset looks at a commit that came by itself, while a reset may guard its queue.
func (s *Service) heedReset(key control.GroupQueue, topic string, next message.QueueOffset) {
	switch to, followed, ok := s.Offsets.Awaited(key); {
	case !ok:
	case !s.inUse(key, topic):
		s.Offsets.Unfence(key)
	case !followed && next == to:
		// The client has dropped the queue, and would take it up again only within 20 s.
		s.Members.Notify(key.Group)
	}
}
