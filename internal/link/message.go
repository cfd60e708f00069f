package link

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/remoting"
)

// MaxBodySize is the largest body that fits a request. Brokers set a lower limit of their own,
// 4 MiB by default.
const MaxBodySize = remoting.MaxFrameSize - 1<<20

// maxLabelsSize leaves room among the properties for the unique key and what a broker adds.
const maxLabelsSize = message.MaxPropertiesLength - 512

// Message is what a [Producer] sends.
type Message struct {
	Body []byte
	Labels
	// Delay, in whole milliseconds, is how long the broker holds the message back.
	Delay time.Duration
}

// Labels are what a message is found and filtered by.
type Labels struct {
	Keys []string
	Tag  string
}

// Receipt says where a message was stored.
type Receipt struct {
	UniqueKey   string
	OffsetID    string
	Queue       Queue
	QueueOffset message.QueueOffset
	// Warning is set when the broker stored the message less safely than it is set up to.
	Warning string
}

// Check says why the labels would not arrive as they are, if that is so.
func (l Labels) Check() error {
	for _, key := range l.Keys {
		if key == "" {
			return errors.New("a key is empty")
		}
		if strings.ContainsFunc(key, unicode.IsSpace) {
			return fmt.Errorf("the key %.60q contains white space, which separates the keys of a message; "+
				"replace it, or give each word as a key of its own", key)
		}
		if err := checkLabel("key", key); err != nil {
			return err
		}
	}
	if l.Tag != strings.TrimSpace(l.Tag) || strings.Contains(l.Tag, "||") {
		return fmt.Errorf("no subscription could select the tag %.60q: a message has one tag, "+
			"without || and without spaces at its ends", l.Tag)
	}
	if size := l.size(); size > maxLabelsSize {
		return fmt.Errorf("the keys and tag have %d bytes together; the limit is %d", size, maxLabelsSize)
	}
	return checkLabel("tag", l.Tag)
}

func checkLabel(kind, text string) error {
	if strings.ContainsAny(text, "\x01\x02") {
		return fmt.Errorf("the %s %.60q contains a byte 0x01 or 0x02, which separate the properties of a message", kind, text)
	}
	if !utf8.ValidString(text) {
		return fmt.Errorf("the %s %.60q is not UTF-8", kind, text)
	}
	return nil
}

func (l Labels) size() int {
	size := len(l.Tag)
	for _, key := range l.Keys {
		size += len(key) + 1
	}
	return size
}

func (m *Message) appendProperties(p message.Properties, uniqueKey string) message.Properties {
	p = message.AppendProperty(p, message.PropertyUniqueKey, uniqueKey)
	if len(m.Keys) > 0 {
		p = message.AppendProperty(p, message.PropertyKeys, strings.Join(m.Keys, " "))
	}
	if m.Tag != "" {
		p = message.AppendProperty(p, message.PropertyTags, m.Tag)
	}
	if m.Delay > 0 {
		p = message.AppendProperty(p, message.PropertyDelayMillis, strconv.FormatInt(m.Delay.Milliseconds(), 10))
	}
	return p
}

func (m *Message) check() error {
	if len(m.Body) == 0 {
		return errors.New("the body is empty, which no broker takes")
	}
	if len(m.Body) > MaxBodySize {
		return fmt.Errorf("the body has %d bytes; a request carries at most %d", len(m.Body), MaxBodySize)
	}
	return m.Check()
}
