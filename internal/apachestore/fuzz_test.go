package apachestore

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/contrailmq/contrail/internal/message"
)

func FuzzRun(f *testing.F) {
	be := binary.BigEndian
	record := message.AppendRecord(nil, &message.Message{Topic: "orders", Body: []byte("paid")}, &message.Placement{})
	long := slices.Insert(bytes.Clone(record), 92, 0)
	be.PutUint32(long, uint32(len(long)))
	be.PutUint32(long[4:], longMagic)
	f.Add(be.AppendUint32(be.AppendUint32(record, 8), blankMagic), uint16(0))
	f.Add(long, uint16(100))
	f.Fuzz(func(t *testing.T, data []byte, rest uint16) {
		var run Run
		need, problem := run.split(data, int64(rest))
		size := 0
		for _, r := range run.Records {
			if r.SetStoreMillis(7); r.Position() != message.Position(size) || r.StoreMillis() != 7 {
				t.Fatalf("the record at %d says %d, at the time %d", size, r.Position(), r.StoreMillis())
			}
			size += len(r.Stored)
		}
		if size += len(run.Blank); size != len(run.Data) || size == 0 && problem == "" && need <= len(data) {
			t.Fatalf("the parts have %d of %d bytes; it needs %d", size, len(run.Data), need)
		}
	})
}

func FuzzQueue(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\x00\x00\x7f\xff\xff\xff\x00\x00\x00\x00\x00\x00\x00\x00" + "01234567\x00\x00\x01\x0001234567"))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := os.WriteFile(filepath.Join(dir, "00000000000000000040"), data, 0o600); err != nil {
			t.Fatal(err)
		}
		q, last, err := readQueue(dir)
		if err != nil {
			t.Fatal(err)
		}
		if q == nil {
			return
		}
		defer q.Close()
		if got, err := q.Entry(q.End - 1); got != last || last.Size <= 0 || q.First < 2 {
			t.Fatalf("from %d to %d, the last entry is %v or %v, %v", q.First, q.End, last, got, err)
		}
	})
}

func FuzzConfig(f *testing.F) {
	f.Add([]byte(`{"offsetTable":{"orders@billing":{0:5}},"subscriptionGroupTable":{"a":{"retryMaxTimes":3}},"topicConfigTable":{"b":{"perm":6}}}`), "%RETRY%a_b")
	f.Fuzz(func(t *testing.T, data []byte, topic string) {
		_, _ = parseJSON[offsetsFile](data)
		groups, _ := parseJSON[groupsFile](data)
		topics, _ := parseJSON[topicsFile](data)
		c := Config{Topics: topics.Topics, Groups: groups.Groups}
		if sub, ok := c.PopRetries(topic); ok && len(message.RetryPrefix+sub.Group+"_"+sub.Topic) != len(topic) {
			t.Fatalf("%q was taken for %+v", topic, sub)
		}
	})
}

func FuzzSystemBodies(f *testing.F) {
	f.Add("ck", []byte(`{"c":"billing","t":"orders","so":4,"n":2,"d":[0,3],"bm":1}`))
	f.Add("d", []byte("4,17,"))
	f.Fuzz(func(t *testing.T, tag string, body []byte) {
		if p, _ := ParsePop([]byte(tag), body); len(p.Offsets) > max(len(body), 64) {
			t.Fatalf("%d bytes gave %d offsets", len(body), len(p.Offsets))
		}
		for offset := range Settled(body) {
			if offset < 0 {
				t.Fatal(offset)
			}
		}
	})
}
