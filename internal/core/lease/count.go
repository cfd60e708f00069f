package lease

import (
	"time"

	"github.com/contrailmq/contrail/internal/core/stats"
	"github.com/contrailmq/contrail/internal/message"
)

// count adds deliveries to the statistics. A failure shows only as the attempt that follows it.
func (r *round) count(got []Delivery) {
	if len(got) == 0 {
		return
	}
	var ages stats.Tally
	var bytes, failures int64
	now := time.Now().UnixMicro()
	for i := range got {
		d := &got[i]
		if bytes += int64(len(d.Record.Body())); d.Attempt == 1 {
			ages.Observe(now - d.Record.StoreMillis()*1000)
		} else if d.Handle.Queue.Topic == r.topic.ID { // One in the retry topic was counted as it was sent back.
			failures++
		}
	}
	registry := r.cfg.Stats
	reader := registry.Reader(r.topic.Name, r.group.Name)
	registry.PullHits.Add(1)
	registry.EndToEnd.Merge(&ages)
	registry.Out.Add(int64(len(got)), bytes)
	reader.Out.Add(int64(len(got)), bytes)
	reader.SendBacks.Add(failures)
}

func (s *Service) countDead(group string, copies []message.Message) {
	for i := range copies {
		s.cfg.Stats.Failed(string(copies[i].Properties.Get(message.PropertyRetryTopic)), group, true)
	}
}
