// Package wire speaks just enough of RocketMQ's remoting protocol to prepare a
// broker, to ask what a client's API hides, and to watch a client's traffic.
// It shares no code with Contrail, so the two cannot share a misreading.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strconv"
)

// Request codes.
const (
	Send             = 10
	Pull             = 11
	QueryMessage     = 12
	QueryOffset      = 14
	UpdateOffset     = 15
	CreateTopic      = 17
	ViewMessage      = 33
	Heartbeat        = 34
	SendBack         = 36
	EndTransaction   = 37
	ConsumerList     = 38
	CheckTransaction = 39
	MembersChanged   = 40
	Lock             = 41
	Unlock           = 42
	GetRoute         = 105
	CreateGroup      = 200
	SendShort        = 310
	SendBatch        = 320
	Reply            = 324
	ReplyShort       = 325
	PushReply        = 326
	LitePull         = 361
)

// Response codes.
const (
	Success               = 0
	SystemError           = 1
	MessageIllegal        = 13
	NoPermission          = 16
	NoTopic               = 17
	PullNotFound          = 19
	PullRetryImmediately  = 20
	PullOffsetMoved       = 21
	QueryNotFound         = 22
	BadSubscription       = 23
	NoSubscription        = 24
	SubscriptionNotLatest = 25
	NoGroup               = 26
	NoFilter              = 27
	InvalidParameter      = 29
)

const (
	responseFlag = 1
	maxFrameSize = 16 << 20
	version550   = 513
)

// ErrMalformed is wrapped by errors about what was read, as opposed to errors
// of the connection.
var ErrMalformed = errors.New("malformed frame")

// Fields are a header's named fields.
type Fields map[string]string

// Int returns a numeric field, or -1 if there is none.
func (f Fields) Int(name string) int64 {
	n, err := strconv.ParseInt(f[name], 10, 64)
	if err != nil {
		return -1
	}
	return n
}

// A Frame is a request or a response. Its types are as narrow as those of the
// strictest client, so a header that one would discard fails to decode here.
type Frame struct {
	Code     int16  `json:"code"`
	Language string `json:"language"`
	Version  int16  `json:"version"`
	Opaque   int32  `json:"opaque"`
	Flag     int32  `json:"flag"`
	Remark   string `json:"remark,omitempty"`
	Fields   Fields `json:"extFields,omitempty"`
	Body     []byte `json:"-"`
	// Binary reports that the header came in the ROCKETMQ encoding.
	Binary bool `json:"-"`

	// header is as read, with its length, so that a frame is passed on unchanged.
	header []byte
}

// ReplyTo returns an empty response to a request.
func ReplyTo(request *Frame, code int16) *Frame {
	return &Frame{Code: code, Language: "JAVA", Version: version550, Opaque: request.Opaque, Flag: responseFlag}
}

// With returns a copy that differs in one field.
func (f Frame) With(name, value string) *Frame {
	f.Fields, f.header, f.Binary = maps.Clone(f.Fields), nil, false
	f.Fields[name] = value
	return &f
}

func (f *Frame) isResponse() bool { return f.Flag&responseFlag != 0 }

func (f *Frame) String() string {
	return fmt.Sprintf("{code %d %q %v, %d bytes}", f.Code, f.Remark, f.Fields, len(f.Body))
}

func (f *Frame) writeTo(w io.Writer) error {
	header := f.header
	if header == nil {
		text, err := json.Marshal(f)
		if err != nil {
			return err
		}
		header = append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...)
	}
	frame := binary.BigEndian.AppendUint32(nil, uint32(len(header)+len(f.Body)))
	_, err := w.Write(append(append(frame, header...), f.Body...))
	return err
}

func readFrame(r io.Reader) (*Frame, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size < 4 || size > maxFrameSize {
		return nil, fmt.Errorf("%w: %d bytes", ErrMalformed, size)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, err
	}
	end := 4 + binary.BigEndian.Uint32(data)&0xffffff
	if end > size {
		return nil, fmt.Errorf("%w: the header ends at %d of %d bytes", ErrMalformed, end, size)
	}
	f := &Frame{Binary: data[0] == 1, header: data[:end], Body: data[end:]}
	var err error
	if f.Binary {
		err = f.decodeBinary(data[4:end])
	} else {
		err = json.Unmarshal(data[4:end], f)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w: %q", ErrMalformed, err, data[4:end])
	}
	return f, nil
}

func (f *Frame) decodeBinary(header []byte) error {
	c := cursor{rest: header}
	f.Code = int16(c.number(2))
	c.take(1) // language
	f.Version = int16(c.number(2))
	f.Opaque = int32(c.number(4))
	f.Flag = int32(c.number(4))
	f.Remark = string(c.take(c.number(4)))
	c.rest = c.take(c.number(4))
	f.Fields = Fields{}
	for len(c.rest) > 0 {
		name := string(c.take(c.number(2)))
		f.Fields[name] = string(c.take(c.number(4)))
	}
	return c.err
}

// A cursor reads big-endian values and remembers having run short.
type cursor struct {
	rest []byte
	err  error
}

func (c *cursor) take(n int) []byte {
	if n > len(c.rest) {
		c.rest, c.err = nil, io.ErrUnexpectedEOF
		return nil
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) number(size int) (n int) {
	for _, b := range c.take(size) {
		n = n<<8 | int(b)
	}
	return n
}
