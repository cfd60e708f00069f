package parked

import (
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/dedup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

// keptBytes is the most memory that is kept for the next proposal.
const keptBytes = 1 << 20

// Moves is steps that are proposed together. Once it has been used it must be submitted, which
// gives up its claims, and can then be used again. It is not safe for concurrent use.
type Moves struct {
	service *Service
	era     uint64
	claimed []message.Position
	moves   []move
	guards  dedup.Guards
	reader  store.Reader
	bytes   []byte // the records that were read, and their copies' properties

	waiter replica.Waiter
	void   bool // it was sequenced in a later era, and took no effect
}

// move is a step, and the copy that it makes, if any.
type move struct {
	step  control.Step
	from  message.Record // what is copied
	copy  message.Message
	queue control.Queue
	// copyDueMillis is set for a copy that is parked in its turn.
	copyDueMillis int64
	// topic is set for a step that the statistics count.
	topic string
	// repeat is set for a commit whose copy an earlier one has made.
	repeat bool
}

// NewMoves returns no steps.
func (s *Service) NewMoves() *Moves {
	return &Moves{service: s, reader: s.cfg.Store.NewReader(), guards: s.cfg.Dedup.NewGuards()}
}

// Full reports whether it is time to submit.
func (m *Moves) Full() bool { return len(m.bytes) >= keptBytes/2 }

// claim waits only while it holds no other claim, so claims cannot deadlock.
func (m *Moves) claim(position message.Position) bool {
	if len(m.claimed) == 0 {
		m.era = m.service.era.Load()
	}
	if !m.service.claims.take(position, len(m.claimed) == 0) {
		return false
	}
	m.claimed = append(m.claimed, position)
	return true
}

func (m *Moves) read(p *control.Parked) (r message.Record, err error) {
	m.bytes, r, err = m.reader.AppendParked(m.bytes, p)
	return r, err
}

// add adds a step that makes no copy.
func (m *Moves) add(step control.Step) { m.moves = append(m.moves, move{step: step}) }

// addCopy adds a step that copies its message, and returns it for the copy to be edited. If the
// topic has just been deleted, it cancels the message instead, and returns nil.
func (m *Moves) addCopy(step control.Step, r message.Record) *move {
	t := m.service.cfg.TopicOf(&r)
	if t == nil {
		m.add(dropped(step))
		return nil
	}
	mv := move{step: step, from: r, copy: r.Copy(t.Name), topic: t.Name}
	// The topic may have lost queues meanwhile.
	if t.ReadQueues > 0 {
		mv.copy.QueueID %= t.ReadQueues
	}
	mv.queue = t.Queue(mv.copy.QueueID)
	m.moves = append(m.moves, mv)
	return &m.moves[len(m.moves)-1]
}

// Submit proposes the steps, and tells w the outcome.
func (m *Moves) Submit(w replica.Waiter) {
	m.reader.Close()
	if m.waiter, m.void = w, false; len(m.moves) == 0 {
		m.Done(nil)
	} else if err := m.guards.Claim(); err != nil {
		m.Done(err)
	} else {
		m.service.cfg.Log.Submit(m, replica.Applied, m.addTo)
	}
}

func (m *Moves) addTo(b *replica.Batch) {
	if m.void = m.era != m.service.era.Load() || m.guards.Stale(); m.void {
		return
	}
	for i := range m.moves {
		mv := &m.moves[i]
		switch {
		case mv.copy.Topic == "":
		case b.Deleting(mv.copy.Topic, mv.step.Position) || m.service.cfg.TopicOf(&mv.from) == nil:
			// The topic was deleted after the message was read. A copy would turn up in its successor.
			*mv = move{step: dropped(mv.step)}
			m.guards.Skip(i)
		default:
			mv.step.Copy = m.placeCopy(b, i)
		}
		if !mv.step.Status.Pending() && mv.step.SettledMillis == 0 {
			mv.step.SettledMillis = b.Millis()
		}
		b.AddStep(mv.step)
	}
	m.guards.Log(b)
}

// Done implements [replica.Waiter].
func (m *Moves) Done(err error) {
	if m.void {
		err = replica.ErrNotLeader
	}
	if err == nil {
		m.count()
	}
	m.guards.Release()
	m.service.claims.release(m.claimed)
	clear(m.moves)
	if m.claimed, m.moves, m.bytes = m.claimed[:0], m.moves[:0], m.bytes[:0]; cap(m.bytes) > keptBytes {
		m.bytes = nil
	}
	m.waiter.Done(err)
}

func (m *Moves) count() {
	registry := m.service.cfg.Stats
	for i := range m.moves {
		switch mv := &m.moves[i]; {
		case mv.topic == "":
		case mv.step.Status == control.Released:
			registry.Released.Add(1)
			registry.Topic(mv.topic).Released.Add(1)
		case mv.step.Status == control.Committed:
			registry.Topic(mv.topic).Commits.Add(1)
			if mv.repeat {
				registry.Topic(mv.topic).Repeats.Add(1)
			}
		case mv.step.Status == control.RolledBack:
			registry.Topic(mv.topic).Rollbacks.Add(1)
		}
	}
}

// commit is Submit that waits.
func (m *Moves) commit() error {
	done := make(replica.Outcome, 1)
	m.Submit(done)
	return <-done
}
