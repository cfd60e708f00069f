package member

import (
	"maps"
	"testing"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
)

func TestOffsetTablesInEachForm(t *testing.T) {
	want := map[link.QueueName]message.QueueOffset{{Broker: "a", ID: 0, Topic: "T"}: 7, {Broker: "a", ID: 1, Topic: "T"}: 0}
	for _, body := range []string{
		`{"offsetTable":{{"brokerName":"a","queueId":0,"topic":"T"}:7,{"brokerName":"a","queueId":1,"topic":"T"}:0}}`,
		`{"offsetTable":[[{"topic":"T","brokerName":"a","queueId":0}, 7],[{"brokerName":"a","queueId":1,"topic":"T"},0]]}`,
		encodeTable(want),
	} {
		if got, err := parseOffsets([]byte(body)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %v, %v", body, got, err)
		}
	}
}

func FuzzParseOffsets(f *testing.F) {
	f.Add([]byte(`{"offsetTable":{{"brokerName":"a","queueId":0,"topic":"T"}:7,{}:99999999999999999999}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		offsets, _ := parseOffsets(body)
		for q, offset := range offsets {
			if offset < 0 {
				t.Errorf("%v has the offset %d", q, offset)
			}
		}
	})
}
