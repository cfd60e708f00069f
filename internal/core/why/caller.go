package why

import (
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// ExplainTo is [Service.Explain] within what a caller may read: the records that its own search
// finds, and the groups that it has a permission on.
func (s *Service) ExplainTo(caller *access.Caller, records Search, req *protocol.WhyRequest) (Page, error) {
	page, err := s.explain(records, req)
	if err != nil || caller.Unrestricted() {
		return page, err
	}
	page.HasTraces = page.HasTraces && caller.May(access.Read, access.Topic(message.TraceTopic))
	page.Removed = slices.DeleteFunc(page.Removed, func(r protocol.Removal) bool { return !caller.May(access.Read, access.Topic(r.Topic)) })
	for i := range page.Trails {
		t := &page.Trails[i]
		t.Groups = slices.DeleteFunc(t.Groups, func(g protocol.GroupTrail) bool { return !caller.May(access.Read, access.Group(g.Group)) })
		// Whether or not one was left out, so that this tells nothing.
		t.Events = append(t.Events, protocol.Event{
			Millis: time.Now().UnixMilli(), Kind: protocol.RestrictedEvent, Evidence: protocol.Seen,
			Text: "only groups on which the account " + caller.Name() + " has Sub or Get are shown",
		})
	}
	return page, nil
}
