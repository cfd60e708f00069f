package importer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/apachestore"
	"github.com/contrailmq/contrail/internal/batch"
	"github.com/contrailmq/contrail/internal/message"
)

// clockSlack is how far ahead of this machine's clock, and of Apache's checkpoint, a store time is believed.
const clockSlack = 24 * time.Hour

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
