package retention

import (
	"time"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/topics"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/state"
)

// expireTopics applies the retention of the topics that have their own, at any hour. That frees no
// disk, since all topics share the log's segments.
func (k *Keeper) expireTopics(now time.Time) error {
	for _, t := range k.Topics() {
		keep, _ := topics.Retention(&t.TopicConfig) // It was checked when it was set.
		if keep == 0 {
			continue
		}
		before, err := k.expiredBefore(t, now.Add(-keep).UnixMilli())
		if err == nil && before > t.Expired {
			err = k.log(&control.Expire{Topic: t.Name, Before: before})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// expiredBefore returns the position after a topic's last message that is older than a time, or 0.
// Store times never fall along the log, so all before it are older too.
func (k *Keeper) expiredBefore(t *state.Topic, millis int64) (before message.Position, err error) {
	for id := range t.Queues() {
		young, err := k.Store.OffsetAt(t.Queue(id), millis)
		if err != nil {
			return 0, err
		}
		last, ok, err := k.Store.Entry(t.Queue(id), young-1)
		if err != nil {
			return 0, err
		}
		if ok {
			before = max(before, last.Position+1)
		}
	}
	return before, nil
}
