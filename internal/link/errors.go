package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// ErrNoTopic says that no broker which the name servers know has the topic.
var ErrNoTopic = errors.New("the topic does not exist")

// ErrNoBroker says that the name servers answered, but know no broker.
var ErrNoBroker = errors.New("no broker is registered with the name server")

// ErrClosed says that what was to do the work has been closed.
var ErrClosed = errors.New("already closed")

// ResponseError is a server's refusal of a request.
type ResponseError struct {
	Code   remoting.Code
	Remark string
	// Uncertain says that the request may take effect all the same.
	Uncertain bool
}

// Refusal returns the error that a response stands for.
func Refusal(resp *remoting.Command) *ResponseError {
	fields := remoting.FieldReader{Fields: resp.Fields}
	return &ResponseError{resp.Code, resp.Remark, fields.BoolOr(protocol.UncertainField, false)}
}

func (e *ResponseError) Error() string {
	// Apache's remarks go on with a link or a stack trace.
	remark, _, _ := strings.Cut(strings.TrimSpace(e.Remark), "\n")
	if remark == "" {
		remark = "refused"
	}
	return fmt.Sprintf("%s (code %d)", remark, e.Code)
}

// HasCode reports whether err is a refusal with the given code.
func HasCode(err error, code remoting.Code) bool {
	refusal, ok := errors.AsType[*ResponseError](err)
	return ok && refusal.Code == code
}

// NameServerError says that no name server gave a usable answer.
type NameServerError struct {
	// Addrs and Causes are parallel.
	Addrs  []string
	Causes []error
}

func (e *NameServerError) Error() string {
	parts := make([]string, len(e.Addrs))
	for i, addr := range e.Addrs {
		parts[i] = fmt.Sprintf("%s (%v)", addr, e.Causes[i])
	}
	return "no name server answers at " + strings.Join(parts, " or ")
}

func (e *NameServerError) add(addr string, cause error) {
	e.Addrs, e.Causes = append(e.Addrs, addr), append(e.Causes, cause)
}

// dialError is a failure to connect, after which a request has certainly not been carried out.
type dialError struct{ cause error }

func (e *dialError) Error() string { return e.cause.Error() }
func (e *dialError) Unwrap() error { return e.cause }

// NeverSent reports whether err proves that a request did not leave this process.
func NeverSent(err error) bool {
	_, ok := errors.AsType[*dialError](err)
	return ok
}

// timeoutError is how long a server was waited for.
type timeoutError time.Duration

func (e timeoutError) Error() string {
	return fmt.Sprintf("no answer within %v", time.Duration(e).Round(10*time.Millisecond))
}

func (timeoutError) Unwrap() error { return context.DeadlineExceeded }

// rootCause strips the addresses and system call names from a network error: our messages name
// the server already.
func rootCause(err error) error {
	if call, ok := errors.AsType[*os.SyscallError](err); ok {
		return call.Err
	}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("its name does not resolve: %s", dns.Err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
