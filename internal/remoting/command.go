// Package remoting carries RocketMQ's classic protocol over TCP: frames with JSON or binary
// headers, a server that reads them in batches, and a multiplexing client. It knows nothing of
// what a request means; package protocol names the codes and bodies.
//
// A frame is, big-endian:
//
//	length of the rest u32 | header encoding u8 | header length u24 | header | body
//
// Decoding allocates nothing: a [Command] points into the bytes that it was read from.
package remoting

import (
	"bytes"
	"fmt"
	"strconv"
)

// Limits on a frame. A peer that passes one loses its connection.
const (
	// MaxFrameSize includes the length field. It is the official Java client's limit too.
	MaxFrameSize = 16 << 20
	// MaxFields bounds a header's named fields; the largest real request has under 30.
	MaxFields = 256
)

// Version is the release that we claim to be, 5.5.0. Java clients switch features on by it.
const Version = 513

// Encoding is the form of a frame's header.
type Encoding uint8

// The two header encodings. A reply uses its request's.
const (
	JSON   Encoding = 0
	Binary Encoding = 1
)

// Code is a request code, or in a response its status.
type Code int32

// Flags are the bits of a header's flag field.
type Flags int32

// The defined flags.
const (
	FlagResponse Flags = 1
	FlagOneWay   Flags = 2
)

// Header is the fixed part of a command.
type Header struct {
	Encoding Encoding
	Language Language
	Code     Code
	Version  int32
	// Opaque pairs a response with its request.
	Opaque int32
	Flags  Flags
	Remark string
}

// IsResponse reports whether the command answers a request.
func (h *Header) IsResponse() bool { return h.Flags&FlagResponse != 0 }

// IsOneWay reports whether the sender wants no answer.
func (h *Header) IsOneWay() bool { return h.Flags&FlagOneWay != 0 }

// Response returns the header of an answer to h.
func (h *Header) Response(code Code, remark string) Header {
	return Header{
		Encoding: h.Encoding, Language: LanguageGo, Code: code, Version: Version,
		Opaque: h.Opaque, Flags: FlagResponse, Remark: remark,
	}
}

// Command is one request or response.
type Command struct {
	Header
	Fields Fields
	Body   []byte
}

// NewRequest returns a request with a JSON header. The connection that sends it sets Opaque.
func NewRequest(code Code, fields Fields, body []byte) *Command {
	return &Command{Header: Header{Language: LanguageGo, Code: code, Version: Version}, Fields: fields, Body: body}
}

// Size returns the bytes of c's remark, fields and body.
func (c *Command) Size() int {
	size := len(c.Remark) + len(c.Body)
	for _, f := range c.Fields {
		size += len(f.Name) + len(f.Value)
	}
	return size
}

// Clone returns a copy that shares no memory with c.
func (c *Command) Clone() *Command {
	clone, size := &Command{Header: c.Header, Fields: make(Fields, len(c.Fields)), Body: bytes.Clone(c.Body)}, 0
	for _, f := range c.Fields {
		size += len(f.Name) + len(f.Value)
	}
	all := make([]byte, 0, size)
	keep := func(text []byte) []byte {
		all = append(all, text...)
		return all[len(all)-len(text) : len(all) : len(all)]
	}
	for i, f := range c.Fields {
		clone.Fields[i] = Field{keep(f.Name), keep(f.Value)}
	}
	return clone
}

// Field is one entry of a header's extFields.
type Field struct{ Name, Value []byte }

// Fields are a header's named fields, in wire order.
type Fields []Field

// With returns f and one more field.
func (f Fields) With(name, value string) Fields {
	return append(f, Field{[]byte(name), []byte(value)})
}

// WithInt returns f and one more field, in decimal.
func (f Fields) WithInt(name string, value int64) Fields {
	return append(f, Field{[]byte(name), strconv.AppendInt(nil, value, 10)})
}

// Get returns a field's value, which is empty if the field is absent.
func (f Fields) Get(name string) []byte {
	for i := range f {
		if string(f[i].Name) == name {
			return f[i].Value
		}
	}
	return nil
}

// FieldError reports a field that is missing or is not what its request needs.
type FieldError struct{ Name, Problem string }

func (e *FieldError) Error() string { return fmt.Sprintf("header field %q %s", e.Name, e.Problem) }

// FieldReader reads typed fields and keeps the first problem, so that a caller checks once.
type FieldReader struct {
	Fields Fields
	err    error
}

// Err returns the first problem met, a [*FieldError], or nil.
func (r *FieldReader) Err() error { return r.err }

// Text returns a required field.
func (r *FieldReader) Text(name string) string { return string(r.required(name)) }

// OptionalText returns a field, or "" if it is absent.
func (r *FieldReader) OptionalText(name string) string { return string(r.Fields.Get(name)) }

// Int64 returns a required number.
func (r *FieldReader) Int64(name string) int64 { return r.ParseInt(name, r.required(name), 64) }

// Int32 returns a required number that fits 32 bits.
func (r *FieldReader) Int32(name string) int32 { return int32(r.ParseInt(name, r.required(name), 32)) }

// Int64Or returns a number, or fallback if the field is absent.
func (r *FieldReader) Int64Or(name string, fallback int64) int64 {
	if value := r.Fields.Get(name); len(value) > 0 {
		return r.ParseInt(name, value, 64)
	}
	return fallback
}

// BoolOr returns a field that is "true" in any letter case, or fallback if it is absent.
func (r *FieldReader) BoolOr(name string, fallback bool) bool {
	if value := r.Fields.Get(name); len(value) > 0 {
		return bytes.EqualFold(value, []byte("true"))
	}
	return fallback
}

// ParseInt reads the value of a field that the caller found by itself.
func (r *FieldReader) ParseInt(name string, value []byte, bits int) int64 {
	n, ok := parseInt(value)
	if !ok || bits == 32 && n != int64(int32(n)) {
		r.fail(name, fmt.Sprintf("is %.40q, which is not a %d-bit whole number", string(value), bits))
		return 0
	}
	return n
}

func (r *FieldReader) required(name string) []byte {
	value := r.Fields.Get(name)
	if len(value) == 0 {
		r.fail(name, "is missing or empty")
	}
	return value
}

func (r *FieldReader) fail(name, problem string) {
	if r.err == nil {
		r.err = &FieldError{name, problem}
	}
}

// parseInt is strconv.ParseInt with a short cut for plain digits that cannot overflow.
func parseInt(text []byte) (int64, bool) {
	var n int64
	plain := len(text) > 0 && len(text) <= 18
	for i := 0; plain && i < len(text); i++ {
		digit := text[i] - '0'
		plain = digit <= 9
		n = n*10 + int64(digit)
	}
	if plain {
		return n, true
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	return n, err == nil
}
