package replica

import (
	"maps"
	"net/netip"
	"sync"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/commitlog"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	// batchBytes is where a batch is closed. One proposal is never split, so it may be larger.
	batchBytes = 1 << 20
	// pendingBytes bounds what is sequenced and not yet applied. Beyond it, proposers wait.
	pendingBytes = 16 << 20
	spareBatches = 8
	// A batch below smallBatch is worth sharing, for crowdedFor drives after two proposers have met.
	smallBatch = 16 << 10
	crowdedFor = 8
)

// sequencer puts proposals in order and stamps them with the positions and offsets that they
// will have if they commit. It is open only on a leader that has applied its whole log, and is
// discarded when that leader's term ends.
type sequencer struct {
	storeHost netip.AddrPort
	queueEnd  func(control.Queue) message.QueueOffset

	mu struct {
		sync.Mutex
		open    bool
		end     message.Position // of the closed batches
		millis  int64
		next    map[control.Queue]*message.QueueOffset
		filling *Batch
		closed  []*Batch // not yet proposed
		spare   []*Batch
		pending int  // bytes of closed batches that are not yet applied
		driving bool // some goroutine has promised to propose what is here
		crowded int  // counts down the drives since two proposers last met

		// deleting has the place of each topic's last deletion, until that is applied.
		deleting map[string]message.Position

		level uint32
		// logsEmpty is set in a replica group, where committing a batch, even one with no records, is
		// what shows that its proposer still leads.
		logsEmpty bool
		// tellsEarly is set where Written comes before Applied, and is enough.
		tellsEarly bool
	}
	room sync.Cond // on mu: pending fell, or the sequencer closed
}

// begin opens the sequencer at the end of the applied log, and runs seed before any proposal.
func (s *sequencer) begin(end message.Position, millis int64, seed func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mu.open, s.mu.end, s.mu.millis = true, end, millis
	s.mu.next = make(map[control.Queue]*message.QueueOffset)
	s.mu.deleting = make(map[string]message.Position)
	seed()
}

// discard closes the sequencer, and returns the batches that were never proposed.
func (s *sequencer) discard() []*Batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mu.open = false
	s.room.Broadcast()
	return s.takeLocked(nil)
}

// duty says whether a proposer must see to its batch being proposed.
type duty uint8

const (
	driven duty = iota
	driveNow
	// driveAfterOthers lets the goroutines that are ready to run add to the batch first. That waits
	// for nobody, but wakes another core, which a lone sender should not pay for.
	driveAfterOthers
)

// add runs fill on the open batch.
func (s *sequencer) add(w Waiter, until Until, fill func(*Batch)) (duty, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.mu.open && s.mu.pending > pendingBytes {
		s.room.Wait()
	}
	if !s.mu.open {
		return driven, ErrNotLeader
	}
	// A batch has one store time, which must not be before a send began or a timer was due.
	s.mu.millis = max(s.mu.millis, time.Now().UnixMilli())
	if s.mu.filling != nil && s.mu.filling.Millis() < s.mu.millis {
		s.closeBatch()
	}
	if s.mu.filling == nil {
		s.mu.filling = s.newBatch()
	}
	b := s.mu.filling
	fill(b)
	if until == Written && s.mu.tellsEarly {
		b.early = append(b.early, w)
	} else {
		b.waiters = append(b.waiters, w)
	}
	size := b.builder.Size()
	if size+b.held >= batchBytes {
		s.closeBatch()
	}
	if s.mu.driving {
		s.mu.crowded = crowdedFor
		return driven, nil
	}
	if s.mu.driving = true; s.mu.crowded == 0 || size >= smallBatch {
		return driveNow, nil
	}
	s.mu.crowded--
	return driveAfterOthers, nil
}

// addChange adds a batch of its own for a new roster. The caller proposes it.
func (s *sequencer) addChange(w Waiter, change *pb.ConfChange, next *control.Roster) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.filling != nil {
		s.closeBatch()
	}
	s.mu.millis = max(s.mu.millis, time.Now().UnixMilli())
	b := s.newBatch()
	b.AddControl(next)
	change.Context = b.builder.Bytes()
	var err error
	if b.change, err = proto.Marshal(change); err != nil {
		panic(err) // It has no field that could be invalid.
	}
	b.waiters, s.mu.filling = append(b.waiters, w), b
	s.closeBatch()
}

func (s *sequencer) setLevel(level uint32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mu.level = level
}

func (s *sequencer) newBatch() *Batch {
	var b *Batch
	if last := len(s.mu.spare) - 1; last >= 0 {
		b, s.mu.spare = s.mu.spare[last], s.mu.spare[:last]
	} else {
		b = &Batch{seq: s}
	}
	b.builder.Reset(s.mu.end, s.mu.millis)
	b.builder.Level, b.change, b.held, b.deletes = s.mu.level, nil, 0, false
	return b
}

// closeBatch gives a batch with no records no place in the log.
func (s *sequencer) closeBatch() {
	b := s.mu.filling
	if len(b.steps) > 0 {
		b.AddControl(&b.steps)
		b.steps = b.steps[:0]
	}
	b.size = 0
	if b.builder.Count() > 0 || s.mu.logsEmpty {
		b.size = max(b.builder.Size(), len(b.change))
		s.mu.end += message.Position(commitlog.HeaderSize + b.size)
	}
	b.end = s.mu.end
	s.mu.pending += b.size + b.held
	s.mu.closed, s.mu.filling = append(s.mu.closed, b), nil
}

// take appends every batch that is not yet proposed to dst.
func (s *sequencer) take(dst []*Batch) []*Batch {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.takeLocked(dst)
}

func (s *sequencer) takeLocked(dst []*Batch) []*Batch {
	if s.mu.filling != nil {
		s.closeBatch()
	}
	dst = append(dst, s.mu.closed...)
	clear(s.mu.closed)
	s.mu.closed = s.mu.closed[:0]
	return dst
}

// stopDriving releases the driver from its promise, unless there is more to propose.
func (s *sequencer) stopDriving() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mu.driving = s.mu.filling != nil || len(s.mu.closed) > 0
	return !s.mu.driving
}

// recycle takes back a batch whose waiters have been told.
func (s *sequencer) recycle(b *Batch) {
	clear(b.waiters)
	b.waiters, b.early = b.waiters[:0], nil
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mu.pending > pendingBytes {
		s.room.Broadcast()
	}
	s.mu.pending -= b.size + b.held
	if b.deletes {
		maps.DeleteFunc(s.mu.deleting, func(_ string, at message.Position) bool { return at < b.end })
	}
	if len(s.mu.spare) < spareBatches && b.size < 2*batchBytes {
		s.mu.spare = append(s.mu.spare, b)
	}
}
