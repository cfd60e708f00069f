package grpcfront

import (
	"errors"
	"math"
	"slices"

	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/rpc"
)

func (s *Server) ack(_ *call, req *rpc.AckMessageRequest) (any, error) {
	if n := len(req.Entries); n == 0 || n > maxBatch {
		return nil, refuse(rpc.Code_BAD_REQUEST, "the request acknowledges %d messages; give 1 to %d", n, maxBatch)
	}
	handles, errs := make([]lease.Handle, len(req.Entries)), make([]error, len(req.Entries))
	for i, e := range req.Entries {
		handles[i], errs[i] = s.services.Leases.Resolve(req.Group.Name, req.Topic.Name, e.ReceiptHandle)
	}
	s.services.Leases.Ack(req.Group.Name, handles, errs)
	if slices.ContainsFunc(errs, func(err error) bool { return errors.Is(err, replica.ErrNotLeader) }) {
		return nil, replica.ErrNotLeader // The next leader gets them all, since an ack may be repeated.
	}
	resp := &rpc.AckMessageResponse{Entries: make([]*rpc.AckMessageResultEntry, len(errs))}
	for i, e := range req.Entries {
		st := s.status(errs[i])
		resp.Entries[i] = &rpc.AckMessageResultEntry{MessageId: e.MessageId, ReceiptHandle: e.ReceiptHandle, Status: st}
		if i == 0 {
			resp.Status = st
		} else if st.Code != resp.Status.Code {
			resp.Status = &rpc.Status{Code: rpc.Code_MULTIPLE_RESULTS, Message: "each entry has its own status"}
		}
	}
	return resp, nil
}

func (s *Server) changeInvisible(_ *call, req *rpc.ChangeInvisibleDurationRequest) (any, error) {
	invisible := req.InvisibleDuration.AsDuration()
	if invisible < 0 || invisible > lease.MaxInvisible {
		return nil, refuse(rpc.Code_ILLEGAL_INVISIBLE_TIME, "the invisible time is %v; give 0 to %v", invisible, lease.MaxInvisible)
	}
	h, err := s.services.Leases.Resolve(req.Group.Name, req.Topic.Name, req.ReceiptHandle)
	if err == nil {
		h, err = s.services.Leases.Defer(req.Group.Name, h, invisible, req.GetSuspend())
	}
	return &rpc.ChangeInvisibleDurationResponse{Status: statusOK, ReceiptHandle: h.String()}, err
}

// forward answers OK to a handle that is no longer good, since clients repeat a refused forward
// for ever, and hold up all that follows it. The message is then another delivery's to settle.
func (s *Server) forward(c *call, req *rpc.ForwardMessageToDeadLetterQueueRequest) (any, error) {
	if _, err := lease.ParseHandle(req.ReceiptHandle); err != nil {
		return nil, err
	}
	h, err := s.services.Leases.Resolve(req.Group.Name, req.Topic.Name, req.ReceiptHandle)
	if err == nil {
		attempts := req.DeliveryAttempt
		if c.header(rpc.HeaderLanguage) == rpc.Language_PYTHON.String() { // It does not count its own retries.
			attempts = max(attempts, req.MaxDeliveryAttempts)
		}
		err = s.services.Leases.Bury(req.Group.Name, h, min(attempts, math.MaxUint16))
	}
	if errors.Is(err, lease.ErrBadHandle) {
		err = nil
	}
	return &rpc.ForwardMessageToDeadLetterQueueResponse{Status: statusOK}, err
}
