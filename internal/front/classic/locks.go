package classic

import (
	"time"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/control"
	"github.com/contrailmq/contrail/internal/core/groups"
)

type queueBody struct {
	BrokerName string `json:"brokerName"`
	QueueID    int32  `json:"queueId"`
	Topic      string `json:"topic"`
}

// lockRequest is the body of a lock or an unlock, less the queues that do not exist.
type lockRequest struct {
	Group  string      `json:"consumerGroup"`
	Client string      `json:"clientId"`
	Named  []queueBody `json:"mqSet"`
	queues []control.Queue
}

func (s *session) parseLockRequest(req *request) (r lockRequest, err error) {
	if err := parseBody(req.Body, &r); err != nil {
		return r, err
	}
	if err := req.caller.Check(access.Sub, access.Group(r.Group)); err != nil {
		return r, err
	}
	if _, err := s.Groups.Get(r.Group); err != nil {
		return r, err
	}
	known := r.Named[:0]
	for _, named := range r.Named {
		if err := req.caller.Check(access.Sub, access.Topic(named.Topic)); err != nil {
			return r, err
		}
		if q, err := s.Topics.Queue(named.Topic, named.QueueID); err == nil {
			known, r.queues = append(known, named), append(r.queues, q)
		}
	}
	r.Named = known
	return r, groups.CheckClientID(r.Client)
}

func (s *session) lock(req *request) (response, error) {
	r, err := s.parseLockRequest(req)
	if err != nil {
		return response{}, err
	}
	owned, err := s.Locks.Lock(r.Group, r.Client, r.queues, time.Now())
	if err != nil {
		return response{}, err
	}
	granted := []queueBody{} // Java fails on a null.
	for i, q := range r.queues {
		if owned[q] {
			granted = append(granted, r.Named[i])
		}
	}
	return withJSON(map[string][]queueBody{"lockOKMQSet": granted})
}

func (s *session) unlock(req *request) (response, error) {
	r, err := s.parseLockRequest(req)
	if err != nil {
		return response{}, err
	}
	return response{}, s.Locks.Unlock(r.Group, r.Client, r.queues)
}
