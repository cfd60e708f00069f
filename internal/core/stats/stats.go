// Package stats counts what a broker has done since it started, for any front end to show.
//
// Counting is atomic adds, made once for a run of sends or a pull and not for each message. Memory
// is bounded: beyond the limits, traffic is counted in one series with an empty name, and a series
// that has been idle for a day makes room.
package stats

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
	"time"
)

// The most series that are told apart.
const (
	MaxTopics  = 10_000
	MaxReaders = 20_000
)

// Flow is messages, and the bytes of their bodies.
type Flow struct{ Messages, Bytes Meter }

// Add counts some messages.
func (f *Flow) Add(messages, bytes int64) {
	f.Messages.Add(messages)
	f.Bytes.Add(bytes)
}

func (f *Flow) sample(ticks int) {
	f.Messages.sample(ticks)
	f.Bytes.sample(ticks)
}

// Topic is what went into a topic.
type Topic struct {
	// In is acknowledged sends, of which Timers were delayed, Halves transactional and Normal neither.
	// Each has its own counter, since a difference of two could be seen to fall.
	In                     Flow
	Normal, Timers, Halves atomic.Int64
	// Repeats are the sends, which are no part of In, and the commits that de-duplication stored no copy of.
	Repeats atomic.Int64
	// Released counts the timers and retries that fell due.
	Released, Commits, Rollbacks atomic.Int64
}

// ReaderKey names one group's reading of one topic.
type ReaderKey struct{ Topic, Group string }

// Reader is what a group took from a topic.
type Reader struct {
	Out Flow
	// SendBacks counts failed deliveries, of which DeadLetters were a message's last.
	SendBacks   Meter
	DeadLetters atomic.Int64
}

// Mornings is a total as it stood at the last two local midnights, or 0 for one before the start.
type Mornings struct{ Yesterday, Today int64 }

// Registry is one broker's statistics. It is safe for concurrent use.
type Registry struct {
	Started time.Time
	In, Out Flow
	// Pulls that found messages, and those that found none.
	PullHits, PullMisses Meter
	Timers, Released     Meter
	// In microseconds. SendLatency runs from reading a send to its acknowledgement, EndToEnd from
	// a message's entering its queue to a delivery, and PullLatency covers the reading alone.
	SendLatency, EndToEnd, QueryLatency, PullLatency Histogram
	// MessageSize is in bytes of body.
	MessageSize Histogram

	topics  family[string, Topic]
	readers family[ReaderKey, Reader]

	mu struct {
		sync.Mutex
		ticks   int
		times   samples // when each sample was taken
		in, out Mornings
	}
}

// New returns a registry, which has rates over the whole time since now until it is run.
func New() *Registry {
	r := &Registry{Started: time.Now()}
	r.topics.limit, r.readers.limit = MaxTopics, MaxReaders
	for i := range r.mu.times {
		r.mu.times[i] = r.Started.UnixMilli()
	}
	return r
}

// Topic returns a topic's series, to count in. It must not be kept.
func (r *Registry) Topic(name string) *Topic { return r.topics.get(name) }

// Reader is [Registry.Topic] for a group's reading of a topic.
func (r *Registry) Reader(topic, group string) *Reader { return r.readers.get(ReaderKey{topic, group}) }

// FindTopic returns a topic's series, or nil if it has none of its own.
func (r *Registry) FindTopic(name string) *Topic { return r.topics.find(name) }

// FindReader is [Registry.FindTopic] for a group's reading of a topic.
func (r *Registry) FindReader(topic, group string) *Reader {
	return r.readers.find(ReaderKey{topic, group})
}

// Topics yields every topic's series, in no order.
func (r *Registry) Topics() iter.Seq2[string, *Topic] { return r.topics.all }

// Readers yields every reader's series, in no order.
func (r *Registry) Readers() iter.Seq2[ReaderKey, *Reader] { return r.readers.all }

// Failed counts a delivery that its consumer sent back.
func (r *Registry) Failed(topic, group string, dead bool) {
	reader := r.Reader(topic, group)
	if reader.SendBacks.Add(1); dead {
		reader.DeadLetters.Add(1)
	}
}

// Forget drops the series of a topic, or of a group. The other name is empty.
func (r *Registry) Forget(topic, group string) {
	if topic != "" {
		r.topics.drop(topic)
	}
	for key := range r.readers.all {
		if key != (ReaderKey{}) && (key.Topic == topic || key.Group == group) {
			r.readers.drop(key)
		}
	}
}

// Mornings returns the past totals of messages in and out.
func (r *Registry) Mornings() (in, out Mornings) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.mu.in, r.mu.out
}

// Run samples the meters until ctx ends.
func (r *Registry) Run(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			r.sample(time.Now())
		}
	}
}

func (r *Registry) sample(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.UnixMilli(r.mu.times[0]).YearDay() != now.YearDay() {
		r.mu.in, r.mu.out = Mornings{r.mu.in.Today, r.In.Messages.Load()}, Mornings{r.mu.out.Today, r.Out.Messages.Load()}
	}
	r.mu.ticks++
	ticks := r.mu.ticks
	r.mu.times.push(ticks, now.UnixMilli())
	r.In.sample(ticks)
	r.Out.sample(ticks)
	for _, m := range [...]*Meter{&r.PullHits, &r.PullMisses, &r.Timers, &r.Released} {
		m.sample(ticks)
	}
	idle := func(m *Meter) bool { return m.Load() == m.past[sampleOf[Day]] }
	for name, t := range r.topics.all {
		if t.In.sample(ticks); r.topics.full() && idle(&t.In.Messages) {
			r.topics.drop(name)
		}
	}
	for key, reader := range r.readers.all {
		reader.SendBacks.sample(ticks)
		if reader.Out.sample(ticks); r.readers.full() && idle(&reader.Out.Messages) {
			r.readers.drop(key)
		}
	}
}
