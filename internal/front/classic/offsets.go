package classic

import (
	"math"
	"strings"

	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/protocol"
)

func (s *session) queryOffset(req *request) (response, error) {
	at, mayBegin := readPlace(req), req.BoolOr("setZeroIfNotFound", true)
	if err := req.Err(); err != nil {
		return response{}, err
	}
	offset, ok := s.Consumer.Committed(at)
	if !ok && mayBegin {
		offset, ok = s.Consumer.Beginning(s.presence, at)
	}
	if !ok {
		return response{code: protocol.QueryNotFound, remark: "the group has no offset in that queue"}, nil
	}
	return withField("offset", int64(offset)), nil
}

func (s *session) commitOffset(req *request) (response, error) {
	at, next := readPlace(req), message.QueueOffset(req.Int64("commitOffset"))
	if err := req.Err(); err != nil {
		return response{}, err
	}
	if req.IsOneWay() {
		return response{}, s.Consumer.Commit(at, next, nil)
	}
	header := req.Header
	answer := func(err error) {
		defer s.unanswered.Done()
		if err != nil {
			s.refuse(&header, err)
		} else {
			s.conn.Reply(&header, protocol.Success, "", nil, nil)
		}
	}
	s.unanswered.Add(1)
	if err := s.Consumer.Commit(at, next, answer); err != nil {
		answer(err)
	}
	return response{later: true}, nil
}

func (s *session) queueBound(req *request) (response, error) {
	topic, id := req.Text("topic"), req.Int32("queueId")
	if err := req.Err(); err != nil {
		return response{}, err
	}
	bounds, err := s.Consumer.Bounds(topic, id)
	if req.Code == protocol.GetMinOffset {
		return withField("offset", int64(bounds.First)), err
	}
	return withField("offset", int64(bounds.End)), err
}

func (s *session) offsetAtTime(req *request) (response, error) {
	topic, id, millis := req.Text("topic"), req.Int32("queueId"), req.Int64("timestamp")
	if err := req.Err(); err != nil {
		return response{}, err
	}
	if !strings.EqualFold(req.OptionalText("boundaryType"), "upper") {
		offset, err := s.Consumer.OffsetAt(topic, id, millis)
		return withField("offset", int64(offset)), err
	}
	after, err := s.Consumer.OffsetAt(topic, id, min(millis, math.MaxInt64-1)+1)
	if err != nil {
		return response{}, err
	}
	bounds, err := s.Consumer.Bounds(topic, id)
	return withField("offset", int64(max(after-1, bounds.First))), err
}

func (s *session) earliestTime(req *request) (response, error) {
	topic, id := req.Text("topic"), req.Int32("queueId")
	if err := req.Err(); err != nil {
		return response{}, err
	}
	millis, ok, err := s.Consumer.EarliestMillis(topic, id)
	if !ok {
		millis = -1
	}
	return withField("timestamp", millis), err
}
