package classic

import (
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Refuse implements [gateway.Local].
func (s *session) Refuse(req *remoting.Header, err error) {
	if req.Code == protocol.QueryConsumerOffset {
		// Java 4 takes any refusal for "no offset", and would skip the backlog. With no answer it asks again.
		s.conn.Close()
	} else {
		s.turnAway(req, err)
	}
}

// Serves implements [gateway.Local].
func (s *session) Serves(code remoting.Code) bool { return servedByFollowers[code] }

// Suspend implements [gateway.Local].
func (s *session) Suspend() {
	s.seats.mu.Lock()
	defer s.seats.mu.Unlock()
	clear(s.seats.byGroup)
	s.presence.Suspend(time.Now())
}

// ReturnPulls implements [gateway.Local].
func (s *session) ReturnPulls() {
	for _, p := range s.takeHolds() {
		p.deadline = time.Time{}
		s.conn.Go(p.try)
	}
}

func (s *session) takeHolds() (held []*pull) {
	s.holds.mu.Lock()
	defer s.holds.mu.Unlock()
	for p := range s.holds.pulls {
		p.unhold()
		held = append(held, p)
	}
	return held
}
