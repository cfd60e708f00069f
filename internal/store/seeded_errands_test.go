package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
)

// In the seeded tests, each numbered message starts an errand of its number: a parked message, and
// a lease on itself. Later messages take the errand's steps in their own entries. So what a store
// must hold of all errands follows from how many messages it has.
type errand int

const (
	leasers    = "leasers"
	retryTopic = message.RetryPrefix + leasers
	// mostInAnEntry also is after how many messages an errand takes its middle step, which is
	// therefore never in the entry that starts it.
	mostInAnEntry = 5
	longestErrand = 71
)

func (e errand) middle() int { return int(e) + mostInAnEntry }

// last is the message that ends the errand. The long ones outlive the log.
func (e errand) last() int { return int(e) + []int{6, 9, 24, 7, longestErrand}[e%5] }

// Of three errands, one has a timer, one a half message, and one a retry.
func (e errand) isHalf() bool  { return e%3 == 1 }
func (e errand) isRetry() bool { return e%3 == 2 }

func (e errand) key() string { return fmt.Sprint("parked-", int(e)) }

func (e errand) message() *message.Message {
	m := numbered(int(e))
	m.Body, m.Properties = []byte(e.key()), message.AppendProperty(nil, message.PropertyKeys, e.key())
	if e.isRetry() {
		m.Topic, m.QueueID = retryTopic, 0
	}
	return m
}

// row is that of the parked message in a store of count messages, but for its positions and size.
// A half message is checked at the middle step. The due time tells whose row it is.
func (e errand) row(count int) control.Parked {
	p := control.Parked{Status: control.Scheduled, DueMillis: 2*int64(e) + 2}
	endings := []control.Status{control.Released, control.Recalled}
	if e.isHalf() {
		p.Status, endings = control.Uncommitted, []control.Status{control.Committed, control.RolledBack}
		if e.middle() < count {
			p.Checks, p.DueMillis = 1, p.DueMillis+1
		}
	}
	if e.last() < count {
		p.Status = endings[e%4/3]
	}
	return p
}

func errandOf(p control.Parked) errand { return errand(p.DueMillis/2 - 1) }

// hasCopy says that the errand's last message stands for the copy of its parked one.
func hasCopy(p control.Parked) bool {
	return p.Status == control.Released || p.Status == control.Committed
}

// attempts counts the grants of the lease. Where there is a retry, it is given back at the middle
// step and granted again.
func (e errand) attempts(count int) uint16 {
	if e.isRetry() && e.middle() < count {
		return 2
	}
	return 1
}

func (e errand) ticket(count int) control.Ticket {
	return control.Ticket(2*int(e) + int(e.attempts(count)))
}

func (e errand) offset() message.QueueOffset { return message.QueueOffset(e / queueCount) }

// cursor is the next offset of a queue in a store of count messages.
func cursor(queue, count int) message.QueueOffset {
	return message.QueueOffset((count + queueCount - 1 - queue) / queueCount)
}

// sendWithErrands is [broker.trySend] with the errands' steps.
func (b *broker) sendWithErrands(count int) error {
	if b.State().Topic(topicName) == nil {
		if err := b.node.Commit(func(batch *replica.Batch) {
			batch.AddControl(&control.PutTopic{TopicConfig: control.TopicConfig{Name: topicName, ReadQueues: queueCount, WriteQueues: queueCount}})
			batch.AddControl(&control.PutTopic{TopicConfig: control.TopicConfig{Name: retryTopic, ReadQueues: 1, WriteQueues: 1}})
			batch.AddControl(&control.PutGroup{GroupConfig: control.GroupConfig{Name: leasers}})
		}); err != nil {
			return err
		}
	}
	pending, err := b.dueRows()
	if err != nil {
		return err
	}
	first := b.count()
	return b.node.Commit(func(batch *replica.Batch) {
		for n := first; n < first+count; n++ {
			at := batch.AddMessage(b.queue(n%queueCount), numbered(n))
			row := errand(n).row(n + 1)
			batch.Park(errand(n).message(), row.Status, row.DueMillis)
			b.grant(batch, errand(n), n, at.Position)
			for e := errand(max(n-longestErrand, 0)); int(e) < n; e++ {
				b.advance(batch, e, n, pending[e], at.Position)
			}
		}
		batch.AddControl(&control.Offsets{{GroupQueue: b.tally(), Next: message.QueueOffset(first + count)}})
	})
}

// grant leases an errand's message in the entry of message n. position is 0 if it has a lease.
func (b *broker) grant(batch *replica.Batch, e errand, n int, position message.Position) {
	id := int(e) % queueCount
	q := control.QueueGrant{Queue: b.queue(id), To: cursor(id, n+1), Messages: []control.Granted{{Offset: e.offset(), Position: position}}}
	if q.From = q.To; position != 0 {
		q.From--
	}
	if q.Was = q.From; q.From == 0 {
		q.Was = control.NoCursor
	}
	batch.AddControl(&control.Grants{
		Reader: control.Reader{Group: leasers, Client: "client"}, Ticket: e.ticket(n + 1), InvisibleMillis: 3_600_000, Queues: []control.QueueGrant{q},
	})
}

// advance takes the step of an errand, if any, that goes with message n, which lies at a position.
func (b *broker) advance(batch *replica.Batch, e errand, n int, parked control.Parked, position message.Position) {
	if was, row := e.row(n), e.row(n+1); row != was {
		if row.Position, row.Size = parked.Position, parked.Size; hasCopy(row) {
			row.Copy = position
		}
		batch.AddStep(control.Step{Parked: row, WasDueMillis: was.DueMillis})
	}
	giveBack := func(ending control.Ending) {
		batch.AddControl(&control.Returns{Group: leasers, Returns: []control.Return{
			{Queue: b.queue(int(e) % queueCount), Offset: e.offset(), Ticket: e.ticket(n), Ending: ending},
		}})
	}
	if n == e.last() {
		giveBack(control.Acked)
	} else if e.attempts(n) != e.attempts(n+1) {
		giveBack(control.Deferred)
		b.grant(batch, e, n, 0)
	}
}

func (b *broker) dueRows() (rows map[errand]control.Parked, err error) {
	rows = make(map[errand]control.Parked)
	var twice error
	err = b.Parked().EachDue(0, 0, func(p control.Parked) bool {
		if other, ok := rows[errandOf(p)]; ok {
			twice = fmt.Errorf("an errand is due twice: %+v and %+v", other, p)
		}
		rows[errandOf(p)] = p
		return true
	})
	return rows, errors.Join(err, twice)
}

// checkErrands demands that every timer, half message, retry, lease and offset be as far as the
// messages are, that all which is pending can be read, and that nothing else has been kept.
func (b *broker) checkErrands() error {
	if b.State().Topic(topicName) == nil {
		return nil
	}
	pending, err := b.checkParked()
	if err != nil {
		return err
	}
	leased, err := b.checkLeases()
	if err != nil {
		return err
	}
	want := slices.DeleteFunc(append(pending, leased...), func(p message.Position) bool { return p >= b.Progress().Kept })
	kept := 0
	if err := b.State().DB().Scan([]byte("b"), []byte("c"), func(_, _ []byte) bool { kept++; return true }); err != nil {
		return err
	}
	if kept != len(want) {
		return fmt.Errorf("the state keeps %d records, and %d are pending before %d", kept, len(want), b.Progress().Kept)
	}
	return nil
}

// checkParked returns the positions of the pending messages.
func (b *broker) checkParked() (pending []message.Position, err error) {
	rows := make(map[errand][]control.Parked)
	if err := b.Parked().EachFrom(0, func(p control.Parked) bool { rows[errandOf(p)] = append(rows[errandOf(p)], p); return true }); err != nil {
		return nil, err
	}
	due, err := b.dueRows()
	if err != nil {
		return nil, err
	}
	reader := b.NewReader()
	defer reader.Close()
	count := b.count()
	for e := range errand(count) {
		want, found := e.row(count), rows[e]
		delete(rows, e)
		_, inLog, err := b.Entry(b.queue(int(e)%queueCount), e.offset())
		if err != nil {
			return nil, err
		}
		if len(found) == 0 && !inLog && !want.Status.Pending() {
			continue
		}
		if len(found) != 1 {
			return nil, fmt.Errorf("errand %d of %d has the rows %+v", e, count, found)
		}
		row := found[0]
		if want.Position, want.Size = row.Position, row.Size; hasCopy(want) {
			entry, retained, err := b.Entry(b.queue(e.last()%queueCount), errand(e.last()).offset())
			if err != nil {
				return nil, err
			}
			if want.Copy = entry.Position; !retained {
				want.Copy = row.Copy
			}
		}
		if row != want || want.Status.Pending() && due[e] != row {
			return nil, fmt.Errorf("errand %d of %d has the row %+v, is due as %+v, and should be %+v", e, count, row, due[e], want)
		}
		if !want.Status.Pending() {
			continue
		}
		pending = append(pending, row.Position)
		_, r, err := reader.AppendParked(nil, &row)
		if err == nil {
			err = b.checkPending(r, e.key(), e.message())
		}
		if err != nil {
			return nil, err
		}
	}
	if len(rows) > 0 || len(due) != len(pending) {
		return nil, fmt.Errorf("of %d errands %d are pending, but %d are due, and there are the further rows %+v", count, len(pending), len(due), rows)
	}
	return pending, nil
}

// checkLeases returns the positions of the leased messages.
func (b *broker) checkLeases() (leased []message.Position, err error) {
	reader := b.NewReader()
	defer reader.Close()
	count := b.count()
	for id := range min(queueCount, count) {
		lane := control.GroupQueue{Group: leasers, Queue: b.queue(id)}
		var leases []leasing.Lease
		b.Leases().Read(lane, func(l *leasing.Lane) { leases = slices.Collect(l.Delivered(math.MaxInt64)) })
		floor := cursor(id, count)
		for e := errand(id); int(e) < count; e += queueCount {
			if e.last() < count {
				continue
			}
			if len(leases) == 0 || leases[0].Offset != e.offset() || leases[0].Ticket != e.ticket(count) || leases[0].Attempts != e.attempts(count) {
				return nil, fmt.Errorf("errand %d of %d should have the first of the leases %+v", e, count, leases)
			}
			position := leases[0].Position
			leased, leases, floor = append(leased, position), leases[1:], min(floor, e.offset())
			_, r, err := reader.AppendAt(nil, position)
			if err == nil {
				err = b.checkPending(r, key(int(e)), numbered(int(e)))
			}
			if err != nil {
				return nil, err
			}
		}
		if offset, _ := b.State().Offset(lane); len(leases) > 0 || offset != floor || b.LeaseCursor(lane) != cursor(id, count) {
			return nil, fmt.Errorf("of %d messages, queue %d has the offset %d (want %d), the cursor %d and the further leases %+v",
				count, id, offset, floor, b.LeaseCursor(lane), leases)
		}
	}
	return leased, nil
}

// checkPending demands that a record be a message's, and be found by its key.
func (b *broker) checkPending(r message.Record, key string, want *message.Message) error {
	if !bytes.Equal(r.Body(), want.Body) {
		return fmt.Errorf("the message with the key %s has the body %.20q", key, r.Body())
	}
	found := false
	err := b.SearchIndex(keyindex.Query{Key: key, UntilMillis: math.MaxInt64}, func(c keyindex.Candidate) bool {
		found = c.Position == r.Position()
		return !found
	})
	if err == nil && !found {
		err = fmt.Errorf("the pending message at %d is not found by its key %s", r.Position(), key)
	}
	return err
}

// sendAll is [broker.send] with errands.
func (b *broker) sendAll(count int) {
	b.t.Helper()
	for ; count > 0; count -= 3 {
		must(b.t, b.sendWithErrands(min(count, 3)))
	}
}
