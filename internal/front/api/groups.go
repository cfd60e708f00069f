package api

import (
	"cmp"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

type groupName struct {
	Group string `path:"group" json:"-"`
}

type groupListing struct {
	listing
	Topic string `json:"topic" doc:"Only those that read this topic"`
	Sort  string `json:"sort" doc:"name, which is the default, or most first: lag or deadLetters"`
}

type groupPage struct {
	Items []admin.Group `json:"items"`
	Total int           `json:"total"`
}

func listGroups(c *call, in *groupListing) (out groupPage, _ error) {
	weight, ok := map[string]func(*admin.Group) int64{
		"name": func(*admin.Group) int64 { return 0 }, "lag": func(g *admin.Group) int64 { return g.Lag.Messages },
		"deadLetters": func(g *admin.Group) int64 { return g.DeadLetters },
	}[cmp.Or(in.Sort, "name")]
	if !ok {
		return out, invalidf("sort is %.60q; give name, lag or deadLetters", in.Sort)
	}
	all, err := c.admin.Groups(c.ctx)
	if err := c.tolerate(err, len(all) > 0); err != nil {
		return out, err
	}
	all = slices.DeleteFunc(all, func(g admin.Group) bool {
		return in.Topic != "" && !slices.ContainsFunc(g.Topics, func(t admin.GroupTopic) bool { return t.Topic == trimmed(in.Topic) })
	})
	slices.SortStableFunc(all, func(a, b admin.Group) int { return cmp.Compare(weight(&b), weight(&a)) })
	out.Items, out.Total, err = choose(&in.listing, all, func(g *admin.Group) string { return g.Group })
	return out, err
}

func showGroup(c *call, in *groupName) (admin.Group, error) {
	g, err := c.admin.Group(c.ctx, in.Group, "")
	return g, c.tolerate(err, g.Group != "")
}

type newGroup struct {
	Group      string `json:"group" required:"true"`
	MaxRetries *int32 `json:"maxRetries"`
}

func createGroup(c *call, in *newGroup) (changed, error) {
	return c.changed(c.admin.CreateGroup(c.ctx, in.Group, admin.GroupSettings{MaxRetries: in.MaxRetries}))
}

type groupChange struct {
	groupName
	MaxRetries *int32 `json:"maxRetries" required:"true"`
}

func updateGroup(c *call, in *groupChange) (changed, error) {
	if in.MaxRetries == nil {
		return changed{}, invalidf("give what to change: maxRetries")
	}
	return c.changed(c.admin.UpdateGroup(c.ctx, in.Group, admin.GroupSettings{MaxRetries: in.MaxRetries}))
}

type groupDeletion struct {
	groupName
	KeepDeadLetters bool `json:"keepDeadLetters"`
}

func deleteGroup(c *call, in *groupDeletion) (changed, error) {
	return c.changed(c.admin.DeleteGroup(c.ctx, in.Group, in.KeepDeadLetters))
}

func pauseGroup(paused bool) func(*call, *groupName) (changed, error) {
	return func(c *call, in *groupName) (changed, error) {
		return c.changed(c.admin.Pause(c.ctx, in.Group, paused))
	}
}

type subscription struct {
	groupName
	Topic string `json:"topic" required:"true"`
}

func unsubscribe(c *call, in *subscription) (changed, error) {
	return c.changed(c.admin.Unsubscribe(c.ctx, in.Group, in.Topic))
}

type resetOrder struct {
	subscription
	To      string               `json:"to" doc:"start, end, an age such as 2h, a date, a date and time, or epoch milliseconds"`
	Broker  string               `json:"broker" doc:"Leave the other brokers alone"`
	QueueID *int32               `json:"queueId" doc:"Leave the other queues alone"`
	Offset  *message.QueueOffset `json:"offset" doc:"Move that queue to this offset, in place of to"`
	DryRun  bool                 `json:"dryRun" doc:"Say what would change, and change nothing"`
	zoned
}

func resetGroup(c *call, in *resetOrder) (r admin.Reset, _ error) {
	req := protocol.ResetRequest{Group: in.Group, Topic: in.Topic, Queue: in.QueueID, To: strings.ToLower(strings.TrimSpace(in.To)), DryRun: in.DryRun}
	now, err := in.now()
	switch {
	case err != nil:
		return r, err
	case in.Offset != nil && (req.To != "" || in.QueueID == nil):
		return r, invalidf("offset goes with queueId, and without to")
	case in.Offset != nil:
		req.To, req.Offset = protocol.ResetToOffset, *in.Offset
	case req.To != protocol.ResetToStart && req.To != protocol.ResetToEnd:
		at, err := lookup.ParseSince(in.To, now)
		if err != nil {
			return r, invalidf("to is not start or end, and %w", err)
		}
		req.To, req.Millis = protocol.ResetToTime, max(at.UnixMilli(), 0)
	}
	r, err = c.admin.On(in.Broker).Reset(c.ctx, req)
	r.Queues = list(r.Queues)
	return r, c.tolerate(err, len(r.Queues) > 0)
}
