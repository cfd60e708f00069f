package remoting

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrMalformed is wrapped by every error that blames a frame's bytes.
var ErrMalformed = errors.New("malformed frame")

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}

const prefixSize = 8

// frameSize checks the first prefixSize bytes of a frame and returns its whole length.
func frameSize(prefix []byte) (int, error) {
	size := int64(binary.BigEndian.Uint32(prefix)) + 4
	switch {
	case size > MaxFrameSize:
		return 0, malformed("it claims %d bytes, and the limit is %d", size, MaxFrameSize)
	case Encoding(prefix[4]) > Binary:
		return 0, malformed("header encoding %d is neither JSON (0) nor binary (1)", prefix[4])
	case int64(prefixSize+headerSize(prefix)) > size:
		return 0, malformed("a header of %d bytes does not fit a frame of %d", headerSize(prefix), size)
	}
	return int(size), nil
}

func headerSize(prefix []byte) int { return int(binary.BigEndian.Uint32(prefix[4:]) & 0xFFFFFF) }

// decode fills c from a whole frame that frameSize has passed. It reuses c.Fields, and
// unescapes JSON text in place.
func (c *Command) decode(frame []byte) error {
	end := prefixSize + headerSize(frame)
	c.Header = Header{Encoding: Encoding(frame[4])}
	c.Fields = c.Fields[:0]
	c.Body = frame[end:len(frame):len(frame)]
	if c.Encoding == JSON {
		return c.decodeJSON(frame[prefixSize:end])
	}
	return c.decodeBinary(frame[prefixSize:end])
}

// decodeBinary reads code i16, language u8, version i16, opaque i32, flags i32, the remark and
// the field table, each behind an i32 length; a field is an i16-length name and i32-length value.
func (c *Command) decodeBinary(header []byte) error {
	const fixed = 13
	if len(header) < fixed {
		return malformed("a binary header of %d bytes is too short", len(header))
	}
	c.Code = Code(int16(binary.BigEndian.Uint16(header)))
	c.Language = Language(header[2])
	c.Version = int32(int16(binary.BigEndian.Uint16(header[3:])))
	c.Opaque = int32(binary.BigEndian.Uint32(header[5:]))
	c.Flags = Flags(binary.BigEndian.Uint32(header[9:]))
	remark, rest, ok := cutSized(header[fixed:], 4)
	if !ok {
		return malformed("the remark runs past the header")
	}
	c.Remark = string(remark)
	table, _, ok := cutSized(rest, 4)
	for ok && len(table) > 0 {
		var f Field
		if f.Name, table, ok = cutSized(table, 2); ok {
			f.Value, table, ok = cutSized(table, 4)
		}
		if err := c.addField(f); err != nil {
			return err
		}
	}
	if !ok {
		return malformed("a field runs past the header")
	}
	return nil
}

func (c *Command) addField(f Field) error {
	if len(c.Fields) == MaxFields {
		return malformed("more than %d header fields", MaxFields)
	}
	c.Fields = append(c.Fields, f)
	return nil
}

// cutSized splits off a value behind a length of width 2 or 4.
func cutSized(b []byte, width int) (value, rest []byte, ok bool) {
	if len(b) < width {
		return nil, nil, false
	}
	size := uint64(binary.BigEndian.Uint16(b))
	if width == 4 {
		size = uint64(binary.BigEndian.Uint32(b))
	}
	if b = b[width:]; size > uint64(len(b)) {
		return nil, nil, false
	}
	return b[:size:size], b[size:], true
}
