package client

import (
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/message"
)

// Errors of an [Admin].
var (
	// ErrIncomplete says that some broker did not answer or refused. The result is that of the others,
	// and a change can be repeated.
	ErrIncomplete = errors.New("incomplete")
	// ErrCutOff says that one of Apache's brokers may have left hits out. It comes with ErrIncomplete.
	ErrCutOff = lookup.ErrCutOff
	// ErrNotSupported says that a broker is Apache's, which cannot do that.
	ErrNotSupported = link.ErrNotServed
	// ErrNoGroup says that no broker has the group.
	ErrNoGroup = admin.ErrNoGroup
	// ErrNoMessage says that no broker has the message.
	ErrNoMessage = errors.New("no such message")
	// ErrExists says that what was to be created exists, with other settings.
	ErrExists = admin.ErrExists
)

// Admin manages topics and groups, and looks messages up, on all brokers of a cluster at once. With
// a [Namespace] it sees only that one.
type Admin struct {
	namespace namespace
	link      *link.Client
	admin     *admin.Service
	lookup    *lookup.Service
}

// NewAdmin connects on first use.
func NewAdmin(options ...Option) (*Admin, error) {
	s, err := newSettings(adminRole, options)
	if err != nil {
		return nil, err
	}
	cluster, err := s.newLink()
	if err != nil {
		return nil, err
	}
	return &Admin{s.namespace, cluster, admin.New(cluster), lookup.New(cluster)}, nil
}

// Close ends the connections, and fails the calls under way.
func (a *Admin) Close() { a.link.Close() }

func adminError(err error) error {
	if _, ok := errors.AsType[*admin.BrokersError](err); ok {
		return marked{exported(err), ErrIncomplete}
	}
	return exported(err)
}

// owns reports whether a name on the wire is in the namespace.
func (n namespace) owns(name string) bool {
	_, rest := cutGroupPrefix(name)
	return strings.HasPrefix(rest, string(n))
}

// change checks a name, and does something to it on the wire.
func (a *Admin) change(name string, check func(string) error, do func(string) ([]string, error)) error {
	if err := check(name); err != nil {
		return invalid(err)
	}
	_, err := do(a.namespace.wrap(name))
	return adminError(err)
}

// Topics returns the names of the applications' topics, sorted.
func (a *Admin) Topics(ctx context.Context) (names []string, _ error) {
	topics, err := a.admin.Topics(ctx)
	for _, t := range topics {
		if !t.System && a.namespace.owns(t.Topic) {
			names = append(names, a.namespace.unwrap(t.Topic))
		}
	}
	return names, adminError(err)
}

// TopicStatus is what a topic holds, and who reads it.
type TopicStatus struct {
	Queues []QueueStatus
	Groups []string
}

// QueueStatus says that a queue has the offsets from First up to End.
type QueueStatus struct {
	Queue      Queue
	First, End int64
}

// Topic returns how a topic stands.
func (a *Admin) Topic(ctx context.Context, name string) (status TopicStatus, _ error) {
	if err := message.CheckTopic(name); err != nil {
		return status, invalid(err)
	}
	t, err := a.admin.Topic(ctx, a.namespace.wrap(name))
	for _, q := range t.Queues {
		status.Queues = append(status.Queues, QueueStatus{Queue{name, q.Broker, int(q.QueueID)}, int64(q.First), int64(q.End)})
	}
	for _, group := range t.Groups {
		status.Groups = append(status.Groups, a.namespace.unwrap(group))
	}
	return status, adminError(err)
}

// TopicSettings holds on each broker. A field that is zero is left as it is, or gets its default.
type TopicSettings struct {
	// Queues is 8 by default. Lowering it puts the other queues' messages out of consumers' reach.
	Queues int
	// Retention makes messages expire sooner than the broker's log does. A negative one undoes that.
	Retention time.Duration
	// DedupWindow, from 1 s to 24 h, has a send that is repeated within it stored once. A negative one undoes that.
	DedupWindow time.Duration
}

func (t TopicSettings) internal() (s admin.TopicSettings) {
	if t.Queues != 0 {
		queues := int32(min(max(t.Queues, -1), math.MaxInt32)) // The broker names its limits.
		s.ReadQueues, s.WriteQueues = &queues, &queues
	}
	if t.Retention != 0 {
		s.Retention = new(max(t.Retention, 0))
	}
	if t.DedupWindow != 0 {
		s.DedupWindow = new(max(t.DedupWindow, 0))
	}
	return s
}

// CreateTopic creates a topic on every broker. That it exists with these settings is no error.
func (a *Admin) CreateTopic(ctx context.Context, name string, settings TopicSettings) error {
	return a.change(name, message.CheckTopic, func(name string) ([]string, error) { return a.admin.CreateTopic(ctx, name, settings.internal()) })
}

// UpdateTopic changes a topic on the brokers that have it.
func (a *Admin) UpdateTopic(ctx context.Context, name string, settings TopicSettings) error {
	return a.change(name, message.CheckTopic, func(name string) ([]string, error) { return a.admin.UpdateTopic(ctx, name, settings.internal()) })
}

// DeleteTopic deletes a topic with its messages, and its groups' offsets.
func (a *Admin) DeleteTopic(ctx context.Context, name string) error {
	return a.change(name, message.CheckTopic, func(name string) ([]string, error) { return a.admin.DeleteTopic(ctx, name) })
}
