package replica_test

import (
	"errors"
	"log/slog"
	"net/netip"
	"testing"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

// The tests run in synctest bubbles, so their sleeps take no time.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	topicName     = "orders"
	flushInterval = 500 * time.Millisecond
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// member is a node on its store.
type member struct {
	*replica.Node
	store *store.Store
	disk  *disktest.Disk
	// mayFail is set by a test that has seen why it stopped.
	mayFail bool
}

func open(t *testing.T, d *disktest.Disk, founding *store.Founding, syncWrites bool, send func(*pb.Message)) *member {
	t.Helper()
	logger := slog.New(slog.DiscardHandler)
	cfg := store.Config{FS: d, Dir: "/data", SegmentBytes: 1 << 20, IndexSlots: 8, IndexEntries: 100, Founding: founding, Log: logger}
	if founding != nil {
		cfg.SegmentBytes = 700 * int64(founding.Node) // Each member has its own.
	}
	s, err := store.Open(cfg)
	must(t, err)
	node, err := replica.New(replica.Config{
		Log: s.Log(), Machine: s, StoreHost: netip.MustParseAddrPort("127.0.0.1:10911"),
		SyncWrites: syncWrites, FlushInterval: flushInterval, Send: send, Logger: logger,
	})
	must(t, err)
	m := &member{Node: node, store: s, disk: d}
	t.Cleanup(func() {
		if err := m.stop(); !m.mayFail {
			must(t, err)
		}
	})
	must(t, node.Start(func() {}))
	return m
}

func (m *member) stop() error { return errors.Join(m.Close(), m.store.Close()) }

func (m *member) createTopic(t *testing.T) {
	t.Helper()
	must(t, m.Record(&control.PutTopic{TopicConfig: control.TopicConfig{Name: topicName}, IfAbsent: true}))
}

func (m *member) queue() control.Queue { return m.store.State().Topic(topicName).Queue(0) }

type outcome chan error

func (o outcome) Done(err error) { o <- err }

// send proposes a message, with an offset so that the state has something to agree on.
func (m *member) send(body string, until replica.Until) outcome {
	done := make(outcome, 1) // A second outcome would block, and fail the test.
	m.Submit(done, until, func(b *replica.Batch) {
		at := b.AddMessage(m.queue(), &message.Message{Topic: topicName, Body: []byte(body)})
		b.AddControl(&control.Offsets{{GroupQueue: control.GroupQueue{Queue: m.queue()}, Next: at.QueueOffset}})
	})
	return done
}

func (m *member) bodies(t *testing.T) (bodies []string) {
	t.Helper()
	entries, _, err := m.store.Entries(make([]queues.Entry, 1000), m.queue(), 0)
	must(t, err)
	reader := m.store.NewReader()
	defer reader.Close()
	for _, e := range entries {
		_, r, err := reader.Append(nil, e)
		must(t, err)
		bodies = append(bodies, string(r.Body()))
	}
	return bodies
}
