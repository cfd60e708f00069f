package consume

import (
	"cmp"
	"errors"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/core/topics"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/store"
)

// Limits on one read. It returns at least one message, however large.
const (
	maxMessages = 32
	maxBytes    = 256 << 10
	// A filter that selects little ends the read after so many entries, or bytes of records.
	maxScanned      = 16_000
	maxScannedBytes = 4 << 20
)

// Outcome says how a read ended.
type Outcome uint8

// The outcomes of a read.
const (
	Found Outcome = iota
	// NothingNew says that the queue ends at the offset asked for.
	NothingNew
	// AllFiltered says that there were messages, and the filter selected none.
	AllFiltered
	// TooSmall and TooLarge say that the offset lies outside the queue; Next is the nearest in it.
	// They also send a consumer on, forwards or back, to the offset of a reset.
	TooSmall
	TooLarge
)

// Result describes a read.
type Result struct {
	Outcome Outcome
	// Next is where the consumer goes on.
	Next message.QueueOffset
	store.Bounds
}

// AtEnd reports whether nothing was found and only a new message can change that.
func (r *Result) AtEnd() bool {
	return (r.Outcome == NothingNew || r.Outcome == AllFiltered) && r.Next == r.End
}

// Recipient is the way by which a pull's answer leaves.
type Recipient interface {
	// Reserve may wait for memory. It is given the size of an answer's first record, before that is read.
	Reserve(bytes int) error
	// Takes returns why an answer would not be delivered. It is asked after each read, since that
	// may have taken seconds, and what it refuses is not recorded.
	Takes() error
}

// Pull is one request for messages. It is not safe for concurrent use.
type Pull struct {
	// Recipient may be nil, which takes all.
	Recipient Recipient

	service *Service
	key     control.GroupQueue
	topic   string
	reader  control.Reader
	// recorded is unset for a tool, whose reading is no delivery.
	recorded bool
	filter   *filter.Filter
	asked    message.QueueOffset
	from     message.QueueOffset // beyond what earlier reads have filtered out
	// committed came along with the pull, unless it is negative.
	committed message.QueueOffset
	// again is set after the first read.
	again bool
}

// Commit commits an offset that came along with the pull.
func (p *Pull) Commit(next message.QueueOffset) {
	p.committed = next
	p.service.commit(p.key, next, nil)
}

// Watch has wake called once the queue grows beyond the last read, or returns nil if it has.
// wake must not block.
func (p *Pull) Watch(wake func()) *store.Watch {
	return p.service.Store.Watch(p.key.Queue, p.from, wake)
}

// Read appends up to count records to dst. It steps over one that cannot be read only after a salvage.
func (p *Pull) Read(dst []byte, count int) ([]byte, Result, error) {
	from := p.from
	var got delivery
	dst, r, err := p.find(dst, count, &got)
	if p.Recipient != nil {
		err = cmp.Or(p.Recipient.Takes(), err)
	}
	if p.recorded && err == nil && !got.began.IsZero() {
		if p.filter == nil && r.Outcome == NothingNew {
			got.end = p.from // It has had all before that, though perhaps not from this leader.
		}
		p.service.Offsets.Offered(&p.reader, p.key.Queue, from, p.from, got.end)
		p.count(&got)
	}
	return dst, r, err
}

// find leaves got alone unless it reads the queue.
func (p *Pull) find(dst []byte, count int, got *delivery) ([]byte, Result, error) {
	s := p.service
	if err := p.recheck(); err != nil {
		return dst, Result{}, err
	}
	if p.topic == topics.Schedule {
		return p.readDelayed(dst, count)
	}
	if to, moved := s.Offsets.Redirect(p.key, p.from, p.committed); moved {
		_, bounds, err := s.Store.Entries(nil, p.key.Queue, 0)
		if p.from < to {
			return dst, Result{TooSmall, to, bounds}, err
		}
		return dst, Result{TooLarge, to, bounds}, err
	}
	got.began = time.Now()
	return p.read(dst, count, got)
}

// recheck refuses a held pull whose group was paused, or whose topic was deleted, meanwhile.
func (p *Pull) recheck() error {
	if !p.again {
		p.again = true
		return nil
	}
	if g := p.service.Groups.Find(p.key.Group); g != nil && g.Paused {
		return errPaused(g.Name)
	}
	_, err := p.service.Topics.Get(p.topic)
	return err
}

// delivery measures one read.
type delivery struct {
	began time.Time
	ages  stats.Tally
	bytes int64
	// end is the offset after its last message.
	end message.QueueOffset
}

func (p *Pull) count(got *delivery) {
	registry := p.service.Stats
	if got.ages.Count == 0 {
		registry.PullMisses.Add(1)
		return
	}
	registry.PullHits.Add(1)
	registry.PullLatency.Observe(time.Since(got.began).Microseconds(), 1)
	registry.EndToEnd.Merge(&got.ages)
	registry.Out.Add(got.ages.Count, got.bytes)
	registry.Reader(p.topic, p.key.Group).Out.Add(got.ages.Count, got.bytes)
}

func (p *Pull) read(dst []byte, count int, got *delivery) (_ []byte, r Result, err error) {
	s := p.service
	s.AwaitAcknowledged()
	reader := s.Store.NewReader()
	defer reader.Close()
	read := reading{reader: &reader, recipient: p.Recipient, filter: p.filter, out: dst, start: len(dst), wanted: min(max(count, 1), maxMessages)}
	if end, lost := s.Rewinds.atPull(p.key, p.from); lost {
		_, r.Bounds, err = s.Store.Entries(nil, p.key.Queue, 0)
		r.Outcome, r.Next = TooLarge, max(end, r.First)
		return dst, r, err
	}
	for start := p.from; err == nil && !read.full && p.from-start < maxScanned; {
		var room [128]queues.Entry
		entries := room[:]
		if p.filter == nil {
			entries = room[:read.wanted]
		}
		if entries, r.Bounds, err = s.Store.Entries(entries, p.key.Queue, p.from); len(entries) == 0 || err != nil {
			break
		}
		var taken int
		taken, err = read.take(entries, got)
		if p.from += message.QueueOffset(taken); errors.Is(err, store.ErrExpired) {
			return p.afterExpiry(read.out, read.start, r)
		}
		if p.from == r.End {
			break
		}
	}
	if len(read.out) > len(dst) {
		err = nil // The next pull meets it first.
	}
	return read.out, p.result(r.Bounds, len(read.out) > len(dst)), err
}

// afterExpiry ends a read that retention overtook.
func (p *Pull) afterExpiry(out []byte, start int, r Result) (_ []byte, _ Result, err error) {
	_, r.Bounds, err = p.service.Store.Entries(nil, p.key.Queue, 0)
	return out, p.result(r.Bounds, len(out) > start), err
}

func (p *Pull) result(b store.Bounds, found bool) Result {
	switch {
	case found:
		return Result{Found, p.from, b}
	case p.from < b.First:
		return Result{TooSmall, b.First, b}
	case p.from > b.End:
		return Result{TooLarge, b.End, b}
	case p.from > p.asked:
		return Result{AllFiltered, p.from, b}
	}
	return Result{NothingNew, p.from, b}
}

// reading gathers records.
type reading struct {
	reader    *store.Reader
	recipient Recipient
	filter    *filter.Filter
	out       []byte
	start     int // of the records in out
	wanted    int
	scanned   int // bytes
	full      bool
}

// take returns how many of the entries it has dealt with.
func (r *reading) take(entries []queues.Entry, got *delivery) (int, error) {
	for i, e := range entries {
		if r.full {
			return i, nil
		}
		if !r.filter.MaySelect(e.Tag) {
			continue
		}
		if have := len(r.out) - r.start; have > 0 && have+int(e.Size) > maxBytes {
			r.full = true
			return i, nil
		} else if have == 0 && r.recipient != nil {
			if err := r.recipient.Reserve(int(e.Size)); err != nil {
				return i, err
			}
		}
		out, record, err := r.reader.Append(r.out, e)
		if errors.Is(err, store.ErrLost) {
			continue
		}
		if err != nil {
			return i, err
		}
		if r.filter.Selects(record.Properties()) {
			r.out = out
			r.wanted--
			got.ages.Observe(got.began.UnixMicro() - record.StoreMillis()*1000)
			got.bytes, got.end = got.bytes+int64(len(record.Body())), record.QueueOffset()+1
		} else {
			r.out = out[:len(r.out)]
		}
		r.scanned += int(e.Size)
		r.full = r.wanted == 0 || r.scanned >= maxScannedBytes
	}
	return len(entries), nil
}
