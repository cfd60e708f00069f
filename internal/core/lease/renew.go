package lease

import (
	"context"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/leasing"
)

const (
	// A lease that the broker renews lasts renewedFor, and is renewed when half of that is left,
	// for three hours in all.
	renewedFor    = time.Minute
	maxRenewals   = uint16((3*time.Hour - renewedFor) / (renewedFor / 2))
	renewInterval = 5 * time.Second
	// afterLeaving lets the last acks of a client that has left arrive.
	afterLeaving = time.Second
	// recordReturns bounds one record, since sends wait while it is applied.
	recordReturns = 1024
)

// RenewedFor returns a time for which the broker has at least been renewing a lease, or 0 if it is not.
func RenewedFor(l *leasing.Lease, now time.Time) time.Duration {
	if l.Renewals == 0 || l.UntilMillis <= now.UnixMilli() {
		return 0
	}
	return time.Duration(maxRenewals-l.Renewals) * (renewedFor / 2)
}

// Run renews leases until ctx ends.
func (s *Service) Run(ctx context.Context) {
	ticker := time.NewTicker(renewInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if s.closeIdleHalls(time.Now()); s.table.Count() > 0 && s.cfg.Log.Leading() {
			s.renew(time.Now())
		}
	}
}

func (s *Service) renew(now time.Time) {
	led, members := s.ledMillis.Load(), make(map[string][]string)
	for _, key := range s.table.Lanes(func(l *leasing.Lane) bool { return l.Count() > 0 }) {
		if _, ok := members[key.Group]; !ok {
			members[key.Group] = s.cfg.Members(key.Group)
		}
		s.change(key, now.Add(renewedFor/2).UnixMilli(), control.Renewed, renewedFor, func(l *leasing.Lease) bool {
			// The reply with a lease that was granted just before a crash may never have left.
			doubtful := l.Renewals == maxRenewals && l.UntilMillis-renewedFor.Milliseconds() < led
			_, lives := slices.BinarySearch(members[key.Group], l.Holder)
			return lives && !doubtful && l.UntilMillis > now.UnixMilli()
		})
	}
}

// ClientGone makes the messages visible that the broker was renewing for a client.
func (s *Service) ClientGone(group, client string) {
	if s.table.Count() == 0 {
		return
	}
	for _, key := range s.table.Lanes(func(l *leasing.Lane) bool { return l.Count() > 0 && l.Key().Group == group }) {
		s.change(key, leasing.Never, control.Deferred, afterLeaving, func(l *leasing.Lease) bool { return l.Holder == client })
	}
	s.wake(group)
}

// change gives an ending to the chosen ones of a lane's renewed leases that expire by a time.
func (s *Service) change(key control.GroupQueue, byMillis int64, ending control.Ending, invisible time.Duration, chosen func(*leasing.Lease) bool) {
	var returns []control.Return
	s.table.Read(key, func(l *leasing.Lane) {
		for lease := range l.Delivered(byMillis) {
			if lease.Renewals > 0 && chosen(&lease) {
				returns = append(returns, Handle{key.Queue, lease.Offset, lease.Ticket}.ending(ending, invisible))
			}
		}
	})
	for part := range slices.Chunk(returns, recordReturns) {
		if s.commit(&control.Returns{Group: key.Group, Returns: part}) != nil {
			return // This broker no longer leads.
		}
	}
}
