package apachestore

import (
	"encoding/json"
	"strings"

	"github.com/contrailmq/contrail/internal/message"
)

// PopRetries returns whose retries a topic holds, if it is the kind that POP consumers have for each topic.
func (c *Config) PopRetries(topic string) (Subscription, bool) {
	rest, ok := strings.CutPrefix(topic, message.RetryPrefix)
	if _, isGroup := c.Groups[rest]; !ok || isGroup {
		return Subscription{}, false
	}
	for i := range len(rest) {
		if rest[i] != '_' && rest[i] != '+' {
			continue
		}
		sub := Subscription{Topic: rest[i+1:], Group: rest[:i]}
		_, isGroup := c.Groups[sub.Group]
		if _, isTopic := c.Topics[sub.Topic]; isGroup && isTopic || rest[i] == '+' {
			return sub, true
		}
	}
	return Subscription{}, false
}

// Pop says that a POP consumer has taken some messages of a queue at one time, or has acknowledged them.
type Pop struct {
	Group        string
	Queue        QueueName
	TakenMillis  int64
	Offsets      []message.QueueOffset
	Acknowledged bool
}

// ParsePop reads the tag and body of a record for the revive topic.
func ParsePop(tag, body []byte) (p Pop, ok bool) {
	var v struct {
		Group   string                `json:"c"`
		Topic   string                `json:"t"`
		Queue   int32                 `json:"q"`
		Millis  int64                 `json:"pt"`
		Start   message.QueueOffset   `json:"so"`
		Count   int                   `json:"n"`
		Steps   []message.QueueOffset `json:"d"`
		Done    int64                 `json:"bm"` // a bit for each that was acknowledged at once
		Offset  message.QueueOffset   `json:"ao"`
		Offsets []message.QueueOffset `json:"aol"`
	}
	if json.Unmarshal(body, &v) != nil {
		return p, false
	}
	p = Pop{Group: v.Group, Queue: QueueName{v.Topic, v.Queue}, TakenMillis: v.Millis}
	switch string(tag) {
	case "ack":
		p.Acknowledged, p.Offsets = true, []message.QueueOffset{v.Offset}
	case "bAck":
		p.Acknowledged, p.Offsets = true, v.Offsets
	case "ck":
		for i := range min(v.Count, 64) {
			step := message.QueueOffset(i)
			if i < len(v.Steps) {
				step = v.Steps[i]
			}
			if v.Done>>i&1 == 0 {
				p.Offsets = append(p.Offsets, v.Start+step)
			}
		}
	default:
		return p, false
	}
	return p, true
}
