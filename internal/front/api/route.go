package api

import (
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
)

// Limits on a request's body. A message may be 15 MiB, and grows in JSON.
const (
	maxBody        = 1 << 20
	maxMessageBody = 24 << 20
)

// route is an operation. Its input is a struct whose fields are tagged `path` or `json`; the latter
// come from the query of a GET and the body of a POST. openapi.json is made from the routes, with
// the fields' `doc` tags.
type route struct {
	method, path, name, summary string
	in, out                     reflect.Type
	// public needs no account, and reaches no broker.
	public bool
	// streams answers with a line of JSON for each out.
	streams bool
	// shows has messages' bodies in memory.
	shows   bool
	maxBody int64
	serve   func(*call) error
}

// none is an input without fields.
type none struct{}

func newRoute[In, Out any](pattern, name, summary string, serve func(*call, *In) error) *route {
	r := &route{name: name, summary: summary, in: reflect.TypeFor[In](), out: reflect.TypeFor[Out](), maxBody: maxBody}
	r.method, r.path, _ = strings.Cut(pattern, " ")
	r.serve = func(c *call) error {
		size, err := r.roomFor(c.req)
		if err == nil {
			err = c.reserve(size)
		}
		var in In
		if err == nil {
			err = bind(c.req, http.MaxBytesReader(c.w, io.NopCloser(c), r.maxBody), &in)
		}
		if err != nil {
			return err
		}
		return serve(c, &in)
	}
	return r
}

// once is an operation with one answer.
func once[In, Out any](pattern, name, summary string, serve func(*call, *In) (Out, error)) *route {
	return newRoute[In, Out](pattern, name, summary, func(c *call, in *In) error {
		out, err := serve(c, in)
		if err == nil {
			c.answer(out)
		}
		return err
	})
}

// stream is an operation whose answer comes in runs of lines.
func stream[In, Line any](pattern, name, summary string, serve func(*call, *In, func(...Line) error) error) *route {
	r := newRoute[In, Line](pattern, name, summary, func(c *call, in *In) error {
		if err := serve(c, in, func(lines ...Line) error { return emit(c, lines) }); err != nil || len(c.failures) > 0 {
			return errors.Join(err, c.incomplete())
		}
		return emit[Line](c, nil)
	})
	r.streams = true
	return r
}

func (r *route) open() *route {
	r.public = true
	return r
}

func (r *route) showing() *route {
	r.shows = true
	return r
}

func (r *route) upTo(bodyBytes int64) *route {
	r.maxBody = bodyBytes
	return r
}
