// Package leasing is the state store's table of leases: for each group and queue, a cursor and the
// messages behind it that the group is not done with.
//
// Records are conditional, and are judged here. So whoever proposes one needs no view of what is
// sequenced and not yet applied, and learns the outcome by reading the table afterwards.
//
// Leases are in memory, at 32 bytes each, and are stored with each checkpoint. Big-endian keys:
//
//	'v' | topic id u64 | queue id u32 | group                   the cursor, u64
//	'w' | topic id u64 | queue id u32 | page u64 | group        the leases among 256 offsets
//
// One goroutine at a time changes and saves the table; reads are safe for concurrent use.
package leasing

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	cursorPrefix = 'v'
	pagePrefix   = 'w'
	queueKeyEnd  = 13
)

// Table is the open table.
type Table struct {
	mu struct {
		sync.RWMutex
		lanes map[control.Queue]map[string]*Lane // then by group
		count int
	}
	// Owned by the applier.
	changed map[*Lane]struct{}
	dropped []*Lane
}

// Open reads the leases in a state store's database.
func Open(db *kv.DB) (*Table, error) {
	t := &Table{changed: make(map[*Lane]struct{})}
	t.mu.lanes = make(map[control.Queue]map[string]*Lane)
	var rowErr error
	err := db.Scan([]byte{cursorPrefix}, []byte{pagePrefix + 1}, func(key, row []byte) bool {
		if err := t.load(key, row); err != nil {
			rowErr = db.Damage(fmt.Errorf("the row %q: %w", key, err))
		}
		return rowErr == nil
	})
	return t, errors.Join(err, rowErr)
}

func (t *Table) load(key, row []byte) error {
	be := binary.BigEndian
	if len(key) < queueKeyEnd {
		return errMalformed
	}
	q, rest := control.Queue{Topic: control.TopicID(be.Uint64(key[1:])), ID: int32(be.Uint32(key[9:]))}, key[queueKeyEnd:]
	if key[0] == cursorPrefix && len(row) == 8 {
		t.add(control.GroupQueue{Group: string(rest), Queue: q}).next = message.QueueOffset(be.Uint64(row))
		return nil
	}
	if key[0] == cursorPrefix || len(rest) < 8 || t.mu.lanes[q][string(rest[8:])] == nil {
		return errMalformed
	}
	p, err := parsePage(int64(be.Uint64(rest)), row)
	if err != nil {
		return err
	}
	l := t.mu.lanes[q][string(rest[8:])]
	for _, e := range p.entries {
		if e.untilMillis == 0 {
			l.countHeld(p, e.key, 1)
		}
	}
	l.pages, l.count = append(l.pages, p), l.count+len(p.entries)
	t.mu.count += len(p.entries)
	return nil
}

// add needs mu.
func (t *Table) add(key control.GroupQueue) *Lane {
	if t.mu.lanes[key.Queue] == nil {
		t.mu.lanes[key.Queue] = make(map[string]*Lane)
	}
	l := newLane(key)
	t.mu.lanes[key.Queue][key.Group] = l
	return l
}

func (l *Lane) cursorKey() []byte {
	return append(appendQueue([]byte{cursorPrefix}, l.key.Queue), l.key.Group...)
}

func (l *Lane) pageKey(number int64) []byte {
	return append(binary.BigEndian.AppendUint64(appendQueue([]byte{pagePrefix}, l.key.Queue), uint64(number)), l.key.Group...)
}

func appendQueue(dst []byte, q control.Queue) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, uint64(q.Topic)), uint32(q.ID))
}

// Save adds all changes to the batch of a checkpoint. A plain batch's Set and Delete cannot fail.
func (t *Table) Save(b *pebble.Batch) {
	for _, l := range t.dropped {
		_ = b.Delete(l.cursorKey(), nil)
		for number := range l.changed {
			_ = b.Delete(l.pageKey(number), nil)
		}
	}
	var row []byte
	for l := range t.changed {
		_ = b.Set(l.cursorKey(), binary.BigEndian.AppendUint64(row[:0], uint64(l.next)), nil)
		for number := range l.changed {
			if at, ok := l.searchPage(message.QueueOffset(number * pageOffsets)); ok {
				row = l.pages[at].appendRow(row[:0])
				_ = b.Set(l.pageKey(number), row, nil)
			} else {
				_ = b.Delete(l.pageKey(number), nil)
			}
		}
		l.changed = make(map[int64]struct{})
	}
	clear(t.changed)
	t.dropped = nil
}
