package registrar

import (
	"context"
	"errors"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Withdraw is [Registrar.Announce] for a topic that was deleted. Apache's name server keeps the
// route until it gets [protocol.DeleteRoute] from whoever deletes the topic.
func (r *Registrar) Withdraw(topic string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.mu.topics, topic)
	r.mu.recent[topic] = protocol.TopicConfig{} // With no name, it overrules a snapshot that is being taken.
	r.mu.announced++
	if r.config.Local != nil {
		r.config.Local.WithdrawLocal(r.broker, topic)
	}
	for _, remote := range r.remotes {
		delete(remote.progress.unsent, topic)
		if !remote.progress.failing { // Otherwise it has forgotten all our topics.
			remote.progress.withdrawn = append(remote.progress.withdrawn, topic)
		}
		remote.wake()
	}
}

// withdraw comes before the registration of what was taken with it, which is newer.
func (m *remote) withdraw(ctx context.Context, client *remoting.Client, topics []string) error {
	for _, topic := range topics {
		ctx, cancel := context.WithTimeout(ctx, m.registrar.timing.leave)
		_, err := client.Call(ctx, remoting.NewRequest(protocol.WithdrawTopic, m.identity().With("topic", topic), nil))
		// Apache 4.9 never answers a request that it does not know, and a new connection would
		// take all our routes away for a moment.
		if cancel(); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
	return nil
}
