package core

import (
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/consume"
	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/queues"
	"github.com/contrailmq/contrail/internal/state"
)

func (b *Broker) assembleLeases() {
	b.Leases = lease.New(lease.Config{
		Store: b.store, Log: b.node, Topics: b.Topics, Groups: b.Groups, Filters: b.Filters, ReaderID: b.store.History().ReaderID,
		DeadLetter: b.Retries.DeadLetter, Members: b.Members.List, Beginning: b.leaseBeginning, TopicsOf: b.store.State().TopicsOf,
		Readable: func() bool { return control.Permission(b.Tuning.Now().Permission)&control.Read != 0 }, Stats: b.Stats,
	})
}

// leaseBeginning is where a consumer that pulls would begin, but never after the group subscribed.
// A receive looks only at as many queues as it needs, so it may come to this one much later.
func (b *Broker) leaseBeginning(group string, t *state.Topic, queue int32) (message.QueueOffset, error) {
	if first, ok := b.Consumer.Beginning(b.Members.Connect(nil), consume.Place{Group: group, Topic: t.Name, QueueID: queue}); ok {
		return first, nil
	}
	sub, subscribed := b.store.State().Subscribed(group, t.Name)
	return b.store.SearchQueue(t.Queue(queue), func(e queues.Entry) (bool, error) { return subscribed && e.Position > sub.Since, nil })
}

// memberGone frees what a client held.
func (b *Broker) memberGone(group, client string) {
	b.Locks.OwnerGone(group, client)
	b.Leases.ClientGone(group, client)
}
