package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/contrailmq/contrail/internal/protocol"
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

// bind refuses what it does not know: a misspelt filter or dryRun must not be taken for none.
func bind(req *http.Request, body io.Reader, in any) error {
	query, err := url.ParseQuery(req.URL.RawQuery)
	switch {
	case err != nil:
		return invalidf("the query cannot be read (%w); write %% as %%25, and ; as %%3B", err)
	case req.Method == http.MethodPost && len(query) > 0:
		return invalidf("a POST takes its parameters as JSON in the body, and none in the query")
	case req.Method == http.MethodPost:
		if err := decodeBody(body, in); err != nil {
			return err
		}
	}
	var known []string
	value := reflect.ValueOf(in).Elem()
	for _, f := range reflect.VisibleFields(value.Type()) {
		if name := f.Tag.Get("path"); name != "" {
			value.FieldByIndex(f.Index).SetString(req.PathValue(name))
		} else if name := jsonName(f); name != "" {
			if known = append(known, name); query.Get(name) == "" {
				continue
			}
			if len(query[name]) > 1 {
				return invalidf("%s is given %d times; give it once", name, len(query[name]))
			}
			if err := setFrom(value.FieldByIndex(f.Index), name, query.Get(name)); err != nil {
				return err
			}
		}
	}
	for name := range query {
		if !slices.Contains(known, name) {
			return invalidf("there is no parameter %.60q here; there are: %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return strings.TrimPrefix(name, "-")
}

func setFrom(field reflect.Value, name, text string) error {
	switch field.Kind() {
	case reflect.String:
		field.SetString(text)
	case reflect.Bool:
		on, err := strconv.ParseBool(text)
		if field.SetBool(on); err != nil {
			return invalidf("%s is %.60q; give true or false", name, text)
		}
	default:
		n, err := strconv.ParseUint(strings.TrimSpace(text), 10, field.Type().Bits()-1)
		if field.SetInt(int64(n)); err != nil {
			return invalidf("%s is %.60q; give a whole number from 0 to %d", name, text, uint64(1)<<(field.Type().Bits()-1)-1)
		}
	}
	return nil
}

func decodeBody(body io.Reader, in any) error {
	text, err := io.ReadAll(body)
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return tooLarge(large.Limit)
	}
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))
	switch {
	case err != nil:
		return invalidf("the body did not arrive whole: %w", err)
	case len(text) == 0:
		return nil
	case protocol.CheckValues(text) != nil:
		return statusf(http.StatusRequestEntityTooLarge, "the body was not read: %w", protocol.ErrTooManyValues)
	case !utf8.Valid(text):
		return invalidf("the body is not UTF-8; save it as that, and give a binary message as bodyBase64")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(in)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return invalidf("%.100s cannot be a %.60s; see %s/openapi.json", wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], wrong.Value, Prefix)
	}
	if err != nil {
		return invalidf("the body is not the JSON object that this path takes: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if decoder.InputOffset() < int64(len(text)) {
		return invalidf("the body goes on after its JSON object; send one in each request")
	}
	return nil
}
