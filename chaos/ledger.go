//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// kind is a kind of message, and the name of its topic and its group.
type kind string

const (
	plain         kind = "plain"
	ordered       kind = "ordered"
	scheduled     kind = "scheduled"
	transactional kind = "transactional"
	retried       kind = "retried"
	leased        kind = "leased"
)

var kinds = []kind{plain, ordered, scheduled, transactional, retried, leased}

// rollsBack is the verdict of a transaction, which any check can work out again.
func rollsBack(id int) bool { return id%2 == 0 }

// awaitsCheck says that the sender leaves the verdict to the broker's check.
func awaitsCheck(id int) bool { return id%3 == 0 }

// place is an offset in a queue.
type place struct {
	topic  kind
	queue  int
	offset int64
}

func (p place) inQueue() place { return place{p.topic, p.queue, 0} }

// ledger is what the clients have seen, and the judge of it. It is safe for concurrent use.
type ledger struct {
	fail func(error)
	// furthest is the most that the broker's clock has been ahead, as a [time.Duration].
	furthest atomic.Int64

	mu       sync.Mutex
	messages []*entry      // by id
	holders  map[place]int // the message at each place
	// next is the offset after the furthest that an ordered consumer has had, and busy where one is at work.
	next map[place]int64
	busy map[place]bool
}

type entry struct {
	kind                         kind
	sender                       int
	began, due, acked, delivered time.Time
	at                           *place // in its own topic, once known
	refused, finished            bool
}

func newLedger(fail func(error)) *ledger {
	return &ledger{fail: fail, holders: make(map[place]int), next: make(map[place]int64), busy: make(map[place]bool)}
}

func (l *ledger) failf(format string, args ...any) { l.fail(violationf(format, args...)) }

// begin returns the id of a message that is about to be sent.
func (l *ledger) begin(k kind, sender int, due time.Time) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.messages = append(l.messages, &entry{kind: k, sender: sender, began: time.Now(), due: due})
	return len(l.messages) - 1
}

func (l *ledger) acknowledge(id int, at place) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.messages[id].acked = time.Now(); at.offset >= 0 {
		l.locate(id, at)
	}
}

// refuse notes a send that was said to have stored nothing.
func (l *ledger) refuse(id int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.messages[id].refused = true
	l.checkAllowed(id)
}

func (l *ledger) checkAllowed(id int) {
	switch m := l.messages[id]; {
	case m.delivered.IsZero():
	case m.refused:
		l.failf("the %s message %d was refused, and delivered", m.kind, id)
	case m.kind == transactional && rollsBack(id):
		l.failf("the transaction %d was rolled back, and delivered", id)
	}
}

// locate demands one message at each place, and one place for each message but its retries.
func (l *ledger) locate(id int, at place) {
	if other, taken := l.holders[at]; taken && other != id {
		l.failf("the messages %d and %d both have %+v", other, id, at)
	}
	l.holders[at] = id
	switch m := l.messages[id]; {
	case at.topic != m.kind:
	case m.at != nil && *m.at != at:
		l.failf("the %s message %d is stored twice, at %+v and %+v", m.kind, id, *m.at, at)
	default:
		m.at = &at
	}
}

// deliver reports whether this is a message's first delivery.
func (l *ledger) deliver(id int, at place, now time.Time) (first bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if id < 0 || id >= len(l.messages) {
		l.failf("the message at %+v was never sent", at)
		return false
	}
	m := l.messages[id]
	if first = m.delivered.IsZero(); first {
		m.delivered = now
	}
	l.locate(id, at)
	l.checkAllowed(id)
	switch queue := at.inQueue(); {
	case now.Add(time.Duration(l.furthest.Load())).Before(m.due):
		l.failf("the timer %d came %v early", id, m.due.Sub(now))
	case m.kind == leased && m.finished:
		l.failf("the leased message %d came again after its ack", id)
	case m.kind == ordered && at.offset > l.next[queue]:
		l.failf("an ordered consumer got %+v before offset %d", at, l.next[queue])
	case m.kind == ordered:
		l.next[queue] = max(l.next[queue], at.offset+1)
	}
	return first
}

// enter demands that an ordered queue have one consumer at a time, until the result is called.
func (l *ledger) enter(at place) (leave func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.busy[at.inQueue()] {
		l.failf("two ordered consumers are in the queue of %+v", at)
	}
	l.busy[at.inQueue()] = true
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.busy, at.inQueue())
	}
}

// finish notes that a consumer has succeeded with a message.
func (l *ledger) finish(id int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if id >= 0 && id < len(l.messages) {
		l.messages[id].finished = true
	}
}

// owed complains of the messages that consumers have yet to finish: all that are known to be stored.
func (l *ledger) owed() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var missing []string
	for id, m := range l.messages {
		if (!m.acked.IsZero() || m.at != nil) && !m.finished && (m.kind != transactional || !rollsBack(id)) {
			missing = append(missing, fmt.Sprintf("%s %d", m.kind, id))
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%d stored messages are not consumed, such as %s", len(missing), strings.Join(missing[:min(5, len(missing))], ", "))
	}
	return nil
}

// flowsSince reports whether a send that began after a time is acknowledged and consumed.
func (l *ledger) flowsSince(k kind, after time.Time) bool {
	return l.anySince(after, func(_ int, m *entry) bool { return m.kind == k && !m.acked.IsZero() && m.finished })
}

// inFlightSince reports whether the broker is in the middle of a message that was sent after a time:
// a timer that is not due, a transaction that waits for a check, or a retry or a lease that has begun.
func (l *ledger) inFlightSince(k kind, after time.Time) bool {
	return l.anySince(after, func(id int, m *entry) bool {
		if m.kind != k || m.acked.IsZero() || m.finished {
			return false
		}
		switch k {
		case scheduled:
			return time.Now().Before(m.due)
		case transactional:
			return awaitsCheck(id) && !rollsBack(id)
		default:
			return !m.delivered.IsZero()
		}
	})
}

func (l *ledger) anySince(after time.Time, is func(id int, m *entry) bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	from, _ := slices.BinarySearchFunc(l.messages, after, func(m *entry, t time.Time) int { return m.began.Compare(t) })
	for id := from; id < len(l.messages); id++ {
		if is(id, l.messages[id]) {
			return true
		}
	}
	return false
}

// moments returns when plain messages were acknowledged and first delivered, in order.
func (l *ledger) moments() (acked, delivered []time.Time) {
	for _, m := range l.messages {
		if m.kind == plain {
			acked, delivered = append(acked, m.acked), append(delivered, m.delivered)
		}
	}
	slices.SortFunc(acked, time.Time.Compare)
	slices.SortFunc(delivered, time.Time.Compare)
	return acked, delivered
}

// stored is what the replicas hold in the end.
type stored struct {
	// ends has the next offset of each queue, and messages the ids of those that have not expired.
	ends     map[place]int64
	messages map[place]int
}

// close compares the ledger with the stores.
func (l *ledger) close(s stored) error {
	if err := l.owed(); err != nil {
		return violation{err}
	}
	for at, id := range l.holders {
		if now, retained := s.messages[at]; slices.Contains(kinds, at.topic) && (at.offset >= s.ends[at.inQueue()] || retained && now != id) {
			return violationf("the message %d is no longer at %+v", id, at)
		}
	}
	// A send with no answer may be stored without having been delivered yet.
	var failure error
	l.fail = func(err error) { failure = err }
	for at, id := range s.messages {
		l.deliverLate(id, at)
	}
	for queue, end := range s.ends {
		for at := queue; at.offset < end; at.offset++ {
			if _, seen := l.holders[at]; !seen {
				return violationf("no consumer got %+v", at)
			}
		}
	}
	last := make(map[int]*entry) // by sender
	for id, m := range l.messages {
		if before := last[m.sender]; m.kind == ordered && !m.acked.IsZero() {
			if last[m.sender] = m; before != nil && (before.at.queue != m.at.queue || before.at.offset >= m.at.offset) {
				return violationf("the ordered message %d, at %+v, does not follow its predecessor at %+v", id, *m.at, *before.at)
			}
		}
	}
	return failure
}

func (l *ledger) deliverLate(id int, at place) {
	if id < 0 || id >= len(l.messages) {
		l.failf("the message at %+v was never sent", at)
		return
	}
	if m := l.messages[id]; m.delivered.IsZero() {
		m.delivered = time.Now()
	}
	l.locate(id, at)
	l.checkAllowed(id)
}

func (l *ledger) summary() string {
	acked, refused, unknown := make(map[kind]int), 0, 0
	for _, m := range l.messages {
		switch {
		case !m.acked.IsZero():
			acked[m.kind]++
		case m.refused:
			refused++
		default:
			unknown++
		}
	}
	var counts []string
	for _, k := range kinds {
		counts = append(counts, fmt.Sprintf("%d %s", acked[k], k))
	}
	return fmt.Sprintf("Acknowledged: %s. Refused: %d. Of unknown outcome: %d.", strings.Join(counts, ", "), refused, unknown)
}
