package sender

import (
	"context"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/link"
)

// awaitElection holds a send whose topic has only replicas without a leader, until the route changes
// for the better or little time is left. Trying would only use up its attempts.
func (s *Sender) awaitElection(ctx context.Context, topic string, route *link.Route, deadline time.Time) *link.Route {
	for len(route.Writable) == 0 && slices.ContainsFunc(route.Readable, func(q link.Queue) bool { return !q.Broker.Master }) {
		changed := s.cfg.Routes.Changed()
		if now, _ := s.cfg.Routes.Known(topic); now != nil && now != route {
			route = now
			continue
		}
		s.cfg.Routes.Suspect(topic)
		select {
		case <-changed:
		case <-time.After(time.Until(deadline) - firstPause):
			return route
		case <-ctx.Done():
			return route
		}
	}
	return route
}
