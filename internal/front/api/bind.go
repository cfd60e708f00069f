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
		return invalidf("%.100s cannot be a %.60s; see %s/openapi.json", wrong.Field[strings.LastIndex(wrong.Field, ".")+1:], wrong.Value, pathPrefix)
	}
	if err != nil {
		return invalidf("the body is not the JSON object that this path takes: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	if decoder.InputOffset() < int64(len(text)) {
		return invalidf("the body goes on after its JSON object; send one in each request")
	}
	return nil
}
