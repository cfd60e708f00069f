package classic

import (
	"slices"
	"sync"
	"time"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/remoting"
)

// seats is who joined each group by one connection. Its lock is held while a member joins or
// leaves, so that a review misses none.
type seats struct {
	mu      sync.Mutex
	byGroup map[string]seat
}

type seat struct {
	caller *access.Caller
	member *control.Member
}

func (s seat) check() error {
	err := s.caller.Check(access.Sub, access.Group(s.member.Group))
	for i := 0; i < len(s.member.Subscriptions) && err == nil; i++ {
		err = s.caller.Check(access.Sub, access.Topic(s.member.Subscriptions[i].Topic))
	}
	return err
}

// connectionsOf returns those by which a client has joined a group. Its id alone would not do,
// since any account can claim one.
func (s *session) connectionsOf(group, client string) []*remoting.Conn {
	return slices.DeleteFunc(s.clients.Find(client, time.Now()), func(conn *remoting.Conn) bool {
		theirs, ok := s.seated.Load(conn)
		return !ok || !theirs.(*seats).has(group, client)
	})
}

func (s *seats) has(group, client string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken, ok := s.byGroup[group]
	return ok && taken.member.Client == client
}

func (s *session) join(caller *access.Caller, m *control.Member, now time.Time) error {
	s.seats.mu.Lock()
	defer s.seats.mu.Unlock()
	taken := seat{caller, m}
	if err := taken.check(); err != nil {
		return err
	}
	if err := s.presence.Join(m, now); err != nil {
		return err
	}
	if s.seats.byGroup == nil {
		s.seats.byGroup = make(map[string]seat)
		s.seated.Store(s.conn, &s.seats)
	}
	s.seats.byGroup[m.Group] = taken
	return nil
}

func (s *session) leave(group, client string) {
	s.seats.mu.Lock()
	defer s.seats.mu.Unlock()
	if taken, ok := s.seats.byGroup[group]; ok && taken.member.Client == client {
		delete(s.seats.byGroup, group)
	}
	s.presence.Leave(group, client)
}
