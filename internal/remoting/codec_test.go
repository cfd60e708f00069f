package remoting

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

// javaSend is the header of a send by the Java client 5.5.0.
const javaSend = `{"code":310,"extFields":{"a":"P","b":"T","c":"TBW102","d":"4","e":"0","f":"0","g":"1798179804821",` +
	`"h":"0","i":"KEYS\u0001k1\u0002WAIT\u0001true\u0002TAGS\u0001TagA\u0002","j":"0","k":"false","m":"false",` +
	`"n":"broker-a"},"flag":0,"language":"JAVA","opaque":44,"serializeTypeCurrentRPC":"JSON","version":513}`

func frame(encoding Encoding, header, body string) []byte {
	b := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(body)))
	b = binary.BigEndian.AppendUint32(b, uint32(encoding)<<24|uint32(len(header)))
	return append(append(b, header...), body...)
}

func decodeFrame(frame []byte) (*Command, error) {
	c := new(Command)
	return c, NewReader(bytes.NewReader(frame)).Read(c)
}

// describe is equal for equal commands, whether their empty parts are nil or not.
func describe(c *Command) string { return fmt.Sprintf("%#v %q %q", c.Header, c.Fields, c.Body) }

func commands() *rapid.Generator[*Command] {
	return rapid.Custom(func(t *rapid.T) *Command {
		anyBytes := rapid.SliceOf(rapid.Byte())
		c := &Command{Header: Header{
			Encoding: rapid.SampledFrom([]Encoding{JSON, Binary}).Draw(t, "encoding"),
			Language: Language(rapid.IntRange(0, len(languageNames)-1).Draw(t, "language")),
			Code:     Code(rapid.Int16().Draw(t, "code")),
			Version:  int32(rapid.Int16().Draw(t, "version")),
			Opaque:   rapid.Int32().Draw(t, "opaque"),
			Flags:    Flags(rapid.Int32().Draw(t, "flags")),
			Remark:   rapid.String().Draw(t, "remark"),
		}}
		for range rapid.IntRange(0, 5).Draw(t, "fields") {
			c.Fields = append(c.Fields, Field{[]byte(rapid.String().Draw(t, "name")), anyBytes.Draw(t, "value")})
		}
		c.Body = bytes.Repeat(anyBytes.Draw(t, "body"), rapid.IntRange(0, 2000).Draw(t, "repeats"))
		return c
	})
}

// pieces delivers a stream in reads of the given sizes, over and over.
type pieces struct {
	rest  []byte
	sizes []int
	reads int
}

func (p *pieces) Read(b []byte) (int, error) {
	if len(p.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(b[:min(len(b), p.sizes[p.reads%len(p.sizes)])], p.rest)
	p.rest, p.reads = p.rest[n:], p.reads+1
	return n, nil
}

func TestCommandsSurviveAnyCutOfTheStream(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(commands(), 1, 12).Draw(t, "commands")
		src := &pieces{sizes: rapid.SliceOfN(rapid.IntRange(1, 50_000), 1, 5).Draw(t, "sizes")}
		for _, c := range want {
			src.rest = c.AppendTo(src.rest)
		}
		for reader := NewReader(src); len(want) > 0; {
			if err := reader.Fill(); err != nil {
				t.Fatal(err)
			}
			// A whole batch is taken before any of it is looked at, as a session may do.
			var batch []*Command
			for {
				c := new(Command)
				ok, err := reader.Next(c)
				if err != nil {
					t.Fatal(err)
				}
				if !ok {
					break
				}
				batch = append(batch, c)
			}
			for _, c := range batch {
				if describe(c) != describe(want[0]) {
					t.Fatalf("got %s\nwant %s", describe(c), describe(want[0]))
				}
				want = want[1:]
			}
		}
	})
}

func TestJavaSendHeader(t *testing.T) {
	c, err := decodeFrame(frame(JSON, javaSend, "body"))
	if want := (Header{Language: LanguageJava, Code: 310, Version: 513, Opaque: 44}); err != nil || c.Header != want {
		t.Fatalf("got %+v, %v", c.Header, err)
	}
	if len(c.Fields) != 13 || string(c.Fields.Get("i")) != "KEYS\x01k1\x02WAIT\x01true\x02TAGS\x01TagA\x02" || string(c.Body) != "body" {
		t.Errorf("got %s", describe(c))
	}
}

func TestBinaryLayout(t *testing.T) {
	c := Command{Header{Binary, LanguageGo, 310, 513, 44, FlagOneWay, "r"}, Fields{}.With("k", "vv"), []byte("B")}
	want := "00000024 01 00001f 0136 09 0201 0000002c 00000002 00000001 72 00000009 0001 6b 00000002 7676 42"
	if got := hex.EncodeToString(c.AppendTo(nil)); got != strings.ReplaceAll(want, " ", "") {
		t.Errorf("got %s, want %s", got, want)
	}
}

// The official Go client discards a frame with a number among its extFields.
func TestGoClientGetsNumbersAsStrings(t *testing.T) {
	req := Header{Opaque: 7}
	resp := req.Response(0, "")
	w := BeginFrame([]byte("earlier"), &resp)
	w.Int("n", math.MinInt64)
	w.Text("t", "x")
	got := append(w.EndBefore(w.EndHeader(), 4), "body"...)
	header := `{"code":0,"flag":1,"language":"GO","opaque":7,"version":513,"extFields":{"n":"-9223372036854775808","t":"x"}}`
	if want := append([]byte("earlier"), frame(JSON, header, "body")...); !bytes.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func malformedFrames() map[string][]byte {
	crowded := Command{Fields: slices.Repeat(Fields{}.With("k", "v"), MaxFields+1)}
	crowdedJSON := crowded.AppendTo(nil)
	crowded.Encoding = Binary
	fixed := strings.Repeat("\x00", 13)
	return map[string][]byte{
		"HTTP":                 []byte("GET / HTTP/1.1\r\n\r\n"),
		"negative length":      {0xFF, 0xFF, 0xFF, 0xFF, 0, 0, 0, 2},
		"one over the limit":   {0, 0xFF, 0xFF, 0xFD, 0, 0, 0, 2},
		"zero length":          make([]byte, 8),
		"header past frame":    {0, 0, 0, 5, 0, 0, 0, 2},
		"unknown encoding":     frame(2, "{}", ""),
		"empty header":         frame(JSON, "", "{}"),
		"unclosed header":      frame(JSON, `{"code":1`, "}"),
		"text after header":    frame(JSON, `{}x`, ""),
		"bad escape":           frame(JSON, `{"remark":"\u12"}`, ""),
		"code past 32 bits":    frame(JSON, `{"code":2147483648}`, ""),
		"nested field":         frame(JSON, `{"extFields":{"a":{}}}`, ""),
		"deep nesting":         frame(JSON, `{"x":`+strings.Repeat("[", 100)+strings.Repeat("]", 100)+"}", ""),
		"too many JSON fields": crowdedJSON,
		"too many fields":      crowded.AppendTo(nil),
		"short binary header":  frame(Binary, fixed[1:], ""),
		"remark past header":   frame(Binary, fixed+"\xff\xff\xff\xff", ""),
		"value past header":    frame(Binary, fixed+"\x00\x00\x00\x00\x00\x00\x00\x07\x00\x01k\x00\x00\x00\x01", "v"),
	}
}

func TestMalformedFrames(t *testing.T) {
	for name, frame := range malformedFrames() {
		if _, err := decodeFrame(frame); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestLargestFrameIsRead(t *testing.T) {
	body := strings.Repeat("x", MaxFrameSize-prefixSize-2)
	if c, err := decodeFrame(frame(JSON, "{}", body)); err != nil || string(c.Body) != body {
		t.Errorf("got %d bytes, %v", len(c.Body), err)
	}
}

func TestBufferGrowsByBytesThatArrivedAndNotByTheLengthField(t *testing.T) {
	for _, arrived := range []int{prefixSize, minReadBuffer, 100_000} {
		claim := make([]byte, arrived)
		binary.BigEndian.PutUint32(claim, MaxFrameSize-4)
		reader := NewReader(bytes.NewReader(claim))
		if err := reader.Read(new(Command)); !errors.Is(err, io.EOF) || cap(reader.buf) > max(minReadBuffer, 4*arrived) {
			t.Errorf("%d bytes got a buffer of %d, and %v", arrived, cap(reader.buf), err)
		}
	}
}

func TestHotPathAllocatesNothing(t *testing.T) {
	send, _ := decodeFrame(frame(JSON, javaSend, "body"))
	for _, send.Encoding = range []Encoding{JSON, Binary} {
		var c Command
		in, out, src := send.AppendTo(nil), make([]byte, 0, 1024), new(bytes.Reader)
		reader := NewReader(src)
		allocations := testing.AllocsPerRun(100, func() {
			src.Reset(in)
			if err := reader.Read(&c); err != nil {
				t.Fatal(err)
			}
			resp := c.Response(0, "")
			w := BeginFrame(out, &resp)
			w.Int("queueOffset", 12345)
			w.Bytes("msgId", c.Fields.Get("b"))
			w.End(w.EndHeader())
		})
		if allocations > 0 {
			t.Errorf("encoding %d allocates %v times", send.Encoding, allocations)
		}
	}
}

func TestFieldReader(t *testing.T) {
	r := FieldReader{Fields: Fields{}.With("n", "-5").With("big", "2147483648").With("yes", "TRUE").With("empty", "")}
	if r.Int32("n") != -5 || r.Int64("big") != 1<<31 || r.Int64Or("empty", 9) != 9 || r.Text("yes") != "TRUE" ||
		!r.BoolOr("yes", false) || !r.BoolOr("absent", true) || r.BoolOr("n", true) || r.OptionalText("absent") != "" || r.Err() != nil {
		t.Fatalf("good fields were misread: %v", r.Err())
	}
	for name, problem := range map[string]string{"big": "32-bit", "yes": "whole number", "empty": "missing", "absent": "missing"} {
		r := FieldReader{Fields: r.Fields}
		r.Int32(name)
		r.Text("a later problem")
		if err, ok := errors.AsType[*FieldError](r.Err()); !ok || err.Name != name || !strings.Contains(err.Error(), problem) {
			t.Errorf("%s: got %v", name, r.Err())
		}
	}
}

func FuzzParseInt(f *testing.F) {
	for _, seed := range []string{"", "-0", "+7", "1/", "999999999999999999", "9223372036854775807", "9223372036854775808"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := strconv.ParseInt(text, 10, 64)
		if got, ok := parseInt([]byte(text)); ok != (err == nil) || ok && got != want {
			t.Errorf("got %d, %v; want %d, %v", got, ok, want, err)
		}
	})
}

// checkReencodes fails unless c is the same after being written and read.
func checkReencodes(t *testing.T, c *Command) {
	if again, err := decodeFrame(c.AppendTo(nil)); err != nil || describe(again) != describe(c) {
		t.Fatalf("%s came back as %s, %v", describe(c), describe(again), err)
	}
}

func FuzzFrames(f *testing.F) {
	f.Add(slices.Repeat(frame(JSON, javaSend, "body"), 2), uint16(7))
	for _, frame := range malformedFrames() {
		f.Add(frame, uint16(100))
	}
	f.Fuzz(func(t *testing.T, stream []byte, step uint16) {
		reader := NewReader(&pieces{rest: stream, sizes: []int{int(step) + 1}})
		var c Command
		err := reader.Read(&c)
		for ; err == nil; err = reader.Read(&c) {
			checkReencodes(t, &c)
		}
		if !errors.Is(err, io.EOF) && !errors.Is(err, ErrMalformed) || len(reader.buf) > max(minReadBuffer, 4*len(stream)) {
			t.Fatalf("got %v, with a buffer of %d", err, len(reader.buf))
		}
	})
}

func FuzzBinaryHeader(f *testing.F) {
	c := Command{Header: Header{Encoding: Binary, Code: -1, Remark: "r"}, Fields: Fields{}.With("k", "v").With("", "")}
	f.Add(string(c.AppendTo(nil)[prefixSize:]))
	f.Fuzz(func(t *testing.T, header string) {
		if c, err := decodeFrame(frame(Binary, header, "body")); err == nil {
			checkReencodes(t, c)
		} else if !errors.Is(err, ErrMalformed) {
			t.Fatal(err)
		}
	})
}

type member struct {
	name  string
	value json.RawMessage
}

// members lists a valid JSON object in order and with its repeats, which a map would lose.
func members(object []byte) (list []member, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return nil, false
	}
	for decoder.More() {
		name, _ := decoder.Token()
		m := member{name: name.(string)}
		_ = decoder.Decode(&m.value)
		list = append(list, m)
	}
	return list, true
}

// referenceHeader reads a header with encoding/json. It reports false for one that is not valid
// or not of the protocol's types, where our decoder may be lenient or refuse.
func referenceHeader(header []byte) (*Command, bool) {
	if !json.Valid(header) || !utf8.Valid(header) || bytes.Count(header, []byte("["))+bytes.Count(header, []byte("{")) > maxDepth {
		return nil, false
	}
	list, ok := members(header)
	c := new(Command)
	numbers := map[string]any{"code": &c.Code, "version": &c.Version, "opaque": &c.Opaque, "flag": &c.Flags}
	for _, m := range list {
		var text string
		switch isNull := string(m.value) == "null"; {
		case numbers[m.name] != nil:
			ok = ok && !isNull && json.Unmarshal(m.value, numbers[m.name]) == nil
		case m.name == "language":
			ok = ok && json.Unmarshal(m.value, &text) == nil
			c.Language = languageNamed([]byte(text))
		case m.name == "remark":
			ok = ok && json.Unmarshal(m.value, &text) == nil
			c.Remark = text
		case m.name == "extFields" && !isNull:
			fields, isObject := members(m.value)
			ok = ok && isObject
			for _, f := range fields {
				text = string(f.value) // A number or boolean is taken as it is spelled.
				ok = ok && text[0] != '{' && text[0] != '['
				if text != "null" {
					_ = json.Unmarshal(f.value, &text)
					c.Fields = c.Fields.With(f.name, text)
				}
			}
		}
	}
	return c, ok && len(c.Fields) <= MaxFields
}

func FuzzJSONHeaderAgainstEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		javaSend,
		` { "c\u006fde" : -200050 , "remark" : "\"\\\/\b\f\n\r\t\u00e9\uD83D\uDE80\ud83d\u0041\ude80订单" } `,
		`{"extFields":{"n":-1.5e+3,"b":true,"none":null,"":""},"language":"ZIG","x":[{"y":[]},"]"]}`,
		`{"extFields":null,"remark":null,"code":1,"code":2}`,
	} {
		if _, ok := referenceHeader([]byte(seed)); !ok {
			f.Fatalf("%s would not be compared", seed)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		got, err := decodeFrame(frame(JSON, header, ""))
		want, covered := referenceHeader([]byte(header))
		if !covered {
			return
		}
		if err != nil || describe(got) != describe(want) {
			t.Fatalf("got %s, %v\nwant %s", describe(got), err, describe(want))
		}
		written, ok := referenceHeader(got.AppendTo(nil)[prefixSize:])
		if ok && !reflect.DeepEqual(written, want) || !json.Valid(got.AppendTo(nil)[prefixSize:]) {
			t.Fatalf("%s was written as %q", describe(got), got.AppendTo(nil))
		}
	})
}
