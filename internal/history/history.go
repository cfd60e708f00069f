// Package history is the state store's record of what consumers did: which client was given which
// offsets under which filter, and when each group's offset moved. It is kept by ranges, so a
// message costs it nothing of its own, and it expires with the log.
//
// Events gather in memory and are stored with each checkpoint, by blocks of offsets, so that one
// short scan finds all that concerns a message. Big-endian keys:
//
//	'h' | topic id u64 | queue id u32 | block u64 | position of the checkpoint u64    packed events
//	'r' | reader id u64                                                               JSON
//	'H'                                                                               JSON
//
// One goroutine at a time applies and saves; reads are safe for concurrent use.
package history

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	eventPrefix  = 'h'
	readerPrefix = 'r'
	summaryKey   = "H"

	// MaxReaders bounds the readers that are told apart at one time.
	MaxReaders = 200_000
	// useStep is how much log may pass before a reader's last use is stored again.
	useStep = 64 << 20
)

// Gap is the start of a leader whose predecessor stopped without logging its last deliveries.
type Gap struct {
	Millis   int64            `json:"millis"`
	Position message.Position `json:"position"`
}

type summary struct {
	LastReader control.ReaderID `json:"lastReader"`
	Recording  bool             `json:"recording"`
	Gaps       []Gap            `json:"gaps,omitempty"`
}

type readerRow struct {
	control.Reader
	// UsedBefore lies beyond the last record that names the reader.
	UsedBefore message.Position `json:"usedBefore"`
}

// History is the open history.
type History struct {
	db *kv.DB

	mu struct {
		sync.RWMutex
		summary
		readers map[control.ReaderID]*readerRow
		ids     map[control.Reader]control.ReaderID
		changed map[control.ReaderID]struct{}
		recent  map[block]*packer // the events since saved
		saved   message.Position
	}
}

// Open reads the history in a state store's database, whose checkpoint is at a position.
func Open(db *kv.DB, checkpoint message.Position) (*History, error) {
	h := &History{db: db}
	m := &h.mu
	m.readers, m.ids = make(map[control.ReaderID]*readerRow), make(map[control.Reader]control.ReaderID)
	m.changed, m.recent, m.saved = make(map[control.ReaderID]struct{}), make(map[block]*packer), checkpoint
	var rowErr error
	err := db.Scan([]byte{readerPrefix}, []byte{readerPrefix + 1}, func(key, value []byte) bool {
		row := new(readerRow)
		if len(key) != 9 || json.Unmarshal(value, row) != nil {
			rowErr = db.Damage(errors.New("a reader's row cannot be read"))
			return false
		}
		id := control.ReaderID(binary.BigEndian.Uint64(key[1:]))
		m.readers[id], m.ids[row.Reader] = row, id
		return true
	})
	return h, errors.Join(err, rowErr, db.ReadJSON([]byte(summaryKey), &m.summary))
}

// Moment places a record in the log and in time.
type Moment struct {
	Position message.Position
	Millis   int64
}

// AddDeliveries applies a record of deliveries.
func (h *History) AddDeliveries(at Moment, d control.Deliveries) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, reading := range d {
		id := reading.ID
		if id == 0 {
			id = h.intern(reading.Reader)
		}
		h.use(id, at.Position)
		for _, run := range reading.Runs {
			h.add(run.Queue, event{Offered, id, run.From, run.To, at.Millis - run.AgoMillis, Term{}})
		}
	}
}

// AddCommits applies a record of offsets. before gives each as it was until then.
func (h *History) AddCommits(at Moment, offsets control.Offsets, before func(control.GroupQueue) (message.QueueOffset, bool)) {
	h.addMoves(at, offsets, before, Began, Passed)
}

// AddReset is [History.AddCommits] for an operator's offsets.
func (h *History) AddReset(at Moment, offsets control.Offsets, before func(control.GroupQueue) (message.QueueOffset, bool)) {
	h.addMoves(at, offsets, before, Skipped, Skipped)
}

func (h *History) addMoves(at Moment, offsets control.Offsets, before func(control.GroupQueue) (message.QueueOffset, bool), first, forwards Kind) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var id control.ReaderID
	for i, o := range offsets {
		if i == 0 || o.Group != offsets[i-1].Group {
			id = h.intern(control.Reader{Group: o.Group})
			h.use(id, at.Position)
		}
		switch old, ok := before(o.GroupQueue); {
		case !ok:
			h.add(o.Queue, event{first, id, 0, o.Next, at.Millis, Term{}})
		case old < o.Next:
			h.add(o.Queue, event{forwards, id, old, o.Next, at.Millis, Term{}})
		default:
			h.add(o.Queue, event{Rewound, id, o.Next, old, at.Millis, Term{}})
		}
	}
}

// SetRecording applies a [control.Recording].
func (h *History) SetRecording(at Moment, on bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if on && h.mu.Recording {
		h.mu.Gaps = append(h.mu.Gaps, Gap{at.Millis, at.Position})
	}
	h.mu.Recording = on
}

// Trim forgets the readers and gaps that only expired messages could need.
func (h *History) Trim(start message.Position) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.mu.Gaps = slices.DeleteFunc(slices.Clone(h.mu.Gaps), func(g Gap) bool { return g.Position < start })
	for id, row := range h.mu.readers {
		if row.UsedBefore < start {
			delete(h.mu.readers, id)
			delete(h.mu.ids, row.Reader)
			h.mu.changed[id] = struct{}{}
		}
	}
}

func (h *History) intern(r control.Reader) control.ReaderID {
	m := &h.mu
	if m.ids[r] == 0 {
		m.LastReader++
		m.ids[r], m.readers[m.LastReader] = m.LastReader, &readerRow{Reader: r}
	}
	return m.ids[r]
}

func (h *History) use(id control.ReaderID, position message.Position) {
	if row := h.mu.readers[id]; row != nil && row.UsedBefore <= position {
		row.UsedBefore, h.mu.changed[id] = position+useStep, struct{}{}
	}
}

// ReaderID returns a reader's id, or 0 if it has none. room says whether it can be given one.
func (h *History) ReaderID(r control.Reader) (id control.ReaderID, room bool) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.mu.ids[r], len(h.mu.readers) < MaxReaders
}

// Gaps returns the unexpired gaps, oldest first.
func (h *History) Gaps() []Gap {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.mu.Gaps
}

// Save has commit store all changes in the batch of the checkpoint at a position. commit calls
// fill with that batch.
func (h *History) Save(checkpoint message.Position, commit func(fill func(*pebble.Batch)) error) error {
	m := &h.mu
	err := commit(func(b *pebble.Batch) { // A plain batch's Set and Delete cannot fail.
		for at, p := range m.recent {
			_ = b.Set(at.key(checkpoint), p.bytes, nil)
		}
		for id := range m.changed {
			if key := binary.BigEndian.AppendUint64([]byte{readerPrefix}, uint64(id)); m.readers[id] == nil {
				_ = b.Delete(key, nil)
			} else {
				_ = b.Set(key, mustJSON(m.readers[id]), nil)
			}
		}
		_ = b.Set([]byte(summaryKey), mustJSON(&m.summary), nil)
	})
	if err == nil {
		m.Lock()
		defer m.Unlock()
		m.recent, m.saved = make(map[block]*packer), checkpoint
		clear(m.changed)
	}
	return err
}

func mustJSON(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // The rows hold nothing that JSON cannot.
	}
	return text
}
