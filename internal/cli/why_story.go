package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/protocol"
)

// appendStory keeps to the rule of [appendBlock]: no text of a user's starts a line.
func appendStory(dst []byte, s *lookup.Story, group string) []byte {
	line := func(format string, args ...any) { dst = append(appendSafe(dst, fmt.Sprintf(format, args...)), '\n') }
	events := func(indent string, timeline []lookup.Event) {
		for _, e := range timeline {
			line("%s%s  %s", indent, e.Time.Time().Format(eventLayout), e.Text)
		}
	}
	heading := []string{"topic " + s.Topic}
	if s.Tag != "" {
		heading = append(heading, "tag "+s.Tag)
	}
	if len(s.Keys) > 0 {
		heading = append(heading, "key "+strings.Join(s.Keys, " "))
	}
	line("Message %s: %s", s.UniqueKey, strings.Join(heading, ", "))
	line("  body: %s", shorten(shownBody(s.Message), 200))
	events("  ", s.Timeline)
	for _, g := range s.Groups {
		line("")
		line("  Group %s: %s (%s)", g.Group, strings.ToUpper(g.Outcome), g.Evidence)
		events("    ", g.Timeline)
		line("    why:  %s", g.Reason)
		if g.Next != "" {
			line("    next: %s", g.Next)
		}
	}
	switch {
	case len(s.Groups) > 0:
	case slices.ContainsFunc(s.Timeline, func(e lookup.Event) bool { return e.Kind == protocol.RestrictedEvent }):
		line("  The account may see no group that has subscribed to this topic on %s; there may be others.", s.Broker)
	case group != "":
		line("  The group %s has never subscribed to this topic on %s.", group, s.Broker)
	case s.State == protocol.StateStored:
		line("  No group has ever subscribed to this topic on %s, so nobody has consumed it.", s.Broker)
	default:
		line("  It is %s. No group has ever subscribed to this topic on %s.", s.State, s.Broker)
	}
	return append(dst, '\n')
}
