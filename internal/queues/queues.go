// Package queues is the consume queues: for each queue offset, where its record lies in the log.
// It is a view, and can be rebuilt from the log.
//
// All queues share one Pebble database, so any number of them cost a few open files and one
// fsync. Entries are kept in chunks: the newest chunk of a queue fills in memory, and is stored
// when it is full or at a checkpoint. Big-endian:
//
//	key:   'q' | topic id u64 | queue id u32 | offset of the chunk's first entry u64
//	value: up to 128 × (position u64 | record size u32 | tag hash u32)
//
// An entry of size 0 stands for a message that had expired when the view was built, and one of
// size 1, which points into a gap, for a message that a salvage could not keep.
//
// One goroutine at a time calls Add, Drop and Checkpoint; the others are safe for concurrent use.
package queues

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	entrySize    = 16
	chunkEntries = 128
	chunkSize    = chunkEntries * entrySize
	recentChunks = 256

	chunkPrefix = 'q'
	queueKeyEnd = 13
	throughKey  = "c"
)

// Entry locates one message.
type Entry struct {
	Position message.Position
	Size     int32
	Tag      message.Hash
}

func parseEntry(b []byte) Entry {
	be := binary.BigEndian
	return Entry{message.Position(be.Uint64(b)), int32(be.Uint32(b[8:])), message.Hash(be.Uint32(b[12:]))}
}

func (e Entry) expired(start message.Position) bool { return e.Size == 0 || e.Position < start }

// View is the open consume queues.
type View struct {
	db      *kv.DB
	dir     string
	through commitlog.Mark
	recent  [recentChunks]recentChunk

	mu struct {
		sync.RWMutex
		tails map[control.Queue]*tail // written only by Add and Drop, so Add may read it unlocked
	}
}

type recentChunk struct {
	mu      sync.Mutex
	queue   control.Queue
	first   message.QueueOffset
	full    bool
	entries [chunkSize]byte
}

// tail is the chunk of a queue that is being filled.
type tail struct {
	mu      sync.Mutex
	first   message.QueueOffset
	entries []byte
	unsaved bool
}

// Open opens the view, or creates an empty one.
func Open(cfg kv.Config) (*View, error) {
	cfg.Uncompressed = true
	db, err := kv.Open(cfg)
	if err != nil {
		return nil, err
	}
	v := &View{db: db, dir: cfg.Dir}
	v.mu.tails = make(map[control.Queue]*tail)
	if err := db.ReadJSON([]byte(throughKey), &v.through); err != nil {
		_ = db.Close()
		return nil, err
	}
	return v, nil
}

// Through returns how much of the log the view held when it was opened; zero if none.
func (v *View) Through() commitlog.Mark { return v.through }

func chunkStart(offset message.QueueOffset) message.QueueOffset { return offset - offset%chunkEntries }

func chunkKey(q control.Queue, first message.QueueOffset) []byte {
	be := binary.BigEndian
	key := be.AppendUint64(append(make([]byte, 0, queueKeyEnd+8), chunkPrefix), uint64(q.Topic))
	return be.AppendUint64(be.AppendUint32(key, uint32(q.ID)), uint64(first))
}

// checkRow comes before a stored chunk is read.
func (v *View) checkRow(key, chunk []byte) error {
	if len(key) != queueKeyEnd+8 || len(chunk)%entrySize != 0 {
		return v.db.Damage(errors.New("a row is no chunk of a queue"))
	}
	return nil
}

// Add appends an entry. A queue's offsets come in order, from wherever the replay began.
func (v *View) Add(q control.Queue, offset message.QueueOffset, e Entry) (err error) {
	t := v.mu.tails[q]
	if t == nil {
		if t, err = v.loadTail(q, offset); err != nil {
			return err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	be := binary.BigEndian
	t.entries = be.AppendUint32(be.AppendUint32(be.AppendUint64(t.entries, uint64(e.Position)), uint32(e.Size)), uint32(e.Tag))
	if t.unsaved = len(t.entries) < chunkSize; !t.unsaved {
		err = v.db.Set(chunkKey(q, t.first), t.entries, pebble.NoSync)
		t.first, t.entries = t.first+chunkEntries, t.entries[:0]
	}
	return err
}

func (v *View) loadTail(q control.Queue, next message.QueueOffset) (*tail, error) {
	first := chunkStart(next)
	t := &tail{first: first, entries: make([]byte, (next-first)*entrySize)}
	if next > first {
		stored, err := v.db.Read(nil, chunkKey(q, first))
		if err != nil {
			return nil, err
		}
		copy(t.entries, stored)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.mu.tails[q] = t
	return t, nil
}

// chunk appends the entries that begin at first to dst.
func (v *View) chunk(dst []byte, q control.Queue, first message.QueueOffset) ([]byte, error) {
	v.mu.RLock()
	t := v.mu.tails[q]
	v.mu.RUnlock()
	if t != nil {
		t.mu.Lock()
		inMemory := t.first == first
		if inMemory {
			dst = append(dst, t.entries...)
		}
		t.mu.Unlock()
		if inMemory {
			return dst, nil
		}
	}
	return v.storedChunk(dst, q, first)
}

// storedChunk remembers full chunks, which never change, since a consumer reads each in several pulls.
func (v *View) storedChunk(dst []byte, q control.Queue, first message.QueueOffset) ([]byte, error) {
	c := &v.recent[(uint64(q.Topic)*31+uint64(q.ID))%recentChunks]
	c.mu.Lock()
	hit := c.full && c.queue == q && c.first == first
	if hit {
		dst = append(dst, c.entries[:]...)
	}
	if c.mu.Unlock(); hit {
		return dst, nil
	}
	key := chunkKey(q, first)
	out, err := v.db.Read(dst, key)
	if err == nil {
		err = v.checkRow(key, out[len(dst):])
	}
	if len(out)-len(dst) == chunkSize {
		c.mu.Lock()
		c.queue, c.first, c.full = q, first, true
		copy(c.entries[:], out[len(dst):])
		c.mu.Unlock()
	}
	return out, err
}

func (v *View) forgetRecent() {
	for i := range v.recent {
		c := &v.recent[i]
		c.mu.Lock()
		c.full = false
		c.mu.Unlock()
	}
}

// Read fills dst with the entries from an offset on, all of which must be there and unexpired.
func (v *View) Read(dst []Entry, q control.Queue, from message.QueueOffset) error {
	var buffer [chunkSize]byte
	var chunk []byte
	for i := range dst {
		offset := from + message.QueueOffset(i)
		if i == 0 || offset%chunkEntries == 0 {
			var err error
			if chunk, err = v.chunk(buffer[:0], q, chunkStart(offset)); err != nil {
				return err
			}
		}
		at := int(offset%chunkEntries) * entrySize
		if at >= len(chunk) || parseEntry(chunk[at:]).Size == 0 {
			return fmt.Errorf("%s is %w: it lacks offset %d of queue %d of the topic created at %d",
				v.dir, disk.ErrDamaged, offset, q.ID, q.Topic)
		}
		dst[i] = parseEntry(chunk[at:])
	}
	return nil
}

// FirstAfter returns a queue's first offset between from and end whose record lies at or after
// start, or end if there is none.
func (v *View) FirstAfter(q control.Queue, from, end message.QueueOffset, start message.Position) (message.QueueOffset, error) {
	// The tail is copied first: if it is stored meanwhile, the scan meets it there.
	tailFirst := chunkStart(end)
	tail, err := v.chunk(nil, q, tailFirst)
	if err != nil {
		return 0, err
	}
	found := end
	search := func(first message.QueueOffset, chunk []byte) (more bool) {
		for at := 0; at < len(chunk); at += entrySize {
			if !parseEntry(chunk[at:]).expired(start) {
				found = min(end, first+message.QueueOffset(at/entrySize))
				return false
			}
		}
		return true
	}
	search(tailFirst, tail)
	var bad error
	err = v.db.Scan(chunkKey(q, chunkStart(from)), chunkKey(q, tailFirst), func(key, chunk []byte) bool {
		bad = v.checkRow(key, chunk)
		return bad == nil && search(message.QueueOffset(binary.BigEndian.Uint64(key[queueKeyEnd:])), chunk)
	})
	return found, cmp.Or(err, bad)
}

// Checkpoint notes that the view holds the log up to through. The function that it returns
// makes this durable, and may run while Add goes on.
func (v *View) Checkpoint(through commitlog.Mark) (finish func() error, err error) {
	mark, err := json.Marshal(through)
	if err != nil {
		return nil, err
	}
	b := v.db.NewBatch()
	defer b.Close()
	for q, t := range v.mu.tails {
		if t.unsaved {
			t.unsaved = false
			_ = b.Set(chunkKey(q, t.first), t.entries, nil) // A plain batch's Set cannot fail.
		}
	}
	_ = b.Set([]byte(throughKey), mark, nil)
	return v.db.Flush, b.Commit(pebble.NoSync)
}

// Trim deletes the full chunks whose records all lie before start.
func (v *View) Trim(start message.Position) error {
	deleted := false
	defer func() {
		if deleted { // Forgetting touches half a megabyte.
			v.forgetRecent()
		}
	}()
	it, err := v.db.NewIter(&pebble.IterOptions{LowerBound: []byte{chunkPrefix}})
	if err != nil {
		return v.db.Classify(err)
	}
	for ok := it.First(); ok && err == nil; {
		if err = v.checkRow(it.Key(), it.Value()); err != nil {
			break
		}
		if chunk := it.Value(); len(chunk) == chunkSize && parseEntry(chunk[chunkSize-entrySize:]).expired(start) {
			err = v.db.DeleteSized(it.Key(), chunkSize, pebble.NoSync)
			deleted, ok = true, it.Next()
		} else {
			queue := it.Key()[:queueKeyEnd:queueKeyEnd]
			ok = it.SeekGE(append(binary.BigEndian.AppendUint64(queue, math.MaxUint64), 0))
		}
	}
	if closeErr := it.Close(); err == nil {
		err = closeErr
	}
	return v.db.Classify(err)
}

// Drop forgets queues that will never be read or added to again. Trim would leave their last chunks.
func (v *View) Drop(queues []control.Queue) error {
	b := v.db.NewBatch()
	defer b.Close()
	for _, q := range queues {
		v.mu.Lock()
		delete(v.mu.tails, q)
		v.mu.Unlock()
		if err := v.db.Scan(chunkKey(q, 0), chunkKey(q, math.MaxInt64), func(key, _ []byte) bool {
			_ = b.Delete(key, nil) // A plain batch's Delete cannot fail.
			return true
		}); err != nil {
			return err
		}
	}
	return b.Commit(pebble.NoSync)
}

// Close drops whatever came after the last finished checkpoint.
func (v *View) Close() error { return v.db.Close() }
