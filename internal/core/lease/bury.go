package lease

import (
	"cmp"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/leasing"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/replica"
)

// Bury moves a message to its group's dead-letter topic, after attempts that the client may have
// made by itself. It may be repeated.
func (s *Service) Bury(group string, h Handle, attempts int32) error {
	s.burial.Lock()
	defer s.burial.Unlock()
	era := s.era.Load()
	lease, err := s.find(group, h)
	if err != nil {
		return errUnless(err, errClosed)
	}
	g, err := s.cfg.Groups.Get(group)
	if err != nil {
		return err
	}
	defer s.wake(group)
	var refusal error
	err = s.bury(&funeral{
		era: era, group: g, queue: h.Queue, leases: []leasing.Lease{lease},
		moreAttempts: func(message.Record) int32 { return max(attempts-int32(lease.Attempts), 0) },
		refused:      func(_ message.QueueOffset, cause error) { refusal = cause },
	})
	return cmp.Or(err, refusal)
}

// buryExpired buries those of some leases that are still as they were.
func (s *Service) buryExpired(g *control.GroupConfig, src *source, leases []leasing.Lease, refused func(message.QueueOffset, error)) error {
	s.burial.Lock()
	defer s.burial.Unlock()
	f := funeral{era: s.era.Load(), group: g, queue: src.key.Queue, moreAttempts: src.earlierAttempts, refused: refused}
	for _, was := range leases {
		if now, err := s.find(g.Name, Handle{f.queue, was.Offset, was.Ticket}); err == nil && now == was {
			f.leases = append(f.leases, was)
		}
	}
	return s.bury(&f)
}

// funeral is the leases of one queue whose messages are to become dead letters.
type funeral struct {
	era    uint64 // from before the leases were read
	group  *control.GroupConfig
	queue  control.Queue
	leases []leasing.Lease
	// moreAttempts counts those that a message's lease does not know of.
	moreAttempts func(message.Record) int32
	// refused is told of each message of which no copy can be made, and which so keeps its lease.
	refused func(message.QueueOffset, error)
}

// bury needs burial. A copy and the end of its lease are in one entry, so no crash parts them.
func (s *Service) bury(f *funeral) error {
	g, leases, reader := f.group, f.leases, s.cfg.Store.NewReader()
	defer reader.Close()
	for len(leases) > 0 {
		record := control.Returns{Group: g.Name}
		var copies []message.Message
		var target control.Queue
		for size := 0; len(leases) > 0 && size < MaxBytes; leases = leases[1:] {
			l := &leases[0]
			var m message.Message
			var q control.Queue
			_, r, err := reader.AppendAt(nil, l.Position)
			if err == nil {
				m, q, err = s.cfg.DeadLetter(g, r, int32(l.Attempts)+f.moreAttempts(r))
			}
			if err != nil {
				f.refused(l.Offset, err)
				continue
			}
			size, copies, target = size+len(r.Bytes()), append(copies, m), q
			record.Returns = append(record.Returns, Handle{f.queue, l.Offset, l.Ticket}.ending(control.Buried, 0))
		}
		if len(copies) == 0 {
			break
		}
		void := false
		err := s.cfg.Log.Commit(func(b *replica.Batch) {
			if void = f.era != s.era.Load(); !void {
				for i := range copies {
					b.AddMessage(target, &copies[i])
				}
				b.AddControl(&record)
			}
		})
		if void {
			return replica.ErrNotLeader
		}
		if err != nil {
			return err
		}
		s.countDead(g.Name, copies)
	}
	return nil
}
