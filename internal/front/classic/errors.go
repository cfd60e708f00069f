package classic

import (
	"errors"

	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
	"github.com/contrailmq/contrail/internal/replica"
	"github.com/contrailmq/contrail/internal/store"
)

var codes = [...]remoting.Code{
	fault.Internal:       protocol.SystemError,
	fault.Invalid:        protocol.InvalidParameter,
	fault.BadMessage:     protocol.MessageIllegal,
	fault.BadFilter:      protocol.SubscriptionParseFailed,
	fault.NoTopic:        protocol.TopicNotExist,
	fault.NoGroup:        protocol.GroupNotExist,
	fault.NoSubscription: protocol.SubscriptionNotExist,
	fault.NotFound:       protocol.SystemError, // As Apache answers a view of no message.
	fault.Forbidden:      protocol.NoPermission,
	fault.Impossible:     protocol.IllegalOperation,
	fault.Unsupported:    protocol.NotSupported,
	// Every official client retries a send on this code, which is not so of "busy".
	fault.Unavailable: protocol.ServiceNotAvailable,
}

func kindOf(err error) fault.Kind {
	if _, ok := errors.AsType[*remoting.FieldError](err); ok {
		return fault.Invalid
	}
	if errors.Is(err, replica.ErrNotLeader) || errors.Is(err, replica.ErrOutcomeUnknown) || errors.Is(err, store.ErrRebuilding) {
		return fault.Unavailable
	}
	return fault.KindOf(err)
}

// refuse answers with an error. One that is not the client's doing is the operator's business too.
func (s *session) refuse(req *remoting.Header, err error) {
	s.door.Failed(req, err)
	kind := kindOf(err)
	if kind == fault.Internal {
		s.Log.Error("a request failed", "code", req.Code, "peer", s.conn.RemoteAddr(), "error", err)
	}
	var fields remoting.Fields
	if errors.Is(err, replica.ErrOutcomeUnknown) {
		fields = fields.With(protocol.UncertainField, "true")
	}
	s.conn.Reply(req, codes[kind], err.Error(), fields, nil)
}
