package offsets

import (
	"cmp"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
)

// Readers knows the readers that the log has spelled out.
type Readers interface {
	ReaderID(control.Reader) (id control.ReaderID, room bool)
}

// Pull is a group's latest pull from a queue. It is known only to the leader that served it.
type Pull struct {
	Client string
	From   message.QueueOffset
	Millis int64
	// Began is the From of the first pull that this leader served.
	Began message.QueueOffset
	// Given is the offset after the last message that was put to a filter, and Handed after the last
	// that passed it, or 0. If the group's offset is below Handed, it has been since WaitingMillis.
	Given, Handed message.QueueOffset
	WaitingMillis int64
}

// lane is one group's reading of one queue.
type lane struct {
	pull      Pull
	committed message.QueueOffset
	// last is its latest run in fresh, which the next pull of the same reader extends.
	last *run
}

type run struct {
	reader   control.Reader
	queue    control.Queue
	from, to message.QueueOffset
	millis   int64
	logged   bool
}

// Offered notes that a reader's pull has put the offsets from from up to to, if any, to its filter.
// handed is [Pull.Handed], or 0 if this pull says nothing of that. It must come before the reply, so
// that no commit of them can be logged first.
func (b *Book) Offered(reader *control.Reader, q control.Queue, from, to, handed message.QueueOffset) {
	now, key := time.Now().UnixMilli(), control.GroupQueue{Group: reader.Group, Queue: q}
	b.mu.Lock()
	defer b.mu.Unlock()
	l := b.mu.lanes[key]
	if l == nil {
		l = &lane{pull: Pull{Began: from}, committed: from}
		if next, ok := b.get(key); ok {
			l.committed = next
		}
		b.mu.lanes[key] = l
	}
	if l.pull.Client, l.pull.From, l.pull.Millis = reader.Client, from, now; from < to || handed > 0 {
		l.pull.Given = to
	}
	if handed > 0 {
		if l.committed >= l.pull.Handed {
			l.pull.WaitingMillis = now
		}
		l.pull.Handed = handed
	}
	if f := b.mu.fences[key]; f != nil && f.followed {
		f.read = max(f.read, to)
	}
	switch r := l.last; {
	case from >= to:
	case r != nil && !r.logged && r.to == from && r.reader == *reader:
		r.to = to
	default:
		l.last = &run{reader: *reader, queue: q, from: from, to: to, millis: now}
		b.mu.runs = append(b.mu.runs, l.last)
		ask(b.soon)
	}
}

// LastPull returns a group's latest pull from a queue, if this leader has served one.
func (b *Book) LastPull(key control.GroupQueue) (Pull, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if l := b.mu.lanes[key]; l != nil {
		return l.pull, true
	}
	return Pull{}, false
}

// takeRuns needs mu.
func (b *Book) takeRuns() []*run {
	runs := b.mu.runs
	for _, r := range runs {
		r.logged = true
	}
	b.mu.runs = nil
	return runs
}

// gather sorts runs by reader. Their ages are times until [addDeliveries] knows the batch's.
func (b *Book) gather(runs []*run) (record control.Deliveries) {
	slices.SortStableFunc(runs, func(x, y *run) int { return cmp.Compare(x.queue.Topic, y.queue.Topic) })
	places := make(map[control.Reader]int)
	for _, r := range runs {
		place, ok := places[r.reader]
		if !ok {
			reading := control.Reading{Reader: r.reader}
			var room bool
			if reading.ID, room = b.readers.ReaderID(r.reader); reading.ID == 0 && !room {
				reading.Reader = control.Reader{Group: r.reader.Group}
			}
			place, places[r.reader], record = len(record), len(record), append(record, reading)
		}
		record[place].Runs = append(record[place].Runs, control.Run{Queue: r.queue, From: r.from, To: r.to, AgoMillis: r.millis})
	}
	return record
}

func addDeliveries(batch *replica.Batch, record control.Deliveries) {
	for _, reading := range record {
		for i := range reading.Runs {
			reading.Runs[i].AgoMillis = max(batch.Millis()-reading.Runs[i].AgoMillis, 0)
		}
	}
	if len(record) > 0 {
		batch.AddControl(&record)
	}
}
