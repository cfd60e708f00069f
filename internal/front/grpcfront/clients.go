package grpcfront

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/groups"
	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/rpc"
)

const (
	// silenceLimit is twelve heartbeats.
	silenceLimit = 120 * time.Second
	// hangUpLimit is the silence after which a client whose stream has ended is taken for dead.
	hangUpLimit   = 15 * time.Second
	sweepInterval = 2 * time.Second
	// rejoinInterval is how often receives alone keep a member listed.
	rejoinInterval = 10 * time.Second

	maxClients = 100_000
	// A client has at most so many topics to publish, and groups.
	maxTopics = 10_000
	maxGroups = 100
)

// clientKey keeps one account from speaking for another's client.
type clientKey struct{ account, id string }

// clients is those who have been heard from lately. A client is its id, whatever its connections.
type clients struct {
	mu    sync.Mutex
	byKey map[clientKey]*client
}

// client is one producer or consumer.
type client struct {
	server *Server
	id     string
	caller atomic.Pointer[access.Caller] // of its last call

	// Guarded by the table's mu.
	heard  time.Time
	hungUp bool

	// talk is its newest telemetry stream. It has a lock of its own, since mu is held across writes to the log.
	talk struct {
		sync.Mutex
		*conversation
	}

	mu struct {
		sync.Mutex
		presence *groups.Presence
		seats    map[string]*seat // by group
		topics   map[string]struct{}
		// present ends when the client leaves or the server stops, and with it the client's waits.
		present context.Context
		leave   context.CancelFunc
	}
}

// seat is what a client wants in one group.
type seat struct {
	polls   bool
	filters map[string]control.Filter // by topic
	joined  time.Time
}

// client returns the maker of a call, and notes that it lives.
func (s *Server) client(c *call) (*client, error) {
	key := clientKey{c.caller.Name(), c.clientID}
	s.clients.mu.Lock()
	defer s.clients.mu.Unlock()
	known := s.clients.byKey[key]
	if known == nil {
		if len(s.clients.byKey) >= maxClients {
			return nil, refuse(rpc.Code_TOO_MANY_REQUESTS, "this broker has its limit of %d gRPC clients; share one client within a process", maxClients)
		}
		known = &client{server: s, id: c.clientID}
		known.mu.presence = s.services.Members.Connect(func(string) {}) // Nothing is divided among members.
		known.mu.presence.Addr, known.mu.presence.Peer = c.from.String(), c.from.String()
		known.mu.seats, known.mu.topics = make(map[string]*seat), make(map[string]struct{})
		known.mu.present, known.mu.leave = context.WithCancel(s.stopping)
		s.clients.byKey[key] = known
	}
	known.heard = time.Now()
	known.caller.Store(c.caller)
	return known, nil
}

// setHungUp says whether a client's telemetry stream has ended.
func (s *Server) setHungUp(known *client, hungUp bool) {
	s.clients.mu.Lock()
	defer s.clients.mu.Unlock()
	known.hungUp, known.heard = hungUp, time.Now()
}

func (s *Server) sweepClients() {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.stopping.Done():
			return
		case <-ticker.C:
		}
		var gone []*client
		now := time.Now()
		s.clients.mu.Lock()
		for key, known := range s.clients.byKey {
			if silence := now.Sub(known.heard); silence > silenceLimit || known.hungUp && silence > hangUpLimit {
				gone = append(gone, known)
				delete(s.clients.byKey, key)
			}
		}
		s.clients.mu.Unlock()
		for _, known := range gone {
			known.depart()
		}
	}
}

// depart takes a client out of its groups, which frees the messages that were being renewed for it.
func (c *client) depart() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mu.leave()
	c.server.services.Parked.Producers.Drop(c)
	c.mu.presence.Close()
	clear(c.mu.seats)
	clear(c.mu.topics)
}

// publishes has the client asked about the topics' open transactions. With none, it renews that.
func (c *client) publishes(topics ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(topics) == 0 {
		topics = slices.Collect(maps.Keys(c.mu.topics))
	}
	now := time.Now()
	for _, topic := range topics {
		if len(c.mu.topics) < maxTopics {
			c.mu.topics[topic] = struct{}{}
		}
		c.server.services.Parked.Producers.Add([]byte(topic), c, now)
	}
}

// joins lists the client in a group, after edit has changed what it wants there.
func (c *client) joins(group string, polls bool, edit func(filters map[string]control.Filter)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.join(group, polls, edit)
}

// join needs mu.
func (c *client) join(group string, polls bool, edit func(map[string]control.Filter)) error {
	next := &seat{polls: polls, filters: make(map[string]control.Filter), joined: time.Now()}
	if old := c.mu.seats[group]; old != nil {
		maps.Copy(next.filters, old.filters)
	} else if len(c.mu.seats) >= maxGroups {
		return refuse(rpc.Code_TOO_MANY_REQUESTS, "the client is in %d groups, which is the limit; give each consumer an id of its own", maxGroups)
	}
	edit(next.filters)
	member := &control.Member{Group: group, Client: c.id, Polls: polls, Leases: true}
	for topic, f := range next.filters {
		member.Subscriptions = append(member.Subscriptions, control.Subscription{Topic: topic, Filter: f})
	}
	if err := c.mu.presence.Join(member, next.joined); err != nil {
		return err
	}
	if c.mu.seats[group] = next; c.mu.present.Err() != nil {
		c.mu.present, c.mu.leave = context.WithCancel(c.server.stopping)
	}
	return nil
}

// receives learns from a receive what the client's settings would say, and returns a context that
// ends when it leaves. That is nil for the last receives of a push consumer that has left.
func (c *client) receives(req *lease.Request) (context.Context, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if req.Renew && c.mu.present.Err() != nil {
		return nil, nil
	}
	if s := c.mu.seats[req.Group]; s == nil || s.filters[req.Topic] != req.Filter || time.Since(s.joined) > rejoinInterval {
		if err := c.join(req.Group, !req.Renew, func(filters map[string]control.Filter) { filters[req.Topic] = req.Filter }); err != nil {
			return nil, err
		}
	}
	return c.mu.present, nil
}

func checkClientType(t rpc.ClientType) error {
	switch t {
	case rpc.ClientType_PRODUCER, rpc.ClientType_PUSH_CONSUMER, rpc.ClientType_SIMPLE_CONSUMER:
		return nil
	case rpc.ClientType_LITE_PUSH_CONSUMER, rpc.ClientType_LITE_SIMPLE_CONSUMER:
		return errLite
	}
	return refuse(rpc.Code_UNRECOGNIZED_CLIENT_TYPE, "the client type %v is not served; use a producer, a push consumer or a simple consumer", t)
}

// heartbeat writes to the log only if the client is new to its group.
func (s *Server) heartbeat(c *call, req *rpc.HeartbeatRequest) (any, error) {
	group := req.Group.GetName()
	// Not every producer says that it is one.
	if req.ClientType != rpc.ClientType_CLIENT_TYPE_UNSPECIFIED {
		if err := checkClientType(req.ClientType); err != nil {
			return nil, err
		}
	}
	known, err := s.client(c)
	if err != nil {
		return nil, err
	}
	if group == "" || req.ClientType == rpc.ClientType_PRODUCER {
		known.publishes()
	} else {
		err = known.joins(group, req.ClientType != rpc.ClientType_PUSH_CONSUMER, func(map[string]control.Filter) {})
	}
	return &rpc.HeartbeatResponse{Status: statusOK}, err
}

func (s *Server) terminate(c *call, req *rpc.NotifyClientTerminationRequest) (any, error) {
	known, err := s.client(c)
	if err != nil {
		return nil, err
	}
	known.depart()
	known.mu.Lock()
	defer known.mu.Unlock()
	known.mu.presence.Leave(req.Group.GetName(), known.id) // It may be listed from before a restart.
	return &rpc.NotifyClientTerminationResponse{Status: statusOK}, nil
}
