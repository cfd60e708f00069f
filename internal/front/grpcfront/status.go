package grpcfront

import (
	"errors"
	"fmt"
	"strings"

	"github.com/contrailmq/contrail/internal/core/lease"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/rpc"
	"github.com/contrailmq/contrail/internal/store"
)

var codes = map[fault.Kind]rpc.Code{
	fault.Invalid:     rpc.Code_BAD_REQUEST,
	fault.BadMessage:  rpc.Code_BAD_REQUEST,
	fault.BadFilter:   rpc.Code_ILLEGAL_FILTER_EXPRESSION,
	fault.NoTopic:     rpc.Code_TOPIC_NOT_FOUND,
	fault.NoGroup:     rpc.Code_CONSUMER_GROUP_NOT_FOUND,
	fault.NotFound:    rpc.Code_NOT_FOUND,
	fault.Forbidden:   rpc.Code_FORBIDDEN,
	fault.Impossible:  rpc.Code_PRECONDITION_FAILED,
	fault.Unsupported: rpc.Code_UNSUPPORTED,
	// Every client takes this for a fault of the server's, and tries again.
	fault.Unavailable: rpc.Code_INTERNAL_SERVER_ERROR,
}

// statusOK is shared, and never changed.
var statusOK = &rpc.Status{Code: rpc.Code_OK, Message: "OK"}

// refusal is an error for which the protocol has a code of its own.
type refusal struct {
	error
	code rpc.Code
}

func refuse(code rpc.Code, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), code}
}

// as gives an error a code. Nil stays nil.
func as(code rpc.Code, err error) error {
	if err == nil {
		return nil
	}
	return refusal{err, code}
}

// status describes an outcome. An error that is not the client's doing is the operator's business too.
func (s *Server) status(err error) *rpc.Status {
	if err == nil {
		return statusOK
	}
	code, known := codes[fault.KindOf(err)]
	switch r, isRefusal := errors.AsType[refusal](err); {
	case isRefusal:
		code = r.code
	case errors.Is(err, lease.ErrBadHandle):
		code = rpc.Code_INVALID_RECEIPT_HANDLE
	case errors.Is(err, replica.ErrNotLeader), errors.Is(err, replica.ErrOutcomeUnknown), errors.Is(err, store.ErrRebuilding):
		code = rpc.Code_HA_NOT_AVAILABLE
	case !known:
		code = rpc.Code_INTERNAL_SERVER_ERROR
		s.log.Error("a gRPC request failed", "error", err)
	}
	return &rpc.Status{Code: code, Message: text(err.Error())}
}

// text makes bytes fit for a protobuf string. What came by the other protocol need not be UTF-8.
func text[T string | []byte](b T) string { return strings.ToValidUTF8(string(b), "\uFFFD") }
