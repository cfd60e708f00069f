package kv

import (
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// scheduler lets one compaction run at a time, as Pebble's own does, but none before the database is
// open. An opening that fails waits for no compaction, which would then work on closed files.
type scheduler struct {
	db   pebble.DBForCompaction
	open atomic.Bool
	// running is counted up only once a compaction has been accepted. So it may allow a second for a
	// moment, but whenever it refuses one, a Done is still to come.
	running  atomic.Int32
	granting sync.RWMutex // held shared around calls of db
}

func (s *scheduler) Register(_ int, db pebble.DBForCompaction) { s.db = db }

func (s *scheduler) start() {
	s.open.Store(true)
	s.grant()
}

func (s *scheduler) Unregister() {
	s.granting.Lock()
	defer s.granting.Unlock()
	s.open.Store(false)
}

func (s *scheduler) hasRoom() bool { return s.open.Load() && s.running.Load() <= 0 }

func (s *scheduler) TrySchedule() (bool, pebble.CompactionGrantHandle) {
	if !s.hasRoom() {
		return false, nil
	}
	s.running.Add(1)
	return true, s
}

// grant starts the compaction that was refused, if there is one.
func (s *scheduler) grant() {
	s.granting.RLock()
	defer s.granting.RUnlock()
	if !s.hasRoom() {
		return
	}
	if waiting, _ := s.db.GetWaitingCompaction(); waiting && s.db.Schedule(s) {
		s.running.Add(1)
	}
}

func (s *scheduler) Done() {
	s.running.Add(-1)
	s.grant()
}

func (*scheduler) UpdateGetAllowedWithoutPermission()                {}
func (*scheduler) Started()                                          {}
func (*scheduler) MeasureCPU(pebble.CompactionGoroutineKind)         {}
func (*scheduler) CumulativeStats(pebble.CompactionGrantHandleStats) {}
