package importer

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/contrailmq/contrail/internal/apachestore"
	"github.com/contrailmq/contrail/internal/core/schedule"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	// timerSlot is the step of Apache's wheel. A timer is filed under the last step before its time.
	timerSlot = 1000
	// firstCheckMillis is how long Apache leaves a half message alone.
	firstCheckMillis = 6000
)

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
