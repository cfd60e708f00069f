package client

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/dispatch"
	"github.com/contrailmq/contrail/internal/link/member"
	"github.com/contrailmq/contrail/internal/link/window"
	"github.com/contrailmq/contrail/internal/message"
)

const (
	broadcastRetries = 16
	maxConcurrency   = 10_000
)

type consumerSettings struct {
	subscriptions map[string]link.Filter
	start         member.Start
	limits        window.Limits
	pullInterval  time.Duration
	offsetDir     string // set for broadcasting
	ordered       bool
	concurrency   int
	timeout       time.Duration
	batchSize     int  // 0 for the default of the kind of consumer
	maxRetries    *int // likewise nil
}

func defaultConsumerSettings() consumerSettings {
	return consumerSettings{
		subscriptions: make(map[string]link.Filter), limits: window.Limits{Count: 1000, Bytes: 16 << 20, Span: 2000},
		concurrency: 20, timeout: 15 * time.Minute,
	}
}

func (s *consumerSettings) retryLimit() int {
	switch {
	case s.maxRetries != nil:
		return min(*s.maxRetries, math.MaxInt32)
	case s.ordered:
		return math.MaxInt32
	case s.offsetDir != "":
		return broadcastRetries
	}
	return dispatch.GroupsLimit
}

func consumerOption(name string, roles role, apply func(*consumerSettings) error) Option {
	return Option{name, roles, func(s *settings) error { return apply(&s.consumer) }}
}

func (s *consumerSettings) subscribe(topic string, filter link.Filter) error {
	if _, ok := s.subscriptions[topic]; ok {
		return fmt.Errorf("%s is subscribed to twice; a consumer has one filter for a topic", topic)
	}
	s.subscriptions[topic] = filter
	return message.CheckTopic(topic)
}

// Subscribe adds a topic, which need not exist yet. With tags, only messages that have one of them
// are consumed; an argument may also be written as in other clients, "paid || shipped" or "*".
func Subscribe(topic string, tags ...string) Option {
	expression := strings.Join(tags, "||")
	return consumerOption("Subscribe", consumerRoles, func(s *consumerSettings) error {
		for _, tag := range tags {
			if strings.Trim(tag, "| \t") == "" {
				return fmt.Errorf("a tag for %s is empty; give no tags to get every message", topic)
			}
		}
		return s.subscribe(topic, link.Filter{Tags: link.ParseTagFilter(expression)})
	})
}

// SubscribeSQL adds a topic, of which only the messages are consumed whose properties satisfy an
// SQL92 expression, such as "region = 'eu' AND total > 100".
func SubscribeSQL(topic, expression string) Option {
	return consumerOption("SubscribeSQL", consumerRoles, func(s *consumerSettings) error {
		if strings.TrimSpace(expression) == "" {
			return fmt.Errorf("the expression for %s is empty; use Subscribe to get every message", topic)
		}
		return s.subscribe(topic, link.Filter{SQL: expression})
	})
}

// StartFromFirst begins at the oldest message of each queue in which the group has no offset.
//
// By default a consumer begins at the end: it gets what is sent after its constructor has returned,
// and all of a topic that is created later, or of a queue that is added after the group has begun.
func StartFromFirst() Option {
	return consumerOption("StartFromFirst", consumerRoles, func(s *consumerSettings) error {
		s.start = member.Start{First: true}
		return nil
	})
}

// StartFrom is [StartFromFirst] with the first message that was stored at or after t.
func StartFrom(t time.Time) Option {
	return consumerOption("StartFrom", consumerRoles, func(s *consumerSettings) error {
		if s.start = (member.Start{At: t}); t.IsZero() {
			return errors.New("the time is zero; use StartFromFirst for the oldest message")
		}
		return nil
	})
}

// Broadcast gives every member of the group every message. The member keeps its offsets in a file
// in dir, named after the group and the [Instance]. A failed message is tried again in place, and
// after [MaxRetries] is logged and dropped.
func Broadcast(dir string) Option {
	return consumerOption("Broadcast", consumerRoles, func(s *consumerSettings) error {
		if s.offsetDir = dir; dir == "" {
			return errors.New("give the directory in which to keep the offsets")
		}
		return nil
	})
}

// BatchSize bounds the messages in one call of a handler, by default 1, or in the result of
// [PullConsumer.Poll], by default 32. They are of one queue, and none waits for a batch to fill.
func BatchSize(n int) Option {
	return consumerOption("BatchSize", consumerRoles, func(s *consumerSettings) error { return setPositive(&s.batchSize, n) })
}

// PullInterval is a pause after each fetch from a queue. The default is none.
func PullInterval(d time.Duration) Option {
	return consumerOption("PullInterval", consumerRoles, func(s *consumerSettings) error {
		if s.pullInterval = d; d < 0 {
			return fmt.Errorf("%v is negative", d)
		}
		return nil
	})
}

// Prefetch bounds the unfinished messages that a consumer holds of each queue. The default is 1,000
// messages and 16 MiB; the last fetch may pass the bytes.
func Prefetch(messages, bytes int) Option {
	return consumerOption("Prefetch", consumerRoles, func(s *consumerSettings) error {
		return errors.Join(setPositive(&s.limits.Count, messages), setPositive(&s.limits.Bytes, bytes))
	})
}

// MaxOffsetSpan bounds how far a queue is read beyond its oldest unfinished message, and so how much
// one slow message makes come again after a crash. The default is 2,000.
func MaxOffsetSpan(n int) Option {
	return consumerOption("MaxOffsetSpan", consumerRoles, func(s *consumerSettings) error { return setPositive(&s.limits.Span, n) })
}

// Ordered hands over a queue's messages one batch at a time, under a lock from the broker. A batch
// that fails is tried again after a second, and nothing in its queue overtakes it. Queues take turns
// at the workers after every batch, so a busy one cannot keep the others waiting.
func Ordered() Option {
	return consumerOption("Ordered", pushRole, func(s *consumerSettings) error {
		s.ordered = true
		return nil
	})
}

// Concurrency is how many calls of the handler run at once. The default is 20, and the most 10,000.
func Concurrency(n int) Option {
	return consumerOption("Concurrency", pushRole, func(s *consumerSettings) error {
		if n > maxConcurrency {
			return fmt.Errorf("%d is over the limit of %d", n, maxConcurrency)
		}
		return setPositive(&s.concurrency, n)
	})
}

// ConsumeTimeout ends a handler's context, and counts its batch as failed. The default is 15 minutes.
// With [Ordered] the handler is still waited for, and its result counts.
func ConsumeTimeout(d time.Duration) Option {
	return consumerOption("ConsumeTimeout", pushRole, func(s *consumerSettings) error { return setPositive(&s.timeout, d) })
}

// MaxRetries is how often a failed message comes again before it goes to the group's dead letters.
// The default is the group's limit, which is 16 unless it was set; see [GroupSettings]. With
// [Ordered] it is no limit, as in Java, since giving a message up breaks the order; else with
// [Broadcast] it is 16.
func MaxRetries(n int) Option {
	return consumerOption("MaxRetries", pushRole, func(s *consumerSettings) error {
		if s.maxRetries = &n; n < 0 {
			return fmt.Errorf("%d is negative", n)
		}
		return nil
	})
}
