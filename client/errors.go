package client

import (
	"errors"
	"fmt"

	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/dispatch"
	"github.com/contrailmq/contrail/internal/link/member"
	"github.com/contrailmq/contrail/internal/link/sender"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// Errors come wrapped in their details, and one can match several of these.
var (
	// ErrInvalid says that an option, a message or a filter is wrong. Trying again will not help.
	ErrInvalid = errors.New("invalid")
	// ErrDenied says that the credentials, or a broker's settings, do not allow the request.
	ErrDenied = errors.New("permission denied")
	// ErrNoNameServer says that none of the name servers answered.
	ErrNoNameServer = errors.New("no name server answers")
	// ErrNoBroker says that the name servers know no broker.
	ErrNoBroker = link.ErrNoBroker
	// ErrNoTopic says that the topic does not exist, and was not created.
	ErrNoTopic = link.ErrNoTopic
	// ErrUncertain says that a failed send may be stored all the same. After any other error of a
	// send, nothing is.
	ErrUncertain = sender.ErrUncertain
	// ErrNotAssigned says that a queue is not among a consumer's.
	ErrNotAssigned = member.ErrNotOwned
	// ErrConsumeTimeout is the [context.Cause] with which a handler's context ends after
	// [ConsumeTimeout].
	ErrConsumeTimeout = dispatch.ErrTimeout
	// ErrClosed says that Close has been called.
	ErrClosed = link.ErrClosed
)

// RefusedError is a broker's refusal of a request.
type RefusedError struct {
	// Code is RocketMQ's response code.
	Code int
	// Reason is in the broker's words.
	Reason string
}

func (e *RefusedError) Error() string {
	return (&link.ResponseError{Code: remoting.Code(e.Code), Remark: e.Reason}).Error()
}

// Is matches the codes that stand for [ErrInvalid], [ErrDenied] and [ErrNoTopic].
func (e *RefusedError) Is(target error) bool {
	switch remoting.Code(e.Code) {
	case protocol.MessageIllegal, protocol.InvalidParameter, protocol.SubscriptionParseFailed:
		return target == ErrInvalid
	case protocol.NoPermission:
		return target == ErrDenied
	case protocol.TopicNotExist:
		return target == ErrNoTopic
	}
	return false
}

// marked reads as its error, and also matches its mark.
type marked struct {
	error
	mark error
}

func (e marked) Unwrap() []error { return []error{e.error, e.mark} }

// invalid returns nil for nil.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return marked{err, ErrInvalid}
}

func invalidf(format string, args ...any) error { return invalid(fmt.Errorf(format, args...)) }

// exported makes an error of the internal packages match the public ones.
func exported(err error) error {
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*link.ResponseError](err); ok {
		return marked{err, &RefusedError{int(refusal.Code), refusal.Remark}}
	}
	if _, ok := errors.AsType[*link.NameServerError](err); ok {
		return marked{err, ErrNoNameServer}
	}
	if errors.Is(err, sender.ErrNoSuchQueue) || errors.Is(err, member.ErrNoQueue) {
		return invalid(err)
	}
	return err
}
