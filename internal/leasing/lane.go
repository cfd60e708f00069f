package leasing

import (
	"cmp"
	"iter"
	"slices"
	"unique"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// Lane is one group's leases in one queue. It may be used only while [Table.Read] runs.
type Lane struct {
	key   control.GroupQueue
	next  message.QueueOffset
	pages []*page // by number
	count int
	// held counts the held leases by key.
	held    map[control.OrderKey]int
	changed map[int64]struct{} // the pages that differ from their rows
}

func newLane(key control.GroupQueue) *Lane {
	return &Lane{key: key, held: make(map[control.OrderKey]int), changed: make(map[int64]struct{})}
}

// Key names the lane.
func (l *Lane) Key() control.GroupQueue { return l.key }

// Next returns the cursor: each message before it has a lease, or is done with.
func (l *Lane) Next() message.QueueOffset { return l.next }

// Count returns the number of leases.
func (l *Lane) Count() int { return l.count }

// Held returns how many of them have yet to be delivered for the first time.
func (l *Lane) Held() (held int) {
	for _, p := range l.pages {
		held += p.held
	}
	return held
}

// CountBefore returns the number of leases before an offset.
func (l *Lane) CountBefore(offset message.QueueOffset) (count int) {
	at, within := l.searchPage(offset)
	for _, p := range l.pages[:at] {
		count += len(p.entries)
	}
	if within {
		i, _ := l.pages[at].search(offset)
		count += i
	}
	return count
}

// HeldKeys yields each key that has held leases, with their number.
func (l *Lane) HeldKeys() iter.Seq2[control.OrderKey, int] {
	return func(yield func(control.OrderKey, int) bool) {
		for key, count := range l.held {
			if !yield(key, count) {
				return
			}
		}
	}
}

// Get returns the lease at an offset, if there is one.
func (l *Lane) Get(offset message.QueueOffset) (Lease, bool) {
	if p, i := l.find(offset); p != nil {
		return p.lease(&p.entries[i]), true
	}
	return Lease{}, false
}

// Soonest returns a time before which no lease expires.
func (l *Lane) Soonest() int64 {
	soonest := int64(Never)
	for _, p := range l.pages {
		soonest = min(soonest, p.soonest)
	}
	return soonest
}

// Delivered yields, by offset, the delivered leases that expire no later than a time.
func (l *Lane) Delivered(byMillis int64) iter.Seq[Lease] {
	return func(yield func(Lease) bool) {
		for _, p := range l.pages {
			if p.soonest > byMillis || p.held == len(p.entries) {
				continue
			}
			for i := range p.entries {
				if e := &p.entries[i]; e.untilMillis != 0 && e.untilMillis <= byMillis && !yield(p.lease(e)) {
					return
				}
			}
		}
	}
}

// All yields, by offset, the leases whose key is wanted.
func (l *Lane) All(wanted func(control.OrderKey) bool) iter.Seq[Lease] {
	return func(yield func(Lease) bool) {
		for _, p := range l.pages {
			for i := range p.entries {
				if e := &p.entries[i]; wanted(e.key) && !yield(p.lease(e)) {
					return
				}
			}
		}
	}
}

// Floor returns the first offset that the group is not done with.
func (l *Lane) Floor() message.QueueOffset {
	if len(l.pages) == 0 {
		return l.next
	}
	return l.pages[0].offsetOf(&l.pages[0].entries[0])
}

func (l *Lane) searchPage(offset message.QueueOffset) (int, bool) {
	return slices.BinarySearchFunc(l.pages, int64(offset/pageOffsets), func(p *page, number int64) int { return cmp.Compare(p.number, number) })
}

func (l *Lane) find(offset message.QueueOffset) (*page, int) {
	if at, ok := l.searchPage(offset); ok && offset >= 0 {
		if i, ok := l.pages[at].search(offset); ok {
			return l.pages[at], i
		}
	}
	return nil, 0
}

// hold adds a held lease beyond all others.
func (l *Lane) hold(m *control.Granted, holder unique.Handle[string]) (*page, int) {
	number := int64(m.Offset / pageOffsets)
	if len(l.pages) == 0 || l.pages[len(l.pages)-1].number != number {
		l.pages = append(l.pages, &page{number: number, soonest: Never})
	}
	p := l.pages[len(l.pages)-1]
	e := entry{position: m.Position, key: m.Key, slot: uint8(m.Offset % pageOffsets), holder: p.holderIndex(holder)}
	if size := len(p.entries); size == cap(p.entries) { // append would round a full page up by a tenth.
		p.entries = append(make([]entry, 0, min(max(2*size, 4), pageOffsets)), p.entries...)
	}
	p.entries = append(p.entries, e)
	l.countHeld(p, m.Key, 1)
	l.count++
	l.changed[number] = struct{}{}
	return p, len(p.entries) - 1
}

func (l *Lane) countHeld(p *page, key control.OrderKey, by int) {
	p.held += by
	if l.held[key] += by; l.held[key] == 0 {
		delete(l.held, key)
	}
}

// expireAt sets when a lease expires, which makes it a delivered one.
func (l *Lane) expireAt(p *page, i int, millis int64) {
	e := &p.entries[i]
	was := e.untilMillis
	if e.untilMillis = millis; was == 0 {
		l.countHeld(p, e.key, -1)
	}
	if p.soonest = min(p.soonest, millis); was == p.soonest {
		p.resurvey(was)
	}
	l.changed[p.number] = struct{}{}
}

// resurvey follows the loss of a lease that expired first. Its neighbours mostly share its time.
func (p *page) resurvey(was int64) {
	if !slices.ContainsFunc(p.entries, func(e entry) bool { return e.untilMillis == was }) {
		p.survey()
	}
}

func (l *Lane) close(p *page, i int) {
	e := p.entries[i]
	if e.untilMillis == 0 {
		l.countHeld(p, e.key, -1)
	}
	l.count--
	l.changed[p.number] = struct{}{}
	if p.remove(i); len(p.entries) == 0 {
		at, _ := l.searchPage(p.offsetOf(&e))
		l.pages = slices.Delete(l.pages, at, at+1)
	} else if e.untilMillis == p.soonest {
		p.resurvey(e.untilMillis)
	}
}
