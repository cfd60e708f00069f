package lookup

import (
	"cmp"
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

// Story is a message and what became of it. Its JSON names are a public contract, like [Message]'s.
type Story struct {
	*Message
	// Timeline has the events that concern no one group.
	Timeline []Event      `json:"timeline"`
	Groups   []GroupStory `json:"groups"`

	broker   link.Broker
	position message.Position
	digest   [sha256.Size]byte // of the body, which may have been left out
}

// GroupStory is a [protocol.GroupTrail].
type GroupStory struct {
	Group    string  `json:"group"`
	Outcome  string  `json:"outcome"`
	Reason   string  `json:"reason"`
	Next     string  `json:"next,omitempty"`
	Evidence string  `json:"evidence"`
	Timeline []Event `json:"timeline"`

	broadcasts, moved bool
}

// redeliveredSince reports whether an operator has sent the message again after a time.
func (g *GroupStory) redeliveredSince(t Timestamp) bool {
	return slices.ContainsFunc(g.Timeline, func(e Event) bool { return e.Kind == "redelivered" && e.Time >= t })
}

// Event is a [protocol.Event].
type Event struct {
	Time     Timestamp `json:"time"`
	Kind     string    `json:"kind"`
	Text     string    `json:"text"`
	Client   string    `json:"client,omitempty"`
	OffsetID string    `json:"offsetId,omitempty"`
	Evidence string    `json:"evidence"`
}

func toEvents(wire []protocol.Event) []Event {
	events := make([]Event, len(wire))
	for i, e := range wire {
		events[i] = Event{Timestamp(e.Millis), e.Kind, e.Text, e.Client, e.OffsetID, e.Evidence}
	}
	return events
}

func sortEvents(events []Event) {
	slices.SortStableFunc(events, func(a, b Event) int { return cmp.Compare(a.Time, b.Time) })
}

// Group returns the story in one group, or nil.
func (s *Story) Group(name string) *GroupStory {
	if i := slices.IndexFunc(s.Groups, func(g GroupStory) bool { return g.Group == name }); i >= 0 {
		return &s.Groups[i]
	}
	return nil
}

func newStory(m *Message, b link.Broker, t *protocol.Trail) *Story {
	story := &Story{Message: m, Timeline: toEvents(t.Events), Groups: []GroupStory{}, broker: b, position: t.Position, digest: m.bodyDigest()}
	for _, g := range t.Groups {
		story.Groups = append(story.Groups, GroupStory{g.Group, g.Outcome, g.Reason, g.Next, g.Evidence, toEvents(g.Events), g.Broadcasts, false})
	}
	return story
}

// mergeStories sorts by time, and makes one story of a message that several brokers have. As in a
// search, one without a unique key stands alone.
func mergeStories(all []*Story) (merged []*Story) {
	slices.SortStableFunc(all, func(a, b *Story) int {
		return cmp.Or(cmp.Compare(a.StoreTime, b.StoreTime), cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.position, b.position))
	})
	first := make(map[[4]string]*Story)
	for _, s := range all {
		key := [4]string{s.Topic, s.UniqueKey, strings.Join(s.Keys, " "), string(s.digest[:])}
		if first[key] == nil || s.UniqueKey == "" {
			first[key], merged = s, append(merged, s)
		} else {
			first[key].absorb(s)
		}
	}
	return merged
}

// absorb adds the story of a later duplicate, or of retries that a client took to another broker.
func (s *Story) absorb(later *Story) {
	isDuplicate := true
	for _, e := range later.Timeline {
		switch e.Kind {
		case "born":
		case "absent":
			isDuplicate = false
		case "stored":
			e.Kind, e.Text = "duplicate", "sent again, a duplicate, and "+e.Text
			fallthrough
		default:
			s.Timeline = append(s.Timeline, e)
		}
	}
	sortEvents(s.Timeline[min(1, len(s.Timeline)):])
	for _, g := range later.Groups {
		known := s.Group(g.Group)
		if known == nil {
			s.Groups = append(s.Groups, g)
			continue
		}
		timeline := slices.Concat(known.Timeline, g.Timeline)
		if isDuplicate && weight(g.Outcome) > weight(known.Outcome) ||
			!isDuplicate && len(g.Timeline) > 0 && !known.redeliveredSince(g.Timeline[len(g.Timeline)-1].Time) {
			*known = g
		}
		known.Timeline = timeline
		sortEvents(timeline)
	}
	slices.SortFunc(s.Groups, func(a, b GroupStory) int { return cmp.Compare(a.Group, b.Group) })
}

// weight says which of two duplicates' outcomes speaks for both: the one that got further.
func weight(outcome string) int {
	return slices.Index([]string{
		protocol.OutcomeSkipped, protocol.OutcomeFiltered, protocol.OutcomeUnknown, protocol.OutcomeWaiting,
		protocol.OutcomeDelivered, protocol.OutcomeRetrying, protocol.OutcomeDeadLettered, protocol.OutcomeConsumed,
	}, outcome)
}

// NeedsNoCopy reports whether the group has had the message, or gets it without an operator.
func (g *GroupStory) NeedsNoCopy() bool {
	return g.moved || slices.Contains([]string{
		protocol.OutcomeWaiting, protocol.OutcomeDelivered, protocol.OutcomeRetrying, protocol.OutcomeConsumed,
	}, g.Outcome)
}
