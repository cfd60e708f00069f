package link

import (
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/message"
)

// TagFilter selects the messages that have one of its tags. An empty one selects all.
type TagFilter []string

// ParseTagFilter reads a subscription such as "paid || shipped", or "*".
func ParseTagFilter(expression string) (filter TagFilter) {
	for tag := range strings.SplitSeq(expression, "||") {
		if tag = strings.TrimSpace(tag); tag == "*" {
			return nil
		} else if tag != "" {
			filter = append(filter, tag)
		}
	}
	return filter
}

// String returns the filter as a subscription.
func (f TagFilter) String() string {
	if len(f) == 0 {
		return "*"
	}
	return strings.Join(f, " || ")
}

// selects compares the text, since a broker may have compared only hashes.
func (f TagFilter) selects(r message.Record) bool {
	return len(f) == 0 || slices.Contains(f, string(r.Properties().Get(message.PropertyTags)))
}
