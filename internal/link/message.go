package link

import (
	"errors"
	"fmt"
	"strings"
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

// Labels are what a message is found and filtered by.
type Labels struct {
	Keys []string
	Tag  string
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
		if err := CheckText("key", key); err != nil {
			return err
		}
	}
	if l.Tag != strings.TrimSpace(l.Tag) || strings.Contains(l.Tag, "||") {
		return fmt.Errorf("no subscription could select the tag %.60q: a message has one tag, "+
			"without || and without spaces at its ends", l.Tag)
	}
	if size := l.Size(); size > maxLabelsSize {
		return fmt.Errorf("the keys and tag have %d bytes together; the limit is %d", size, maxLabelsSize)
	}
	return CheckText("tag", l.Tag)
}

// CheckText says why text cannot be among the properties of a message, if that is so.
func CheckText(kind, text string) error {
	if strings.ContainsAny(text, "\x01\x02") {
		return fmt.Errorf("the %s %.60q contains a byte 0x01 or 0x02, which separate the properties of a message", kind, text)
	}
	if !utf8.ValidString(text) {
		return fmt.Errorf("the %s %.60q is not UTF-8", kind, text)
	}
	return nil
}

// Size returns the bytes that the keys and the tag take.
func (l Labels) Size() int {
	size := len(l.Tag)
	for _, key := range l.Keys {
		size += len(key) + 1
	}
	return size
}
