package state

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/goleak"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/kv"
	"github.com/contrailmq/contrail/internal/message"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func config(d *disktest.Disk) kv.Config {
	return kv.Config{FS: d, Dir: "/state", SyncLog: func() error { return nil }, Log: slog.New(slog.DiscardHandler)}
}

func open(t testing.TB, d *disktest.Disk) (*State, Checkpoint) {
	t.Helper()
	s, c, err := Open(config(d))
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s, c
}

var (
	queue0, queue1 = control.Queue{Topic: 100}, control.Queue{Topic: 100, ID: 1}
	place          = control.GroupQueue{Group: "billing", Queue: queue1}
	paid           = control.Filter{Language: "TAG", Expression: "paid"}
	checkpoint     = Checkpoint{commitlog.Mark{Index: 9, Term: 2, HeaderCRC: 7, Position: 2000}, control.Founders([]uint64{1}, nil), 50, 60, 1_700_000_000_000}
)

// sample applies records of every kind, saving after each so that removals reach the database.
func sample(t testing.TB, d *disktest.Disk) *State {
	s, _ := open(t, d)
	s.SetQueueEnd(queue1, 8)
	for i, r := range []control.Record{
		&control.PutTopic{TopicConfig: control.TopicConfig{Name: "orders", ReadQueues: 1}, IfAbsent: true},
		&control.PutTopic{TopicConfig: control.TopicConfig{Name: "orders", ReadQueues: 2}},
		&control.PutTopic{TopicConfig: control.TopicConfig{Name: "orders", ReadQueues: 3}, IfAbsent: true},
		&control.PutGroup{GroupConfig: control.GroupConfig{Name: "billing", MaxRetries: 1}, IfAbsent: true},
		&control.PutGroup{GroupConfig: control.GroupConfig{Name: "billing", MaxRetries: 2}},
		&control.PutGroup{GroupConfig: control.GroupConfig{Name: "billing", MaxRetries: 3}, IfAbsent: true},
		&control.Member{Group: "billing", Client: "stays"},
		&control.Member{Group: "billing", Client: "goes", Subscriptions: []control.Subscription{{Topic: "orders", Filter: paid}}},
		&control.Leave{Group: "billing", Client: "goes"},
		&control.Offsets{{GroupQueue: place, Next: 5}},
		&control.Locks{Group: "billing", Owner: "stays", Queues: []control.Queue{queue0, queue1}},
		&control.Locks{Group: "billing", Queues: []control.Queue{queue0}},
	} {
		must(t, s.Apply(message.Position(100+100*i), r))
		must(t, s.Save(checkpoint))
	}
	must(t, s.Flush())
	return s
}

func TestRulesHoldBeforeAndAfterPowerCut(t *testing.T) {
	d := disktest.New()
	live := sample(t, d)
	loaded, c := open(t, d.PowerCut(0, 0))
	if !reflect.DeepEqual(c, checkpoint) {
		t.Errorf("the checkpoint is %+v", c)
	}
	for _, s := range []*State{live, loaded} {
		if topic := s.Topic("orders"); topic.ID != 100 || topic.ReadQueues != 2 || len(s.Topics()) != 1 {
			t.Errorf("the topic is %+v", topic)
		}
		if group := s.Group("billing"); group.MaxRetries != 2 {
			t.Errorf("the group is %+v", group)
		}
		if members := s.Members(); len(members) != 1 || members[0].Client != "stays" {
			t.Errorf("the members are %+v", members)
		}
		if filter, _ := s.Subscription("billing", "orders"); filter != paid || len(s.Subscriptions()["billing"]) != 1 {
			t.Errorf("the subscription of a member that left is %+v", filter)
		}
		if offset, _ := s.Offset(place); offset != 5 || s.QueueEnds()[queue1] != 8 {
			t.Errorf("the offset is %d, and the ends are %v", offset, s.QueueEnds())
		}
		if locks := s.Locks(); !maps.Equal(locks, map[control.GroupQueue]string{place: "stays"}) {
			t.Errorf("the locks are %v", locks)
		}
	}
}

func TestGolden(t *testing.T) {
	var rows []byte
	must(t, sample(t, disktest.New()).db.Scan(nil, nil, func(key, value []byte) bool {
		rows = fmt.Appendf(rows, "%s=%s\n", key, value)
		return true
	}))
	disktest.Golden(t, "rows", rows)
}

func FuzzRows(f *testing.F) {
	must(f, sample(f, disktest.New()).db.Scan(nil, nil, func(key, value []byte) bool {
		f.Add(string(key), string(value))
		f.Add(string(key[:1]), "null")
		return true
	}))
	f.Add(checkpointKey, "{")
	f.Fuzz(func(t *testing.T, key, value string) {
		if key == "" {
			t.Skip("Pebble cannot flush an empty key, and every row has a prefix")
		}
		cfg := config(disktest.New())
		db, err := kv.Open(cfg)
		must(t, err)
		must(t, errors.Join(db.Set([]byte(key), []byte(value), pebble.NoSync), db.Flush(), db.Close()))
		s, _, err := Open(cfg)
		if errors.Is(err, disk.ErrDamaged) {
			return
		}
		must(t, err)
		defer func() { must(t, s.Close()) }()
		for _, topic := range s.Topics() {
			if topic == nil {
				t.Fatal("a topic is nil")
			}
		}
	})
}
