package interop

import (
	"slices"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/interop/internal/client"
)

const traceTopic = "RMQ_SYS_TRACE_TOPIC"

// traced returns the kinds of trace that name a unique key, in order and once each.
func traced(traces []client.Record, uniqueKey string) []string {
	var kinds []string
	for _, body := range bodies(traces) {
		for trace := range strings.SplitSeq(body, "\x02") {
			if fields := strings.Split(trace, "\x01"); slices.Contains(fields, uniqueKey) {
				kinds = append(kinds, fields[0])
			}
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// All Go's traces go to one name server, so no other scenario may turn them on
// for another node.
func TestTracesReachTheTraceTopic(t *testing.T) {
	eachShared(t, libraries, 1, func(s *scene, lib library) {
		reading := s.withNewGroup()
		reading.topic = traceTopic
		reader, finder := reading.pushConsumer(golang), reading.admin(java5)

		s.connection.Trace = true
		m := s.pushConsumer(lib)
		key := uniqueName("order")
		sent := s.producer(lib).send(s.keyed("traced", key))[0]
		m.awaitOnly("traced")

		want := []string{"Pub", "SubAfter", "SubBefore"}
		if !becomes(func() bool { return slices.Equal(traced(reader.records(), sent.UniqueKey), want) }) {
			s.t.Fatalf("the traces are %v, want %v", traced(reader.records(), sent.UniqueKey), want)
		}
		s.awaitIndexed()
		for _, term := range []string{sent.UniqueKey, key} {
			expect(s.t, "the traces found by "+term, traced(finder.find(client.ByKey, term), sent.UniqueKey), want)
		}
		if !onApache() {
			s.awaitOutcome(key, "consumed seen", "the handler succeeded")
		}
	})
}
