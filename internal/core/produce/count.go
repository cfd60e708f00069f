package produce

import (
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/message"
)

// counted is a run as the log's waiter. It counts the run before its sender learns the outcome.
type counted Run

// Done implements [replica.Waiter].
func (r *counted) Done(err error) {
	if err == nil && len(r.items) > 0 {
		registry := r.producer.cfg.Stats
		var sizes stats.Tally
		for rest := r.items; len(rest) > 0; {
			rest = countTopic(registry, rest, &sizes)
		}
		registry.In.Add(sizes.Count, sizes.Sum)
		registry.MessageSize.Merge(&sizes)
		registry.SendLatency.Observe(time.Since(r.began).Microseconds(), sizes.Count)
	}
	r.waiter.Done(err)
}

// countTopic counts the leading items that share a topic, and returns the others.
func countTopic(registry *stats.Registry, items []Item, sizes *stats.Tally) []Item {
	name, n, before := items[0].Topic, 0, sizes.Sum
	var timers, halves, repeats int64
	for ; n < len(items) && items[n].Topic == name; n++ {
		item := &items[n]
		if item.Repeat {
			repeats++
			continue
		}
		sizes.Observe(int64(len(item.Body)))
		switch {
		case item.via >= retried:
			group := strings.TrimPrefix(strings.TrimPrefix(name, message.RetryPrefix), message.DeadLetterPrefix)
			first := item.Properties.Get(message.PropertyRetryTopic)
			registry.Failed(string(first[:min(len(first), message.MaxTopicLength)]), group, item.via == deadLettered)
		case item.Status == control.Scheduled:
			timers++
		case item.Status == control.Uncommitted:
			halves++
		}
	}
	t := registry.Topic(name)
	t.Normal.Add(int64(n) - repeats - timers - halves)
	if t.In.Add(int64(n)-repeats, sizes.Sum-before); timers+halves+repeats > 0 {
		t.Repeats.Add(repeats)
		t.Timers.Add(timers)
		t.Halves.Add(halves)
		registry.Timers.Add(timers)
	}
	return items[n:]
}
