// Package offsetfile keeps a broadcasting consumer's offsets on local disk.
//
// The file is a JSON array of {"brokerName", "queueId", "topic", "offset"}. It is replaced whole,
// by a rename after a sync, so a crash leaves the old offsets or the new.
package offsetfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
)

// File is safe for concurrent use.
type File struct {
	path string
	// found has the queues that were in the file when it was opened.
	found []link.QueueName

	mu struct {
		sync.Mutex
		offsets map[link.QueueName]message.QueueOffset
		dirty   bool
	}
}

type row struct {
	link.QueueName
	Offset message.QueueOffset `json:"offset"`
}

// Open reads the offsets of one instance of a group, and proves that they can be written.
func Open(dir, group, instance string) (*File, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("make the directory for offsets: %w", err)
	}
	name := url.QueryEscape(group)
	if instance != "" {
		name += "@" + url.QueryEscape(instance)
	}
	f := &File{path: filepath.Join(dir, name+".json")}
	f.mu.offsets, f.mu.dirty = make(map[link.QueueName]message.QueueOffset), true
	data, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return f, f.Save()
	}
	if err == nil {
		f.mu.offsets, err = parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("the offsets in %s cannot be read (%w); mend the file, or delete it to start afresh", f.path, err)
	}
	f.found = slices.Collect(maps.Keys(f.mu.offsets))
	return f, f.Save()
}

// parse takes nothing for granted, since a queue or an offset that is guessed skips or repeats messages.
func parse(data []byte) (map[link.QueueName]message.QueueOffset, error) {
	if !utf8.Valid(data) {
		return nil, errors.New("it is not UTF-8")
	}
	var entries []json.RawMessage
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &entries); err != nil {
		return nil, err
	}
	offsets := make(map[link.QueueName]message.QueueOffset)
	for i, entry := range entries {
		r := row{link.QueueName{ID: -1}, -1}
		decoder := json.NewDecoder(bytes.NewReader(entry))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&r); err != nil {
			return nil, fmt.Errorf("entry %d: %w; the fields are brokerName, queueId, topic and offset", i+1, err)
		}
		r.Topic, r.Broker = strings.TrimSpace(r.Topic), strings.TrimSpace(r.Broker)
		if r.Topic == "" || r.Broker == "" || r.ID < 0 || r.Offset < 0 {
			return nil, fmt.Errorf("entry %d needs a topic, a brokerName, and a queueId and an offset of 0 or more", i+1)
		}
		if before, ok := offsets[r.QueueName]; ok && before != r.Offset {
			return nil, fmt.Errorf("entry %d gives its queue a second offset", i+1)
		}
		offsets[r.QueueName] = r.Offset
	}
	return offsets, nil
}

// Get returns a queue's offset, and false if it has none.
func (f *File) Get(q link.QueueName) (message.QueueOffset, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	offset, ok := f.mu.offsets[q]
	return offset, ok
}

// Alike returns the queues found at Open whose names differ from q's in the topic or the broker alone.
func (f *File) Alike(q link.QueueName) (alike []link.QueueName) {
	for _, other := range f.found {
		if other.ID == q.ID && (other.Topic == q.Topic) != (other.Broker == q.Broker) {
			alike = append(alike, other)
		}
	}
	return alike
}

// Set changes a queue's offset, which is durable after the next Save.
func (f *File) Set(q link.QueueName, offset message.QueueOffset) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.mu.offsets[q], f.mu.dirty = offset, true
}

// Save writes the file, if anything was set.
func (f *File) Save() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.mu.dirty {
		return nil
	}
	rows := make([]row, 0, len(f.mu.offsets))
	for q, offset := range f.mu.offsets {
		rows = append(rows, row{q, offset})
	}
	slices.SortFunc(rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.ID, b.ID))
	})
	data, err := json.MarshalIndent(rows, "", "  ")
	if err == nil {
		err = replace(f.path, append(data, '\n'))
	}
	if f.mu.dirty = err != nil; err != nil {
		return fmt.Errorf("save offsets: %w", err)
	}
	return nil
}

func replace(path string, data []byte) error {
	temp, err := os.Create(path + ".tmp")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp.Name(), path); err != nil {
		return err
	}
	// Not every system can sync a directory.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_, _ = dir.Sync(), dir.Close()
	}
	return nil
}
