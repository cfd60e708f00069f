package lookup

import (
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/protocol"
)

func story(broker string, stored Timestamp, kind, outcome string) *Story {
	return &Story{
		Message:  &Message{Summary: Summary{Topic: "T", UniqueKey: "U", Broker: broker}, StoreTime: stored},
		Timeline: []Event{{Kind: "born"}, {Time: stored, Kind: kind}},
		Groups:   []GroupStory{{Group: "G", Outcome: outcome, Evidence: protocol.Inferred, Timeline: []Event{{Time: stored, Kind: "delivered"}}}},
	}
}

func TestAMessageOnTwoBrokersIsOneStory(t *testing.T) {
	for _, c := range []struct{ kind, first, second, want, timeline string }{
		{"stored", protocol.OutcomeWaiting, protocol.OutcomeConsumed, protocol.OutcomeConsumed, "duplicate"},
		{"stored", protocol.OutcomeConsumed, protocol.OutcomeSkipped, protocol.OutcomeConsumed, "duplicate"},
		{"absent", protocol.OutcomeConsumed, protocol.OutcomeDeadLettered, protocol.OutcomeDeadLettered, "stored"},
	} {
		all := mergeStories([]*Story{story("b", 2, c.kind, c.second), story("a", 1, "stored", c.first)})
		if s := all[0]; len(all) != 1 || s.Broker != "a" || s.Groups[0].Outcome != c.want || s.Timeline[len(s.Timeline)-1].Kind != c.timeline {
			t.Errorf("%+v: got %d stories, the first %+v", c, len(all), s)
		}
	}
}

func TestMessagesWithoutAUniqueKeyAreNoDuplicates(t *testing.T) {
	first, second := story("a", 1, "stored", protocol.OutcomeConsumed), story("a", 2, "stored", protocol.OutcomeSkipped)
	first.UniqueKey, second.UniqueKey = "", ""
	if all := mergeStories([]*Story{first, second}); len(all) != 2 {
		t.Errorf("got %d stories, want 2", len(all))
	}
}

func traceBody(records ...string) string {
	return strings.ReplaceAll(strings.Join(records, "\x02"), "|", "\x01") + "\x02"
}

func TestATraceSettlesWhatWasOnlyInferred(t *testing.T) {
	for success, want := range map[string]string{"true": "consumed seen", "false": "delivered inferred"} {
		s := story("a", 1000, "stored", protocol.OutcomeDelivered)
		s.mergeTraces(parseTraces(traceBody(
			"Pub|990|r|P|T|U|tag|k|host|5|12|0|id|true", "SubAfter|7|U|30|"+success+"|k|0", "SubBefore|1010|r|G|7|U|0|k",
			"SubBefore|1010|r|G|8|OTHER|0|U", "SubBefore|1010|r|Unknown|9|U|0|k",
		), "U"))
		g := s.Groups[0]
		if got := g.Outcome + " " + g.Evidence; got != want || len(g.Timeline) != 3 || g.Timeline[2].Time != 1040 ||
			!strings.Contains(g.Reason, "after 30 ms") || !strings.Contains(s.Timeline[1].Text, "P succeeded after 12 ms") {
			t.Errorf("success %s: got %+v and %+v, want %s", success, g, s.Timeline, want)
		}
	}
}

func TestAFailureInATraceOutweighsAnOffset(t *testing.T) {
	s := story("a", 1000, "stored", protocol.OutcomeConsumed)
	if s.mergeTraces(parseTraces(traceBody("SubAfter|7|U|30|false|k|4|1040|G"), "U")); s.Groups[0].Outcome != protocol.OutcomeUnknown {
		t.Errorf("got %+v", s.Groups[0])
	}
}

func FuzzTraces(f *testing.F) {
	f.Add(traceBody("Pub|1|r|P|T|U", "SubAfter|7|U"))
	f.Fuzz(func(t *testing.T, body string) {
		s := story("a", 1, "stored", protocol.OutcomeDeadLettered)
		if s.mergeTraces(parseTraces(body, "U")); s.Groups[0].Outcome != protocol.OutcomeDeadLettered {
			t.Errorf("a trace overruled what the broker saw: %+v", s.Groups[0])
		}
	})
}
