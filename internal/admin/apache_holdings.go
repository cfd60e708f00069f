package admin

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/holdings"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Where Apache's brokers keep what is pending, and the groups whose offsets say how far they are with it.
const (
	apacheDelayed     = "SCHEDULE_TOPIC_XXXX"
	apacheTimers      = "rmq_sys_wheel_timer"
	apacheHalves      = "RMQ_SYS_TRANS_HALF_TOPIC"
	apacheHalfGroup   = "CID_RMQ_SYS_TRANS"
	apacheUnresolved  = "TRANS_CHECK_MAX_TIME_TOPIC"
	apacheLeasePrefix = "rmq_sys_REVIVE_LOG_"
	apacheLeaseGroup  = "CID_RMQ_SYS_REVIVE_GROUP"
)

// apacheBlindSpots are the settings under which Apache keeps messages where no request counts them.
var apacheBlindSpots = map[string]string{
	"timerRocksDBEnable": "timers", "transRocksDBEnable": "transactions", "popConsumerKVServiceEnable": "leased messages", "enableLmq": "light queues",
}

// span is a queue's offsets, from first up to end.
type span struct{ first, end message.QueueOffset }

// beyond counts the messages from an offset on.
func (q span) beyond(offset message.QueueOffset) int64 {
	return int64(max(q.end-max(offset, q.first), 0))
}

// apacheCount works out the [protocol.Holdings] of one of Apache's brokers.
type apacheCount struct {
	service *Service
	*setup
	protocol.Holdings
	figures figures
	offsets map[reading]place
}

// apacheHoldings reads every offset before the end that it is compared with, and pending messages
// before queues. So what moves meanwhile is counted too often, and not too seldom.
func (s *Service) apacheHoldings(ctx context.Context, u *setup) (_ protocol.Holdings, err error) {
	c := apacheCount{service: s, setup: u}
	if c.offsets, err = s.apacheOffsets(ctx, u.broker); err == nil {
		c.figures, err = s.apacheFigures(ctx, u.broker)
	}
	for _, count := range []func(context.Context) error{c.countDelayed, c.countTimers, c.countTransactions, c.countLeases, c.countQueues} {
		if err == nil {
			err = count(ctx)
		}
	}
	for key, what := range apacheBlindSpots {
		if u.settings[key] == "true" {
			c.cannotKnow("with %s, Apache does not tell of its %s", key, what)
		}
	}
	if c.figure("dispatchBehindBytes") > 0 {
		c.cannotKnow("it has stored messages that are in no queue yet")
	}
	return c.Holdings, err
}

func (c *apacheCount) add(kind protocol.RemainderKind, count int64, reason string) {
	if count > 0 {
		c.Remains = append(c.Remains, protocol.Remainder{Kind: kind, Count: count, Reason: reason})
	}
}

func (c *apacheCount) cannotKnow(format string, args ...any) {
	c.Remains = append(c.Remains, protocol.Remainder{Kind: protocol.RemainsUnknown, Reason: fmt.Sprintf(format, args...)})
}

// figure does not take one that is missing for 0.
func (c *apacheCount) figure(name string) int64 {
	value, err := strconv.ParseInt(c.figures[name], 10, 64)
	if err != nil {
		c.cannotKnow("its statistics lack %s", name)
	}
	return value
}

func (c *apacheCount) span(ctx context.Context, topic string, id int32) (q span, err error) {
	q.first, q.end, err = c.service.bounds(ctx, link.Queue{Topic: topic, Broker: c.broker, ID: id})
	return q, err
}

// countDelayed goes by the levels, since the statistics leave out one that has released nothing yet.
func (c *apacheCount) countDelayed(ctx context.Context) error {
	var waiting int64
	for id := range max(int32(len(strings.Fields(c.settings["messageDelayLevel"]))), c.topics[apacheDelayed].ReadQueueNums) {
		done, _, _ := strings.Cut(c.figures[fmt.Sprint("scheduleMessageOffset_", id+1)], ",")
		offset, _ := strconv.ParseInt(done, 10, 64)
		q, err := c.span(ctx, apacheDelayed, id)
		if err != nil {
			return err
		}
		waiting += q.beyond(message.QueueOffset(offset))
	}
	c.add(protocol.RemainsDelayed, waiting, "includes the retries that are not due yet")
	return nil
}

func (c *apacheCount) countTimers(ctx context.Context) error {
	q, err := c.span(ctx, apacheTimers, 0)
	if err != nil || q.end == 0 {
		return err
	}
	if c.settings["timerWheelEnable"] != "true" {
		if q.end > q.first {
			c.cannotKnow("it has stored timers, and timerWheelEnable is off")
		}
		return nil
	}
	inWheel, waiting := c.figure("timerCongestNum"), c.figure("timerOffsetBehind")
	if inWheel <= 0 && (inWheel < 0 || c.settings["recallMessageEnable"] == "true") {
		inWheel, err = c.readTimers(ctx, q)
	}
	c.add(protocol.RemainsTimers, inWheel+max(waiting, 0), "")
	return err
}

// readTimers counts the timers themselves. The wheel's count drops with every recall, so one that
// was made twice hides another timer.
func (c *apacheCount) readTimers(ctx context.Context, q span) (int64, error) {
	type timer struct{ key, due string }
	reached := time.Now().Add(-time.Duration(c.figure("timerReadBehind")+1) * time.Second).UnixMilli()
	pending, recalled := make(map[timer]bool), make(map[string]bool)
	for next := q.first; next < q.end; {
		pulled, err := c.service.cluster.Pull(ctx, link.PullRequest{Group: message.ToolsGroup, Queue: link.Queue{Topic: apacheTimers, Broker: c.broker}, From: next, Count: copyStep})
		if err == nil && pulled.Next <= next {
			err = fmt.Errorf("its timers cannot be read from offset %d", next)
		}
		if err != nil {
			return 0, err
		}
		for _, r := range pulled.Records {
			p := r.Properties()
			due := string(p.Get("TIMER_OUT_MS"))
			if millis, err := strconv.ParseInt(due, 10, 64); err == nil && millis < reached {
				continue
			}
			// A recall names the unique key, after the topic and a plus sign in some releases.
			if key := string(p.Get("TIMER_DEL_UNIQKEY")); key != "" {
				recalled[key[strings.LastIndexByte(key, '+')+1:]] = true
			} else {
				pending[timer{string(p.Get(message.PropertyUniqueKey)), due}] = true
			}
		}
		next = pulled.Next
	}
	maps.DeleteFunc(pending, func(t timer, _ bool) bool { return recalled[t.key] })
	return int64(len(pending)), nil
}

func (c *apacheCount) countTransactions(ctx context.Context) error {
	halves, err := c.span(ctx, apacheHalves, 0)
	if err != nil {
		return err
	}
	c.add(protocol.RemainsTransactions, halves.beyond(c.offsets[reading{apacheHalves, apacheHalfGroup}].offsets[0]),
		"includes those that have ended since its last round of checks")
	unresolved, err := c.span(ctx, apacheUnresolved, 0)
	c.add(protocol.RemainsUnresolved, unresolved.beyond(0), "they are in the topic "+apacheUnresolved)
	return err
}

func (c *apacheCount) countLeases(ctx context.Context) error {
	var records int64
	topic := apacheLeasePrefix + c.cluster()
	for id := range c.topics[topic].ReadQueueNums {
		q, err := c.span(ctx, topic, id)
		if err != nil {
			return err
		}
		// This offset is that of the last record dealt with, and not of the next.
		if last, ok := c.offsets[reading{topic, apacheLeaseGroup}].offsets[id]; ok {
			records += q.beyond(last + 1)
		} else {
			records += q.beyond(0)
		}
	}
	c.add(protocol.RemainsLeases, records, "")
	return nil
}

func (c *apacheCount) countQueues(ctx context.Context) error {
	places, err := c.service.apachePlaces(ctx, c.broker, c.offsets)
	if err != nil {
		return err
	}
	readers := make(map[string][]string)
	for r := range places {
		readers[r.topic] = append(readers[r.topic], r.group)
	}
	for name, config := range c.topics {
		topic := holdings.Topic{Name: name, System: c.isSystem(name) || name == apacheUnresolved}
		if topic.System && len(readers[name]) == 0 {
			continue
		}
		// A queue that was taken away still has its messages.
		count := max(config.ReadQueueNums, config.WriteQueueNums)
		for _, group := range readers[name] {
			for id := range places[reading{name, group}].offsets {
				count = max(count, min(id, maxApacheQueues)+1)
			}
		}
		queues, err := c.spans(ctx, name, count)
		if err != nil {
			return fmt.Errorf("the topic %s: %w", name, err)
		}
		for _, q := range queues {
			topic.Stored, topic.Arrivals = topic.Stored+q.beyond(0), topic.Arrivals+int64(q.end)
		}
		for _, group := range readers[name] {
			p := places[reading{name, group}]
			reader := holdings.Reader{Group: group, Broadcasts: p.broadcasts}
			for id, q := range queues {
				reader.Lag += q.beyond(p.offsets[id])
			}
			topic.Readers = append(topic.Readers, reader)
		}
		topic.AddTo(&c.Holdings)
	}
	return nil
}

// maxApacheQueues bounds the queue ids that are believed, since 4.9 stores an offset for any.
const maxApacheQueues = 1 << 14

// spans asks one by one for the queues that the topic's statistics leave out.
func (c *apacheCount) spans(ctx context.Context, topic string, count int32) (map[int32]span, error) {
	resp, err := c.service.cluster.Call(ctx, c.broker, remoting.NewRequest(protocol.GetTopicStats, field("topic", topic), nil))
	if err != nil {
		return nil, err
	}
	rows, err := parseOffsetTable(resp.Body)
	queues := make(map[int32]span)
	for _, row := range rows {
		queues[row.queue.ID] = span{row.MinOffset, row.MaxOffset}
	}
	for id := range count {
		if _, ok := queues[id]; !ok && err == nil {
			queues[id], err = c.span(ctx, topic, id)
		}
	}
	return queues, err
}
