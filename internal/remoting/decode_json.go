package remoting

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode/utf16"
	"unicode/utf8"
)

// maxDepth bounds the nesting of header members that we skip. Real headers have none.
const maxDepth = 16

// decodeJSON is written by hand because every send passes through it, and encoding/json would
// cost more than all the rest of a send.
func (c *Command) decodeJSON(header []byte) error {
	s := scanner{data: header}
	for more := s.open('{', '}'); more; more = s.next('}') {
		switch name := s.name(); string(name) {
		case "code":
			c.Code = Code(s.int32())
		case "version":
			c.Version = s.int32()
		case "opaque":
			c.Opaque = s.int32()
		case "flag":
			c.Flags = Flags(s.int32())
		case "language":
			c.Language = languageNamed(s.scalar())
		case "remark":
			c.Remark = string(s.scalar())
		case "extFields":
			if err := c.decodeJSONFields(&s); err != nil {
				return err
			}
		default:
			s.skip(0)
		}
	}
	if s.peek(); s.pos < len(s.data) {
		s.fail()
	}
	if s.tooDeep {
		return malformed("the JSON header nests more than %d deep", maxDepth)
	}
	if s.failed {
		return malformed("the JSON header is invalid at byte %d", s.failedAt)
	}
	return nil
}

func (c *Command) decodeJSONFields(s *scanner) error {
	if s.peek() != '{' {
		if s.scalar() != nil {
			s.fail()
		}
		return nil
	}
	for more := s.open('{', '}'); more; more = s.next('}') {
		c.decodeShortFields(s)
		name := s.name()
		if value := s.scalar(); value != nil {
			if err := c.addField(Field{name, value}); err != nil {
				return err
			}
		}
	}
	return nil
}

// decodeShortFields takes a run of members such as "e":"3", which is most of a send's header, each
// with its comma. It stops at anything else, and leaves that to the scanner.
func (c *Command) decodeShortFields(s *scanner) {
	const opening = len(`"e":"`)
	rest, fields := s.data[s.pos:], c.Fields
	for len(rest) > opening && len(fields) < MaxFields && rest[0] == '"' && isPlain(rest[1]) && string(rest[2:opening]) == `":"` {
		end := opening
		for end < len(rest) && isPlain(rest[end]) {
			end++
		}
		if end+2 > len(rest) || string(rest[end:end+2]) != `",` {
			break
		}
		fields = append(fields, Field{})
		f := &fields[len(fields)-1]
		f.Name, f.Value, rest = rest[1:2:2], rest[opening:end:end], rest[end+2:]
	}
	s.pos, c.Fields = len(s.data)-len(rest), fields
}

func isPlain(b byte) bool { return b != '"' && b != '\\' }

// scanner walks JSON. A failure moves it to the end, where every loop stops.
type scanner struct {
	data     []byte
	pos      int
	failed   bool
	tooDeep  bool
	failedAt int
}

func (s *scanner) fail() {
	if !s.failed {
		s.failed, s.failedAt = true, s.pos
	}
	s.pos = len(s.data)
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if b := s.data[s.pos]; b > ' ' || b != ' ' && b != '\n' && b != '\r' && b != '\t' {
			return b
		}
	}
	return 0
}

func (s *scanner) take(b byte) bool {
	// Clients write no white space.
	if (s.pos >= len(s.data) || s.data[s.pos] != b) && s.peek() != b {
		return false
	}
	s.pos++
	return true
}

func (s *scanner) expect(b byte) bool {
	if s.take(b) {
		return true
	}
	s.fail()
	return false
}

// open enters an object or array and reports whether it has a first member.
func (s *scanner) open(first, last byte) bool { return s.expect(first) && !s.take(last) }

// next reports whether another member follows.
func (s *scanner) next(last byte) bool {
	if s.take(',') {
		return true
	}
	s.expect(last)
	return false
}

func (s *scanner) name() []byte {
	if data, start := s.data, s.pos+1; start < len(data) && data[start-1] == '"' {
		if end := plainUntil(data, start); end+2 <= len(data) && string(data[end:end+2]) == `":` {
			s.pos = end + 2
			return data[start:end:end]
		}
	}
	name := s.text()
	s.expect(':')
	return name
}

func (s *scanner) int32() int32 {
	// Bare digits are read in one pass. Ten of them cannot overflow.
	var n int64
	data, at := s.data, s.pos
	for ; at < min(len(data), s.pos+10) && data[at]-'0' <= 9; at++ {
		n = n*10 + int64(data[at]-'0')
	}
	ok := at > s.pos && at < len(data) && !isLiteralByte(data[at])
	if ok {
		s.pos = at
	} else {
		n, ok = parseInt(s.scalar())
	}
	if !ok || n != int64(int32(n)) {
		s.fail()
	}
	return int32(n)
}

// scalar returns a string's content or a number's or boolean's spelling, and nil for null.
// Some clients leave the numbers in extFields unquoted.
func (s *scanner) scalar() []byte {
	if s.peek() == '"' {
		return s.text()
	}
	start := s.pos
	for s.pos < len(s.data) && isLiteralByte(s.data[s.pos]) {
		s.pos++
	}
	literal := s.data[start:s.pos:s.pos]
	if len(literal) == 0 {
		s.fail()
	}
	if string(literal) == "null" {
		return nil
	}
	return literal
}

func isLiteralByte(b byte) bool {
	return b-'0' <= 9 || (b|0x20)-'a' < 26 || b == '-' || b == '+' || b == '.'
}

func (s *scanner) skip(depth int) {
	switch first := s.peek(); {
	case depth > maxDepth:
		s.tooDeep = true
		s.fail()
	case first == '{':
		for more := s.open('{', '}'); more; more = s.next('}') {
			s.name()
			s.skip(depth + 1)
		}
	case first == '[':
		for more := s.open('[', ']'); more; more = s.next(']') {
			s.skip(depth + 1)
		}
	default:
		s.scalar()
	}
}

// text reads a string. An escape is never shorter than what it stands for, so the content is
// unescaped over its own bytes.
func (s *scanner) text() []byte {
	if !s.take('"') {
		s.fail()
		return nil
	}
	data, start := s.data, s.pos
	read := plainUntil(data, start)
	for write := read; read < len(data); {
		if data[read] == '"' {
			s.pos = read + 1
			return data[start:write:write]
		}
		// The separators of properties are nearly all the escapes there are.
		if rest := data[read:]; len(rest) > 5 && string(rest[:5]) == `\u000` && rest[5]-'0' <= 9 {
			data[write], read, write = rest[5]-'0', read+6, write+1
		} else if r, size := unescape(rest); size > 0 {
			read, write = read+size, write+utf8.EncodeRune(data[write:], r)
		} else {
			s.pos = read
			s.fail()
			return nil
		}
		end := plainUntil(data, read)
		read, write = end, write+copy(data[write:], data[read:end])
	}
	s.fail()
	return nil
}

// plainUntil returns the index of the next quote or backslash, or the end. It tests eight bytes at a time.
func plainUntil(data []byte, at int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; at+8 <= len(data); at += 8 {
		word := binary.LittleEndian.Uint64(data[at:])
		quotes, slashes := word^(ones*'"'), word^(ones*'\\')
		if found := ((quotes-ones)&^quotes | (slashes-ones)&^slashes) & highs; found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
	for at < len(data) && isPlain(data[at]) {
		at++
	}
	return at
}

// unescape reads the escape that b begins with. Its size is 0 if it is invalid.
func unescape(b []byte) (r rune, size int) {
	if r, ok := unicodeEscape(b); ok {
		if !utf16.IsSurrogate(r) {
			return r, 6
		}
		low, _ := unicodeEscape(b[6:])
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			return pair, 12
		}
		return utf8.RuneError, 6
	}
	if len(b) >= 2 {
		if i := bytes.IndexByte([]byte(`"\/bfnrt`), b[1]); i >= 0 {
			return rune("\"\\/\b\f\n\r\t"[i]), 2
		}
	}
	return 0, 0
}

func unicodeEscape(b []byte) (r rune, ok bool) {
	if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
		return 0, false
	}
	for _, digit := range b[2:6] {
		switch {
		case digit-'0' <= 9:
			r = r<<4 | rune(digit-'0')
		case (digit|0x20)-'a' < 6:
			r = r<<4 | rune((digit|0x20)-'a'+10)
		default:
			return 0, false
		}
	}
	return r, true
}
