package classic

import (
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/protocol"
)

func (s *session) why(req *request) (response, error) {
	var body protocol.WhyRequest
	if err := parseBody(req.Body, &body); err != nil {
		return response{}, err
	}
	if err := checkNamed(req.caller, body.Topic); err != nil {
		return response{}, err
	}
	page, err := s.Why.ExplainTo(req.caller, s.Search.For(req.caller, body.Topic), &body)
	if err != nil {
		return response{}, err
	}
	resp := protocol.WhyResponse{Trails: []protocol.Trail{}, Cursor: page.Cursor, OldestMillis: page.OldestMillis, HasTraces: page.HasTraces, Survey: page.Survey}
	resp.Removed = page.Removed
	for _, t := range page.Trails {
		if t.Status.Status != 0 {
			t.Parked = new(describeParked([]control.Parked{t.Status})[t.Status.Position])
		}
		resp.Trails = append(resp.Trails, t.Trail)
	}
	return withJSON(&resp)
}

func (s *session) redeliver(req *request) (response, error) {
	var body protocol.RedeliverRequest
	if err := parseBody(req.Body, &body); err != nil {
		return response{}, err
	}
	resp, err := s.Redeliveries.Redeliver(req.caller, &body)
	if err != nil {
		return response{}, err
	}
	return withJSON(&resp)
}
