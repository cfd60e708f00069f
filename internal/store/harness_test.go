package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/netip"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/keyindex"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(400) // Thousands of stores come and go on a small heap.
	goleak.VerifyTestMain(m)
}

const (
	dataDir    = "/data"
	topicName  = "orders"
	queueCount = 2
)

type flushMode bool

const (
	asyncFlush flushMode = false
	syncFlush  flushMode = true
)

func config(fs disk.FS) store.Config {
	return store.Config{FS: fs, Dir: dataDir, SegmentBytes: 8 << 10, IndexSlots: 16, IndexEntries: 40, Log: slog.New(slog.DiscardHandler)}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// broker is a store under a lone node. Its messages are numbered from 0 in log order, and all
// about a message follows from its number, so a check needs to know only how many there are.
type broker struct {
	*store.Store
	t    testing.TB
	node *replica.Node
	// unstopped is all that the test's clean-up holds, or it would keep thousands of stores in memory.
	unstopped *atomic.Pointer[broker]
}

func tryStart(t testing.TB, cfg store.Config, mode flushMode) (*broker, error) {
	s, err := store.Open(cfg)
	if err != nil {
		return nil, err
	}
	node, err := replica.New(replica.Config{
		Log: s.Log(), Machine: s, StoreHost: netip.MustParseAddrPort("127.0.0.1:10911"),
		SyncWrites: bool(mode), FlushInterval: time.Hour, Logger: cfg.Log,
	})
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	unstopped := new(atomic.Pointer[broker])
	b := &broker{s, t, node, unstopped}
	if err := node.Start(func() {}); err != nil {
		return nil, errors.Join(err, b.stop())
	}
	unstopped.Store(b)
	t.Cleanup(func() {
		if b := unstopped.Load(); b != nil {
			_ = b.stop()
		}
	})
	return b, nil
}

func start(t testing.TB, fs disk.FS, mode flushMode) *broker {
	t.Helper()
	b, err := tryStart(t, config(fs), mode)
	must(t, err)
	return b
}

func (b *broker) stop() error {
	b.unstopped.Store(nil)
	return errors.Join(b.node.Close(), b.Close())
}

func (b *broker) queue(id int) control.Queue { return b.State().Topic(topicName).Queue(int32(id)) }

func key(n int) string { return fmt.Sprint("key-", n) }

func numbered(n int) *message.Message {
	properties := message.AppendProperty(nil, message.PropertyKeys, key(n)+" all")
	return &message.Message{
		Topic: topicName, QueueID: int32(n % queueCount), BornHost: netip.MustParseAddrPort("127.0.0.1:1"),
		Body:       []byte(strings.Repeat(fmt.Sprintf("<%d>", n), 1+n*37%200)),
		Properties: message.AppendProperty(properties, message.PropertyTags, "tag"),
	}
}

// count returns how many messages were ever stored.
func (b *broker) count() (n int) {
	for _, end := range b.QueueEnds() {
		n += int(end)
	}
	return n
}

// trySend stores the next messages in one entry, which also commits their count as an offset.
func (b *broker) trySend(count int) error {
	if b.State().Topic(topicName) == nil {
		put := &control.PutTopic{TopicConfig: control.TopicConfig{Name: topicName, ReadQueues: queueCount, WriteQueues: queueCount}}
		if err := b.node.Commit(func(batch *replica.Batch) { batch.AddControl(put) }); err != nil {
			return err
		}
	}
	first := b.count()
	return b.node.Commit(func(batch *replica.Batch) {
		for n := first; n < first+count; n++ {
			batch.AddMessage(b.queue(n%queueCount), numbered(n))
		}
		batch.AddControl(&control.Offsets{{GroupQueue: b.tally(), Next: message.QueueOffset(first + count)}})
	})
}

func (b *broker) tally() control.GroupQueue {
	return control.GroupQueue{Group: "tally", Queue: b.queue(0)}
}

// send stores messages, up to three to an entry.
func (b *broker) send(count int) {
	b.t.Helper()
	for ; count > 0; count -= 3 {
		must(b.t, b.trySend(min(count, 3)))
	}
}

// trim expires all but the last segments, and waits until their files are gone.
func (b *broker) trim(keep int) {
	b.t.Helper()
	marks := b.Boundaries()
	must(b.t, b.node.Record(&control.Trim{Before: marks[len(marks)-keep].Position}))
	must(b.t, b.Checkpoint())
}

func (b *broker) entry(n int) queues.Entry {
	b.t.Helper()
	e, ok, err := b.Entry(b.queue(n%queueCount), message.QueueOffset(n/queueCount))
	if err != nil || !ok {
		b.t.Fatalf("message %d has no entry: %v", n, err)
	}
	return e
}

func (b *broker) search(key string) (positions []message.Position) {
	b.t.Helper()
	q := keyindex.Query{Key: key, UntilMillis: math.MaxInt64}
	must(b.t, b.SearchIndex(q, func(c keyindex.Candidate) bool {
		positions = append(positions, c.Position)
		return true
	}))
	return positions
}

// verify checks that the log, the queues, the index and the state tell one story, and returns
// the numbers of the oldest message and of the next.
func (b *broker) verify() (first, end int) {
	t := b.t
	t.Helper()
	if b.State().Topic(topicName) == nil {
		if b.count() > 0 || len(b.search("all")) > 0 {
			t.Fatal("there are messages but no topic")
		}
		return 0, 0
	}
	for id := range queueCount {
		bounds, err := b.Bounds(b.queue(id))
		must(t, err)
		first, end = first+int(bounds.First), end+int(bounds.End)
	}
	if tally, _ := b.State().Offset(b.tally()); int(tally) != end {
		t.Fatalf("the state counts %d messages, and the queues %d", tally, end)
	}
	reader := b.NewReader()
	defer reader.Close()
	positions := b.Leases().Positions(0, b.Start(), math.MaxInt) // They outlive the log.
	for n := first; n < end; n++ {
		e := b.entry(n)
		_, r, err := reader.Append(nil, e)
		must(t, err)
		if !bytes.Equal(r.Body(), numbered(n).Body) || e.Position < b.Start() || e.Tag != message.TagHash([]byte("tag")) {
			t.Fatalf("message %d has the entry %+v and the body %.20q", n, e, r.Body())
		}
		for _, read := range []func([]byte, message.Position) ([]byte, message.Record, error){reader.AppendAt, reader.AppendClaimed} {
			if got, _, err := read([]byte("x"), e.Position); err != nil || string(got) != "x"+string(r.Bytes()) {
				t.Fatalf("message %d reads differently by position: %v", n, err)
			}
		}
		if !slices.Contains(b.search(key(n)), e.Position) {
			t.Fatalf("message %d is not found by its key", n)
		}
		positions = append(positions, e.Position)
	}
	slices.Reverse(positions)
	if got := b.search("all"); !slices.Equal(got, positions) {
		t.Fatalf("the index has %v, and the queues %v", got, positions)
	}
	return first, end
}

func (b *broker) expect(first, end int) {
	b.t.Helper()
	if gotFirst, gotEnd := b.verify(); gotFirst != first || gotEnd != end {
		b.t.Fatalf("the store holds messages %d to %d, want %d to %d", gotFirst, gotEnd, first, end)
	}
}

// logBuffer is a log that can be read while it is written.
type logBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, p...)
	return len(p), nil
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text)
}

func loggingConfig(fs disk.FS) (store.Config, *logBuffer) {
	cfg, logged := config(fs), new(logBuffer)
	cfg.Log = slog.New(slog.NewTextHandler(logged, nil))
	return cfg, logged
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want one line with %q", err, part)
		}
	}
}
