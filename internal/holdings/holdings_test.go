package holdings

import (
	"fmt"
	"testing"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

func TestWhatATopicOwes(t *testing.T) {
	behind, done := Reader{Group: "g", Lag: 2}, Reader{Group: "h"}
	for _, c := range []struct {
		topic Topic
		want  string
	}{
		{Topic{Name: "orders", Readers: []Reader{done}}, "9"},
		{Topic{Name: "orders", Readers: []Reader{done, behind}}, "9 backlog/g/2"},
		{Topic{Name: "orders", Readers: []Reader{done, {Group: "g", Broadcasts: true}}}, "9 broadcast/g/5"},
		{Topic{Name: "orders"}, "9 unread//5"},
		{Topic{Name: "%RETRY%g", Readers: []Reader{behind}}, "9 retries/g/2"},
		{Topic{Name: "%RETRY%g"}, "9 retries/g/5"},
		{Topic{Name: "%DLQ%g"}, "9 dead-letters/g/5"},
		{Topic{Name: "%DLQ%g", Readers: []Reader{done}}, "9"},
		{Topic{Name: "broker-a", System: true}, "0"},
		{Topic{Name: "broker-a", System: true, Readers: []Reader{behind}}, "0 backlog/g/2"},
		{Topic{Name: message.TraceTopic, Readers: []Reader{behind}}, "0"},
	} {
		var h protocol.Holdings
		c.topic.Stored, c.topic.Arrivals = 5, 9
		c.topic.AddTo(&h)
		got := fmt.Sprint(h.Arrivals)
		for _, r := range h.Remains {
			got += fmt.Sprintf(" %s/%s/%d", r.Kind, r.Group, r.Count)
		}
		if got != c.want {
			t.Errorf("%+v: got %q, want %q", c.topic, got, c.want)
		}
	}
}
