package classic

import (
	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/protocol"
)

func (s *session) why(c *access.Caller, req *protocol.WhyRequest) (protocol.WhyResponse, error) {
	if err := checkNamed(c, req.Topic); err != nil {
		return protocol.WhyResponse{}, err
	}
	page, err := s.Why.ExplainTo(c, s.Search.For(c, req.Topic), req)
	if err != nil {
		return protocol.WhyResponse{}, err
	}
	resp := protocol.WhyResponse{
		Trails: []protocol.Trail{}, Cursor: page.Cursor, OldestMillis: page.OldestMillis, HasTraces: page.HasTraces, Survey: page.Survey, Removed: page.Removed,
	}
	for _, t := range page.Trails {
		if t.Status.Status != 0 {
			t.Parked = new(describeParked(&t.Status))
		}
		resp.Trails = append(resp.Trails, t.Trail)
	}
	return resp, nil
}

func (s *session) redeliver(c *access.Caller, req *protocol.RedeliverRequest) (protocol.RedeliverResponse, error) {
	return s.Redeliveries.Redeliver(c, req)
}
