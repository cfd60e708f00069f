package namesrv

import (
	"fmt"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// maxValueBytes bounds all keys and values together. Tools keep a line for each ordered topic.
const (
	maxValueBytes = 16 << 20
	valueOverhead = 64
)

type valueKey struct{ namespace, key string }

// values is what tools have put. Like the routes, it is not stored.
type values struct {
	byKey map[valueKey]string
	bytes int
}

func (k valueKey) cost(value string) int {
	return valueOverhead + len(k.namespace) + len(k.key) + len(value)
}

func readKey(f *remoting.FieldReader) valueKey { return valueKey{f.Text("namespace"), f.Text("key")} }

func (s *session) putValue(f *remoting.FieldReader) response {
	t := s.table
	key, value := readKey(f), f.Text("value")
	if err := f.Err(); err != nil {
		return failure(err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	v := &t.mu.values
	bytes := v.bytes + key.cost(value)
	if old, ok := v.byKey[key]; ok {
		bytes -= key.cost(old)
	}
	if bytes > maxValueBytes {
		return failure(fmt.Errorf("the name server keeps at most %d MiB of keys and values; delete some", maxValueBytes>>20))
	}
	v.byKey[key], v.bytes = value, bytes
	return response{}
}

func (s *session) getValue(f *remoting.FieldReader) response {
	t := s.table
	key := readKey(f)
	t.mu.RLock()
	defer t.mu.RUnlock()
	value, ok := t.mu.values.byKey[key]
	if !ok {
		return response{code: protocol.QueryNotFound, remark: fmt.Sprintf("the namespace %.100q has no key %.200q", key.namespace, key.key)}
	}
	return response{fields: remoting.Fields{}.With("value", value)}
}

func (s *session) deleteValue(f *remoting.FieldReader) response {
	t := s.table
	key := readKey(f)
	t.mu.Lock()
	defer t.mu.Unlock()
	if old, ok := t.mu.values.byKey[key]; ok {
		t.mu.values.bytes -= key.cost(old)
		delete(t.mu.values.byKey, key)
	}
	return response{}
}
