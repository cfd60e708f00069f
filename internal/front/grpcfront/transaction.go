package grpcfront

import (
	"cmp"
	"strings"

	"github.com/contrailmq/contrail/internal/core/parked"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/message"
	"github.com/contrailmq/contrail/internal/rpc"
)

// endTransaction takes a transaction's id for the offset id of its half message, which it is if
// this broker gave it out.
func (s *Server) endTransaction(_ *call, req *rpc.EndTransactionRequest) (any, error) {
	if strings.TrimSpace(req.TransactionId) == "" {
		return nil, refuse(rpc.Code_INVALID_TRANSACTION_ID, "the transaction id is blank; use the one in the receipt of the send")
	}
	done := &rpc.EndTransactionResponse{Status: statusOK}
	switch req.Resolution {
	case rpc.TransactionResolution_COMMIT, rpc.TransactionResolution_ROLLBACK:
	case rpc.TransactionResolution_TRANSACTION_RESOLUTION_UNSPECIFIED: // The producer does not know yet.
		return done, nil
	default:
		return nil, refuse(rpc.Code_BAD_REQUEST, "the resolution %d is neither COMMIT nor ROLLBACK", req.Resolution)
	}
	topic := req.Topic.GetName()
	id, _ := message.ParseOffsetID(req.TransactionId)
	v := parked.Verdict{
		Position: id.Position, Group: []byte(topic), UniqueKey: []byte(cmp.Or(req.MessageId, req.TransactionId)),
		Commit: req.Resolution == rpc.TransactionResolution_COMMIT,
	}
	err := s.services.Parked.FindHalf(topic, &v)
	if err == nil {
		err = s.services.Parked.End(&v)
	}
	if fault.KindOf(err) == fault.NotFound {
		err = as(rpc.Code_INVALID_TRANSACTION_ID, err)
	}
	return done, err
}

func (s *Server) recall(c *call, req *rpc.RecallMessageRequest) (any, error) {
	if resp, err := s.recallElsewhere(c, req); resp != nil || err != nil {
		return resp, err
	}
	id, err := s.services.Parked.Recall(req.Topic.GetName(), req.RecallHandle)
	return &rpc.RecallMessageResponse{Status: statusOK, MessageId: text(id)}, err
}
