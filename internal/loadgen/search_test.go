package loadgen

import (
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/contrailmq/contrail/internal/config"
	"github.com/contrailmq/contrail/internal/disk/disktest"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/server"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// startContrail runs a real broker, for the workloads that need more than the fake knows.
func startContrail(t *testing.T) Broker {
	t.Helper()
	settings, _, err := config.Load("", []string{"storePathRootDir=/data", "maxHashSlotNum=1000"})
	if err != nil {
		t.Fatal(err)
	}
	s := must(server.Start(server.Config{Settings: settings, FreePorts: true, FS: disktest.New(), Log: slog.New(slog.DiscardHandler)}))(t)
	t.Cleanup(func() { _ = s.Close() })
	return Broker{Name: "broker-a", Addr: s.BrokerAddr().String()}
}

func TestLookupByIDChecksEachAnswer(t *testing.T) {
	topic := must(Open(t.Context(), startContrail(t), "load"))(t)
	expect(t, 10, 0)(topic.Send(t.Context(), Small, count(10)))
	expectError(t, "no offset id has been kept")(topic.LookupByID(t.Context(), count(1)))
	topic.KeepIDs(maxIDs)
	expect(t, 300, 0)(topic.Send(t.Context(), Small, count(300)))
	topic.KeepIDs(3 * maxIDs)
	expect(t, 30, 0)(topic.Send(t.Context(), LoneSender, count(30)))
	if len(topic.ids) != 310 {
		t.Errorf("%d ids were kept", len(topic.ids))
	}
	expect(t, 500, 0)(topic.LookupByID(t.Context(), count(500)))

	topic.ids = []storedID{{topic.ids[0].serial, topic.ids[1].position}}
	expectError(t, "the message is not among")(topic.LookupByID(t.Context(), count(1)))
}

func TestFindCountsTheHitsOfAllPages(t *testing.T) {
	hot := must(OpenHotKey(t.Context(), startContrail(t), "load"))(t)
	expect(t, 2500, 0)(hot.Topic.Send(t.Context(), Small, count(2500)))
	if result := expect(t, 2500, 0)(hot.Find(t.Context(), time.Minute)); result.Slowest < result.P50 || result.P50 == 0 {
		t.Errorf("got %+v", result)
	}
	hot.Topic.next++
	expectError(t, "found 2500 of the 2501")(hot.Find(t.Context(), time.Minute))
}

var testGroups = []Group{
	{Name: "all"},
	{Name: "tagged", Tag: FirstTag},
	{Name: "first", Skips: func(topic int) bool { return topic > 0 }},
	{Name: ToolsGroup},
}

// committed adds up a group's offsets in a topic.
func committed(t *testing.T, topic *Topic, group string) (sum int64) {
	t.Helper()
	client := must(remoting.Dial(t.Context(), topic.broker.Addr))(t)
	defer client.Close()
	for queue := range int64(queues) {
		fields := remoting.Fields{}.With("consumerGroup", group).With("topic", topic.name).WithInt("queueId", queue)
		resp := must(call(t.Context(), client, protocol.QueryConsumerOffset, fields))(t)
		sum += (&remoting.FieldReader{Fields: resp.Fields}).Int64("offset")
	}
	return sum
}

func TestGroupsConsumeWhatIsNewAndWhyAgrees(t *testing.T) {
	// Five topics have more queues than a member pulls at once, and a queue more than one pull.
	const topics, each = 5, 2 * queues * 20
	fleet := must(OpenFleet(t.Context(), startContrail(t), "load", topics, testGroups))(t)
	expectError(t, "nothing to read")(fleet.Why(t.Context(), count(1)))
	for range 2 {
		for _, topic := range fleet.Topics {
			expect(t, each, 0)(topic.Send(t.Context(), Small, count(each)))
		}
		expect(t, topics*each+topics*each/2+each+topics*each, 0)(fleet.Consume(t.Context(), time.Minute))
	}
	for group, want := range map[string]int64{"all": 2 * each, "tagged": 2 * each, "first": 0, ToolsGroup: 0} {
		if got := committed(t, fleet.Topics[1], group); got != want {
			t.Errorf("%s has committed %d messages, want %d", group, got, want)
		}
	}
	expect(t, 100, 0)(fleet.Why(t.Context(), count(100)))
}

func TestFleetSendsToItsTopicsInTurn(t *testing.T) {
	fleet := must(OpenFleet(t.Context(), startContrail(t), "load", 3, []Group{{Name: "a"}}))(t)
	expect(t, 500, 0)(fleet.Send(t.Context(), Small, count(500)))
	expect(t, 100, 0)(fleet.Send(t.Context(), Small, count(100)))
	for i, want := range []int64{201, 200, 199} {
		expect(t, want, 0)(fleet.Topics[i].Drain(t.Context(), count(1000)))
		expect(t, 20, 0)(fleet.Topics[i].Lookup(t.Context(), count(20)))
	}
}

func TestStreamIsConsumedAsItGoes(t *testing.T) {
	fleet := must(OpenFleet(t.Context(), startContrail(t), "load", 3, []Group{{Name: "a"}, {Name: "b"}}))(t)
	expect(t, 10, 0)(fleet.Stream(t.Context(), count(10)))
	expect(t, 50, 0)(fleet.Stream(t.Context(), count(50)))
	for i, want := range []int64{21, 20, 19} {
		topic := fleet.Topics[i]
		if got := committed(t, topic, "b"); got != want || topic.Stored() != want {
			t.Errorf("topic %d has %d messages and %d committed, want %d", i, topic.Stored(), got, want)
		}
		expect(t, 20, 0)(topic.Lookup(t.Context(), count(20)))
	}
}

func TestMembersNoticeAMissingOffset(t *testing.T) {
	topic := (&fakeBroker{tamper: func(records [][]byte) [][]byte { return records[1:] }}).open(t)
	fleet := must(OpenFleet(t.Context(), topic.broker, "load", 1, testGroups[:1]))(t)
	expect(t, 80, 0)(fleet.Topics[0].Send(t.Context(), Small, count(80)))
	expectError(t, "offset 1 came instead")(fleet.Consume(t.Context(), time.Minute))
}

func TestWrongTrailsAreNoticed(t *testing.T) {
	record := message.AppendRecord(nil, &message.Message{Topic: "load", Properties: []byte("KEYS\x01k\x02TAGS\x01TagB\x02")}, &message.Placement{})
	all := protocol.GroupTrail{Group: "all", Outcome: protocol.OutcomeConsumed}
	tagged := protocol.GroupTrail{Group: "tagged", Outcome: protocol.OutcomeFiltered}
	trail := func(groups ...protocol.GroupTrail) []protocol.Trail {
		return []protocol.Trail{{Record: record, Groups: groups}}
	}
	for name, c := range map[string]struct {
		key    string
		trails []protocol.Trail
		want   string
	}{
		"no trail":      {"k", nil, "0 trails"},
		"two trails":    {"k", append(trail(all, tagged), trail(all, tagged)...), "2 trails"},
		"another key":   {"j", trail(all, tagged), "that of key k"},
		"missing group": {"k", trail(all), "in place of"},
		"a group twice": {"k", trail(all, tagged, all), "in place of"},
		"wrong outcome": {"k", trail(all, protocol.GroupTrail{Group: "tagged", Outcome: protocol.OutcomeConsumed}), "in place of"},
	} {
		body := must(json.Marshal(protocol.WhyResponse{Trails: c.trails}))(t)
		if err := (&Fleet{groups: testGroups}).checkTrail(body, 1, c.key); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
