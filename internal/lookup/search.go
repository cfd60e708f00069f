package lookup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// maxPage is the most records that a page is asked for.
const maxPage = 1000

var errNoProgress = errors.New("its search does not move on")

func unreadable(err error) error { return fmt.Errorf("its answer cannot be read: %w", err) }

// search pages through one broker's answer to one request.
type search struct {
	cluster Cluster
	broker  link.Broker
	request protocol.FindRequest
}

// page is the matches of one response, newest first.
type page struct {
	records      []link.Delivery
	oldestMillis int64
	notes        protocol.FindNotes
	err          error
	// These two are as in [BrokerReport].
	apache, cutOff bool
}

// run closes pages after the last one, or after one with an error.
func (s *search) run(ctx context.Context, pages chan<- page) {
	defer close(pages)
	for {
		var p page
		p.err = s.fetch(ctx, &p)
		select {
		case pages <- p:
		case <-ctx.Done():
			return
		}
		if p.err != nil || s.request.Cursor == "" {
			return
		}
		// A limit is only the size of the first page, since records may turn out to be copies.
		s.request.Limit = min(2*s.request.Limit, maxPage)
	}
}

// fetch fills p and moves the cursor on.
func (s *search) fetch(ctx context.Context, p *page) error {
	body, err := json.Marshal(s.request)
	if err != nil {
		return err
	}
	resp, err := s.cluster.Call(ctx, s.broker, remoting.NewRequest(protocol.Find, nil, body))
	if link.HasCode(err, protocol.NotSupported) {
		return s.fetchFromApache(ctx, p)
	}
	if err != nil {
		return err
	}
	fields := remoting.FieldReader{Fields: resp.Fields}
	cursor := fields.OptionalText(protocol.FindCursorField)
	if p.oldestMillis = fields.Int64Or(protocol.FindOldestField, 0); fields.Err() != nil {
		return unreadable(fields.Err())
	}
	if cursor != "" && cursor == s.request.Cursor {
		return errNoProgress
	}
	s.request.Cursor = cursor
	var parked map[message.Position]*protocol.FindParked
	if err := errors.Join(readField(resp, protocol.FindParkedField, &parked), readField(resp, protocol.FindNotesField, &p.notes)); err != nil {
		return unreadable(err)
	}
	for record, err := range message.Records(resp.Body) {
		if err != nil {
			return unreadable(err)
		}
		p.records = append(p.records, link.Delivery{Broker: s.broker.Name, Record: record, Parked: parked[record.Position()]})
	}
	return nil
}

// readField decodes a field that holds JSON, if it is there.
func readField(resp *remoting.Command, name string, into any) error {
	if text := resp.Fields.Get(name); len(text) > 0 {
		return json.Unmarshal(text, into)
	}
	return nil
}
