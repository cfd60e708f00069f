package api

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/protocol"
)

type topicName struct {
	Topic string `path:"topic" json:"-"`
}

type topicListing struct {
	listing
	System bool `json:"system" doc:"Include the brokers' own topics, and those of retries and dead letters"`
	Stats  bool `json:"stats" doc:"Add the messages, rate and groups of each topic on the page"`
}

type listedTopic struct {
	admin.Topic
	Messages  *int64   `json:"messages,omitempty"`
	PerSecond *float64 `json:"perSecond,omitempty"`
	Groups    []string `json:"groups,omitzero"`
}

type topicPage struct {
	Items []listedTopic `json:"items"`
	Total int           `json:"total"`
}

func listTopics(c *call, in *topicListing) (out topicPage, _ error) {
	all, err := c.admin.Topics(c.ctx)
	if err := c.tolerate(err, len(all) > 0); err != nil {
		return out, err
	}
	all = slices.DeleteFunc(all, func(t admin.Topic) bool { return t.System && !in.System })
	page, total, err := choose(&in.listing, all, func(t *admin.Topic) string { return t.Topic })
	out = topicPage{make([]listedTopic, len(page)), total}
	for i, t := range page {
		// A broker that is down would be waited for with each topic.
		if out.Items[i].Topic = t; in.Stats && len(c.failures) == 0 {
			if status, err := c.admin.Topic(c.ctx, t.Topic); err == nil {
				out.Items[i] = listedTopic{t, &status.Messages, &status.PerSecond, status.Groups}
			}
		}
	}
	return out, err
}

func showTopic(c *call, in *topicName) (admin.TopicStatus, error) {
	t, err := c.admin.Topic(c.ctx, in.Topic)
	return t, c.tolerate(err, len(t.Brokers) > 0)
}

// topicSettings leaves alone what is absent.
type topicSettings struct {
	Queues      *int32  `json:"queues" doc:"On each broker; 8 for a new topic"`
	WriteQueues *int32  `json:"writeQueues" doc:"Send only to so many of them, so that the others drain"`
	Readable    *bool   `json:"readable"`
	Writable    *bool   `json:"writable"`
	Retention   *string `json:"retention" doc:"A time such as 12h or 2d, or log for as long as the log"`
	DedupWindow *string `json:"dedupWindow" doc:"A send that is repeated within this time, from 1s to 24h, is stored once; or off"`
}

func (t *topicSettings) parse() (admin.TopicSettings, error) {
	s := admin.TopicSettings{ReadQueues: t.Queues, WriteQueues: cmp.Or(t.WriteQueues, t.Queues), Readable: t.Readable, Writable: t.Writable}
	if s.ReadQueues != nil && *s.ReadQueues < 1 || s.WriteQueues != nil && *s.WriteQueues < 1 {
		return s, invalidf("a topic needs 1 queue or more; to stop sends, set writable to false")
	}
	if t.Retention != nil {
		text := strings.ToLower(strings.TrimSpace(*t.Retention))
		keep, ok := lookup.ParseSpan(text)
		if s.Retention = &keep; text != "log" && (!ok || keep < time.Second) {
			return s, invalidf("the retention %.60q is not log or a time of a second or more, such as 90m, 12h or 2d", text)
		}
	}
	if t.DedupWindow != nil {
		window, err := protocol.ParseDedupWindow(*t.DedupWindow)
		if s.DedupWindow = &window; err != nil {
			return s, invalidf("%v", err)
		}
	}
	return s, nil
}

type newTopic struct {
	Topic string `json:"topic" required:"true"`
	topicSettings
}

func createTopic(c *call, in *newTopic) (changed, error) {
	s, err := in.parse()
	if err != nil {
		return changed{}, err
	}
	return c.changed(c.admin.CreateTopic(c.ctx, in.Topic, s))
}

type topicChange struct {
	topicName
	topicSettings
}

func updateTopic(c *call, in *topicChange) (changed, error) {
	s, err := in.parse()
	if err == nil && s == (admin.TopicSettings{}) {
		err = invalidf("give what to change: queues, writeQueues, readable, writable, retention or dedupWindow")
	}
	if err != nil {
		return changed{}, err
	}
	return c.changed(c.admin.UpdateTopic(c.ctx, in.Topic, s))
}

func deleteTopic(c *call, in *topicName) (changed, error) {
	return c.changed(c.admin.DeleteTopic(c.ctx, in.Topic))
}
