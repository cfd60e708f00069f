package progress

import (
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/filter"
	"github.com/contrailmq/contrail/internal/core/groups"
)

// disagree reports whether members make each other miss messages of a topic. One that does not
// subscribe still takes a share of the queues, unless it leases.
func disagree(online []groups.Online, topic string) bool {
	filters := make(map[control.Filter]bool)
	for _, m := range online {
		if f, ok := m.Filter(topic); ok || !m.Leases {
			filters[canonical(f)] = true
		}
	}
	return len(filters) > 1
}

// canonical is the same for all spellings of a list of tags.
func canonical(f control.Filter) control.Filter {
	if f.Expression = strings.TrimSpace(f.Expression); f.Language != filter.Tags {
		return f
	}
	if f.Expression == "*" {
		f.Expression = ""
	}
	var tags []string
	for tag := range strings.SplitSeq(f.Expression, "||") {
		if tag = strings.TrimSpace(tag); tag != "" {
			tags = append(tags, tag)
		}
	}
	slices.Sort(tags)
	f.Expression = strings.Join(slices.Compact(tags), "||")
	return f
}
