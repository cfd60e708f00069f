package apachestore

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"

	"github.com/contrailmq/contrail/internal/message"
)

const (
	entrySize = 20
	// aheadEntries are read at a time, for a caller who goes along a queue.
	aheadEntries = 200
)

// QueueName names one queue of a topic.
type QueueName struct {
	Topic string
	ID    int32
}

// Entry is a consume queue's pointer to a record. The zero value stands for none.
type Entry struct {
	Position message.Position
	Size     int32
	// Code is the hash of the tag, or in [ScheduleTopic] the due time.
	Code int64
}

func parseEntry(b []byte) Entry {
	be := binary.BigEndian
	return Entry{message.Position(be.Uint64(b)), int32(be.Uint32(b[8:])), int64(be.Uint64(b[12:]))}
}

// isPadding reports whether the entry stands before the first of a queue that begins within a file.
func (e Entry) isPadding() bool { return e.Size == math.MaxInt32 }

// Queue is a consume queue. After a kill it may lack the last records of the log.
type Queue struct {
	// First and End bound the offsets that it has, some of whose records may have expired.
	First, End message.QueueOffset
	// FirstPosition is where the record at First lies or lay.
	FirstPosition message.Position

	files []file
	open  openFile
	ahead []byte // the entries that begin at from
	from  message.QueueOffset
}

// Entry returns the entry at an offset. It leaves a file open until Close.
func (q *Queue) Entry(offset message.QueueOffset) (_ Entry, err error) {
	if offset < q.First || offset >= q.End {
		return Entry{}, nil
	}
	if offset < q.from || int(offset-q.from) >= len(q.ahead)/entrySize {
		if q.from = offset; cap(q.ahead) == 0 {
			q.ahead = make([]byte, aheadEntries*entrySize)
		}
		if q.ahead, err = q.read(q.ahead[:cap(q.ahead)], offset); len(q.ahead) < entrySize {
			return Entry{}, err
		}
	}
	return parseEntry(q.ahead[(offset-q.from)*entrySize:]), nil
}

// Close frees what Entry holds. The queue can still be used.
func (q *Queue) Close() {
	q.open.close()
	q.ahead = nil
}

func (q *Queue) read(p []byte, offset message.QueueOffset) ([]byte, error) {
	at := int64(offset) * entrySize
	i := fileAt(q.files, at)
	if i < 0 {
		return nil, nil
	}
	return q.open.read(q.files[i], p, at-q.files[i].base)
}

func (q *Queue) lone(offset message.QueueOffset) (Entry, error) {
	b, err := q.read(make([]byte, entrySize), offset)
	if len(b) < entrySize {
		return Entry{}, err
	}
	return parseEntry(b), nil
}

// search returns the first offset from low up to high whose entry is late, or high.
func (q *Queue) search(low, high message.QueueOffset, late func(Entry) bool) (message.QueueOffset, error) {
	for low < high {
		middle := low + (high-low)/2
		e, err := q.lone(middle)
		if err != nil {
			return 0, err
		}
		if late(e) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low, nil
}

// readQueue returns a queue with its last entry, or nil if it has none.
func readQueue(dir string) (q *Queue, last Entry, err error) {
	files, err := listFiles(dir)
	if len(files) == 0 || err != nil {
		return nil, last, err
	}
	q = &Queue{files: files}
	defer q.Close()
	low, high := message.QueueOffset(files[0].base/entrySize), message.QueueOffset(files[len(files)-1].end()/entrySize)
	if q.End, err = q.search(low, high, func(e Entry) bool { return e.Size <= 0 }); err != nil {
		return nil, last, err
	}
	if q.First, err = q.search(low, q.End, func(e Entry) bool { return !e.isPadding() }); err != nil || q.First == q.End {
		return nil, last, err
	}
	first, firstErr := q.lone(q.First)
	last, err = q.lone(q.End - 1)
	q.FirstPosition = first.Position
	return q, last, errors.Join(firstErr, err)
}

func (s *Store) findQueues() error {
	s.Queues = make(map[QueueName]*Queue)
	root := filepath.Join(s.dir, queuesDir)
	topics, err := os.ReadDir(root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, topic := range topics {
		if topic.Type().IsRegular() {
			continue
		}
		ids, err := os.ReadDir(filepath.Join(root, topic.Name()))
		if err != nil {
			return err
		}
		for _, entry := range ids {
			id, notNumber := strconv.ParseUint(entry.Name(), 10, 31)
			if notNumber != nil {
				continue
			}
			q, last, err := readQueue(filepath.Join(root, topic.Name(), entry.Name()))
			if err != nil {
				return err
			}
			if q != nil {
				s.Queues[QueueName{topic.Name(), int32(id)}] = q
				s.queued = max(s.queued, last.Position+message.Position(last.Size))
			}
		}
	}
	return err
}

// WasQueued reports whether a record must have reached a consume queue on disk. If no queue has it
// all the same, its topic was deleted.
func (s *Store) WasQueued(r *Record) bool {
	return r.Position() < s.queued && (s.Clean || r.StoreMillis() < s.QueuedMillis)
}
