package member

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
)

// Java writes a map with queues as keys in a form that is not JSON: {{"topic":...}:7,...}.

// offsetEntry matches one entry of such a map, or a pair of the array that stands for it.
var offsetEntry = regexp.MustCompile(`(\{[^{}]*\})\s*[:,]\s*(\d+)`)

func parseOffsets(body []byte) (map[link.QueueName]message.QueueOffset, error) {
	offsets := make(map[link.QueueName]message.QueueOffset)
	for _, entry := range offsetEntry.FindAllSubmatch(body, -1) {
		var name link.QueueName
		offset, err := strconv.ParseInt(string(entry[2]), 10, 64)
		if err = errors.Join(err, json.Unmarshal(entry[1], &name)); err != nil {
			return nil, fmt.Errorf("the table of offsets cannot be read: %w", err)
		}
		offsets[name] = message.QueueOffset(offset)
	}
	return offsets, nil
}

func encodeTable[V any](table map[link.QueueName]V) string {
	var entries []string
	for name, value := range table {
		entries = append(entries, fmt.Sprintf("%s:%s", encode(name), encode(value)))
	}
	return "{" + strings.Join(entries, ",") + "}"
}

// Reset moves the member's queues to the offsets in the body of a broker's request.
func (m *Member) Reset(ctx context.Context, body []byte) error {
	offsets, err := parseOffsets(body)
	if err != nil {
		return err
	}
	maps.DeleteFunc(offsets, func(name link.QueueName, offset message.QueueOffset) bool { return m.Seek(name, offset) != nil })
	m.cfg.Log.Info("an administrator has reset offsets", "queues", len(offsets))
	if m.cfg.Polls {
		return m.Commit(ctx, offsets)
	}
	return nil
}

// OffsetsBody answers a broker's request for the member's offsets in a topic.
func (m *Member) OffsetsBody(topic string) []byte {
	positions := m.Positions()
	maps.DeleteFunc(positions, func(name link.QueueName, _ message.QueueOffset) bool { return name.Topic != topic })
	return fmt.Appendf(nil, `{"consumerTable":{},"messageQueueTable":%s}`, encodeTable(positions))
}

// RunningInfoBody answers a broker's request for the member's state.
func (m *Member) RunningInfoBody(concurrency int, stacks string) []byte {
	properties := map[string]string{
		"PROP_CLIENT_VERSION": "V5_5_0", "PROP_CONSUME_TYPE": m.consumeType(), "PROP_CONSUMEORDERLY": strconv.FormatBool(m.cfg.Ordered),
		"PROP_CONSUMER_START_TIMESTAMP": strconv.FormatInt(m.began.UnixMilli(), 10), "PROP_THREADPOOL_CORE_SIZE": strconv.Itoa(concurrency),
		"PROP_NAMESERVER_ADDR": strings.Join(m.cfg.Link.Config().NameServers, ";"), "consumerGroup": m.cfg.Group,
	}
	if err := m.Err(); err != nil {
		properties["troubles"] = err.Error()
	}
	queues := make(map[link.QueueName]object)
	m.mu.Lock()
	for name, c := range m.mu.claims {
		if c.window == nil {
			continue
		}
		count, bytes := c.window.Held()
		state := object{
			"commitOffset": c.window.Committable(), "cachedMsgCount": count, "cachedMsgSizeInMiB": bytes >> 20,
			"locked": c.locks(), "droped": c.life.Err() != nil, "lastPullTimestamp": max(c.pulledAt.UnixMilli(), 0),
			"lastLockTimestamp": max(c.lockedUntil.Add(-trustTime).UnixMilli(), 0),
		}
		if queues[name] = state; count > 0 {
			state["cachedMsgMinOffset"], state["cachedMsgMaxOffset"] = c.window.Committable(), c.window.Next()-1
		}
	}
	m.mu.Unlock()
	return fmt.Appendf(nil, `{"jstack":%s,"mqTable":%s,"properties":%s,"statusTable":{},"subscriptionSet":%s}`,
		encode(stacks), encodeTable(queues), encode(properties), encode(m.subscriptions()))
}
