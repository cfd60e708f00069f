package lookup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/contrailmq/contrail/internal/client"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// search pages through one broker's answer to one request.
type search struct {
	cluster Cluster
	broker  client.Broker
	request protocol.FindRequest
	grep    []byte
	wanted  int // how many more matches can be of use; zero for all
}

// page is the matches of one response, newest first.
type page struct {
	records      []client.Delivery
	oldestMillis int64
	unreadable   int
	err          error
}

// run closes pages after the last one, or after one with an error.
func (s *search) run(ctx context.Context, pages chan<- page) {
	defer close(pages)
	for {
		if len(s.grep) == 0 {
			s.request.Limit = s.wanted
		}
		var p page
		p.err = s.fetch(ctx, &p)
		select {
		case pages <- p:
		case <-ctx.Done():
			return
		}
		if p.err != nil || s.request.Cursor == "" || s.wanted > 0 && len(p.records) >= s.wanted {
			return
		}
		s.wanted = max(s.wanted-len(p.records), 0)
	}
}

// fetch fills p and moves the cursor on.
func (s *search) fetch(ctx context.Context, p *page) error {
	body, err := json.Marshal(s.request)
	if err != nil {
		return err
	}
	resp, err := s.cluster.Call(ctx, s.broker, remoting.NewRequest(protocol.Find, nil, body))
	if client.HasCode(err, protocol.NotSupported) {
		return ErrNotServed
	}
	if err != nil {
		return err
	}
	fields := remoting.FieldReader{Fields: resp.Fields}
	cursor := fields.OptionalText(protocol.FindCursorField)
	if p.oldestMillis = fields.Int64Or(protocol.FindOldestField, 0); fields.Err() != nil {
		return fmt.Errorf("its answer cannot be read: %w", fields.Err())
	}
	if cursor != "" && cursor == s.request.Cursor {
		return errors.New("its search does not move on")
	}
	s.request.Cursor = cursor
	var parked map[message.Position]*protocol.FindParked
	if text := resp.Fields.Get(protocol.FindParkedField); len(text) > 0 {
		if err := json.Unmarshal(text, &parked); err != nil {
			return fmt.Errorf("its answer cannot be read: %w", err)
		}
	}
	for record, err := range message.Records(resp.Body) {
		if err != nil {
			return fmt.Errorf("its answer cannot be read: %w", err)
		}
		if s.matches(record, p) {
			p.records = append(p.records, client.Delivery{Broker: s.broker.Name, Record: record, Parked: parked[record.Position()]})
		}
	}
	return nil
}

func (s *search) matches(r message.Record, p *page) bool {
	if len(s.grep) == 0 {
		return true
	}
	body, err := readableBody(r)
	found := bytes.Contains(body, s.grep)
	if !found && err != nil {
		p.unreadable++
	}
	return found
}
