package replica_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/parked"
	"github.com/contrailmq/contrail/internal/core/schedule"
	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/peering"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/replicaset"
	"github.com/contrailmq/contrail/internal/store"
)

// The simulation runs the real node, store, copies, timers and changes of members on one goroutine,
// with a network, a clock and disks of its own. A seed fixes the whole run.

var (
	seeds     = flag.Uint64("seeds", 8, "how many seeds the simulation runs")
	firstSeed = flag.Uint64("seed", 0, "the simulation's first seed")
)

const (
	stepTime     = 10 * time.Millisecond
	stepsPerTick = 5
	faultSteps   = 3000
	// healSteps is how long a healed group has to come together.
	healSteps = 3000
	hostCount = 5
)

func TestSimulation(t *testing.T) {
	seen := make(map[string]int)
	for seed := *firstSeed; seed < *firstSeed+*seeds && !t.Failed(); seed++ {
		for what, count := range simulate(t, seed).events {
			seen[what] += count
		}
	}
	t.Log(seen)
	for _, what := range []string{"acknowledged", "unknown", "refused", "released", "copy when behind", "copy when empty", "copy cut", "promoted", "removed", "mended"} {
		if seen[what] == 0 && *seeds >= 8 && !t.Failed() {
			t.Errorf("no seed came to %q", what)
		}
	}
}

func TestSimulationRepeats(t *testing.T) {
	if first, second := simulate(t, 1), simulate(t, 1); !slices.Equal(first.marks, second.marks) {
		t.Errorf("one seed wrote two logs, of %d and %d entries", len(first.marks), len(second.marks))
	}
}

func simulate(t *testing.T, seed uint64) *record {
	r := newRecord()
	t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
		cryptotest.SetGlobalRandom(t, seed) // Raft draws its timeouts there.
		synctest.Test(t, func(t *testing.T) {
			w := &world{t: t, Rand: rand.New(rand.NewPCG(seed, 0)), record: r}
			defer func() {
				if cause := recover(); cause != nil {
					panic(cause) // Halting would wait for what it has left undone.
				}
				for _, h := range w.hosts {
					_ = h.halt() // A node that had stopped has failed the test already.
				}
				if t.Failed() {
					t.Logf("at step %d; repeat with: go test ./internal/replica -run 'Simulation$' -v -seeds 1 -seed %d", w.now, seed)
				}
			}()
			w.found([]int{3, 1, 3, 5}[seed%4])
			for w.now < faultSteps {
				w.load()
				if w.IntN(45) == 0 {
					w.inject()
				}
				w.step()
			}
			w.converge()
		})
	})
	return r
}

type world struct {
	*rand.Rand
	*record
	t      *testing.T
	now    int
	hosts  [hostCount]*host
	lastID uint64

	packets []packet
	cut     [hostCount][hostCount]bool // from, to
	lossy   bool
}

type packet struct {
	due     int
	from    *host
	message *pb.Message
}

// host is a machine. It is off, waits for a copy, or runs a node.
type host struct {
	*world
	place int
	disk  *disktest.Disk // nil while it has no part in the group
	id    uint64
	level uint32

	// It does nothing until offUntil or pausedUntil, and finishes no fsync until stalledUntil.
	offUntil, pausedUntil, stalledUntil int

	store      *store.Store
	node       *replica.Node    // nil unless it runs
	outbox     chan *pb.Message // which the timers' goroutine fills too
	finishSync func()
	stopTimers func()
}

func (h *host) addr() string { return fmt.Sprint("host", h.place) }

func (h *host) dir() store.Config {
	return store.Config{
		FS: h.disk, Dir: "/data", SegmentBytes: int64(4000 + 1000*h.place), Indexing: store.Indexing{NoHash: true}, Log: slog.New(slog.DiscardHandler),
	}
}

// found starts a group, or a lone node whose peers wait to be let in.
func (w *world) found(voters int) {
	genesis := commitlog.Genesis{Group: 1}
	for i := range w.hosts {
		h := &host{world: w, place: i, level: 1, outbox: make(chan *pb.Message, 1<<16)}
		if w.hosts[i] = h; i < max(voters, 3) {
			h.wipe()
		}
		if i < voters {
			genesis.Voters, genesis.Addrs = append(genesis.Voters, h.id), append(genesis.Addrs, h.addr())
		}
		if i > 0 && voters == 1 {
			h.offUntil = 200
		}
	}
	w.roster = control.Founders(genesis.Voters, genesis.Addrs)
	in, err := store.OpenIncoming(w.hosts[0].dir())
	must(w.t, err)
	must(w.t, errors.Join(in.Found(genesis), in.Install(), in.Close()))
}

func (h *host) wipe() {
	_ = h.halt() // Its disk is gone.
	h.lastID++
	h.disk, h.id = disktest.New(), h.lastID
	must(h.t, store.RequestCopy(h.dir(), store.Need{Cause: store.Empty, Node: h.id}))
}

// checkedMachine shows each frame to the record too.
type checkedMachine struct {
	*store.Store
	*record
}

func (m checkedMachine) Apply(frame *commitlog.Frame) error {
	return errors.Join(m.applied(frame), m.Store.Apply(frame))
}

func (h *host) boot() {
	var err error
	h.store, err = store.Open(h.dir())
	must(h.t, err)
	logger := h.dir().Log
	h.node, err = replica.New(replica.Config{
		Log: h.store.Log(), Machine: checkedMachine{h.store, h.record}, StoreHost: netip.MustParseAddrPort("127.0.0.1:10911"),
		SyncWrites: true, Level: h.level, Logger: logger, Send: func(m *pb.Message) { h.outbox <- proto.CloneOf(m) },
	})
	if err != nil {
		must(h.t, errors.Join(err, h.store.Close()))
	}
	timers := parked.New(parked.Config{
		Store: h.store, Log: h.node, TopicOf: h.store.State().TopicOf, Sent: func() int64 { return 0 },
		Schedule: new(schedule.Policy), Stats: stats.New(), Logger: logger,
	})
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	h.stopTimers = func() { stop(); <-stopped }
	h.node.StartByHand(timers.Lead)
	go func() { defer close(stopped); timers.Run(ctx) }()
	synctest.Wait()
}

// halt returns why the node had stopped, if it had.
func (h *host) halt() (err error) {
	if h != nil && h.node != nil {
		err = h.node.Close()
		h.stopTimers()
		_ = h.store.Close() // Its disk is left behind, or it has said what went wrong.
		for _, other := range h.hosts {
			if other != h && other.awake() && !h.cut[h.place][other.place] {
				other.do(func() { other.node.Lost(h.id) })
			}
		}
		for len(h.outbox) > 0 {
			<-h.outbox
		}
		h.node, h.finishSync = nil, nil
	}
	return err
}

func (h *host) on() bool {
	return h != nil && h.disk != nil && h.now >= h.offUntil && h.now >= h.pausedUntil
}
func (h *host) awake() bool { return h.on() && h.node != nil }

// do lets the goroutines of the timers and the store come to rest after each step.
func (h *host) do(step func()) {
	step()
	synctest.Wait()
}

func (w *world) step() {
	w.now++
	time.Sleep(stepTime)
	synctest.Wait()
	arriving := w.packets
	w.packets = nil
	for _, p := range arriving {
		i := slices.IndexFunc(w.hosts[:], func(h *host) bool { return h.id == p.message.GetTo() && h.node != nil })
		switch {
		case i < 0 || w.cut[p.from.place][i]:
		case p.due > w.now || !w.hosts[i].awake():
			w.packets = append(w.packets, p)
		default:
			w.hosts[i].do(func() { w.hosts[i].node.Receive(p.message) })
		}
	}
	for _, h := range w.hosts {
		switch {
		case w.removed[h.id] && w.IntN(100) == 0: // It learns that from its peers' cards.
			_ = h.halt()
			h.disk = nil
		case h.awake():
			h.run()
		case !h.on() || w.now%10 != 0:
		case store.AwaitsCopy(h.dir()):
			h.fetchCopy()
		default:
			h.boot()
		}
	}
	w.collect(w.t)
}

func (h *host) run() {
	if (h.now+h.place)%stepsPerTick == 0 {
		h.do(h.node.Tick)
	}
	h.do(h.node.DriveIfAsked)
	if h.finishSync == nil {
		h.finishSync = h.node.SyncIfAsked()
	}
	if h.now >= h.stalledUntil && h.finishSync != nil && h.IntN(2) == 0 {
		h.do(h.finishSync)
		h.finishSync = nil
	}
	if h.now >= h.stalledUntil && h.IntN(50) == 0 {
		h.do(h.node.Flush)
	}
	if status := h.node.Status(); status.Leading {
		h.led(h.t, status)
		if next, what := h.view().Next(); what != "" && h.IntN(5) == 0 {
			h.change(next)
		}
	}
	for len(h.outbox) > 0 {
		m, copies, delay := <-h.outbox, 1, 0
		if h.lossy {
			copies, delay = []int{0, 1, 1, 1, 1, 2}[h.IntN(6)], 12
		}
		for range copies {
			h.packets = append(h.packets, packet{h.now + 1 + h.IntN(delay+1), h, proto.CloneOf(m)})
		}
	}
	select {
	case <-h.node.Done():
		h.stopped()
	default:
	}
}

func (h *host) change(next control.Roster) {
	h.do(func() { h.node.Change(make(replica.Outcome, 1), next) })
}

func (h *host) stopped() {
	switch err := h.halt(); {
	case errors.Is(err, replica.ErrBehind):
		must(h.t, store.RequestCopy(h.dir(), h.store.NeedToCatchUp()))
	case errors.Is(err, replica.ErrRemoved):
		h.disk = nil
	default:
		h.t.Fatalf("%s stopped: %v", h.addr(), err)
	}
}

func (h *host) card() peering.Card {
	card := peering.Card{State: peering.Member, Node: h.id, Addr: h.addr(), Level: h.level}
	if h.node == nil {
		if card.State = peering.Empty; !store.IsNew(h.dir()) {
			card.State = peering.Copying
		}
	}
	return card
}

func (h *host) view() replicaset.View {
	v := replicaset.View{Status: h.node.Status(), Self: h.card(), Cards: make(map[string]peering.Card)}
	for _, other := range h.hosts {
		if v.Self.Peers = append(v.Self.Peers, other.addr()); other != h && other.on() && !h.cut[other.place][h.place] {
			v.Cards[other.addr()] = other.card()
		}
	}
	return v
}

// fetchCopy sometimes loses power in the middle.
func (h *host) fetchCopy() {
	h.level = max(h.level, h.roster.Level) // Or it would rightly be kept out.
	source := h.hosts[h.IntN(hostCount)]
	if !source.awake() || h.cut[source.place][h.place] {
		return
	}
	if _, listed := source.node.Status().Roster.Find(h.id); !listed {
		return
	}
	in, err := store.OpenIncoming(h.dir())
	must(h.t, err)
	defer in.Close()
	var pieces [][]byte
	if source.store.Copy(in.Resume(1), func(piece []byte, _ bool) error {
		pieces = append(pieces, slices.Clone(piece))
		return nil
	}) != nil {
		return
	}
	interrupted := h.IntN(3) == 0
	if interrupted {
		pieces = pieces[:h.IntN(len(pieces))]
	}
	err = in.Receive(func() (piece []byte, err error) {
		if len(pieces) == 0 {
			return nil, io.EOF
		}
		piece, pieces = pieces[0], pieces[1:]
		return piece, nil
	}, func(message.Position) {})
	switch {
	case interrupted:
		h.events["copy cut"]++
		h.disk = h.disk.PowerCut(100*h.IntN(2), 0)
	case errors.Is(err, store.ErrNoGain):
		must(h.t, in.Discard())
	case err == nil:
		h.events["copy when "+string(in.Cause)]++
		must(h.t, in.Install())
	}
}
