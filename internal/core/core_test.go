package core

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/consume"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/core/produce"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

// These tests run in synctest bubbles: time.Sleep moves a fake clock, and takes no time.

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// testBroker is a broker on a disk that can crash.
type testBroker struct {
	*Broker
	t     *testing.T
	cfg   Config
	disk  *disktest.Disk
	close func() error
}

func testConfig(t *testing.T, sets ...string) Config {
	settings, _, err := config.Load("", append([]string{"storePathRootDir=/data", "maxHashSlotNum=100"}, sets...))
	check(t, err)
	return Config{Settings: settings, Addr: netip.MustParseAddrPort("127.0.0.1:10911"), Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
}

func open(t *testing.T, cfg Config, d *disktest.Disk) *testBroker {
	t.Helper()
	cfg.FS = d
	broker, err := Open(cfg)
	check(t, err)
	b := &testBroker{broker, t, cfg, d, sync.OnceValue(broker.Close)}
	t.Cleanup(func() { check(t, b.close()) })
	return b
}

func lone(t *testing.T, sets ...string) *testBroker {
	return open(t, testConfig(t, sets...), disktest.New())
}

// after opens the broker again on what a crash left of its disk.
func (b *testBroker) after(crashed *disktest.Disk) *testBroker {
	check(b.t, b.close())
	return open(b.t, b.cfg, crashed)
}

func (b *testBroker) killed() *testBroker { return b.after(b.disk.Kill()) }

// submit sends to queue 0 of a topic. properties are names and values in turn.
func (b *testBroker) submit(topic, body string, properties ...string) (*produce.Run, replica.Outcome) {
	send := produce.Send{TopicName: []byte(topic), Template: []byte(message.TemplateTopic), TemplateQueues: 1}
	send.Body, send.BornHost = []byte(body), b.cfg.Addr
	for pair := range slices.Chunk(properties, 2) {
		send.Properties = message.AppendProperty(send.Properties, pair[0], pair[1])
	}
	run, done := b.Producer.NewRun(), make(replica.Outcome, 1)
	if err := run.Add(&send); err != nil {
		done <- err
	} else {
		run.Submit(done)
	}
	return run, done
}

func (b *testBroker) send(body string, properties ...string) produce.Item {
	b.t.Helper()
	run, done := b.submit("T", body, properties...)
	check(b.t, <-done)
	return run.Items()[0]
}

// records returns all of queue 0 of a topic.
func (b *testBroker) records(topic string) (records []message.Record) {
	b.t.Helper()
	bounds, err := b.Consumer.Bounds(topic, 0)
	check(b.t, err)
	for from := bounds.First; from < bounds.End; {
		pull, err := b.Consumer.Open(b.Members.Connect(nil), consume.Place{Group: "G", Topic: topic}, from, &control.Filter{Language: filter.Tags})
		check(b.t, err)
		out, result, err := pull.Read(nil, 32)
		check(b.t, err)
		for r, err := range message.Records(out) {
			check(b.t, err)
			records = append(records, r)
		}
		from = result.Next
	}
	return records
}

func (b *testBroker) bodies(topic string) string {
	b.t.Helper()
	var bodies [][]byte
	for _, r := range b.records(topic) {
		bodies = append(bodies, r.Body())
	}
	return string(bytes.Join(bodies, []byte(" ")))
}

func (b *testBroker) lock(client string) bool {
	b.t.Helper()
	q, err := b.Topics.Queue("T", 0)
	check(b.t, err)
	owned, err := b.Locks.Lock("G", client, []control.Queue{q}, time.Now())
	check(b.t, err)
	return owned[q]
}

func member(client string) *control.Member {
	return &control.Member{Group: "G", Client: client, Subscriptions: []control.Subscription{{Topic: "T", Filter: control.Filter{Language: filter.Tags}}}}
}

// trio is three brokers on a network in memory.
type trio struct {
	brokers [3]*testBroker
	// cut holds, for each broker, whether it can reach no other.
	cut [3]atomic.Bool
}

func newTrio(t *testing.T, sets ...string) *trio {
	g := new(trio)
	var inboxes [3]chan *pb.Message
	for i := range inboxes {
		inboxes[i] = make(chan *pb.Message, 10_000)
	}
	for i := range g.brokers {
		cfg := testConfig(t, sets...)
		cfg.Founding = &store.Founding{Genesis: commitlog.Genesis{Group: 7, Voters: []uint64{1, 2, 3}}, Node: uint64(i + 1)}
		cfg.Send = func(m *pb.Message) {
			if to := m.GetTo() - 1; !g.cut[i].Load() && !g.cut[to].Load() {
				select {
				case inboxes[to] <- proto.CloneOf(m):
				default:
				}
			}
		}
		b := open(t, cfg, disktest.New())
		g.brokers[i] = b
		go func() {
			for {
				select {
				case m := <-inboxes[i]:
					b.node.Receive(m)
				case <-b.Done():
					return
				}
			}
		}()
	}
	return g
}

// leader waits for a broker that leads and is not cut off.
func (g *trio) leader() (int, *testBroker) {
	for {
		time.Sleep(50 * time.Millisecond)
		synctest.Wait()
		for i, b := range g.brokers {
			if !g.cut[i].Load() && b.node.Leading() {
				return i, b
			}
		}
	}
}

// dump returns a broker's log bytes and state.
func (b *testBroker) dump() (log []byte, state string) {
	reader := b.store.Log().NewReader()
	defer reader.Close()
	log = make([]byte, b.store.End())
	check(b.t, reader.Read(log, 0))
	s := b.store.State()
	var rows []string
	for _, topic := range s.Topics() {
		offset, _ := s.Offset(control.GroupQueue{Group: "G", Queue: topic.Queue(0)})
		rows = append(rows, fmt.Sprint(*topic, offset))
	}
	for _, m := range s.Members() {
		rows = append(rows, fmt.Sprint(*m))
	}
	slices.Sort(rows)
	return log, fmt.Sprint(rows, s.Group("G"), s.Locks(), b.store.QueueEnds(), b.store.Progress())
}

func TestThreeCoresAgreeAfterALeaderChangeWithProposalsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newTrio(t)
		first, old := g.leader()
		old.send("a")
		check(t, old.Members.Connect(func(string) {}).Join(member("one"), time.Now()))
		expect(t, "the first lock", old.lock("one"), true)
		committed := make(replica.Outcome, 1)
		check(t, old.Consumer.Commit(consume.Place{Group: "G", Topic: "T"}, 1, committed.Done))
		check(t, <-committed)

		g.cut[first].Store(true)
		var inFlight []replica.Outcome
		for range 20 {
			_, done := old.submit("T", "doomed")
			inFlight = append(inFlight, done)
		}
		_, next := g.leader()
		expect(t, "the next offset", next.send("b").At.QueueOffset, 1)
		expect(t, "the members", fmt.Sprint(next.Members.List("G")), "[one]")
		expect(t, "a rival's lock", next.lock("two"), false)
		for _, done := range inFlight {
			if err := <-done; !errors.Is(err, replica.ErrOutcomeUnknown) {
				t.Errorf("a send in flight ended in %v", err)
			}
		}

		g.cut[first].Store(false)
		next.send("c")
		expect(t, "the messages", next.bodies("T"), "a b c")
		time.Sleep(2 * time.Second)
		synctest.Wait()
		wantLog, wantState := next.dump()
		for i, b := range g.brokers {
			log, state := b.dump()
			expect(t, fmt.Sprint("the log of broker ", i, " is the leader's"), bytes.Equal(log, wantLog), true)
			expect(t, fmt.Sprint("the state of broker ", i), state, wantState)
		}
	})
}

func TestMembersThatFallSilentOrNeverReturnAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t)
		check(t, b.Members.Connect(func(string) {}).Join(member("gone"), time.Now()))
		b = b.killed()
		var notices atomic.Int32
		p := b.Members.Connect(func(string) { notices.Add(1) })
		check(t, p.Join(member("quiet"), time.Now()))
		check(t, p.Join(member("quiet"), time.Now()))

		for _, step := range []struct {
			wait    time.Duration
			members string
			notices int32
		}{{44 * time.Second, "[gone quiet]", 1}, {7 * time.Second, "[quiet]", 2}, {68 * time.Second, "[quiet]", 2}, {7 * time.Second, "[]", 2}} {
			time.Sleep(step.wait)
			synctest.Wait()
			expect(t, "the members", fmt.Sprint(b.Members.List("G")), step.members)
			expect(t, "the notices", notices.Load(), step.notices)
		}
		expect(t, "the members after another crash", len(b.killed().Members.List("G")), 0)
	})
}

func TestALeaseEndsEarlyOnlyOnceAGoneOwnerCannotTrustIt(t *testing.T) {
	for disconnects, lease := range map[bool]time.Duration{false: 60 * time.Second, true: 31 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			b := lone(t)
			b.send("m")
			p := b.Members.Connect(func(string) {})
			check(t, p.Join(member("owner"), time.Now()))
			b.lock("owner")
			time.Sleep(20 * time.Second)
			b.lock("owner")
			if disconnects {
				p.Close()
			}
			time.Sleep(lease - time.Millisecond)
			expect(t, "a claim just before", b.lock("rival"), false)
			time.Sleep(time.Millisecond)
			expect(t, "a claim at the end", b.lock("rival"), true)
			expect(t, "the old owner's renewal", b.lock("owner"), false)
		})
	}
}

func TestAnIdleBrokerAndAnUnchangedOffsetWriteNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := lone(t)
		b.send("m")
		commit := func() message.Position {
			check(t, b.Consumer.Commit(consume.Place{Group: "G", Topic: "T"}, 1, nil))
			time.Sleep(time.Minute)
			synctest.Wait()
			return b.store.End()
		}
		before, first := b.store.End(), commit()
		expect(t, "a new offset is logged", first > before, true)
		expect(t, "the end of the log after the same offset", commit(), first)
	})
}

func TestMessagesExpireOnlyInTheirHourOrOnAFillingDisk(t *testing.T) {
	for usedPercent, hoursKept := range map[uint64]int{10: 4, 80: 2} {
		synctest.Test(t, func(t *testing.T) {
			hour := (time.Now().Hour() + 4) % 24
			b := lone(t, "mappedFileSizeCommitLog=4KiB", "fileReservedTime=2", fmt.Sprint("deleteWhen=", hour),
				"cleanResourceInterval=1m", "flushIntervalCommitLog=1h")
			b.disk.SetUsedPercent(usedPercent)
			b.send(string(make([]byte, 5000)))
			b.send("newest")
			time.Sleep(time.Duration(hoursKept)*time.Hour - 61*time.Minute)
			expect(t, "the messages before", len(b.records("T")), 2)
			time.Sleep(63 * time.Minute)
			expect(t, "the messages after", b.bodies("T"), "newest")
		})
	}
}

func TestACrashIsRememberedUntilConsumersHaveHadAMinute(t *testing.T) {
	for _, mode := range []string{"ASYNC_FLUSH", "SYNC_FLUSH"} {
		synctest.Test(t, func(t *testing.T) {
			b := lone(t)
			b.cfg = testConfig(t, "flushDiskType="+mode)
			b = b.after(b.disk.PowerCut(0, 1)).killed()
			expect(t, mode+", after a second crash", b.Consumer.Rewinds != nil, true)
			pass(59 * time.Second)
			b = b.after(b.disk)
			expect(t, mode+", after a brief run", b.Consumer.Rewinds != nil, true)
			pass(time.Minute)
			expect(t, mode+", after a full run", b.after(b.disk).Consumer.Rewinds != nil, false)
		})
	}
}

func TestAStoreTimeIsNeverBeforeItsSend(t *testing.T) {
	b := lone(t)
	b.send("creates the topic")
	writing, resume := make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() {
		close(writing)
		<-resume
	})
	b.disk.Before(func(op disktest.Op) error {
		if disktest.IsDataWrite(op) && strings.Contains(op.Path, "commitlog/0") {
			stall()
		}
		return nil
	})
	var driver sync.WaitGroup
	defer driver.Wait()
	driver.Go(func() { b.submit("T", "slow") })
	<-writing
	b.submit("T", "opens the next batch")
	time.Sleep(2 * time.Millisecond) // Really, since the others wait for a mutex.
	before := time.Now().UnixMilli()
	run, done := b.submit("T", "later")
	close(resume)
	check(t, <-done)
	if stored := run.Items()[0].At.StoreMillis; stored < before {
		t.Errorf("it was stored %d ms before it was sent", before-stored)
	}
}
