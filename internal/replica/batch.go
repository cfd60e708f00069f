package replica

import (
	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// Batch is the entry that is being filled. Proposals see it one at a time, in log order, so it
// is where conflicts between them are settled.
type Batch struct {
	builder batch.Builder
	seq     *sequencer
	steps   control.Steps // written when the batch is closed
	waiters []Waiter
	early   []Waiter // those who wait until Written
	held    int      // see Hold
	deletes bool     // it deletes a topic
	// Set when the batch is closed.
	change []byte // Raft's form of a batch that changes the roster
	size   int
	end    message.Position
}

// Millis returns the batch's time, which is the store time of its messages.
func (b *Batch) Millis() int64 { return b.builder.Millis() }

// Level returns the group's feature level. A record that needs a higher one must not be added.
func (b *Batch) Level() uint32 { return b.builder.Level }

// AddMessage gives a message the next offset of a queue, and its place in the log.
func (b *Batch) AddMessage(q control.Queue, m *message.Message) message.Placement {
	s := b.seq
	next := s.mu.next[q]
	if next == nil {
		next = new(s.queueEnd(q))
		s.mu.next[q] = next
	}
	at := message.Placement{QueueOffset: *next, StoreHost: s.storeHost}
	*next++
	b.builder.AddMessage(m, &at)
	return at
}

// Park gives a message a place in the log and in no queue, with a pending status.
func (b *Batch) Park(m *message.Message, status control.Status, dueMillis int64) message.Placement {
	at := message.Placement{QueueOffset: message.NotQueued, StoreHost: b.seq.storeHost}
	b.builder.AddMessage(m, &at)
	size := int32(b.builder.End() - at.Position - batch.ChecksumSize)
	b.AddStep(control.Step{Parked: control.Parked{Position: at.Position, Size: size, Status: status, DueMillis: dueMillis}})
	return at
}

// AddStep takes a parked message further.
func (b *Batch) AddStep(s control.Step) { b.steps = append(b.steps, s) }

// AddControl adds a control record.
func (b *Batch) AddControl(r control.Record) {
	if d, ok := r.(*control.DeleteTopic); ok {
		b.seq.mu.deleting[d.Name], b.deletes = b.builder.End(), true
	}
	b.builder.AddControl(r)
}

// Deleting reports whether a deletion of a topic has been sequenced after a position. It forgets
// a deletion once that has been applied, so the state must be asked as well.
func (b *Batch) Deleting(topic string, after message.Position) bool {
	return b.seq.mu.deleting[topic] > after
}

// Hold counts memory that a proposer keeps until it is told, for something that takes next to no
// room in the batch, toward the bound on what is pending.
func (b *Batch) Hold(bytes int) { b.held += bytes }
