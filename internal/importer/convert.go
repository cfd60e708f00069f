package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/apachestore"
	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/core/schedule"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	// clockSlack is how far ahead of this machine's clock, and of Apache's checkpoint, a store time is believed.
	clockSlack = 24 * time.Hour
	// timerSlot is the step of Apache's wheel. A timer is filed under the last step before its time.
	timerSlot = 1000
	// firstCheckMillis is how long Apache leaves a half message alone.
	firstCheckMillis = 6000
)

// A released message still has one of these properties.
var (
	delayTrace = []byte(apachestore.PropertyRealTopic + "\x01")
	timerTrace = []byte(message.PropertyReleasedFor + "\x01")
)

// converter turns runs of Apache's log into the data of imported entries, in place and in order.
type converter struct {
	*importer
	// millis is the store time so far, which must not fall. None may pass latest.
	millis, latest int64
	properties     message.Properties
	record         []byte
}

func newConverter(im *importer) *converter {
	return &converter{importer: im, latest: max(time.Now().UnixMilli(), im.source.QueuedMillis) + clockSlack.Milliseconds()}
}

func (c *converter) convert(run *apachestore.Run) error {
	for i := range run.Records {
		r := &run.Records[i]
		if millis := r.StoreMillis(); c.millis <= millis && millis <= c.latest {
			c.millis = millis
		} else if c.millis == 0 {
			return fmt.Errorf("the first message was stored at %v; check this machine's clock", time.UnixMilli(millis).Format(time.DateTime))
		} else {
			r.SetStoreMillis(c.millis)
			c.report.Retimed++
		}
		c.report.FirstMillis = cmp.Or(c.report.FirstMillis, c.millis)
		position := r.Position()
		size, err := c.rewrite(r)
		if _, isLayout := errors.AsType[*apachestore.LayoutError](err); err != nil && !isLayout {
			err = fmt.Errorf("the message at position %d of Apache's commit log cannot be imported: %w", position, err)
		}
		if err != nil {
			return err
		}
		if size > 0 {
			batch.Seal(r.Stored[:size])
		}
		batch.FillGap(r.Stored[size:], c.millis)
	}
	batch.FillGap(run.Blank, c.millis)
	return nil
}

// rewrite returns the size of what it leaves at the record's position: 0 for nothing.
func (c *converter) rewrite(r *apachestore.Record) (size int, err error) {
	t := c.catalog.topic(r.Name)
	switch t.role {
	case carried, gone:
		return c.enqueue(t, r)
	case delays, timers, halves, givenUp:
		return c.park(t.role, r)
	case foreign:
		return 0, layoutError("RocksDB for its transactions", r)
	case verdicts:
		for offset := range apachestore.Settled(r.Body()) {
			err = errors.Join(err, c.ledger.addVerdict(offset, c.millis))
		}
	case pops:
		err = c.noteRevived(t, r)
	case popRetries:
		err = c.notePopRetry(t, r)
	}
	c.report.Internal++
	return 0, err
}

func layoutError(layout string, r *apachestore.Record) error {
	return &apachestore.LayoutError{Layout: layout, Evidence: fmt.Sprintf("the record at position %d", r.Position())}
}

// enqueue deals with a record that was meant for consumers.
func (c *converter) enqueue(t *topic, r *apachestore.Record) (size int, err error) {
	if kind := r.SysFlag() & message.MaskTransaction; kind == message.FlagPrepared || kind == message.FlagRolledBack {
		c.report.Internal++ // Apache puts it in no queue.
		return 0, nil
	}
	q, err := c.catalog.queue(t, r.QueueID())
	if err != nil {
		return 0, err
	}
	deleted := c.wasDeleted(q, r)
	if !deleted {
		c.catalog.revive(t)
		deleted = t.role == gone
	}
	if err := c.noteCopy(r, !deleted); err != nil {
		return 0, err
	}
	switch offset := r.QueueOffset(); {
	case deleted:
		t.deleted++
		c.report.Deleted++
		return 0, nil
	case r.SysFlag()&message.MaskInnerBatch != 0:
		return 0, layoutError("batch consume queues", r)
	case r.IsLong():
		return 0, layoutError("the record format for long topics", r)
	case offset < 0 || q.next != 0 && offset != q.next:
		return 0, fmt.Errorf("it has offset %d in queue %d of %q, where %d is next; copy the store's consumequeue directory too if it is missing, or %s",
			offset, r.QueueID(), t.Name, q.next, apachestore.LiveWay)
	}
	q.next = r.QueueOffset() + 1
	if c.report.Messages++; strings.HasPrefix(t.Name, message.DeadLetterPrefix) {
		c.report.DeadLetters++
	}
	return len(r.Stored), nil
}

// wasDeleted reports whether a record went with an earlier topic of the same name. Apache keeps
// such records in its log, and begins the queues anew.
func (c *converter) wasDeleted(q *queue, r *apachestore.Record) bool {
	if q.source == nil {
		return c.source.WasQueued(r)
	}
	return q.source.First == 0 && r.Position() < q.source.FirstPosition
}

// noteCopy tells the ledger of a record that may be what a parked one became.
func (c *converter) noteCopy(r *apachestore.Record, kept bool) error {
	as := copied
	if !kept {
		as = copyLeftOut
	}
	if p := r.Properties(); bytes.Contains(p, delayTrace) || bytes.Contains(p, timerTrace) {
		if err := c.ledger.add(scheduledIdentity(r, r.Name), &event{kind: as, position: r.Position(), millis: c.millis}); err != nil {
			return err
		}
	}
	return c.noteCommit(r, r.Name, as)
}

func (c *converter) noteCommit(r *apachestore.Record, topic []byte, as kind) error {
	if r.SysFlag()&message.MaskTransaction != message.FlagCommitted {
		return nil
	}
	return c.ledger.add(halfIdentity(r, topic), &event{kind: as, position: r.Position(), millis: c.millis})
}

// park gives a record of a system topic the form of a parked message, which is always shorter.
func (c *converter) park(from role, r *apachestore.Record) (size int, err error) {
	p := r.Properties()
	name := p.Get(apachestore.PropertyRealTopic)
	t := c.catalog.topic(name)
	c.catalog.revive(t)
	e := event{position: r.Position(), millis: c.millis}
	id, repeats := scheduledIdentity(r, name), false
	switch from {
	case delays:
		err = c.describeDelay(&e, r)
	case timers:
		c.describeTimer(&e, r)
		repeats = len(p.Get(apachestore.PropertyRolls)) > 0
	default:
		c.describeHalf(&e, r, from == givenUp)
		id = halfIdentity(r, name)
		repeats = from == givenUp || e.checks > 0 || len(p.Get(apachestore.PropertyFirstOffset)) > 0
	}
	// A repeat stands for the message only if the first record has expired.
	if repeats && err == nil {
		repeats, err = c.ledger.knows(id)
	}
	switch key := p.Get(apachestore.PropertyRecalls); {
	case err != nil:
	case from == timers && len(key) > 0:
		if rest, ok := bytes.CutPrefix(key, name); ok && len(rest) > 0 && rest[0] == '+' {
			key = rest[1:]
		}
		e.kind = recall
		err = c.ledger.add(identity{key: key}, &e)
	case repeats:
		e.kind = repeated
		err = c.ledger.add(id, &e)
	case t.role == pops && !e.passed:
		err = c.notePop(r)
	case t.role == gone && len(name) > 0:
		t.deleted++
		c.report.Deleted++
		return 0, nil
	case t.role == carried:
		return c.rewriteParked(t, r, id, &e)
	}
	c.report.Internal++
	return 0, err
}

func (c *converter) rewriteParked(t *topic, r *apachestore.Record, id identity, e *event) (int, error) {
	m := r.Copy(t.Name)
	m.QueueID = int32(number(m.Properties, apachestore.PropertyRealQueue))
	if _, err := c.catalog.queue(t, m.QueueID); err != nil {
		return 0, err
	}
	c.properties = m.Properties.AppendWithout(c.properties[:0], apachestore.PropertyRealTopic, apachestore.PropertyRealQueue)
	if m.Properties = c.properties; e.kind == half {
		m.SysFlag = m.SysFlag&^message.MaskTransaction | message.FlagPrepared
	} else if err := c.noteCommit(r, []byte(t.Name), copied); err != nil { // A commit can be delayed.
		return 0, err
	}
	if e.kind != half && strings.HasPrefix(t.Name, message.RetryPrefix) {
		e.kind = retry
	}
	c.record = message.AppendRecord(c.record[:0], &m, &message.Placement{
		Position: e.position, QueueOffset: message.NotQueued, StoreMillis: c.millis, StoreHost: r.StoreHost(),
	})
	e.size = int32(len(c.record))
	// The identity borrows the bytes that are about to be replaced.
	if err := c.ledger.add(id, e); err != nil {
		return 0, err
	}
	return copy(r.Stored, c.record), nil
}

func (c *converter) describeDelay(e *event, r *apachestore.Record) error {
	level := max(r.QueueID(), 0) + 1
	policy := schedule.Policy{Levels: c.cfg.DelayLevels}
	e.kind, e.passed = delay, r.QueueOffset() < c.source.DelayOffsets[level]
	e.dueMillis = c.millis + policy.Level(int64(level)).Milliseconds()
	q := c.source.Queues[apachestore.QueueName{Topic: apachestore.ScheduleTopic, ID: r.QueueID()}]
	if q == nil {
		return nil
	}
	// The entry has the time that the broker's own levels gave.
	entry, err := q.Entry(r.QueueOffset())
	if entry.Position == e.position && entry.Code > 0 {
		e.dueMillis = entry.Code
	}
	return err
}

func (c *converter) describeTimer(e *event, r *apachestore.Record) {
	p := r.Properties()
	e.kind, e.slot = timer, number(p, message.PropertyReleasedFor)
	e.passed = e.slot < c.source.TimerMillis && r.QueueOffset() < c.source.TimerOffset
	// Where the exact time is lost, it is the end of the step, so that no timer is early.
	if e.dueMillis = number(p, message.PropertyDeliverAt); e.dueMillis <= e.slot || e.dueMillis > e.slot+timerSlot {
		e.dueMillis = e.slot + timerSlot
	}
}

func (c *converter) describeHalf(e *event, r *apachestore.Record, givenUp bool) {
	p := r.Properties()
	e.kind, e.checks = half, int32(number(p, apachestore.PropertyChecks))
	e.dueMillis = c.millis + max(number(p, message.PropertyImmunity)*1000, firstCheckMillis)
	if e.offset, e.givenUp = message.NotQueued, givenUp; !givenUp {
		e.offset = r.QueueOffset()
		e.passed = e.offset < c.source.Offsets[apachestore.Subscription{Topic: apachestore.HalfTopic, Group: apachestore.CheckGroup}][r.QueueID()]
	}
}

// number returns a property that is a time or a count, or else 0.
func number(p message.Properties, name string) int64 {
	n, err := strconv.ParseUint(string(p.Get(name)), 10, 50)
	if err != nil {
		return 0
	}
	return int64(n)
}
