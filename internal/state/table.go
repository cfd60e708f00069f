package state

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

// codec turns a key or a value into bytes and back.
type codec[T any] struct {
	append func(dst []byte, v T) []byte
	parse  func(b []byte) (T, error)
}

// table is a map that lives in memory and is stored under one key prefix.
type table[K comparable, V any] struct {
	prefix  byte
	key     codec[K]
	value   codec[V]
	rows    map[K]V
	changed map[K]struct{}
}

// storedTable is a table of any type.
type storedTable interface {
	load(db *kv.DB) error
	save(b *pebble.Batch)
}

func newTable[K comparable, V any](prefix byte, key codec[K], value codec[V]) *table[K, V] {
	return &table[K, V]{prefix, key, value, make(map[K]V), make(map[K]struct{})}
}

func (t *table[K, V]) put(k K, v V) {
	t.rows[k], t.changed[k] = v, struct{}{}
}

func (t *table[K, V]) remove(k K) {
	if _, ok := t.rows[k]; ok {
		delete(t.rows, k)
		t.changed[k] = struct{}{}
	}
}

func (t *table[K, V]) load(db *kv.DB) (err error) {
	scanErr := db.Scan([]byte{t.prefix}, []byte{t.prefix + 1}, func(key, value []byte) bool {
		k, keyErr := t.key.parse(key[1:])
		v, valueErr := t.value.parse(value)
		if err = errors.Join(keyErr, valueErr); err != nil {
			err = db.Damage(fmt.Errorf("the row %q: %w", key, err))
		}
		t.rows[k] = v
		return err == nil
	})
	return errors.Join(scanErr, err)
}

// save adds the changed rows to a batch. A plain batch's Set and Delete cannot fail.
func (t *table[K, V]) save(b *pebble.Batch) {
	var key, value []byte
	for k := range t.changed {
		key = t.key.append(append(key[:0], t.prefix), k)
		if v, ok := t.rows[k]; ok {
			value = t.value.append(value[:0], v)
			_ = b.Set(key, value, nil)
		} else {
			_ = b.Delete(key, nil)
		}
	}
	clear(t.changed)
}

var errShort = errors.New("it is too short")

// within names something inside a group. Group names hold no zero byte.
type within struct{ group, name string }

const queueSize = 12

var (
	textCodec = codec[string]{
		func(dst []byte, s string) []byte { return append(dst, s...) },
		func(b []byte) (string, error) { return string(b), nil },
	}
	withinCodec = codec[within]{
		func(dst []byte, w within) []byte { return append(append(append(dst, w.group...), 0), w.name...) },
		func(b []byte) (within, error) {
			group, name, _ := strings.Cut(string(b), "\x00")
			return within{group, name}, nil
		},
	}
	offsetCodec = codec[message.QueueOffset]{
		func(dst []byte, o message.QueueOffset) []byte { return binary.BigEndian.AppendUint64(dst, uint64(o)) },
		func(b []byte) (message.QueueOffset, error) {
			if len(b) < 8 {
				return 0, errShort
			}
			return message.QueueOffset(binary.BigEndian.Uint64(b)), nil
		},
	}
	queueCodec = codec[control.Queue]{
		func(dst []byte, q control.Queue) []byte {
			return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(dst, uint64(q.Topic)), uint32(q.ID))
		},
		func(b []byte) (control.Queue, error) {
			if len(b) < queueSize {
				return control.Queue{}, errShort
			}
			return control.Queue{Topic: control.TopicID(binary.BigEndian.Uint64(b)), ID: int32(binary.BigEndian.Uint32(b[8:]))}, nil
		},
	}
	groupQueueCodec = codec[control.GroupQueue]{
		func(dst []byte, k control.GroupQueue) []byte {
			return append(queueCodec.append(dst, k.Queue), k.Group...)
		},
		func(b []byte) (control.GroupQueue, error) {
			q, err := queueCodec.parse(b)
			return control.GroupQueue{Group: string(b[min(queueSize, len(b)):]), Queue: q}, err
		},
	}
)

func jsonCodec[T any]() codec[T] {
	return codec[T]{
		func(dst []byte, v T) []byte {
			text, err := json.Marshal(v)
			if err != nil {
				panic(err) // The rows hold nothing that JSON cannot.
			}
			return append(dst, text...)
		},
		func(b []byte) (v T, err error) {
			if !bytes.HasPrefix(b, []byte("{")) { // null would leave a nil pointer.
				return v, errors.New("it is not a JSON object")
			}
			err = json.Unmarshal(b, &v)
			return v, err
		},
	}
}
