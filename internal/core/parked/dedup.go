package parked

import (
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/topics"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
)

// guardCommit has the last move, which commits a half message, make no copy if its topic
// de-duplicates and another attempt at the same message has made one.
func (m *Moves) guardCommit(half message.Record) {
	t, last := m.service.cfg.TopicOf(&half), len(m.moves)-1
	if t == nil {
		return
	}
	if window := topics.DedupWindow(&t.TopicConfig); window > 0 {
		m.guards.Add(last, t, window, half.Properties().Get(message.PropertyUniqueKey), &m.moves[last].copy)
	}
}

// placeCopy returns where a move's copy is, which for a repeat is where the first one was put.
func (m *Moves) placeCopy(b *replica.Batch, i int) message.Position {
	mv := &m.moves[i]
	if first := m.guards.First(b, i); first != nil {
		mv.repeat = true
		return first.Position
	}
	r := control.Receipt{QueueID: mv.copy.QueueID, DueMillis: mv.copyDueMillis}
	if r.DueMillis != 0 {
		r.Placement = b.Park(&mv.copy, control.Scheduled, r.DueMillis)
	} else {
		r.Placement = b.AddMessage(mv.queue, &mv.copy)
	}
	m.guards.Stored(i, r)
	return r.Position
}
