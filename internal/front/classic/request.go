package classic

import (
	"encoding/json"
	"errors"

	"github.com/contrailmq/contrail/internal/access"
	"github.com/contrailmq/contrail/internal/fault"
	"github.com/contrailmq/contrail/internal/permit"
	"github.com/contrailmq/contrail/internal/protocol"
	"github.com/contrailmq/contrail/internal/remoting"
)

// request is a command whose fields are being read.
type request struct {
	*remoting.Command
	remoting.FieldReader
	// caller has met need. A handler asks it about whatever else the request touches.
	caller *access.Caller
	need   permit.Need
}

// detach returns a copy that outlives the read which brought the request.
func (r *request) detach() *request {
	own := *r
	own.Command = r.Clone()
	own.FieldReader = remoting.FieldReader{Fields: own.Command.Fields}
	return &own
}

// response is a success unless it says otherwise.
type response struct {
	code   remoting.Code
	remark string
	fields remoting.Fields
	body   []byte
	// later says that the handler has seen to the reply.
	later bool
	// moved says that the request is served again elsewhere, and audited there.
	moved bool
}

func withField(name string, value int64) response {
	return response{fields: remoting.Fields{}.WithInt(name, value)}
}

func withJSON(body any) (response, error) {
	text, err := json.Marshal(body)
	if err != nil {
		return response{}, err
	}
	return withBody(text)
}

func withBody(body []byte) (response, error) {
	if len(body) > maxReplyBody {
		return response{}, fault.Invalid.Errorf("the answer has %d bytes, more than a frame holds; ask for less", len(body))
	}
	return response{body: body}, nil
}

// maxReplyBody leaves a frame room for its header.
const maxReplyBody = remoting.MaxFrameSize - 4<<10

// parseBody reads a request's JSON body.
func parseBody(body []byte, into any) error {
	switch err := protocol.UnmarshalRequest(body, into); {
	case errors.Is(err, protocol.ErrTooManyValues):
		return fault.Invalid.Errorf("the request's body was not read: %w", err)
	case err != nil:
		return fault.Invalid.Errorf("the request's body is not the JSON that it should be: %.200s", err)
	}
	return nil
}

// parseSecretBody does not say what is wrong with a body, since that could quote a secret.
func parseSecretBody(body []byte, into any) error {
	if protocol.UnmarshalRequest(body, into) != nil {
		return fault.Invalid.Errorf("the request's body is not the JSON that it should be")
	}
	return nil
}

// inJSON serves a request whose body and answer are JSON.
func inJSON[Req, Resp any](serve func(*session, *access.Caller, *Req) (Resp, error)) handler {
	return func(s *session, req *request) (response, error) {
		var body Req
		if err := parseBody(req.Body, &body); err != nil {
			return response{}, err
		}
		resp, err := serve(s, req.caller, &body)
		if err != nil {
			return response{}, err
		}
		return withJSON(&resp)
	}
}

// done is the answer that says nothing but success.
type done struct{}
