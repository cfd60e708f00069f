package classic

import (
	"encoding/json"
	"strings"

	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/search"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

func readKind(req *request) (search.Kind, error) {
	switch indexType := req.OptionalText("indexType"); {
	case indexType == "U", req.BoolOr("_UNIQUE_KEY_QUERY", false):
		return search.UniqueKey, nil
	case indexType == "K":
		return search.BusinessKey, nil
	case indexType == "T":
		return search.Tag, nil
	case indexType == "":
		return search.AnyKey, nil
	default:
		return 0, fault.Invalid.Errorf("the indexType %.40q is not K (key), U (unique key) or T (tag)", indexType)
	}
}

func (s *session) query(req *request) (r response, err error) {
	q := search.Query{
		Topic: req.Text("topic"), Key: req.Text("key"), Limit: int(req.Int32("maxNum")), MaxBytes: maxReplyBody,
		SinceMillis: req.Int64("beginTimestamp"), UntilMillis: req.Int64("endTimestamp"), LastKey: req.OptionalText("lastKey"),
	}
	if err := req.Err(); err != nil {
		return r, err
	}
	if q.Kind, err = readKind(req); err != nil {
		return r, err
	}
	buffer := s.takeBuffer()
	defer s.giveBack(buffer)
	if buffer.records, err = s.Search.For(req.caller, q.Topic).Query(buffer.records, &q); err != nil {
		return r, err
	}
	millis, position, err := s.Search.NewestIndexed()
	if err != nil {
		return r, err
	}
	if len(buffer.records) == 0 {
		r.code, r.remark = protocol.QueryNotFound, "no message of that topic has that key within that time"
		if q.Kind != search.Tag && strings.Contains(q.Key, " ") {
			r.remark += "; a space separates the keys of a message, so ask for one word"
		}
	}
	s.replyWithRecords(&req.Header, r.code, r.remark, buffer,
		number{"indexLastUpdateTimestamp", millis}, number{"indexLastUpdatePhyoffset", int64(position)})
	return response{later: true}, nil
}

func (s *session) view(req *request) (r response, err error) {
	position := message.Position(req.Int64("offset"))
	if err := req.Err(); err != nil {
		return r, err
	}
	topic := strings.TrimSpace(req.OptionalText("topic"))
	if err := checkNamed(req.caller, topic); err != nil {
		return r, err
	}
	buffer := s.takeBuffer()
	defer s.giveBack(buffer)
	if buffer.records, err = s.Search.For(req.caller, topic).ViewIn(buffer.records, topic, position); err != nil {
		return r, err
	}
	s.replyWithRecords(&req.Header, protocol.Success, "", buffer)
	return response{later: true}, nil
}

func (s *session) find(req *request) (r response, err error) {
	var body protocol.FindRequest
	if err := parseBody(req.Body, &body); err != nil {
		return r, err
	}
	if err := checkNamed(req.caller, body.Topic); err != nil {
		return r, err
	}
	var page search.Page
	if r.body, page, err = s.Search.For(req.caller, body.Topic).Find(nil, &body); err != nil {
		return r, err
	}
	notes, err := json.Marshal(page.FindNotes)
	r.fields = r.fields.With(protocol.FindNotesField, string(notes))
	if r.fields = r.fields.WithInt(protocol.FindOldestField, page.OldestMillis); page.Cursor != "" {
		r.fields = r.fields.With(protocol.FindCursorField, page.Cursor)
	}
	if err == nil && len(page.Parked) > 0 {
		described := make(map[message.Position]protocol.FindParked, len(page.Parked))
		for i := range page.Parked {
			described[page.Parked[i].Position] = describeParked(&page.Parked[i])
		}
		var text []byte
		text, err = json.Marshal(described)
		r.fields = r.fields.With(protocol.FindParkedField, string(text))
	}
	return r, err
}

var states = map[control.Status]string{
	control.Scheduled:   protocol.StateScheduled,
	control.Uncommitted: protocol.StateUncommitted,
	control.Unresolved:  protocol.StateUnresolved,
	control.Released:    protocol.StateStored,
	control.Recalled:    protocol.StateRecalled,
	control.Committed:   protocol.StateStored,
	control.RolledBack:  protocol.StateRolledBack,
}

func describeParked(p *control.Parked) protocol.FindParked {
	d := protocol.FindParked{State: states[p.Status], Checks: p.Checks, ContradictedMillis: p.ContradictedMillis}
	if p.Status.Timed() {
		d.DueMillis = p.DueMillis
	}
	return d
}
