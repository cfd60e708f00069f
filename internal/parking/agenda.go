package parking

import (
	"encoding/binary"
	"math"
	"sync"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// lookAheadMillis bounds how far beyond the present one call of Due searches for the next row.
const lookAheadMillis = 1000

// slot orders what is due.
type slot struct {
	millis   int64
	position message.Position
}

var never = slot{math.MaxInt64, 0}

func (s slot) key(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(append(dst, duePrefix), uint64(s.millis)), uint64(s.position))
}

func (s slot) min(other slot) slot {
	if other.millis < s.millis || other.millis == s.millis && other.position < s.position {
		return other
	}
	return s
}

// agenda remembers where the due rows begin. Deleted rows linger in Pebble, and would otherwise be
// stepped over again at every look.
type agenda struct {
	earlier chan struct{}

	mu    sync.Mutex
	floor slot // no row that Due has yet to return lies below it
}

func (a *agenda) lower(to slot) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if lowest := a.floor.min(to); lowest != a.floor {
		a.floor = lowest
		select {
		case a.earlier <- struct{}{}:
		default:
		}
	}
}

// Earlier has a value once [Lot.NextMillis] may have fallen.
func (a *agenda) Earlier() <-chan struct{} { return a.earlier }

// NextMillis returns a time before which nothing is due.
func (a *agenda) NextMillis() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.floor.millis
}

// Rewind has [Lot.Due] return again what it has returned and is still due.
func (a *agenda) Rewind() { a.lower(slot{}) }

// Due appends the next messages that are due at a time to dst, earliest first, until take returns
// false for one that it should leave. It returns each once. One goroutine at a time calls it.
func (l *Lot) Due(dst []control.Parked, nowMillis int64, take func(*control.Parked) bool) ([]control.Parked, error) {
	l.mu.Lock()
	from := l.floor
	l.floor = never // So that it shows what is added meanwhile.
	l.mu.Unlock()

	next := slot{nowMillis + lookAheadMillis, 0}
	var err error
	if from.min(next) == next {
		next = from
	} else {
		err = l.scanRows(from.key(nil), next.key(nil), func(p control.Parked) bool {
			if dst = append(dst, p); p.DueMillis <= nowMillis && take(&dst[len(dst)-1]) {
				return true
			}
			dst, next = dst[:len(dst)-1], slot{p.DueMillis, p.Position}
			return false
		})
	}
	if err != nil {
		dst, next = nil, from
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.floor = l.floor.min(next)
	return dst, err
}
