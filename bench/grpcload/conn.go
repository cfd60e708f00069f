package grpcload

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/protobuf/proto"

	"github.com/contrailmq/contrail/internal/rpc"
)

const (
	socketBuffer = 256 << 10
	// window is how much a server may send unasked, and firstWindow how much HTTP/2 lets us.
	window, firstWindow = 1 << 30, 65535
	// prefixSize is that of the flag and the length before each message of a call.
	prefixSize = 5
)

// call is an open stream. done is given its messages, each with its prefix, when it ends.
type call struct {
	data []byte
	done func(data []byte) error
}

// conn is one HTTP/2 connection, driven by one goroutine: the calls that the answers of one read
// lead to leave in one write. A request must fit a frame of 16 KiB.
type conn struct {
	in     *bufio.Reader
	out    *bufio.Writer
	framer *http2.Framer

	headers []hpack.HeaderField
	encoder *hpack.Encoder
	block   bytes.Buffer
	request []byte

	calls  map[uint32]*call
	spare  []*call
	nextID uint32
	// room is how much we may send, and taken how much has come since we last made room.
	room, taken int
}

func newConn(socket net.Conn, clientID string) (*conn, error) {
	c := &conn{
		in: bufio.NewReaderSize(socket, socketBuffer), out: bufio.NewWriterSize(socket, socketBuffer),
		calls: make(map[uint32]*call), nextID: 1, room: firstWindow,
	}
	c.framer, c.encoder = http2.NewFramer(c.out, c.in), hpack.NewEncoder(&c.block)
	c.framer.SetReuseFrames()
	// The headers of the official Java client, since a server pays for each.
	for _, h := range [][2]string{
		{":method", "POST"}, {":scheme", "http"}, {":authority", socket.RemoteAddr().String()}, {"content-type", "application/grpc"},
		{"te", "trailers"}, {rpc.HeaderClientID, clientID}, {rpc.HeaderLanguage, "JAVA"}, {rpc.HeaderDateTime, "20260102T150405Z"},
		{"x-mq-protocol", "v2"}, {"x-mq-client-version", "5.2.2"}, {"grpc-timeout", "120S"},
	} {
		c.headers = append(c.headers, hpack.HeaderField{Name: h[0], Value: h[1]})
	}
	_, err := c.out.WriteString(http2.ClientPreface)
	return c, errors.Join(err,
		c.framer.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: window}), c.framer.WriteWindowUpdate(0, window))
}

func pathOf(method string) string { return "/" + rpc.Service + "/" + method }

// start opens a call. With a nil done, our side of it stays open, as that of telemetry does.
func (c *conn) start(path string, req proto.Message, done func([]byte) error) (started *call, err error) {
	if c.request, err = (proto.MarshalOptions{}).MarshalAppend(append(c.request[:0], make([]byte, prefixSize)...), req); err != nil {
		return nil, err
	}
	binary.BigEndian.PutUint32(c.request[1:], uint32(len(c.request)-prefixSize))
	id := c.nextID
	c.block.Reset()
	_ = c.encoder.WriteField(hpack.HeaderField{Name: ":path", Value: path}) // A buffer takes everything.
	for _, h := range c.headers {
		_ = c.encoder.WriteField(h)
	}
	_ = c.encoder.WriteField(hpack.HeaderField{Name: "x-mq-request-id", Value: strconv.FormatUint(uint64(id), 10), Sensitive: true})
	if last := len(c.spare) - 1; last >= 0 {
		started, c.spare = c.spare[last], c.spare[:last]
	} else {
		started = new(call)
	}
	started.data, started.done = started.data[:0], done
	c.calls[id], c.nextID, c.room = started, id+2, c.room-len(c.request)
	return started, errors.Join(
		c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: c.block.Bytes(), EndHeaders: true}),
		c.framer.WriteData(id, done != nil, c.request))
}

// step takes one frame. Headers are not decoded: what counts is the status in the response.
func (c *conn) step() error {
	if c.in.Buffered() == 0 {
		if err := c.out.Flush(); err != nil {
			return err
		}
	}
	frame, err := c.framer.ReadFrame()
	if err != nil {
		return err
	}
	switch f := frame.(type) {
	case *http2.DataFrame:
		if open := c.calls[f.StreamID]; open != nil {
			open.data = append(open.data, f.Data()...)
		}
		if c.taken += int(f.Length); c.taken > window/2 {
			err, c.taken = c.framer.WriteWindowUpdate(0, uint32(c.taken)), 0
		}
	case *http2.HeadersFrame:
		if f.StreamEnded() {
			err = c.finish(f.StreamID)
		}
	case *http2.WindowUpdateFrame:
		if f.StreamID == 0 {
			c.room += int(f.Increment)
		}
	case *http2.SettingsFrame:
		if !f.IsAck() {
			err = c.framer.WriteSettingsAck()
		}
	case *http2.PingFrame:
		if !f.IsAck() {
			err = c.framer.WritePing(true, f.Data)
		}
	case *http2.RSTStreamFrame:
		if c.calls[f.StreamID] != nil {
			err = fmt.Errorf("a call was reset: %v", f.ErrCode)
		}
	case *http2.GoAwayFrame:
		err = fmt.Errorf("the server is closing the connection: %v %s", f.ErrCode, f.DebugData())
	}
	return err
}

func (c *conn) finish(id uint32) error {
	ended := c.calls[id]
	if ended == nil || ended.done == nil || len(ended.data) < prefixSize {
		return fmt.Errorf("a call ended with no answer: %w", io.ErrUnexpectedEOF)
	}
	delete(c.calls, id)
	err := ended.done(ended.data)
	c.spare = append(c.spare, ended)
	return err
}
