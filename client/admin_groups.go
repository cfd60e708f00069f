package client

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// GroupStatus is how a consumer group stands.
type GroupStatus struct {
	Name   string
	Paused bool
	// MaxRetries counts for the consumers that set no limit of their own.
	MaxRetries int
	// Members are the ids of the connected clients.
	Members []string
	// Lag is the sum of that of Queues, which include those of its retries.
	Lag    Lag
	Queues []QueueLag
	// DeadLetters counts all that are stored, whether or not they were dealt with.
	DeadLetters int64
}

// Lag is the messages that a group has not confirmed, and the age of the oldest.
type Lag struct {
	Messages int64
	Age      time.Duration
}

// QueueLag is a group's place in a queue.
type QueueLag struct {
	Queue  Queue
	Offset int64
	Lag    Lag
	// Owner is the client that reads it. Apache's brokers do not tell.
	Owner string
}

func newLag(l admin.Lag) Lag { return Lag{l.Messages, time.Duration(l.AgeMillis) * time.Millisecond} }

func (n namespace) groupStatus(g *admin.Group) GroupStatus {
	status := GroupStatus{Name: n.unwrap(g.Group), Paused: g.Paused, MaxRetries: int(g.MaxRetries), Lag: newLag(g.Lag), DeadLetters: g.DeadLetters}
	for _, m := range g.Members {
		status.Members = append(status.Members, m.Client)
	}
	for _, t := range g.Topics {
		for _, q := range t.Queues {
			if !t.Abandoned {
				status.Queues = append(status.Queues, QueueLag{Queue{n.unwrap(t.Topic), q.Broker, int(q.QueueID)}, int64(q.Offset), newLag(q.Lag), q.Owner})
			}
		}
	}
	return status
}

// Groups returns how every group stands, by name.
func (a *Admin) Groups(ctx context.Context) (all []GroupStatus, _ error) {
	groups, err := a.admin.Groups(ctx)
	for i := range groups {
		if a.namespace.owns(groups[i].Group) {
			all = append(all, a.namespace.groupStatus(&groups[i]))
		}
	}
	return all, adminError(err)
}

// Group returns how a group stands.
func (a *Admin) Group(ctx context.Context, name string) (GroupStatus, error) {
	if err := message.CheckGroup(name); err != nil {
		return GroupStatus{}, invalid(err)
	}
	g, err := a.admin.Group(ctx, a.namespace.wrap(name), "")
	return a.namespace.groupStatus(&g), adminError(err)
}

// GroupSettings holds on each broker. A field that is nil is left as it is, or gets its default.
type GroupSettings struct {
	// MaxRetries is 16 by default. It counts, at once, for the consumers without the option [MaxRetries].
	MaxRetries *int
}

func (a *Admin) changeGroup(ctx context.Context, name string, g GroupSettings, do func(context.Context, string, admin.GroupSettings) ([]string, error)) error {
	var settings admin.GroupSettings
	if n := g.MaxRetries; n != nil {
		if *n < 0 || *n > math.MaxInt32 {
			return invalidf("the limit of %d retries is not from 0 to %d", *n, math.MaxInt32)
		}
		settings.MaxRetries = new(int32(*n))
	}
	return a.change(name, message.CheckGroup, func(name string) ([]string, error) { return do(ctx, name, settings) })
}

// CreateGroup creates a group on every broker. That it exists with these settings is no error.
func (a *Admin) CreateGroup(ctx context.Context, name string, settings GroupSettings) error {
	return a.changeGroup(ctx, name, settings, a.admin.CreateGroup)
}

// UpdateGroup changes a group on the brokers that have it.
func (a *Admin) UpdateGroup(ctx context.Context, name string, settings GroupSettings) error {
	return a.changeGroup(ctx, name, settings, a.admin.UpdateGroup)
}

// DeleteGroup deletes a group with its offsets, retries and dead letters. It fails while the group
// has members.
func (a *Admin) DeleteGroup(ctx context.Context, name string) error {
	return a.change(name, message.CheckGroup, func(name string) ([]string, error) { return a.admin.DeleteGroup(ctx, name, false) })
}

// PauseGroup stops deliveries to a group. Its consumers finish what they have fetched.
func (a *Admin) PauseGroup(ctx context.Context, name string) error {
	return a.change(name, message.CheckGroup, func(name string) ([]string, error) { return a.admin.Pause(ctx, name, true) })
}

// ResumeGroup undoes [Admin.PauseGroup].
func (a *Admin) ResumeGroup(ctx context.Context, name string) error {
	return a.change(name, message.CheckGroup, func(name string) ([]string, error) { return a.admin.Pause(ctx, name, false) })
}

// GroupReset moves a group's offsets in a topic. Exactly one of ToStart, ToEnd and To is set.
type GroupReset struct {
	Group, Topic   string
	ToStart, ToEnd bool
	// To means the first message that was stored at or after it.
	To time.Time
	// DryRun only says what would happen.
	DryRun bool
}

// QueueMove is what a reset does in one queue.
type QueueMove struct {
	Queue  Queue
	Offset int64
	// Skipped messages will not be delivered, and Replayed ones will be again.
	Skipped, Replayed int64
}

// ResetGroup works whether or not the group's consumers are running.
func (a *Admin) ResetGroup(ctx context.Context, r GroupReset) (moves []QueueMove, _ error) {
	req := protocol.ResetRequest{Group: a.namespace.wrap(r.Group), Topic: a.namespace.wrap(r.Topic), DryRun: r.DryRun}
	switch [...]bool{r.ToStart, r.ToEnd, !r.To.IsZero()} {
	case [...]bool{true, false, false}:
		req.To = protocol.ResetToStart
	case [...]bool{false, true, false}:
		req.To = protocol.ResetToEnd
	case [...]bool{false, false, true}:
		req.To, req.Millis = protocol.ResetToTime, max(r.To.UnixMilli(), 0)
	default:
		return nil, invalidf("a reset needs exactly one of ToStart, ToEnd and To")
	}
	if err := errors.Join(message.CheckGroup(r.Group), message.CheckTopic(r.Topic)); err != nil {
		return nil, invalid(err)
	}
	done, err := a.admin.Reset(ctx, req)
	for _, m := range done.Queues {
		moves = append(moves, QueueMove{Queue{r.Topic, m.Broker, int(m.QueueID)}, int64(m.To), m.Skipped, m.Replayed})
	}
	return moves, adminError(err)
}
