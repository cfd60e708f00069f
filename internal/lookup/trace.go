package lookup

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// maxTraceRecords bounds what is read for one message on one broker; the newest count.
const maxTraceRecords = 64

// trace is what a client reported of one message: a send, or the beginning or end of a consumption.
type trace struct {
	kind, group, request, client string
	millis, costMillis           int64
	success                      bool
}

// parseTraces reads the body of a trace message: records that end with 0x02, of fields that end with 0x01.
func parseTraces(body, uniqueKey string) (traces []trace) {
	for record := range strings.SplitSeq(body, "\x02") {
		if !strings.Contains(record, uniqueKey) {
			continue
		}
		fields := strings.Split(record, "\x01")
		text := func(i int) string {
			if i < len(fields) {
				return fields[i]
			}
			return ""
		}
		number := func(i int) int64 {
			n, _ := strconv.ParseInt(text(i), 10, 64) // Older clients leave fields out.
			return n
		}
		switch t := (trace{kind: fields[0]}); {
		case t.kind == "Pub" && text(5) == uniqueKey:
			t.millis, t.group, t.costMillis, t.success = number(1), text(3), number(10), text(13) == "true"
			traces = append(traces, t)
		case t.kind == "SubBefore" && text(5) == uniqueKey:
			t.millis, t.group, t.request, t.client = number(1), text(3), text(4), text(8)
			traces = append(traces, t)
		case t.kind == "SubAfter" && text(2) == uniqueKey:
			t.request, t.costMillis, t.success, t.millis, t.group = text(1), number(3), text(4) == "true", number(7), text(8)
			traces = append(traces, t)
		}
	}
	return traces
}

// addTraces merges in what clients have reported. They are an extra, so failures are ignored.
func (s *Service) addTraces(ctx context.Context, story *Story, brokers []link.Broker) {
	var traces []trace
	for _, b := range brokers {
		resp, err := s.cluster.Call(ctx, b, remoting.NewRequest(protocol.QueryMessage, remoting.Fields{}.
			With("topic", message.TraceTopic).With("key", story.UniqueKey).WithInt("maxNum", maxTraceRecords).
			WithInt("beginTimestamp", 0).WithInt("endTimestamp", math.MaxInt64), nil))
		if err != nil {
			continue
		}
		for r, err := range message.Records(resp.Body) {
			if err == nil {
				body, _ := readableBody(r)
				traces = append(traces, parseTraces(string(body), story.UniqueKey)...)
			}
		}
	}
	story.mergeTraces(traces)
}

func (s *Story) mergeTraces(traces []trace) {
	begun := make(map[string]trace)
	for _, t := range traces {
		if t.kind == "SubBefore" {
			begun[t.request] = t
		}
	}
	latest := make(map[string]trace) // by group
	for _, t := range traces {
		if t.kind == "SubAfter" {
			if before, ok := begun[t.request]; ok {
				t.group, t.millis, t.client = before.group, before.millis+t.costMillis, before.client
			}
		}
		event := Event{Time: Timestamp(t.millis), Kind: "trace", Text: t.describe(), Client: t.client, Evidence: protocol.Seen}
		if t.kind == "Pub" {
			s.Timeline = append(s.Timeline, event)
		} else if g := s.Group(t.group); g != nil && t.millis != 0 {
			if g.Timeline = append(g.Timeline, event); t.kind == "SubAfter" && t.millis >= latest[t.group].millis {
				latest[t.group] = t
			}
		}
	}
	sortEvents(s.Timeline[min(1, len(s.Timeline)):])
	for i := range s.Groups {
		g := &s.Groups[i]
		if sortEvents(g.Timeline); latest[g.Group].kind != "" {
			g.heed(latest[g.Group])
		}
	}
}

// heed lets a client's own word settle what the broker could only infer, or not know.
func (g *GroupStory) heed(last trace) {
	for _, e := range g.Timeline {
		// Clocks differ, but not by as much as a retry or an operator takes.
		if (e.Kind == "delivered" || e.Kind == "redelivered") && int64(e.Time) > last.millis+1000 {
			return
		}
	}
	switch g.Outcome {
	case protocol.OutcomeConsumed, protocol.OutcomeDelivered, protocol.OutcomeUnknown:
		// One client does not speak for a group that broadcasts.
		if g.Reason += "; " + last.describe(); last.success && !g.broadcasts {
			g.Outcome, g.Evidence, g.Next = protocol.OutcomeConsumed, protocol.Seen, ""
		} else if !last.success && g.Outcome == protocol.OutcomeConsumed {
			g.Outcome, g.Next = protocol.OutcomeUnknown, "the consumer may have moved on after failing; look in its log"
		}
	}
}

func (t *trace) describe() string {
	result := map[bool]string{true: "succeeded", false: "failed"}[t.success]
	switch t.kind {
	case "Pub":
		return fmt.Sprintf("trace: the send by the producer group %s %s after %d ms", t.group, result, t.costMillis)
	case "SubBefore":
		return "trace: the handler began"
	}
	return fmt.Sprintf("trace: the handler %s after %d ms", result, t.costMillis)
}
