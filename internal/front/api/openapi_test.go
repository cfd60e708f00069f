package api

import (
	"bytes"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/contrailmq/contrail/internal/lookup"
)

var update = flag.Bool("update", false, "write openapi.json")

type object = map[string]any

// schemas are the named types of answers.
type schemas struct {
	t      *testing.T
	byName object
	types  map[string]reflect.Type
}

func (s *schemas) of(t reflect.Type, input bool) object {
	switch {
	case t == reflect.TypeFor[lookup.Timestamp]():
		return object{"type": "string", "format": "date-time"}
	case t == reflect.TypeFor[[]byte]():
		return object{"type": "string", "format": "byte"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return s.of(t.Elem(), input)
	case reflect.String:
		return object{"type": "string"}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Float64:
		return object{"type": "number"}
	case reflect.Int32:
		return object{"type": "integer", "format": "int32"}
	case reflect.Int, reflect.Int64, reflect.Uint32, reflect.Uint64:
		return object{"type": "integer", "format": "int64"}
	case reflect.Slice:
		return object{"type": "array", "items": s.of(t.Elem(), input)}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": s.of(t.Elem(), input)}
	}
	if input {
		return s.fields(t, true)
	}
	name := strings.ToUpper(t.Name()[:1]) + t.Name()[1:]
	if s.types[name] == nil {
		s.types[name] = t
		s.byName[name] = s.fields(t, false)
	} else if s.types[name] != t {
		s.t.Errorf("%v and %v would share a schema", t, s.types[name])
	}
	return object{"$ref": "#/components/schemas/" + name}
}

// jsonFields follows embedded structs by itself, since a field may have the name of the one that holds it.
func jsonFields(t reflect.Type) (fields []reflect.StructField) {
	for f := range t.Fields() {
		if inner := f.Type; f.Anonymous {
			if inner.Kind() == reflect.Pointer {
				inner = inner.Elem()
			}
			fields = append(fields, jsonFields(inner)...)
		} else if jsonName(f) != "" || f.Tag.Get("path") != "" {
			fields = append(fields, f)
		}
	}
	return fields
}

func described(o object, f reflect.StructField) object {
	if doc := f.Tag.Get("doc"); doc != "" {
		o["description"] = doc
	}
	return o
}

func (s *schemas) fields(t reflect.Type, input bool) object {
	properties, required := object{}, []string{}
	for _, f := range jsonFields(t) {
		if name := jsonName(f); name != "" {
			properties[name] = described(s.of(f.Type, input), f)
			if f.Tag.Get("required") != "" || !input && !strings.Contains(f.Tag.Get("json"), ",omit") {
				required = append(required, name)
			}
		}
	}
	o := object{"type": "object", "properties": properties}
	if len(required) > 0 {
		o["required"] = required
	}
	if input {
		o["additionalProperties"] = false
	}
	return o
}

func content(media string, schema object) object { return object{media: object{"schema": schema}} }

func (s *schemas) operation(r *route) object {
	op := object{"operationId": r.name, "summary": r.summary, "tags": []string{strings.Split(r.path, "/")[1]}}
	var parameters []object
	for _, f := range jsonFields(r.in) {
		if name := f.Tag.Get("path"); name != "" {
			if parameters = append(parameters, object{"name": name, "in": "path", "required": true, "schema": s.of(f.Type, true)}); !strings.Contains(r.path, "{"+name+"}") {
				s.t.Errorf("%s has no {%s}", r.path, name)
			}
		} else if r.method == http.MethodGet {
			parameters = append(parameters, described(object{"name": jsonName(f), "in": "query", "required": f.Tag.Get("required") != "", "schema": s.of(f.Type, true)}, f))
		}
	}
	if parameters != nil {
		op["parameters"] = parameters
	}
	if body := s.fields(r.in, true); r.method == http.MethodPost && len(body["properties"].(object)) > 0 {
		op["requestBody"] = object{"required": body["required"] != nil, "content": content("application/json", body)}
	}
	if r.public {
		op["security"] = []object{}
	}
	success := object{"description": "Done; with status 207, not on the brokers in failures", "content": content("application/json", object{
		"type": "object", "required": []string{"data"},
		"properties": object{"data": s.of(r.out, false), "failures": s.of(reflect.TypeFor[[]failure](), false)},
	})}
	if r.streams {
		success = object{
			"description": "A line of JSON for each item. If something fails, the last is a Problem",
			"content":     content("application/x-ndjson", object{"anyOf": []object{s.of(r.out, false), s.of(reflect.TypeFor[problem](), false)}}),
		}
	}
	op["responses"] = object{"2XX": success, "default": object{"$ref": "#/components/responses/Problem"}}
	return op
}

func TestOpenAPIFileIsThatOfTheRoutes(t *testing.T) {
	s, paths := schemas{t, object{}, map[string]reflect.Type{}}, map[string]object{}
	for _, r := range routes() {
		if paths[r.path] == nil {
			paths[r.path] = object{}
		}
		paths[r.path][strings.ToLower(r.method)] = s.operation(r)
	}
	want, err := json.MarshalIndent(object{
		"openapi": "3.1.0", "servers": []object{{"url": pathPrefix}}, "paths": paths, "security": []object{{"account": []string{}}, {}},
		"info": object{"title": "Contrail", "version": "1", "description": "Fields may be added to answers, and are never renamed."},
		"components": object{
			"responses":       object{"Problem": object{"description": "Why it failed", "content": content("application/json", s.of(reflect.TypeFor[problem](), false))}},
			"securitySchemes": object{"account": object{"type": "http", "scheme": "basic", "description": "An access key and its secret key, whenever the broker has accounts"}},
			"schemas":         s.byName,
		},
	}, "", " ")
	if want = append(want, '\n'); err == nil && *update {
		err = os.WriteFile("openapi.json", want, 0o644)
	} else if !bytes.Equal(description, want) {
		t.Error("openapi.json is not that of the routes and their types; run: go test ./internal/front/api -run OpenAPIFile -update")
	}
	if err != nil {
		t.Fatal(err)
	}
}
