package grpcfront

import (
	"context"
	"maps"
	"slices"

	"github.com/contrailmq/contrail/internal/access"
)

// review runs after each change of accounts. A member that can no longer acknowledge would otherwise
// have its leases renewed for hours.
func (s *Server) review() {
	s.clients.mu.Lock()
	all := slices.Collect(maps.Values(s.clients.byKey))
	s.clients.mu.Unlock()
	for _, known := range all {
		known.review()
	}
}

// review takes the client out of the groups in which it wants more than it may have, and ends its waits.
func (c *client) review() {
	caller, left := c.caller.Load(), false
	c.mu.Lock()
	defer c.mu.Unlock()
	for group, s := range c.mu.seats {
		allowed := caller.May(access.Sub, access.Group(group))
		for topic := range s.filters {
			allowed = allowed && caller.May(access.Sub, access.Topic(topic))
		}
		if !allowed {
			left = true
			delete(c.mu.seats, group)
			c.mu.presence.Leave(group, c.id)
		}
	}
	if left {
		c.mu.leave()
		c.mu.present, c.mu.leave = context.WithCancel(c.server.stopping)
	}
}
