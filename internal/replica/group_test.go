package replica_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

var voters = []uint64{1, 2, 3}

// group is three members on a network in memory.
type group struct {
	t       *testing.T
	members [4]atomic.Pointer[member] // by id
	inboxes [4]chan *pb.Message
	// The deaf member receives nothing, and the mute one sends nothing.
	deaf, mute atomic.Uint64
}

func newGroup(t *testing.T) *group {
	g := &group{t: t}
	for _, id := range voters {
		g.inboxes[id] = make(chan *pb.Message, 1024)
	}
	for _, id := range voters {
		g.boot(id, disktest.New())
		go func() {
			for {
				select {
				case m := <-g.inboxes[id]:
					g.member(id).Receive(m)
				case <-t.Context().Done():
					return
				}
			}
		}()
	}
	g.member(g.leader()).createTopic(t)
	return g
}

func (g *group) member(id uint64) *member { return g.members[id].Load() }

func founding(id uint64) *store.Founding {
	return &store.Founding{Genesis: commitlog.Genesis{Group: 1, Voters: voters, Position: 4096}, Node: id}
}

func (g *group) boot(id uint64, d *disktest.Disk) {
	g.members[id].Store(open(g.t, d, founding(id), false, func(m *pb.Message) {
		if m.GetFrom() != g.mute.Load() && m.GetTo() != g.deaf.Load() {
			select {
			case g.inboxes[m.GetTo()] <- proto.CloneOf(m):
			default:
			}
		}
	}))
}

// cutPower restarts members that all lose power at one moment.
func (g *group) cutPower(ids ...uint64) {
	for _, id := range ids {
		must(g.t, g.member(id).Close())
	}
	for _, id := range ids {
		old := g.member(id)
		g.boot(id, old.disk.PowerCut(30, id))
		must(g.t, old.stop())
	}
}

func (g *group) isolate(id uint64) {
	g.deaf.Store(id)
	g.mute.Store(id)
}

// leader waits for a leader that is on the network.
func (g *group) leader() uint64 {
	g.t.Helper()
	for range 6000 {
		for _, id := range voters {
			if id != g.deaf.Load() && id != g.mute.Load() && g.member(id).Leading() {
				return id
			}
		}
		time.Sleep(10 * time.Millisecond)
	}
	g.t.Fatal("no leader was elected")
	return 0
}

// converge heals the network, checks that the members end up the same, and returns their messages.
func (g *group) converge() []string {
	t := g.t
	t.Helper()
	g.isolate(0)
	time.Sleep(3 * time.Second)
	must(t, g.member(g.leader()).Record())
	time.Sleep(time.Second)
	synctest.Wait()
	describe := func(m *member) (log []byte, state []any) {
		for _, segment := range m.disk.Glob(t, "/data/commitlog/0*") {
			log = append(log, m.disk.Content(t, segment)...)
		}
		offset, _ := m.store.State().Offset(control.GroupQueue{Queue: m.queue()})
		return log, []any{m.store.Progress(), m.store.QueueEnds(), *m.store.State().Topic(topicName), offset, m.bodies(t)}
	}
	wantLog, wantState := describe(g.member(1))
	for _, id := range voters[1:] {
		if log, state := describe(g.member(id)); !bytes.Equal(log, wantLog) || !reflect.DeepEqual(state, wantState) {
			t.Fatalf("member %d has %d bytes of log and %v\nmember 1 has %d and %v", id, len(log), state, len(wantLog), wantState)
		}
	}
	return g.member(1).bodies(t)
}

func TestLeaderChangeWithProposalsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGroup(t)
		id := g.leader()
		old := g.member(id)
		must(t, <-old.send("before", replica.Applied))
		synctest.Wait()
		g.deaf.Store(id)
		kept := old.send("replicated", replica.Applied)
		synctest.Wait()
		g.mute.Store(id)
		lost := old.send("lost", replica.Written) // In a group, Written waits for the commit.

		must(t, <-g.member(g.leader()).send("after", replica.Applied))
		for _, o := range []outcome{kept, lost} {
			if err := <-o; !errors.Is(err, replica.ErrOutcomeUnknown) {
				t.Errorf("a proposal in flight: %v", err)
			}
		}
		if err := <-old.send("refused", replica.Applied); !errors.Is(err, replica.ErrNotLeader) {
			t.Errorf("a proposal to a deposed leader: %v", err)
		}
		if got := g.converge(); !slices.Equal(got, []string{"before", "replicated", "after"}) {
			t.Errorf("the group holds %q", got)
		}
	})
}

// A follower learns in one message that an entry is replaced and that its index is committed,
// while the old entry is being synced. No crash may leave the second stored without the first.
func TestCrashWhileEntryIsReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := open(t, disktest.New(), founding(1), false, func(*pb.Message) {})
		appendEntry := func(leader, commit uint64) {
			m.Receive(&pb.Message{
				Type: pb.MsgApp.Enum(), From: &leader, To: new(uint64(1)), Term: &leader, Commit: &commit,
				Index: new(uint64(1)), LogTerm: new(uint64(1)), Entries: []*pb.Entry{{Index: new(uint64(2)), Term: &leader}},
			})
			synctest.Wait()
		}
		var replacing atomic.Bool
		gate, crashes := make(chan struct{}), make(chan *disktest.Disk, 100)
		release := sync.OnceFunc(func() { close(gate) })
		m.disk.Before(func(op disktest.Op) error {
			if replacing.Load() {
				crashes <- m.disk.Kill()
				release()
			} else if disktest.IsSync(op) && strings.HasPrefix(op.Path, "/data/commitlog/0") {
				<-gate
			}
			return nil
		})
		appendEntry(2, 1)
		replacing.Store(true)
		appendEntry(3, 2)
		if replacing.Store(false); m.store.Progress().Applied.Term != 3 {
			t.Fatalf("applied up to %+v", m.store.Progress().Applied)
		}
		for len(crashes) > 0 {
			after := open(t, <-crashes, founding(1), false, func(*pb.Message) {})
			if log := after.store.Log(); log.Last().Term == 2 && log.Vote().Commit == 2 {
				t.Fatal("an entry that never committed passes for committed")
			}
		}
	})
}

func TestRandomFaults(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { randomFaults(t, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func randomFaults(t *testing.T, random *rand.Rand) {
	g := newGroup(t)
	var outcomes []outcome
	for range 15 {
		id := g.leader()
		burst := func() {
			for range random.IntN(8) {
				outcomes = append(outcomes, g.member(id).send(fmt.Sprint(len(outcomes)), replica.Applied))
			}
		}
		burst()
		switch other := voters[random.IntN(3)]; random.IntN(7) {
		case 0:
			g.isolate(id)
		case 1:
			g.isolate(other)
		case 2:
			g.isolate(0)
			g.deaf.Store(id)
		case 3:
			g.cutPower(other)
		case 4:
			g.cutPower(voters...)
		case 5:
			must(t, g.member(other).store.Checkpoint())
		default:
			g.isolate(0)
		}
		burst()
		time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
	}
	copies := make([]int, len(outcomes))
	for _, body := range g.converge() {
		n, err := strconv.Atoi(body)
		must(t, err)
		copies[n]++
	}
	for n, o := range outcomes {
		err := <-o
		if copies[n] > 1 || err == nil && copies[n] == 0 || errors.Is(err, replica.ErrNotLeader) && copies[n] > 0 {
			t.Errorf("message %d has %d copies, and the outcome %v", n, copies[n], err)
		}
	}
}
