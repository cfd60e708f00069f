package queues

import (
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

// lostSize is that of an entry which stands for a lost message.
const lostSize = 1

// Skip brings a queue up to an offset, with entries that point into the first gap after its last.
// It is called like Add. A queue that has no entry simply begins later.
func (v *View) Skip(q control.Queue, next message.QueueOffset, gaps control.Spans) (err error) {
	t := v.mu.tails[q]
	if t != nil && t.end() >= next {
		return nil
	}
	end, last, err := v.lastBefore(q, next)
	if n := len(t.bytes()); n > 0 {
		end, last = t.end(), parseEntry(t.entries[n-entrySize:])
	}
	if gaps = gaps.After(last.Position); err != nil || last.Size == 0 || end == next {
		return err
	}
	if len(gaps) == 0 {
		return v.db.Damage(errors.New("a queue lacks entries that no salvage accounts for"))
	}
	for lost := (Entry{Position: max(gaps[0].From, last.Position), Size: lostSize}); end < next && err == nil; end++ {
		err = v.Add(q, end, lost)
	}
	return err
}

func (t *tail) end() message.QueueOffset {
	return t.first + message.QueueOffset(len(t.entries)/entrySize)
}

func (t *tail) bytes() []byte {
	if t == nil {
		return nil
	}
	return t.entries
}

// lastBefore returns a queue's last stored entry before an offset, and the offset after that.
func (v *View) lastBefore(q control.Queue, next message.QueueOffset) (end message.QueueOffset, last Entry, err error) {
	it, err := v.db.NewIter(&pebble.IterOptions{LowerBound: chunkKey(q, 0), UpperBound: chunkKey(q, next)})
	if err != nil {
		return 0, last, v.db.Classify(err)
	}
	if it.Last() && len(it.Value()) >= entrySize {
		if err := v.checkRow(it.Key(), it.Value()); err != nil {
			return 0, last, errors.Join(err, it.Close())
		}
		_, first := parseChunkKey(it.Key())
		end = min(next, first+message.QueueOffset(len(it.Value())/entrySize))
		last = parseEntry(it.Value()[(end-first-1)*entrySize:])
	}
	return end, last, v.db.Classify(it.Close())
}

func parseChunkKey(key []byte) (control.Queue, message.QueueOffset) {
	be := binary.BigEndian
	return control.Queue{Topic: control.TopicID(be.Uint64(key[1:])), ID: int32(be.Uint32(key[9:]))}, message.QueueOffset(be.Uint64(key[queueKeyEnd:]))
}

// Each visits the stored entries, queue by queue, until visit returns false.
func (v *View) Each(visit func(control.Queue, message.QueueOffset, Entry) bool) error {
	var bad error
	err := v.db.Scan([]byte{chunkPrefix}, nil, func(key, chunk []byte) bool {
		if bad = v.checkRow(key, chunk); bad != nil {
			return false
		}
		q, offset := parseChunkKey(key)
		for ; len(chunk) > 0; chunk, offset = chunk[entrySize:], offset+1 {
			if e := parseEntry(chunk); e.Size != 0 && !visit(q, offset, e) {
				return false
			}
		}
		return true
	})
	return errors.Join(err, bad)
}
