package admin

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
)

// offsetRow is a group's place in a queue, or a queue's bounds, as Apache's brokers give them.
type offsetRow struct {
	queue                                    link.QueueName
	BrokerOffset, ConsumerOffset, PullOffset message.QueueOffset
	MinOffset, MaxOffset                     message.QueueOffset
}

// parseOffsetTable reads a body's offsetTable, which is not JSON: its keys are objects.
func parseOffsetTable(body []byte) (rows []offsetRow, err error) {
	_, rest, ok := bytes.Cut(body, []byte(`"offsetTable":{`))
	if !ok {
		return nil, errors.New("it has no table of offsets")
	}
	next := func(into any, separator string) error {
		decoder := json.NewDecoder(bytes.NewReader(rest))
		err := decoder.Decode(into)
		rest = bytes.TrimPrefix(bytes.TrimSpace(rest[decoder.InputOffset():]), []byte(separator))
		return err
	}
	for !bytes.HasPrefix(rest, []byte("}")) {
		var row offsetRow
		if err = next(&row.queue, ":"); err == nil {
			err = next(&row, ",")
		}
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}
