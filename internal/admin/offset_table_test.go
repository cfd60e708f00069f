package admin

import (
	"slices"
	"testing"

	"github.com/contrailmq/contrail/internal/link"
)

const twoRows = `{"consumeTps":0.0,"offsetTable":{{"brokerName":"b","queueId":1,"topic":"t"}:{"brokerOffset":9,"consumerOffset":4,"pullOffset":6},` +
	`{"brokerName":"b","queueId":0,"topic":"t"}:{"brokerOffset":2,"consumerOffset":2,"lastTimestamp":7}}}`

func TestOffsetTable(t *testing.T) {
	rows, err := parseOffsetTable([]byte(twoRows))
	want := []offsetRow{{link.QueueName{Broker: "b", ID: 1, Topic: "t"}, 9, 4, 6, 0, 0}, {link.QueueName{Broker: "b", Topic: "t"}, 2, 2, 0, 0, 0}}
	if err != nil || !slices.Equal(rows, want) {
		t.Errorf("got %v, %v; want %v", rows, err, want)
	}
	for size := range len(twoRows) - 1 {
		if _, err := parseOffsetTable([]byte(twoRows[:size])); err == nil {
			t.Errorf("a table cut at byte %d was accepted", size)
		}
	}
}

func FuzzOffsetTable(f *testing.F) {
	f.Add([]byte(twoRows))
	f.Add([]byte(`{"offsetTable":{}}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		if rows, _ := parseOffsetTable(body); len(rows) > len(body)/4 {
			t.Errorf("%d rows from %d bytes", len(rows), len(body))
		}
	})
}
