package remoting

import (
	"encoding/binary"
	"strconv"
)

// AppendTo appends c's frame to dst.
func (c *Command) AppendTo(dst []byte) []byte {
	w := BeginFrame(dst, &c.Header)
	for _, f := range c.Fields {
		w.Bytes(string(f.Name), f.Value)
	}
	return w.End(append(w.EndHeader(), c.Body...))
}

// FrameWriter appends a frame to a buffer without building a [Command]: [BeginFrame], the
// fields, [FrameWriter.EndHeader], the body appended by the caller, then [FrameWriter.End].
type FrameWriter struct {
	buf      []byte
	start    int // of the frame
	fields   int // where the first field goes
	encoding Encoding
}

// BeginFrame starts a frame at the end of dst.
func BeginFrame(dst []byte, h *Header) FrameWriter {
	w := FrameWriter{start: len(dst), encoding: h.Encoding}
	b := binary.BigEndian.AppendUint64(dst, 0)
	if h.Encoding == JSON {
		b = strconv.AppendInt(append(b, `{"code":`...), int64(h.Code), 10)
		b = strconv.AppendInt(append(b, `,"flag":`...), int64(h.Flags), 10)
		b = append(append(b, `,"language":"`...), h.Language.String()...)
		b = strconv.AppendInt(append(b, `","opaque":`...), int64(h.Opaque), 10)
		b = strconv.AppendInt(append(b, `,"version":`...), int64(h.Version), 10)
		if h.Remark != "" {
			b = appendQuoted(append(b, `,"remark":`...), h.Remark)
		}
		b = append(b, `,"extFields":{`...)
	} else {
		b = append(binary.BigEndian.AppendUint16(b, uint16(h.Code)), byte(h.Language))
		b = binary.BigEndian.AppendUint16(b, uint16(h.Version))
		b = binary.BigEndian.AppendUint32(b, uint32(h.Opaque))
		b = binary.BigEndian.AppendUint32(b, uint32(h.Flags))
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(h.Remark))), h.Remark...)
		b = binary.BigEndian.AppendUint32(b, 0)
	}
	w.buf, w.fields = b, len(b)
	return w
}

// Text adds a field.
func (w *FrameWriter) Text(name, value string) { appendField(w, name, value) }

// Plain adds a field whose name and value are known to need no escaping, as ids and numbers do.
func (w *FrameWriter) Plain(name string, value []byte) {
	if w.encoding != JSON {
		appendField(w, name, value)
		return
	}
	b := w.buf
	if len(b) > w.fields {
		b = append(b, ',')
	}
	w.buf = append(append(append(append(append(b, '"'), name...), `":"`...), value...), '"')
}

// Bytes adds a field.
func (w *FrameWriter) Bytes(name string, value []byte) { appendField(w, name, value) }

// Int adds a field in decimal. It is quoted in JSON: the official Go client reads no other form.
func (w *FrameWriter) Int(name string, value int64) {
	var digits [20]byte
	w.Plain(name, strconv.AppendInt(digits[:0], value, 10))
}

func appendField[T string | []byte](w *FrameWriter, name string, value T) {
	b := w.buf
	if w.encoding == JSON {
		if len(b) > w.fields {
			b = append(b, ',')
		}
		w.buf = appendQuoted(append(appendQuoted(b, name), ':'), value)
		return
	}
	b = append(binary.BigEndian.AppendUint16(b, uint16(len(name))), name...)
	w.buf = append(binary.BigEndian.AppendUint32(b, uint32(len(value))), value...)
}

// EndHeader closes the header and returns the buffer, to which the caller appends the body.
func (w *FrameWriter) EndHeader() []byte {
	b := w.buf
	if w.encoding == JSON {
		b = append(b, "}}"...)
	} else {
		binary.BigEndian.PutUint32(b[w.fields-4:], uint32(len(b)-w.fields))
	}
	binary.BigEndian.PutUint32(b[w.start+4:], uint32(w.encoding)<<24|uint32(len(b)-w.start-prefixSize))
	return b
}

// End closes the frame, given the buffer from EndHeader with the body appended.
func (w *FrameWriter) End(buf []byte) []byte { return w.EndBefore(buf, 0) }

// EndBefore closes a frame whose last bytes, rest of them, are written from another buffer.
func (w *FrameWriter) EndBefore(buf []byte, rest int) []byte {
	binary.BigEndian.PutUint32(buf[w.start:], uint32(len(buf)+rest-w.start-4))
	return buf
}

func appendQuoted[T string | []byte](b []byte, text T) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	start := 0
	for i := range len(text) {
		if c := text[i]; c < ' ' || c == '"' || c == '\\' {
			b = append(append(b, text[start:i]...), '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
			start = i + 1
		}
	}
	return append(append(b, text[start:]...), '"')
}
