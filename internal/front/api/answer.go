package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/contrailmq/contrail/internal/admin"
	"github.com/contrailmq/contrail/internal/link"
	"github.com/contrailmq/contrail/internal/link/sender"
	"github.com/contrailmq/contrail/internal/lookup"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// writePatience runs from each write, since a scan or a tail may take any time before it.
const writePatience = time.Minute

// problem is the answer to a request that failed, and the last line of a stream that did.
type problem struct {
	Error    string    `json:"error"`
	Failures []failure `json:"failures,omitempty"`
}

// failure is why one broker has no part in a result.
type failure struct {
	Broker  string `json:"broker"`
	Address string `json:"address"`
	Error   string `json:"error"`
	Silent  bool   `json:"silent" doc:"It gave no answer, so a change may or may not have been made there"`
}

func describe(failures []admin.Failure) (all []failure) {
	for _, f := range failures {
		all = append(all, failure{f.Broker.Name, f.Broker.Addr, f.Err.Error(), f.Silent()})
	}
	return all
}

type statusError struct {
	status int
	error
}

func statusf(status int, format string, args ...any) error {
	return statusError{status, fmt.Errorf(format, args...)}
}

func invalidf(format string, args ...any) error {
	return statusf(http.StatusBadRequest, format, args...)
}

var refusalStatus = map[remoting.Code]int{
	protocol.NoPermission: http.StatusForbidden, protocol.TopicNotExist: http.StatusNotFound, protocol.GroupNotExist: http.StatusNotFound,
	protocol.SubscriptionNotExist: http.StatusNotFound, protocol.InvalidParameter: http.StatusBadRequest, protocol.MessageIllegal: http.StatusBadRequest,
	protocol.SubscriptionParseFailed: http.StatusBadRequest, protocol.IllegalOperation: http.StatusConflict,
	protocol.ServiceNotAvailable: http.StatusServiceUnavailable,
}

func has[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// statusOf takes what the services refuse by themselves, before asking a broker, for a bad request.
func statusOf(err error) int {
	if known, ok := errors.AsType[statusError](err); ok {
		return known.status
	}
	switch refusal, _ := errors.AsType[*link.ResponseError](err); {
	case errors.Is(err, sender.ErrUncertain):
		return http.StatusGatewayTimeout
	case refusal != nil && refusalStatus[refusal.Code] != 0:
		return refusalStatus[refusal.Code]
	case errors.Is(err, errOtherSource):
		return http.StatusForbidden
	case errors.Is(err, link.ErrNoTopic), errors.Is(err, admin.ErrNoGroup), errors.Is(err, admin.ErrNoMessage):
		return http.StatusNotFound
	case errors.Is(err, admin.ErrExists):
		return http.StatusConflict
	case errors.Is(err, link.ErrNoBroker), has[*link.NameServerError](err), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	case refusal != nil, has[*admin.BrokersError](err), link.NeverSent(err), errors.Is(err, context.DeadlineExceeded):
		return http.StatusBadGateway
	}
	return http.StatusBadRequest
}

func problemOf(err error) problem {
	p := problem{Error: err.Error()}
	if failed, ok := errors.AsType[*admin.BrokersError](err); ok {
		p.Failures = describe(failed.Failures)
	} else if errors.Is(err, context.Canceled) {
		p.Error = "the broker is stopping; a change may or may not have been made"
	}
	return p
}

// writeJSON writes the body by way of out.
func writeJSON(w http.ResponseWriter, out io.Writer, status int, body any) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writePatience)) // The write fails likewise.
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(out).Encode(body) // Its reader has gone.
}

func refuse(w http.ResponseWriter, req *http.Request, err error) {
	status := statusOf(err)
	// A browser would answer the challenge with a dialog of its own, over the console's login.
	if status == http.StatusUnauthorized && req.Header.Get("X-Requested-With") == "" {
		w.Header().Set("WWW-Authenticate", `Basic realm="Contrail", charset="UTF-8"`)
	}
	writeJSON(w, w, status, problemOf(err))
}

func (c *call) answer(data any) {
	status := http.StatusOK
	if len(c.failures) > 0 {
		status = http.StatusMultiStatus
	}
	writeJSON(c.w, c, status, struct {
		Data     any       `json:"data"`
		Failures []failure `json:"failures,omitempty"`
	}{data, describe(c.failures)})
}

func emit[Line any](c *call, lines []Line) error {
	control := http.NewResponseController(c.w)
	if err := control.SetWriteDeadline(time.Now().Add(writePatience)); err != nil {
		return err
	}
	if !c.streaming {
		c.streaming = true
		c.w.Header().Set("Content-Type", "application/x-ndjson")
	}
	encoder := json.NewEncoder(c)
	for i := range lines {
		if err := encoder.Encode(&lines[i]); err != nil {
			return err
		}
	}
	return control.Flush()
}

func (c *call) finish(err error) {
	if err != nil && c.streaming {
		_ = emit(c, []problem{problemOf(err)}) // Its reader has gone.
	} else if err != nil {
		refuse(c.w, c.req, err)
	}
}

// tolerate lets a result stand although some brokers failed, if others have a part in it.
func (c *call) tolerate(err error, others bool) error {
	if failed, ok := errors.AsType[*admin.BrokersError](err); ok && others {
		for _, f := range failed.Failures {
			// A change in bulk asks once for each term.
			if !slices.ContainsFunc(c.failures, func(known admin.Failure) bool { return known.Broker == f.Broker }) {
				c.failures = append(c.failures, f)
			}
		}
		return nil
	}
	return err
}

// incomplete returns the failures that were tolerated.
func (c *call) incomplete() error {
	if len(c.failures) == 0 {
		return nil
	}
	return &admin.BrokersError{Failures: c.failures}
}

// searched is [call.tolerate] for a search.
func (c *call) searched(report *lookup.Report, err error) error {
	var failed admin.BrokersError
	for _, b := range report.Brokers {
		if err := b.Shortfall(); err != nil {
			failed.Failures = append(failed.Failures, admin.Failure{Broker: b.Broker, Err: err})
		}
	}
	if err != nil || len(failed.Failures) == 0 {
		return err
	}
	return c.tolerate(&failed, report.Found > 0 || len(failed.Failures) < len(report.Brokers))
}

// changed is the answer to a change.
type changed struct {
	Brokers []string `json:"brokers" doc:"Those on which it holds"`
}

func (c *call) changed(brokers []string, err error) (changed, error) {
	return changed{list(brokers)}, c.tolerate(err, len(brokers) > 0)
}

// list keeps an empty list from being null.
func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
